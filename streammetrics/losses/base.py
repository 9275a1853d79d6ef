"""`Loss`: weights and reductions around a function of labels and predictions."""

import math
from typing import Any, ClassVar

import attrs
import numpy as np

from streammetrics._config.fields import Configured
from streammetrics._config.options import CHECKS
from streammetrics._core import ops
from streammetrics._core.batch import Batch
from streammetrics._core.blocks import scan
from streammetrics._core.convert import as_result_type
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout
from streammetrics._core.libraries import Array
from streammetrics._core.shapes import align_weights, fit_weights
from streammetrics._formulas.evaluate import Terms, mean_over_last_axis, terms
from streammetrics._formulas.formula import Formula, Measure
from streammetrics._formulas.whole_batch import user_terms


class Loss(Configured):
    """The base of all losses. A subclass defines `call`, which gives one value per sample.

    Args:
        name: The name under which a collection reports the loss.
        reduction: `"sum_over_batch_size"` (or `"mean"`) divides the weighted sum by the number of
            samples, and `"mean_with_sample_weight"` by the sum of their weights. `"sum"` does not
            divide, and `"none"` or `None` keeps each sample's weighted loss.
        dtype: The type of the result. By default that is float64 for NumPy input, and at least
            float32 for tensors.

    >>> class WorstError(Loss):
    ...     def call(self, y_true, y_pred):
    ...         return np.max(np.abs(y_true - y_pred), axis=-1)
    >>> print(WorstError()([[0, 0], [1, 1]], [[1, 3], [1, 2]]))
    2.0
    """

    name: Any = None
    reduction: str | None = "sum_over_batch_size"
    dtype: str | None = None
    _checks = {key: CHECKS[key] for key in ("name", "reduction", "dtype")}
    _common_arguments = ("name", "reduction", "dtype")

    def __init__(
        self,
        name: str | None = None,
        reduction: str | None = "sum_over_batch_size",
        dtype: str | None = None,
    ) -> None:
        self.name, self.reduction, self.dtype = name, reduction, dtype
        self.__attrs_post_init__()

    def call(self, y_true: Any, y_pred: Any) -> Array:
        """The loss of each sample, before weights and reduction."""
        raise NotImplementedError(f"{type(self).__name__} must define call().")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Array:
        """The reduced loss: a differentiable tensor for PyTorch or JAX input, otherwise NumPy."""
        try:
            loss = self._reduced(Batch.for_loss(y_true, y_pred, sample_weight))
        except InputError as error:
            raise self._blame(error) from None
        return as_result_type(loss, self.dtype)

    def _terms(self, batch: Batch) -> Terms:
        return user_terms(self.call, batch, as_floats=True)

    def _reduced(self, batch: Batch) -> Array:
        xp, found = batch.xp, self._terms(batch)
        values, weights = found.values, found.counted_weights()
        weighted = values if found.weights is None else values * weights
        if self.reduction in (None, "none"):
            return mean_over_last_axis(xp, weighted) if found.averages_last_axis else weighted
        count: Any = math.prod(values.shape)
        if found.is_counted is not None:
            count = xp.sum(ops.cast(found.is_counted, values.dtype))
        weight = xp.sum(weights) if found.weights is not None else count
        width = values.shape[-1] if found.averages_last_axis else 1
        return self._divided(xp.sum(weighted), weight, count, width)

    def _divided(self, total: Array, weight: Array, count: Array, width: int) -> Array:
        """Reduce the weighted total of `count` values, `width` of which make one sample."""
        if self.reduction == "sum":
            return ops.ratio(total, width)
        return ops.ratio(total, weight if self.reduction == "mean_with_sample_weight" else count)


class BuiltInLoss(Loss):
    """A loss that sees the weights too, so that weight 0 removes a sample before any check."""

    def _own_terms(self, batch: Batch) -> Terms:
        raise NotImplementedError

    @property
    def _is_unmodified(self) -> bool:
        return type(self).call is BuiltInLoss.call

    def call(self, y_true: Any, y_pred: Any) -> Array:
        batch = Batch.for_loss(y_true, y_pred)
        try:
            found = self._own_terms(batch)
        except InputError as error:
            raise self._blame(error) from None
        return (
            mean_over_last_axis(batch.xp, found.values)
            if found.averages_last_axis
            else found.values
        )

    def _terms(self, batch: Batch) -> Terms:
        return self._own_terms(batch) if self._is_unmodified else super()._terms(batch)


class FormulaLoss(BuiltInLoss):
    """A loss whose samples do not depend on each other."""

    formula: ClassVar[Formula]
    _derived = ("_measure", "_advice")
    _measure: Measure

    def _prepare(self) -> None:
        self._measure, self._advice = self.formula.bind_to(self), self.formula.advice

    def _own_terms(self, batch: Batch) -> Terms:
        return terms(self._measure, batch)

    def _terms(self, batch: Batch) -> Terms:
        found, layout = super()._terms(batch), self._measure.layout
        if found.is_counted is None and layout.ignore_class is not None:
            # A subclass changed `call`, and its ignored samples must still leave the divisor.
            is_counted = layout.not_ignored(layout.arrange(attrs.evolve(batch, weights=None))[0])
            if fit_weights(is_counted, found.values.shape) is not None:
                return found._replace(is_counted=align_weights(is_counted, found.values.shape))
        return found

    def _reduced(self, batch: Batch) -> Array:
        is_streamable = batch.xp is np and batch.y_pred.size and self._is_unmodified
        if not is_streamable or self.reduction in (None, "none"):
            return super()._reduced(batch)
        # Summing block by block spares NumPy an array of every sample's loss.
        layout: Layout = self._measure.layout
        y, p, _ = arranged = layout.arrange(batch)
        total = weight = 0.0
        try:
            for _, (block_total, block_weight) in scan(
                layout, batch, arranged, self._measure.totals
            ):
                total, weight = total + block_total, weight + block_weight
        except InputError as error:
            raise layout.explain(error, batch) from None
        is_counted = layout.not_ignored(y)
        count = math.prod(layout.positions(p)) if is_counted is None else int(is_counted.sum())
        width = p.shape[-1] if self._measure.averages_last_axis and p.ndim > 1 else 1
        return self._divided(total, weight, count, width)
