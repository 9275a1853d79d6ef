"""An error names the true cause of a mistake, and text is never taken for an ignored id."""

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import losses

IDS, ROWS = np.array([0, 1, 1]), np.array([[0.2, 0.8], [0.6, 0.4], [0.6, 0.4]])


@pytest.mark.parametrize(
    "metric",
    [
        sm.SparseCategoricalAccuracy(),
        sm.CategoricalAccuracy(),
        sm.MeanIoU(2, sparse_y_pred=False),
        sm.Precision(top_k=1),
        sm.NDCG(),
        losses.SparseCategoricalCrossentropy(),
    ],
    ids=lambda x: type(x).__name__,
)
def test_rows_of_scores_passed_before_their_class_ids(metric):
    for ids in (IDS, IDS[:, None]):
        with pytest.raises(sm.InputError, match="may be swapped"):
            metric(ROWS, ids)


def test_one_hot_integers_beside_class_ids_are_not_called_swapped():
    with pytest.raises(sm.InputError) as caught:
        sm.SparseCategoricalAccuracy()(np.eye(2, dtype=int)[IDS], IDS)
    assert "swapped" not in str(caught.value)


@pytest.mark.parametrize("cls", [sm.MeanSquaredError, losses.MeanSquaredError, sm.NDCG])
@pytest.mark.parametrize("values", [(x for x in [1]), map(float, [1]), {1}], ids=type)
def test_an_iterable_that_is_no_sequence(cls, values):
    with pytest.raises(sm.InputError, match=f"a {type(values).__name__}. If it yields batches"):
        cls()([1], values)


@pytest.mark.parametrize("cls", [sm.KLDivergence, losses.KLDivergence])
def test_positive_logits_in_a_divergence(cls):
    with pytest.raises(sm.InputError, match="apply a softmax"):
        cls()([[1, 0, 0]], [[5.0, 1, 2]])


@pytest.mark.parametrize("ignored", [0, 1])
def test_no_text_equals_an_ignored_id(ignored):
    assert sm.Accuracy(ignore_class=ignored)([["a"], ["b"]], ["a", "a"]) == 0.5


def test_an_unknown_name_is_refused_whichever_id_is_ignored():
    with pytest.raises(sm.InputError, match=r"names from class_names.*'c'"):
        sm.Accuracy(class_names=["a", "b"], ignore_class=-128)(["a", "c"], ["a", "a"])
