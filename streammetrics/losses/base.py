"""`Loss`: weights and reductions around a function of labels and predictions."""

from typing import Any, ClassVar

from streammetrics._backends import NUMPY, Array, Backend, backend_of, without_autograph
from streammetrics._backends.base import both
from streammetrics._config.fields import Configured
from streammetrics._config.options import CHECKS, Reduction
from streammetrics._formulas.formula import Formula
from streammetrics._inputs.errors import Advice, InputError
from streammetrics._inputs.layout import product
from streammetrics._losses.evaluate import (
    UNDIVIDED,
    Batch,
    Evaluation,
    Terms,
    are_ready,
    as_result,
    remembered,
    signature_of,
)
from streammetrics._losses.whole_batch import user_terms


@without_autograph
class Loss(Configured):
    """The base of all losses. A subclass defines `call`, which gives one value per sample.

    Args:
        name: The name under which a collection reports the loss.
        reduction: `"sum_over_batch_size"` (or `"mean"`) divides the weighted sum by the number of
            samples, and `"mean_with_sample_weight"` by the sum of their weights. `"sum"` does not
            divide, and `"none"` or `None` keeps each sample's weighted loss.
        dtype: The type of the result. By default that is float64 for NumPy input, and at least
            float32 for tensors.

    >>> import numpy as np
    >>> class WorstError(Loss):
    ...     def call(self, y_true, y_pred):
    ...         return np.max(np.abs(y_true - y_pred), axis=-1)
    >>> print(WorstError()([[0, 0], [1, 1]], [[1, 3], [1, 2]]))
    2.0
    """

    name: Any = None
    reduction: Reduction | None = "sum_over_batch_size"
    dtype: str | None = None
    _checks = {key: CHECKS[key] for key in ("name", "reduction", "dtype")}
    _common_arguments = ("name", "reduction", "dtype")

    def __init__(
        self,
        name: str | None = None,
        reduction: Reduction | None = "sum_over_batch_size",
        dtype: str | None = None,
    ) -> None:
        self.name, self.reduction, self.dtype = name, reduction, dtype
        self.__attrs_post_init__()

    def call(self, y_true: Any, y_pred: Any) -> Array:
        """The loss of each sample, before weights and reduction."""
        raise NotImplementedError(f"{type(self).__name__} must define call().")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Array:
        """The reduced loss: a differentiable tensor if any argument is one, otherwise NumPy."""
        loss = self._by_short_cut(y_true, y_pred, sample_weight)
        if loss is not None:
            return loss
        try:
            keeps = () if self._is_unmodified else (tuple, dict)
            return Batch.of(y_true, y_pred, sample_weight, keeps).run(self._reduced)
        except InputError as error:
            raise self._blame(error) from None

    def _by_short_cut(self, y: Any, p: Any, weights: Any) -> Array | None:
        return None

    @property
    def _is_unmodified(self) -> bool:
        """Whether it is a built-in loss whose `call` no subclass has changed."""
        return type(self).call is BuiltInLoss.call

    def _terms(self, batch: Batch) -> Terms:
        return user_terms(self.call, batch, as_floats=True)

    def _reduced(self, xp: Backend, *arrays: Any) -> Array:
        batch = Batch(xp, *arrays)
        return as_result(xp, self._terms(batch).reduced(xp, self.reduction), batch.p, self.dtype)


class BuiltInLoss(Loss):
    """A loss that sees the weights too, so that weight 0 removes a sample before any check."""

    def _own_terms(self, batch: Batch) -> Terms:
        raise NotImplementedError

    @without_autograph
    def call(self, y_true: Any, y_pred: Any) -> Array:
        def per_sample(xp: Backend, *arrays: Any) -> Array:
            return self._own_terms(Batch(xp, *arrays))._replace(weights=None).per_sample(xp)

        try:
            return Batch.of(y_true, y_pred).run(per_sample)
        except InputError as error:
            raise self._blame(error) from None

    def _terms(self, batch: Batch) -> Terms:
        return self._own_terms(batch) if self._is_unmodified else super()._terms(batch)


class FormulaLoss(BuiltInLoss):
    """A loss whose samples do not depend on each other."""

    formula: ClassVar[Formula]

    @property
    def _advice(self) -> Advice:
        return self.formula.advice

    def _by_short_cut(self, y: Any, p: Any, weights: Any) -> Array | None:
        # The usual call comes again at each step, and on a small batch Python is most of its cost.
        xp = backend_of(p) or NUMPY
        if xp.is_compiling() or not are_ready(xp, y, p, weights) or not self._is_unmodified:
            return None
        known = self._cache.get((None, signature_of(xp, y, p, weights)))
        loss = None if known is None else known.if_bare(y, p, weights, self.reduction)
        return None if loss is None else as_result(xp, loss, p, self.dtype)

    def _evaluation(self, batch: Batch) -> Evaluation:
        return remembered(
            self._cache, None, batch, lambda: Evaluation(self.formula, self._settings, batch)
        )

    def _own_terms(self, batch: Batch) -> Terms:
        return self._evaluation(batch).terms(batch)

    def _terms(self, batch: Batch) -> Terms:
        found, settings = super()._terms(batch), self._settings
        if self._is_unmodified or not any(
            settings.get(x) is not None for x in ("ignore_class", "class_weight")
        ):
            return found
        # A subclass has changed `call`, and ignored samples and class weights must still apply.
        xp, own = batch.xp, self._own_terms(batch._replace(weights=None))
        if xp.shape(own.values) != xp.shape(found.values):
            return found
        weights = product(xp, found.weights, own.weights)
        return found._replace(weights=weights, is_counted=both(found.is_counted, own.is_counted))

    def _reduced(self, xp: Backend, *arrays: Any) -> Array:
        if self.reduction in UNDIVIDED or not self._is_unmodified:
            return super()._reduced(xp, *arrays)
        batch = Batch(xp, *arrays)
        loss = self._evaluation(batch).mean(batch, self.reduction == "mean_with_sample_weight")
        return as_result(xp, loss, batch.p, self.dtype)
