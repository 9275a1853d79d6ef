"""`Loss`: weights and reductions around a function of labels and predictions."""

import sys
from types import FrameType
from typing import Any, ClassVar

from streammetrics._backends import NUMPY, Array, Backend, active_compiler, without_autograph
from streammetrics._backends.base import both
from streammetrics._config.fields import Configured, blamed
from streammetrics._config.options import CHECKS, Reduction
from streammetrics._formulas.formula import Formula
from streammetrics._inputs.errors import Advice, InputError
from streammetrics._inputs.layout import product
from streammetrics._losses.batch import Batch
from streammetrics._losses.formulas import LossPlan, plan_for
from streammetrics._losses.terms import Terms
from streammetrics._losses.user import user_terms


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

    @blamed
    def __call__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, **keywords: Any
    ) -> Array:
        """The reduced loss: a differentiable tensor if any argument is one, otherwise NumPy.

        Only `CTC` takes a further keyword, `logit_length`.
        """
        keeps = () if self._is_unmodified else (tuple, dict)
        batch = Batch.of(y_true, y_pred, sample_weight, keeps)
        if batch.xp is not NUMPY and "keras" in sys.modules and _is_called_by_keras(batch.xp):
            problem = "Keras would take it for a function, and lose sample_weight and class_weight"
            raise InputError(problem, "Pass streammetrics.integrations.as_keras(loss).")
        if keywords:
            batch = self._with_keywords(batch, **keywords)
        return batch.as_result(self._reduced(batch), self.dtype)

    def _with_keywords(self, batch: Batch, **unknown: Any) -> Batch:
        """The batch as the further keywords of a call change it."""
        if unknown:
            raise TypeError(f"{type(self).__name__} takes no argument {next(iter(unknown))!r}")
        return batch

    @property
    def _is_unmodified(self) -> bool:
        """Whether it is a built-in loss whose `call` no subclass has changed."""
        return type(self).call is BuiltInLoss.call

    def _terms(self, batch: Batch) -> Terms:
        """The loss of each sample, with its weight and whether it counts."""
        return user_terms(self.call, batch, as_floats=True)

    def _reduced(self, batch: Batch) -> Array:
        return batch.run(lambda whole: self._terms(whole).reduced(whole.xp, self.reduction))


def _is_called_by_keras(xp: Backend) -> bool:
    """Whether the caller is the wrapper into which `model.compile` puts a plain function."""
    if xp.is_compiling() and (compiler := active_compiler()) and not compiler.has_frames:
        return False  # Keras has made the same call before, to build the model.
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_name in ("wrapper", "__call__"):
        frame = frame.f_back  # Past `blamed`, and any subclass that calls its parent.
    caller = "" if frame is None else str(frame.f_globals.get("__name__"))
    return caller.startswith(("keras.src.losses", "keras.src.metrics"))


class BuiltInLoss(Loss):
    """A loss that sees the weights too, so that weight 0 removes a sample before any check."""

    def _own_terms(self, batch: Batch) -> Terms:
        raise NotImplementedError

    @without_autograph
    @blamed
    def call(self, y_true: Any, y_pred: Any) -> Array:
        batch = Batch.of(y_true, y_pred)
        return batch.run(lambda x: self._own_terms(x)._replace(weights=None).per_sample(x.xp))

    def _terms(self, batch: Batch) -> Terms:
        return self._own_terms(batch) if self._is_unmodified else super()._terms(batch)


class FormulaLoss(BuiltInLoss):
    """A loss whose samples do not depend on each other."""

    formula: ClassVar[Formula]

    @property
    def _advice(self) -> Advice:
        return self.formula.advice

    def _new_plan(self, batch: Batch) -> LossPlan:
        return LossPlan(self.formula, self._settings, batch)

    def _own_terms(self, batch: Batch) -> Terms:
        return plan_for(self._cache, None, batch, self._new_plan).terms(batch)

    def _terms(self, batch: Batch) -> Terms:
        found = super()._terms(batch)
        options = (getattr(self, name, None) for name in ("ignore_class", "class_weight"))
        if self._is_unmodified or all(option is None for option in options):
            return found
        # A subclass has changed `call`, and ignored samples and class weights must still apply.
        xp, own = batch.xp, self._own_terms(batch._replace(weights=None))
        if xp.shape(own.values) != xp.shape(found.values):
            return found
        weights = product(xp, found.weights, own.weights)
        return found._replace(weights=weights, is_counted=both(found.is_counted, own.is_counted))

    def _reduced(self, batch: Batch) -> Array:
        if not self._is_unmodified:
            return super()._reduced(batch)
        return plan_for(self._cache, None, batch, self._new_plan).loss(batch, self.reduction)
