"""The loss of each sample, and the reductions that combine them."""

from typing import NamedTuple

from streammetrics._backends import Array, Backend
from streammetrics._inputs.layout import product

MEANS = "sum_over_batch_size", "mean", "mean_with_sample_weight"
"""The reductions that divide."""


class Terms(NamedTuple):
    """Unweighted values, which are 0 where they do not count. The masks broadcast to them."""

    values: Array
    weights: Array | None = None
    is_counted: Array | None = None
    """False for positions that are left out of a mean's divisor too."""
    averages_last_axis: bool = False
    """Whether the values are elements, whose mean over the last axis is a sample's loss."""
    is_broadcast: bool = False
    """Whether `values` repeats one value for the whole batch."""

    def reduced(self, xp: Backend, reduction: str | None) -> Array:
        if reduction not in MEANS:
            return xp.sum_of_all(self.per_sample(xp)) if reduction == "sum" else self.per_sample(xp)
        if self.weights is None and self.is_counted is None:
            return xp.mean_of_all(self.values)
        return xp.ratio(*self.total_and_divisor(xp, reduction))

    def per_sample(self, xp: Backend) -> Array:
        weights = self.counted_weights(xp)
        values = self.values if weights is None else self.values * weights
        if not self.averages_last_axis:
            return values
        if self.is_counted is None:
            return xp.row_mean(values)
        return xp.ratio(xp.sum(values, -1), xp.sum(xp.cast(self.is_counted, values.dtype), -1))

    def total_and_divisor(self, xp: Backend, reduction: str | None) -> tuple[Array, Array]:
        weights = None if self.weights is None else self.counted_weights(xp)
        total = xp.sum_of_all(self.values, weights)
        if reduction == "mean_with_sample_weight" and weights is not None:
            return total, xp.sum_of_all(weights)
        if self.is_counted is None:
            return total, xp.size(self.values)
        return total, xp.sum_of_all(self._like_values(xp, self.is_counted))

    def counted_weights(self, xp: Backend) -> Array | None:
        weights = product(xp, self.weights, self.is_counted)
        return None if weights is None else self._like_values(xp, weights)

    def _like_values(self, xp: Backend, x: Array) -> Array:
        x = xp.cast(x, self.values.dtype)
        has_the_shape = not xp.is_compiling() and x.shape == self.values.shape
        return x if has_the_shape else xp.spread(x, self.values)
