"""Quantiles in fixed memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds
from streammetrics._config.fields import configured, option
from streammetrics._config.options import FRACTION, Numbers, one_or_list
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas.quantiles import quantile
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.rules import ANY_SCORES, NOT_NAN, Rule
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.sketch import ScoredRows, Sketch
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.reductions import OfValues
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

    def result(self) -> Result:
        tables = self.sketch.tables()
        return quantile(tables[0], self.q) if tables else np.zeros(np.shape(self.q))  # type: ignore[arg-type]

    def _class_names(self, given: Sequence[object] | None) -> None:
        return None


@configured
class Quantile(OfValues, _Quantiles):
    """The `q`-quantile of all values, or one for each of a list. Weights act as repeats.

    It equals NumPy's `averaged_inverted_cdf` up to 131,072 distinct values, and stays within 1e-4
    in rank beyond that.

    >>> Quantile([0.5, 1.0])([1, 2, 4, 9])
    array([3., 9.])
    """

    _takes = Recipe(Layout(), (ANY_SCORES._replace(argument="values"),), Measure(_values))

    q: float | Numbers = option(one_or_list(FRACTION))
    name: str = "quantile"
    dtype: str | None = None


@configured
class AbsoluteErrorQuantile(_Quantiles):
    """The `q`-quantile of `abs(y_pred - y_true)`: by default the median. See `Quantile`.

    >>> AbsoluteErrorQuantile()([0, 0, 0], [1, -2, 90])
    2.0
    """

    direction = "min"

    q: float | Numbers = option(one_or_list(FRACTION), default=0.5)
    name: str = "absolute_error_quantile"
    dtype: str | None = None

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        return Recipe(Layout(), (*NOT_NAN.values(), _HAS_ERROR), Measure(_errors))
