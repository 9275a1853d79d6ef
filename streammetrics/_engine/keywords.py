"""The weight of a value that a collection gets by keyword, such as `loss=`."""

import math
from collections.abc import Sequence
from typing import Any

from streammetrics._backends import Array, Backend
from streammetrics._engine.recipe import InputMap
from streammetrics._inputs.convert import Masked, Padded
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Alignment, Layout, product
from streammetrics._inputs.samples import position_weights
from streammetrics._inputs.spec import array_spec, spec_of


class Weigher:
    """`alignment` is that of a member which reads the labels, if any."""

    def __init__(
        self, xp: Backend, source: InputMap, inputs: Sequence[Any], alignment: Alignment | None
    ) -> None:
        y, p, weights = inputs[source.y], inputs[source.p], inputs[source.weights]
        if weights is not None and array_spec(xp, weights).is_text:
            raise InputError("sample_weight must hold numbers; received text")
        self.source, self.alignment, self.rows = source, None, None
        shape = array_spec(xp, inputs[source.values or 0]).shape
        if y is not None:
            self.rows = (
                1 if alignment and not alignment.positions else (*array_spec(xp, y).shape, 1)[0]
            )
        self.is_scalar = math.prod(shape) == 1 and not (shape and self.rows == 1)
        self.reads_labels_alone = alignment is None
        if self.rows and alignment is None and source.ignored[0]:
            alignment = Layout(False, False, -1, *source.ignored).align(spec_of(xp, y, y, weights))
        if (
            alignment
            and source.averages
            and (alignment.layout.ignored or Padded in (type(y), type(p)))
        ):
            lengths = zip(shape, alignment.positions, strict=False)
            self.alignment = (
                alignment if self.is_scalar or all(a == b for a, b in lengths) else None
            )

    def __call__(self, xp: Backend, inputs: Sequence[Any]) -> tuple[Any, Array | None]:
        """The values, and their weights."""
        source = self.source
        values, weights = inputs[source.values or 0], inputs[source.weights]
        data = values.values if isinstance(values, Masked) else values
        if self.alignment is not None:
            p = inputs[source.y if self.reads_labels_alone else source.p]
            weights = position_weights(xp, self.alignment, inputs[source.y], p, weights)
        elif isinstance(weights, Masked):
            weights = product(xp, xp.widened(weights.values), weights.is_kept)
        if weights is None:
            is_counted = self.is_scalar and self.rows is not None
            rows = float(self.rows or 0) if source.averages else bool(self.rows)
            return values, xp.full(rows, data) if is_counted else None
        axes = tuple(range(0 if self.is_scalar else data.ndim, weights.ndim))
        weights = xp.widened(weights)
        if not (axes or self.is_scalar):
            return values, weights
        if not source.averages:
            return values, xp.full(False, data) if self.rows == 0 else xp.any(weights != 0, axes)
        stands_for_all = (
            self.is_scalar and self.rows is not None and weights.shape[:1] in ((), (1,))
        )
        return values, xp.sum(
            xp.wide(weights) * self.rows if stands_for_all else xp.wide(weights), axes
        )
