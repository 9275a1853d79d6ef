"""The weight of a value that a collection is given by keyword, such as `loss=`."""

import math
from collections.abc import Sequence

from streammetrics._backends import Array, Backend
from streammetrics._engine.recipe import InputMap, Keyword
from streammetrics._inputs.convert import Masked, Padded, unmasked
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Alignment, Layout, product
from streammetrics._inputs.samples import position_weights
from streammetrics._inputs.spec import array_spec, spec_of


class KeywordWeights:
    """Weighs a value by the samples that it stands for, so that a short batch counts for less.

    For a member that averages, such as `Mean(name="loss")`:

    | The value           | Without weights or ignored labels | With them                         |
    |---------------------|-----------------------------------|-----------------------------------|
    | one for the batch   | weighs as many as there are rows  | weighs the sum of all weights     |
    | one for each sample | each has weight 1                 | each has the weight of its sample |

    If a row has several weights, as a sequence has for its tokens, its value gets their sum. A
    member that does not average, such as `Sum`, takes a value once unless all its weights are 0.

    Args:
        xp: The library of the inputs.
        labels: Where the labels, predictions and weights stand among the inputs.
        keyword: The value.
        inputs: A batch. Only its shapes and types are used.
        alignment: How another member lines up these labels, if one does.
    """

    def __init__(
        self,
        xp: Backend,
        labels: InputMap,
        keyword: Keyword,
        inputs: Sequence[Array],
        alignment: Alignment | None,
    ) -> None:
        y, p, weights = labels.pick(inputs)
        if weights is not None and array_spec(xp, weights).is_text:
            raise InputError("sample_weight must hold numbers; received text")
        self.keyword, self.labels = keyword, labels
        self.is_one_sample = alignment is not None and not alignment.positions
        """Whether the batch is a single row without a batch axis, such as scores of shape (10,)."""
        rows, shape = self._rows(y), array_spec(xp, inputs[keyword.position]).shape
        is_array_for_one_row = len(shape) > 0 and rows == 1
        self.is_scalar = math.prod(shape) == 1 and not is_array_for_one_row
        """Whether one value stands for the whole batch."""
        if rows and alignment is None and keyword.ignored:
            # No other member reads the labels, so each of their elements is taken for a sample.
            layout = Layout(ignored=keyword.ignored, names=keyword.class_names)
            alignment = layout.align(spec_of(xp, y, y, weights))
            self.labels = labels._replace(p=labels.y)
        self.alignment = None
        """Set if padding must be taken out of the weights.

        It stays None for values that do not line up with the samples, such as one for each layer.
        """
        has_keras_mask = Padded in (type(y), type(p))
        if alignment and keyword.is_averaged and (alignment.layout.ignored or has_keras_mask):
            lengths = zip(shape, alignment.positions, strict=False)
            if self.is_scalar or all(a == b for a, b in lengths):
                self.alignment = alignment

    def _rows(self, y: Array) -> int | None:
        """The number of rows in the batch, or None if the call has no labels to tell it by."""
        if y is None:
            return None
        shape = unmasked(y).shape
        return shape[0] if shape and not self.is_one_sample else 1

    def __call__(self, xp: Backend, inputs: Sequence[Array]) -> tuple[Array, Array | None]:
        """The values, and their weights."""
        values, is_averaged = inputs[self.keyword.position], self.keyword.is_averaged
        data, weights = unmasked(values), self._sample_weights(xp, inputs)
        rows = self._rows(inputs[self.labels.y])
        if weights is None:
            if self.is_scalar and rows is not None:
                return values, xp.full(float(rows) if is_averaged else rows > 0, data)
            return values, None
        # A value stands for all weights along these axes: axis 1 for (N,) beside weights (N, T).
        covered = tuple(range(0 if self.is_scalar else data.ndim, weights.ndim))
        if not (covered or self.is_scalar):
            return values, weights
        if not is_averaged:
            return values, xp.full(False, data) if rows == 0 else xp.any(weights != 0, covered)
        weights = xp.wide(weights)
        if self.is_scalar and rows is not None and weights.shape[:1] in ((), (1,)):
            weights = weights * rows  # One weight was given for all rows.
        return values, xp.sum(weights, covered)

    def _sample_weights(self, xp: Backend, inputs: Sequence[Array]) -> Array | None:
        """The weights of the call, with 0 where a sample is masked or its label is ignored."""
        weights = inputs[self.labels.weights]
        if self.alignment is not None:
            weights = position_weights(xp, self.alignment, *self.labels.pick(inputs))
        elif isinstance(weights, Masked):
            weights = product(xp, xp.widened(weights.values), weights.is_kept)
        return None if weights is None else xp.widened(weights)
