import inspect

import numpy as np
import pytest
from catalog import COUNT_CLASSES, LOSS_CLASSES, METRIC_CLASSES

import streammetrics as sm


def gap(y_true, y_pred, power=1):
    return abs(y_true - y_pred) ** power


class Scaled(sm.Mean):
    def __init__(self, scale=1.0, name="scaled_mean", **kwargs):
        self.while_unfinished = repr(self)
        super().__init__(name=name, **kwargs)
        self.scale = scale


@pytest.mark.parametrize(
    "call",
    [
        "AUC()",
        "AUC(curve='PR', name='area', from_logits=True)",
        "PrecisionAtRecall(recall=0.5, class_id=0)",
        "ConfusionMatrix(num_classes=2, class_names=['$5', '<b>'])",
        "Precision(thresholds=[0.2, 0.5], dtype='float32')",
        "MeanMetricWrapper(fn=gap, power=2)",
        "Huber(delta=2.0, reduction='sum', dtype='float64')",
        "Sliced(WithInterval(AUC(curve='PR'), confidence=0.9), max_groups=5)",
        "Windowed(MeanAbsoluteError(name='recent'), batches=5)",
        "Scaled()",
        "Scaled(scale=2, name='scaled', dtype='float32')",
    ],
)
def test_a_repr_is_the_call(call):
    names = vars(sm) | {"Huber": sm.losses.Huber, "gap": gap, "Scaled": Scaled}
    assert repr(eval(call, names)) == call


def test_defaults_are_left_out():
    assert repr(sm.AUC(None, "ROC", name="auc", multi_label=False)) == "AUC()"
    for cls in (*METRIC_CLASSES, *LOSS_CLASSES):
        parameters = inspect.signature(cls).parameters.values()
        if cls not in COUNT_CLASSES and all(x.default is not x.empty for x in parameters):
            assert repr(cls()) == f"{cls.__name__}()"


def test_long_arguments_are_cut_short():
    names = [f"class {i}" for i in range(1000)]
    assert repr(sm.F1Score(class_names=names)).endswith("'class 11', ... 988 more])")
    assert repr(Scaled(np.ones((50, 3)))) == "Scaled(scale=<array of shape (50, 3)>)"
    assert len(repr(sm.AUC(name="x" * 9999))) < 100


def test_an_unfinished_object_has_a_repr():
    assert Scaled().while_unfinished == "<Scaled>"


@pytest.mark.parametrize("cls", COUNT_CLASSES)
def test_class_names_give_the_number_of_classes(cls):
    expected = f"{cls.__name__}(num_classes=3, class_names=['a', 'b', 'c'])"
    assert repr(cls(class_names=["a", "b", "c"])) == expected
