"""A user's file, for the type checker. Each `type: ignore` is an error that it must report."""

from typing import assert_type

import numpy as np

import streammetrics as sm

auc = sm.AUC().compile()
auc.update_state([0, 1], np.array([0.2, 0.7]))
assert_type(auc.result(), float)
assert_type(auc([0, 1], [0.2, 0.7]), float)
assert_type(auc.stateless_result(auc.stateless_reset_state()), float)
assert_type(sm.synchronize(auc.clone()), sm.AUC)
ndcg: float = sm.NDCG(k=10).result()
assert_type(sm.MetricCollection(["accuracy", auc]).scalars(), dict[str, float])
assert_type(sm.History().best("loss"), tuple[int, float])
error: float = sm.MeanSquaredError().result()
rows: int = sm.ConfusionMatrix(2).result().shape[0]

sm.Precision(thresholds=(0.3, 0.5))
sm.Recall(average="macro", class_names=("cat", "dog"), ignore_class=(-100, 255))
sm.losses.SparseCategoricalCrossentropy(reduction="sum", class_weight={1: 3.0})

sm.Precision(average="macr0")  # type: ignore[arg-type]
sm.AUC(curve="rock")  # type: ignore[arg-type]
sm.losses.Huber(reduction="max")  # type: ignore[arg-type]
sm.F1Score(colour="red")  # type: ignore[call-arg]
sm.BoxCOCOMetrics()  # type: ignore[call-arg]
text: str = auc.result()  # type: ignore[assignment]
