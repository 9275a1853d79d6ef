"""The shapes and types of a batch, which are all that deciding how to read it may depend on."""

from typing import NamedTuple

from numpy import ndarray

from streammetrics._backends import NUMPY, Array, Backend, Shape
from streammetrics._inputs.convert import Masked, Padded


class ArraySpec(NamedTuple):
    """The shape and type of one argument, and the shape of its mask if it has one."""

    shape: Shape
    type_name: str
    mask_shape: Shape | None = None
    is_padded: bool = False

    @property
    def is_float(self) -> bool:
        return "float" in self.type_name

    @property
    def is_text(self) -> bool:
        return self.type_name == "text"


def array_spec(xp: Backend, values: Array | Masked) -> ArraySpec:
    if isinstance(values, Masked):
        data = array_spec(xp, values.values)
        return ArraySpec(
            data.shape, data.type_name, xp.shape(values.is_kept), type(values) is Padded
        )
    xp = NUMPY if isinstance(values, ndarray) else xp
    return ArraySpec(xp.shape(values), xp.type_name(values))


class BatchSpec(NamedTuple):
    y: ArraySpec
    p: ArraySpec
    weights: ArraySpec | None = None

    @property
    def is_empty(self) -> bool:
        return 0 in self.y.shape and 0 in self.p.shape

    @property
    def has_masks(self) -> bool:
        return self.y.mask_shape is not None or self.p.mask_shape is not None

    def singles_out_entries(self, axis: int) -> bool:
        """Whether weights or NumPy masks can differ along the class axis."""
        rows = (array for array in (self.y, self.p) if array.shape == self.p.shape)
        if any(array.mask_shape is not None and not array.is_padded for array in rows):
            return True
        shape = () if self.weights is None else self.weights.shape
        return len(shape) == len(self.p.shape) > 0 and length_of(shape, axis) > 1


def spec_of(
    xp: Backend, y: Array | Masked, p: Array | Masked, weights: Array | Masked | None
) -> BatchSpec:
    return BatchSpec(
        array_spec(xp, y), array_spec(xp, p), None if weights is None else array_spec(xp, weights)
    )


def length_of(shape: Shape, axis: int) -> int:
    """The length of the class axis, or 0 if there is none. A vector counts as a single row."""
    if len(shape) == 1 and axis in (-1, 0, 1):
        return shape[0]
    return shape[axis] if -len(shape) <= axis < len(shape) else 0


def without(shape: Shape, axis: int) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], *shape[axis + 1 :])


def spare_axis(longer: Shape, shorter: Shape, preferred: int = -1) -> int | None:
    """The axis of length 1 by which the shapes differ: `preferred`, the last, or position 1."""
    if len(longer) == len(shorter) + 1:
        for axis in (preferred, -1, 1):
            is_there = -len(longer) <= axis < len(longer)
            if is_there and longer[axis] == 1 and without(longer, axis) == shorter:
                return axis % len(longer)
    return None
