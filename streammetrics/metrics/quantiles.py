"""Quantiles in fixed memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds
from streammetrics._config.fields import configured, option
from streammetrics._config.options import FRACTION, Multioutput, Numbers, one_or_list
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas.quantiles import quantile
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.rules import ANY_SCORES, NOT_NAN, Rule
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.sketch import ScoredRows, Sketch, require_sketch_within_limit
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.reductions import OfValues
from streammetrics.metrics.regression import per_output
from streammetrics.metrics.streaming import StreamingMetric


def _listed(samples: Samples, values: Array) -> tuple[ScoredRows]:
    return (ScoredRows(samples.xp.listed(values), None, samples.listed_weights()),)


def _values(samples: Samples) -> tuple[ScoredRows]:
    return _listed(samples, samples.p)


def _error(xp: Backend, y: Array, p: Array) -> Array:
    return abs(xp.wide(p) - xp.wide(y))


def _errors(samples: Samples) -> tuple[ScoredRows]:
    return _listed(samples, _error(samples.xp, samples.y, samples.p))


_HAS_ERROR = Rule(
    "y_pred", "not be as infinite as y_true", ANY_SCORES.fix, Bounds(0, math.inf), _error
)


class _Quantiles(StreamingMetric):
    q: float | Numbers
    sketch: Sketch

    def _state(self) -> Sequence[Variable]:
        return (Sketch("sketch"),)

    def _by_column(self) -> ndarray:
        """The quantiles, with a last axis for the sketch's columns. They are 0 without data."""
        found = [quantile(histogram, self.q) for histogram in self.sketch.tables()]
        if not found:
            return np.zeros((*np.shape(self.q), self.sketch.expected_columns))
        return np.stack(found, axis=-1)

    def result(self) -> Result:
        found: Result = self._by_column()[..., 0]
        return found

    def _class_names(self, given: Sequence[object] | None) -> None:
        return None


@configured
class Quantile(OfValues, _Quantiles):
    """A quantile of all values so far, such as the median or the 99th percentile of a latency.

    It is the value below which a share `q` of the weight lies, or the mean of two neighbours if
    that share ends exactly between them. This is NumPy's `averaged_inverted_cdf`, with weights
    acting as repeats. It is exact up to 131,072 distinct values, and within 1e-4 in rank beyond.

    Args:
        q: A share from 0 to 1, or a list of them.

    Returns:
        A float, or for a list an array with an entry for each share.

    Example:
        >>> Quantile([0.5, 1.0])([1, 2, 4, 9])
        array([3., 9.])
    """

    _takes = Recipe(Layout(), (ANY_SCORES._replace(argument="values"),), Measure(_values))

    q: float | Numbers = option(one_or_list(FRACTION))
    name: str = "quantile"
    dtype: str | None = None


@configured
class AbsoluteErrorQuantile(_Quantiles):
    """A quantile of `abs(y_pred - y_true)`: by default the median absolute error.

    A few large errors do not move it, as they do the mean. `Quantile` gives the definition.

    Args:
        q: A share from 0 to 1, or a list of them.
        multioutput: None pools the errors of all outputs. "raw_values" gives the quantile of each
            output, and "uniform_average" the mean of those, as scikit-learn does.

    Returns:
        A float, or an array with an axis for a list `q` and then one for "raw_values".

    Example:
        >>> AbsoluteErrorQuantile()([0, 0, 0], [1, -2, 90])
        2.0
        >>> AbsoluteErrorQuantile(multioutput="raw_values")([[0, 0], [0, 0]], [[1, 10], [3, 30]])
        array([ 2., 20.])
    """

    direction = "min"
    _size_argument = "num_outputs"

    q: float | Numbers = option(one_or_list(FRACTION), default=0.5)
    name: str = "absolute_error_quantile"
    dtype: str | None = None
    multioutput: Multioutput | None = field(default=None, kw_only=True)
    num_outputs: int | None = field(default=None, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        if self.num_outputs and self.multioutput is None:
            problem = f"num_outputs needs multioutput; received {self.num_outputs} without"
            raise InputError(problem, 'Pass multioutput="raw_values" or "uniform_average".')
        require_sketch_within_limit(outputs := self.num_outputs or 1)
        return (Sketch("sketch", outputs),)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout, schema = Layout(), Schema()
        if self.multioutput is not None:
            layout, schema = per_output(spec, settled, self.num_outputs)
            require_sketch_within_limit(schema.width)
        return Recipe(layout, (*NOT_NAN.values(), _HAS_ERROR), Measure(_errors), schema)

    def result(self) -> Result:
        found = self._by_column()
        if self.multioutput == "raw_values":
            return found
        # An output that has had no weight is NaN, and stays out of the mean.
        has_weight = ~np.isnan(found.reshape(-1, found.shape[-1])).all(axis=0)
        means: Result = (found[..., has_weight] if has_weight.any() else found).mean(axis=-1)
        return means
