"""Where CuPy and MLX depart from the array API standard."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._backends.base import Array, Backend, DType
from streammetrics._backends.numpy_types import BFLOAT16


class CuPy(Backend):
    """CuPy computes and allocates on the current device, whatever the operands or `device=` say."""

    def to_host(self, x: Array) -> ndarray:
        return np.asarray(x.get())

    def fetch(self, arrays: Sequence[Array]) -> list[ndarray]:
        with arrays[0].device:
            return super().fetch(arrays)

    def beside(self, x: Array, like: Array) -> Array:
        return self.lib.asarray(x, device=like.device)

    def staged(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(self.on_whole_arrays, function)

    def on_whole_arrays(self, function: Callable[..., Any], *arrays: Any) -> Any:
        with next(_devices(arrays), contextlib.nullcontext()):
            return function(*arrays)

    def widest(self, like: Array) -> DType:
        return self.float64

    def positions(self, count: int, like: Array) -> Array:
        with like.device:
            return super().positions(count, like)

    def clip(self, x: Array, low: float, high: float | None = None) -> Array:
        # The `clip` of array-api-compat assigns through a mask, which waits for the device.
        return x.clip(low, high)

    def scatter_add(self, places: Array, amounts: Array | None, size: int) -> Array:
        with places.device:
            places, amounts = self.cells(places, amounts)
            table = self.lib.zeros(size, dtype=self.float64)
            self.lib.add.at(table, places, 1.0 if amounts is None else self.wide(amounts))
        return table


def _devices(arrays: Sequence[Any]) -> Iterator[Any]:
    """The device of each CuPy array, also of those that are paired with a mask."""
    for x in arrays:
        if isinstance(x, tuple):
            yield from _devices(x)
        elif hasattr(x, "__cuda_array_interface__"):
            yield x.device


class Mlx(Backend):
    """Its memory is the host's, so only losses compute here."""

    def is_on_device(self, x: Array) -> bool:
        return False

    def detached(self, x: Array) -> Array:
        return self.lib.stop_gradient(x)

    def to_host(self, x: Array) -> ndarray:
        if x.dtype == self.lib.bfloat16:
            return np.asarray(x.view(self.lib.uint16)).view(BFLOAT16)
        return np.asarray(x)

    def device(self, x: Array) -> None:
        """An MLX array belongs to no device."""

    def beside(self, x: Array, like: Array) -> Array:
        return x

    def constant(self, values: Any, like: Array, dtype: DType = None) -> Array:
        return self.lib.array(np.asarray(values), dtype)

    def widest(self, like: Array) -> DType:
        return self.float32

    def cast(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype)

    def positions(self, count: int, like: Array) -> Array:
        return self.lib.arange(count)[(None,) * (like.ndim - 1) + (...,)]

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.lib.concatenate(arrays, axis)

    def sum(self, x: Array, axis: int | tuple[int, ...] | None = None) -> Array:
        return self.lib.sum(x, axis)

    def at(self, x: Array, ids: Array) -> Array:
        return super().at(x, self.detached(ids))
