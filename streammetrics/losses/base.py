"""`Loss`: weights and reductions around a function of labels and predictions."""

import sys
from types import FrameType
from typing import Any, ClassVar

from streammetrics._backends import (
    NUMPY,
    Array,
    Backend,
    active_compiler,
    outside_old_dynamo,
    without_autograph,
)
from streammetrics._backends.base import both
from streammetrics._config.fields import Configured, blamed
from streammetrics._config.options import CHECKS, Reduction
from streammetrics._formulas.formula import Formula
from streammetrics._inputs.convert import Input
from streammetrics._inputs.errors import Advice, InputError
from streammetrics._inputs.layout import product
from streammetrics._losses.batch import Batch
from streammetrics._losses.formulas import LossPlan, plan_for
from streammetrics._losses.terms import MEANS, Terms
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

    Example:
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

    def call(self, y_true: Array, y_pred: Array) -> Array:
        """Compute the loss of each sample, before weights and reduction.

        Returns:
            An array or tensor with one value for each sample.

        Example:
            >>> from streammetrics.losses import MeanAbsoluteError
            >>> MeanAbsoluteError().call([[0, 0], [0, 0]], [[1, 3], [0, 2]])
            array([2., 1.])
        """
        raise NotImplementedError(f"{type(self).__name__} must define call().")

    @outside_old_dynamo
    @blamed
    def __call__(
        self, y_true: Input, y_pred: Input, sample_weight: Input = None, **keywords: Input
    ) -> Array:
        """Compute the weighted and reduced loss of a batch.

        Inside `strategy.run` of TensorFlow, a mean is also divided by the number of replicas, as
        in Keras, so that their summed gradients are those of the whole batch.

        Args:
            **keywords: Only `CTC` takes one, `logit_length`.

        Returns:
            A differentiable tensor if any argument is a tensor, and otherwise a NumPy value.

        Example:
            >>> from streammetrics.losses import MeanAbsoluteError
            >>> print(MeanAbsoluteError()([[0], [0]], [[1], [3]], sample_weight=[1, 0]))
            0.5
        """
        keeps = () if self._is_unmodified else (tuple, dict)
        batch = Batch.of(y_true, y_pred, sample_weight, keeps)
        if batch.xp is not NUMPY and "keras" in sys.modules:
            _refuse_keras_wrapper(batch.xp)
        if keywords:
            batch = self._with_keywords(batch, **keywords)
        if (replicas := batch.xp.replicas()) > 1 and self.reduction in MEANS:
            return batch.as_result(batch.run(lambda x: self._share(x, replicas)), self.dtype)
        return batch.as_result(self._reduced(batch), self.dtype)

    def _share(self, batch: Batch, replicas: int) -> Array:
        """One replica's part of the mean over all replicas."""
        terms = self._terms(batch)
        mean = terms.reduced(batch.xp, self.reduction)
        # A user's `call` that gives one number may have added up losses that are shares already.
        is_reduced = not self._is_unmodified and (terms.is_broadcast or terms.values.ndim == 0)
        return mean if is_reduced else mean / replicas

    def _with_keywords(self, batch: Batch, **unknown: object) -> Batch:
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


def _refuse_keras_wrapper(xp: Backend) -> None:
    """Raise if the caller is the wrapper into which `model.compile` puts a plain function."""
    if xp.is_compiling() and (compiler := active_compiler()) and not compiler.has_frames:
        return  # Keras has made the same call before, to build the model.
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and _is_part_of_call(frame):
        frame = frame.f_back
    caller = "" if frame is None else str(frame.f_globals.get("__name__"))
    problem = "Keras would take it for a function, and lose sample_weight and class_weight"
    if caller.startswith("keras.src.losses"):
        raise InputError(problem, "Pass streammetrics.integrations.as_keras(loss).")
    if caller.startswith("keras.src.metrics"):
        raise InputError(
            problem, "To report it as a metric, pass as_keras(MetricCollection([loss]))."
        )


def _is_part_of_call(frame: FrameType) -> bool:
    """Whether it is a decorator of `Loss.__call__`, or a subclass that calls its parent."""
    is_ours = str(frame.f_globals.get("__name__")).startswith("streammetrics.")
    name = frame.f_code.co_name
    return name == "__call__" or (is_ours and name in ("wrapper", "call"))


class BuiltInLoss(Loss):
    """A loss that sees the weights too, so that weight 0 removes a sample before any check."""

    def _own_terms(self, batch: Batch) -> Terms:
        raise NotImplementedError

    @outside_old_dynamo
    @blamed
    def call(self, y_true: Array, y_pred: Array) -> Array:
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
