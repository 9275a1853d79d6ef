import io
import sys

import numpy as np
import pytest
from catalog import METRICS, assert_close, data, fed

import streammetrics as sm
from streammetrics import losses

Y, P = [0, 1, 1, 1], [0.2, 0.9, 0.4, 0.6]


class TestMembers:
    def test_strings_metrics_losses_and_functions(self):
        def bias(y_true, y_pred):
            return y_pred - y_true

        collection = sm.MetricCollection(["mae", sm.Recall(), losses.Huber(), bias], prefix="val_")
        expected = {"val_mae": 0.325, "val_recall": 2 / 3, "val_huber_loss": 0.07125}
        assert_close(collection(Y, P), expected | {"val_bias": -0.225})
        assert collection["recall"] is collection["val_recall"]

    def test_repeated_names_count_up(self):
        collection = sm.MetricCollection([sm.Recall(0.3), sm.Recall(0.7), sm.Recall()])
        assert list(collection.result()) == ["recall", "recall_1", "recall_2"]

    def test_one_instance_twice_is_refused(self):
        with pytest.raises(ValueError, match="one instance twice"):
            sm.MetricCollection([sm.AUC()] * 2)

    def test_members_whose_states_start_equal_stay_apart(self):
        collection = sm.MetricCollection({"low": sm.Recall(0.3), "high": sm.Recall(0.7)})
        collection.update_state([1], [0.9])
        assert collection([1, 1, 1], [0.5, 0.5, 0.5]) == {"low": 1, "high": 0.25}

    @pytest.mark.parametrize("kind", ["binary", "multi_label", "sparse", "dense", "vectors"])
    def test_all_metrics_together_equal_each_alone(self, kind, rng):
        cases = {str(case): case for case in METRICS if case.kind == kind}
        inputs = *data(kind), rng.integers(3, size=48)
        together = sm.MetricCollection({name: case.make() for name, case in cases.items()})
        assert_close(together(*inputs), {name: x.make()(*inputs) for name, x in cases.items()})

    def test_members_share_one_conversion(self):
        conversions = []

        class Lazy:
            def __array__(self, dtype=None, copy=None):
                conversions.append(self)
                return np.array(P)

        collection = sm.MetricCollection([sm.Precision(), sm.Recall(0.3), sm.AUC(200), "bce"])
        assert collection(Y, Lazy())["recall"] == 1
        assert len(conversions) == 1

    def test_clone_is_empty_and_takes_a_prefix(self):
        train = fed(sm.MetricCollection(["mae"]), Y, P)
        assert train.clone(prefix="val_").result() == {"val_mae": 0}
        assert_close(train.result(), {"mae": 0.325})

    def test_scalars_flatten_arrays_and_use_class_names(self):
        recall = sm.Recall(average="none", class_names=["cat", "dog"])
        collection = fed(sm.MetricCollection([recall, sm.TruePositives([0.3, 0.7])]), Y, P)
        expected = {"recall_cat": 1, "recall_dog": 2 / 3}
        assert collection.scalars() == expected | {"true_positives_0": 3, "true_positives_1": 1}
        assert {type(value) for value in collection.scalars().values()} == {float}

    def test_prints_on_one_line(self):
        collection = fed(sm.MetricCollection({"a\nb": "mae", "tp": sm.TruePositives([0, 1])}), Y, P)
        assert str(collection) == r"a\nb: 0.3250 - tp: [3.0000, 0.0000]"


class TestKeywords:
    def make(self):
        return sm.MetricCollection(["mae", sm.Mean(name="loss"), sm.Sum(name="tokens")], "val_")

    def test_a_short_batch_counts_for_less(self):
        collection = fed(self.make(), [0] * 3, [0] * 3, loss=1.0, tokens=30)
        result = collection([0], [0], loss=np.float32(5), tokens=10)
        assert (result["val_loss"], result["val_tokens"]) == (2, 40)

    def test_a_scalar_is_weighted_by_the_total_sample_weight(self):
        collection = fed(self.make(), [0, 0], [0, 0], [1, 0], loss=1.0, tokens=0)
        assert collection([0], [0], 3.0, loss=5.0, tokens=0)["val_loss"] == 4

    def test_values_per_row_take_the_rows_weights(self):
        assert self.make()([0, 0], [0, 0], [3, 1], loss=[1, 5], tokens=0)["val_loss"] == 2

    def test_values_alone(self):
        collection = fed(sm.MetricCollection([sm.Min(name="low"), sm.Mean()]), low=3, mean=1)
        assert collection(low=2, mean=2) == {"low": 2, "mean": 1.5}

    @pytest.mark.parametrize("values", [{"loss": 1}, {"loss": 1, "tokens": 1, "lr": 1}])
    def test_a_missing_or_unknown_keyword_is_refused(self, values):
        with pytest.raises(ValueError, match=r"keywords must be \['loss', 'tokens'\]"):
            self.make().update_state(Y, P, **values)


class TestAllOrNothing:
    @pytest.mark.parametrize("rows", [4, 400_000])
    def test_the_last_member_refuses_the_last_row(self, rows, rng):
        members = [sm.Mean(), "mae", "auc", sm.Sliced("mse"), lambda y, p: y - p, sm.Recall()]
        collection = fed(sm.MetricCollection(members), Y, P, mean=1, groups=Y)
        before = collection.state_dict()
        y, p = rng.integers(2, size=rows), np.append(rng.random(rows - 1), 7)
        with pytest.raises(ValueError, match=f"Recall 'recall'.*index {rows - 1}"):
            collection.update_state(y, p, mean=2, groups=y + 5)
        assert collection.state_dict() == before

    def test_a_refused_value_undoes_the_metrics(self):
        collection = sm.MetricCollection(["accuracy", sm.Mean(name="loss")])
        with pytest.raises(ValueError, match="must be numbers"):
            collection.update_state(Y, P, loss="high")
        assert collection.state_dict() == collection.clone().state_dict()


class TestTheStringAccuracy:
    @pytest.mark.parametrize(
        ("batch", "accuracy", "crossentropy"),
        [
            (data("ids"), sm.Accuracy, None),
            ((["a", "b"], ["a", "a"]), sm.Accuracy, None),
            (data("binary"), sm.BinaryAccuracy, sm.BinaryCrossentropy),
            (([[0], [1]], [[0.2], [0.4]]), sm.BinaryAccuracy, sm.BinaryCrossentropy),
            (data("sequences"), sm.SparseCategoricalAccuracy, sm.SparseCategoricalCrossentropy),
            (([[1]], [[0.2, 0.8]]), sm.SparseCategoricalAccuracy, sm.SparseCategoricalCrossentropy),
            (data("dense"), sm.CategoricalAccuracy, sm.CategoricalCrossentropy),
        ],
    )
    def test_picks_from_the_first_batch(self, batch, accuracy, crossentropy):
        expected = {"acc": accuracy, "ce": crossentropy} if crossentropy else {"acc": accuracy}
        collection = sm.MetricCollection(list(expected))
        assert collection(*batch) == {name: cls()(*batch) for name, cls in expected.items()}
        assert isinstance(collection["acc"], accuracy)

    def test_keeps_its_choice_after_a_reset(self):
        collection = fed(sm.MetricCollection(["accuracy"]), Y, P)
        collection.reset_state()
        with pytest.raises(ValueError, match="BinaryAccuracy"):
            collection.update_state(*data("sparse"))

    @pytest.mark.parametrize("cls", [sm.BinaryCrossentropy, losses.BinaryCrossentropy])
    def test_learns_from_a_binary_crossentropy(self, cls):
        collection = sm.MetricCollection(["accuracy", cls(from_logits=True)])
        assert collection([[1, 1, 0, 0]], [[0.2, 3.0, -2.0, 0.3]])["accuracy"] == 0.75

    def test_multi_label_data_is_refused(self):
        with pytest.raises(ValueError, match=r'with 2, 3, 4 ones.*"binary_accuracy"'):
            sm.MetricCollection(["accuracy"]).update_state(*data("multi_label"))


class TestByOutput:
    def make(self):
        return sm.MetricCollection.by_output({"click": ["auc"], "price": ["mae"]}, "val_")

    def test_each_output_has_its_own_weights(self):
        y, p = {"click": Y, "price": [1, 2]}, {"click": P, "price": [2, 9]}
        assert self.make()(y, p, {"price": [1, 0]}) == {"val_click_auc": 1, "val_price_mae": 1}

    def test_a_missing_output_is_refused(self):
        with pytest.raises(ValueError, match=r"y_pred must be a dict with keys \['click', 'price"):
            self.make().update_state({"click": Y, "price": Y}, {"click": P})

    def test_a_refused_output_undoes_the_others(self):
        collection = self.make()
        with pytest.raises(ValueError, match="price_mae"):
            collection.update_state({"click": Y, "price": [1]}, {"click": P, "price": [1, 2]})
        assert collection.state_dict() == self.make().state_dict()


class TestEpochs:
    def test_resets_on_entry_and_records_on_exit(self):
        collection, history = sm.MetricCollection(["mae"]), sm.History()
        for error in (3, 1):
            with collection.epoch(history):
                collection.update_state([0], [error])
        assert history.history == {"mae": [3, 1]}

    def test_an_exception_records_nothing(self):
        collection, history = sm.MetricCollection(["mae"]), sm.History()
        with pytest.raises(KeyError), collection.epoch(history):
            raise KeyError(collection([0], [1]))
        assert history.history == {}

    @pytest.mark.parametrize("batches", [[], [([], [])], [(Y, P, 0)]])
    def test_an_epoch_without_data_is_an_error(self, batches):
        with pytest.raises(ValueError, match="saw no data"):
            sm.MetricCollection(["mae"]).evaluate(batches)

    def test_evaluate_with_and_without_a_model(self):
        collection = sm.MetricCollection(["mae"])
        assert collection.evaluate([([1], [3]), ([0], [8], [3])]) == {"mae": 6.5}
        assert collection.evaluate([([2], [5])], model=np.square) == {"mae": 1}

    def test_the_bar_shows_the_values(self, monkeypatch):
        monkeypatch.setattr(sys, "stderr", io.StringIO())
        sm.MetricCollection(["mae"]).evaluate([(Y, P)] * 3, progress=True)
        assert "3/3" in sys.stderr.getvalue()
        assert "mae: 0.3250" in sys.stderr.getvalue()

    def test_the_bar_names_its_extra(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
        with pytest.raises(ImportError, match=r"streammetrics\[progress\]"):
            sm.MetricCollection(["mae"]).evaluate([(Y, P)], progress=True)


def test_one_weight_for_all_rows_counts_once_for_each_of_them_in_a_loss():
    collection = sm.MetricCollection(["mae", sm.Mean(name="loss")])
    collection.update_state([0, 0, 0], [1, 1, 1], 2.0, loss=1.0)
    collection.update_state([0], [1], 2.0, loss=5.0)
    assert collection.result()["loss"] == 2
