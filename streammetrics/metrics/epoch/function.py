"""`EpochMetric`: any function of all the rows."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal

from streammetrics._config.fields import blamed
from streammetrics._config.options import Check, one_of
from streammetrics._engine.host_calls import on_host
from streammetrics._inputs.errors import BadValues, InputError
from streammetrics.metrics.base import Result
from streammetrics.metrics.epoch.rows import KeepsRows, Rows
from streammetrics.metrics.streaming import Input

Direction = Literal["max", "min"]

# scikit-learn ends the name of a function with what it is. SciPy's correlations are listed whole.
_LOWER_IS_BETTER = ("_error", "_loss", "_deviance", "davies_bouldin_score")
_HIGHER_IS_BETTER = ("_score", "matthews_corrcoef", "pearsonr", "spearmanr", "kendalltau")


def _function(fn: Any) -> Any:
    # A metric of Keras, torchmetrics or ours is callable too, but would count each row repeatedly.
    has_state = hasattr(fn, "update_state") or hasattr(fn, "compute")
    if not callable(fn) or isinstance(fn, type) or has_state:
        raise TypeError
    return fn


class EpochMetric(KeepsRows):
    """The exact value of any function over all the rows since the last reset.

    It keeps the rows, and `result()` calls `fn(y_true, y_pred, **kwargs)` once on all of them. The
    arrays are NumPy's and keep their types, except that half precision becomes float32. A column
    of shape `(rows, 1)` becomes a vector. Labels may be text, and a NaN reaches `fn` as it is.

    Weights are for whole rows, and rows of weight 0 are left out. If any batch had weights, `fn`
    also gets `sample_weight`, which is 1 for the other batches. If `fn` has no such argument,
    weights other than 0 and 1 are refused.

    Args:
        fn: A function of labels and predictions, such as one from `sklearn.metrics`.
        name: By default, the name of `fn`.
        direction: `"max"` if higher is better, or `"min"` if lower is. By default it is known for
            the scores, errors and losses of scikit-learn and the correlations of SciPy.
        **kwargs: Further arguments for `fn`.

    Returns:
        What `fn` returns or, for a SciPy test, its `statistic`. It is 0 before any data.

    Example:
        >>> import numpy as np
        >>> median_error = EpochMetric(lambda y_true, y_pred: np.median(abs(y_true - y_pred)))
        >>> median_error.update_state([1, 2], [2, 4])
        >>> median_error([3], [9])
        2.0
    """

    _checks = KeepsRows._checks | {
        "fn": Check("a function of y_true and y_pred", _function),
        "direction": one_of("max", "min", None),
    }

    def __init__(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        dtype: str | None = None,
        *,
        direction: Direction | None = None,
        **kwargs: Any,
    ) -> None:
        self.fn, self._fn_kwargs = fn, kwargs
        source = fn.func if isinstance(fn, functools.partial) else fn
        own_name = getattr(source, "__name__", type(source).__name__).strip("<>")
        self.direction = direction or _direction_of(source, own_name)
        super().__init__(dtype=dtype, name=name or own_name)

    def _declare(self) -> None:
        super()._declare()
        if "sample_weight" in self._fn_kwargs:
            raise InputError("sample_weight belongs to each batch", "Pass it to update_state.")
        if problem := self._why_it_refuses():
            raise InputError(f"fn must take y_true, y_pred and any keywords given ({problem})")
        self._takes_weights = not self._why_it_refuses(sample_weight=None)

    def _why_it_refuses(self, **keywords: object) -> str | None:
        """What the signature of `fn` has against a call, so that it is known before any data."""
        try:
            inspect.signature(self.fn).bind(None, None, **self._fn_kwargs, **keywords)
        except TypeError as error:
            return str(error)
        except ValueError:  # A function written in C may have no signature.
            pass
        return None

    @on_host
    @blamed
    def update_state(self, y_true: Input, y_pred: Input, sample_weight: Input = None) -> None:
        """Keep a copy of one batch. A refused batch changes nothing.

        Args:
            y_true: The labels, with a row for each sample.
            y_pred: The predictions, with a row for each sample.
            sample_weight: One number, or a weight for each row. A row of weight 0 is skipped.
        """
        rows = Rows.read(y_true, y_pred, sample_weight)
        if not self._takes_weights:
            is_counted = rows.weights != 0
            if (rows.weights != is_counted).any():
                problem = "sample_weight must hold only 0 and 1, since fn has no such argument"
                raise BadValues(problem, "Give fn an argument called sample_weight.")
            rows = rows._replace(weights=is_counted)
        self._keep(rows)

    def result(self) -> Result:
        if not len(self.y_true):
            return 0.0
        rows = self._kept()
        weights = {"sample_weight": rows.weights} if rows.is_weighted else {}
        found = self.fn(rows.y_true, rows.y_pred, **self._fn_kwargs, **weights)
        return getattr(found, "statistic", found)


def _direction_of(fn: object, name: str) -> Direction | None:
    if not str(getattr(fn, "__module__", "")).startswith(("sklearn.", "scipy.")):
        return None
    if name.endswith(_LOWER_IS_BETTER):
        return "min"
    return "max" if name.endswith(_HIGHER_IS_BETTER) else None
