"""Reading a batch as rows, and the base of the metrics that keep them."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._backends import NUMPY
from streammetrics._backends.numpy_types import widened
from streammetrics._config.fields import is_built_in
from streammetrics._inputs.convert import MISSING_NAME, Masked, converted
from streammetrics._inputs.errors import BadValues, InputError
from streammetrics._inputs.rules import FINITE_WEIGHTS, Rule
from streammetrics._state.array_list import ArrayList
from streammetrics._state.transaction import atomically
from streammetrics.metrics.base import Metric

_FLATTEN = "Flatten the arrays, so that each position is a row."


class Rows(NamedTuple):
    """Arrays whose first axis counts rows."""

    y_true: ndarray
    y_pred: ndarray
    weights: ndarray
    """float64 if `sample_weight` was given, and otherwise bools that say which rows count.

    Joined with floats, the bools become 1, so weights may come with only some of the batches.
    """

    @classmethod
    def read(cls, y_true: object, y_pred: object, sample_weight: object) -> Self:
        """Check the shapes and the weights. A masked row gets weight 0."""
        y, y_mask = _with_mask(y_true, "y_true")
        p, p_mask = _with_mask(y_pred, "y_pred")
        if y.ndim == 0 and p.ndim == 1:  # A batch of one row has lost its first axis.
            p, p_mask = p[None], None if p_mask is None else p_mask[None]
        y, p = _as_rows(y), _as_rows(p)
        if len(y) != len(p):
            raise InputError(
                "y_true and y_pred must have the same number of rows; "
                f"received shapes {y.shape} and {p.shape}"
            )
        weights = _row_weights(sample_weight, len(y))
        for mask in y_mask, p_mask:
            if mask is not None:
                weights = weights * _row_mask(mask)
        rows = cls(y, p, weights)
        rows._require_whole_text()
        return rows

    @property
    def is_weighted(self) -> bool:
        return self.weights.dtype != bool

    def counted(self) -> Self:
        """Without the rows of weight 0."""
        is_counted = self.weights != 0
        return self if is_counted.all() else type(self)(*(x[is_counted] for x in self))

    def require_numbers(self) -> None:
        """Raise unless each row holds one label and one prediction, and both are numbers."""
        for argument, values in ("y_true", self.y_true), ("y_pred", self.y_pred):
            if values.dtype.kind == "U":
                raise InputError(f"{argument} must hold numbers; received text")
            if values.ndim > 1:
                problem = f"{argument} must hold one number per row; received shape {values.shape}"
                raise InputError(problem, _FLATTEN)

    def require(self, rule: Rule) -> None:
        """Raise if a row that counts breaks the rule."""
        _require(rule, rule.values(NUMPY, *self), self.weights)

    def _require_whole_text(self) -> None:
        for argument, values in ("y_true", self.y_true), ("y_pred", self.y_pred):
            if values.dtype.kind == "U" and (values[self.weights != 0] == MISSING_NAME).any():
                problem = f"{argument} must not have missing values among its text"
                raise BadValues(problem, "Fill them in, or give those rows weight 0.")


def _with_mask(values: object, argument: str) -> tuple[ndarray, ndarray | None]:
    found = converted(NUMPY, values, None, argument)
    array, is_kept = found if isinstance(found, Masked) else (found, None)
    return widened(array), is_kept


def _as_rows(array: ndarray) -> ndarray:
    """A column counts as a vector, so that `y_true - y_pred` never broadcasts to a square."""
    return array[:, 0] if array.shape[1:] == (1,) else np.atleast_1d(array)


def _row_mask(is_kept: ndarray) -> ndarray:
    is_kept = np.atleast_1d(is_kept)
    within_rows = tuple(range(1, is_kept.ndim))
    is_whole = np.asarray(is_kept.all(within_rows))
    if (is_kept.any(within_rows) != is_whole).any():
        raise BadValues("a mask must cover whole rows; received one that covers parts", _FLATTEN)
    return is_whole


def _row_weights(sample_weight: object, rows: int) -> ndarray:
    if sample_weight is None:
        return np.ones(rows, bool)
    weights, is_kept = _with_mask(sample_weight, "sample_weight")
    if weights.dtype.kind == "U":
        raise InputError("sample_weight must hold numbers; received text")
    if weights.size != 1 and (weights.size, len(weights)) != (rows, rows):
        raise InputError(
            f"sample_weight must be a scalar or have one entry for each of {rows} rows; "
            f"received shape {weights.shape}",
            _FLATTEN if len(weights) == rows else "",
        )
    weights = (weights if is_kept is None else np.where(is_kept, weights, 0)).astype(float).ravel()
    _require(FINITE_WEIGHTS, weights, None)
    return np.broadcast_to(weights, rows)


def _require(rule: Rule, values: ndarray, weights: ndarray | None) -> None:
    if not NUMPY.within(values, rule.bounds, weights):
        is_broken = NUMPY.broken(values, rule.bounds)
        error = rule.located(values, is_broken if weights is None else is_broken & (weights != 0))
        raise BadValues(error.problem, error.fix)


class KeepsRows(Metric):
    """A metric whose state is the rows that counted. It works its value out in `result()`."""

    @classmethod
    def _runs_on_host(cls, author: type) -> bool:
        # The conversion for a user's `update_state` would widen small integers and alter query ids.
        return not is_built_in(author)

    def _declare(self) -> None:
        self.y_true, self.y_pred, self.weights = map(self.add_list, Rows._fields)

    @property
    def _lists(self) -> tuple[ArrayList, ...]:
        return self.y_true, self.y_pred, self.weights

    def _keep(self, rows: Rows) -> None:
        """Append the rows that count to all three lists or, if one refuses them, to none."""

        def append() -> None:
            for kept, array in zip(self._lists, rows.counted(), strict=True):
                kept.append(array)
            self._require_lists_within_limit()

        atomically(append)

    def _kept(self) -> Rows:
        return Rows(*(kept.value for kept in self._lists))
