"""Signatures: the shapes and types of a call's inputs, as a key to what was planned for them."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar, cast

from numpy import ndarray

from streammetrics._backends import Array, Backend, Shape
from streammetrics._inputs.convert import Masked, unmasked
from streammetrics._inputs.spec import array_spec

T = TypeVar("T")
Signature = tuple[Hashable, ...]
"""A shape and then a type for each array. An input that was not given has `ABSENT`."""
ABSENT: Signature = (), None

_MOST_SIGNATURES = 4096


def signature_of(xp: Backend, inputs: Sequence[Array]) -> Signature:
    signature: Signature = ()
    for x in inputs:
        if x is None:
            signature += ABSENT
        elif type(x) is ndarray and x.dtype.kind != "U":
            signature += x.shape, x.dtype
        else:
            spec = array_spec(xp, x)
            signature += spec.shape, (spec.type_name, xp, str(getattr(unmasked(x), "device", "")))
            if isinstance(x, Masked):
                signature += spec.mask_shape, type(x).__name__
    return signature


def generalized(signature: Signature, widths: frozenset[int]) -> Signature:
    """The signature with placeholders for the lengths that a plan does not depend on.

    Lengths of 0 and 1 and the `widths` of rows stay. Equal lengths get the same placeholder, so
    `(32,)` beside `(32, 10)` becomes `(-1,)` beside `(-1, 10)`.
    """
    placeholders: dict[int, int] = {}
    found = list(signature[1::2])
    for shape in cast("Sequence[Shape]", signature[::2]):
        found.append(None)  # It keeps the shapes apart.
        for n in shape:
            is_kept = n < 2 or n in widths
            found.append(n if is_kept else placeholders.setdefault(n, -1 - len(placeholders)))
    return tuple(found)


class BySignature(Generic[T]):
    """A bounded cache in which an entry can serve batches with any number of rows."""

    def __init__(self) -> None:
        self.entries: dict[Signature, T] = {}
        self._widths: frozenset[int] = frozenset()
        """Those of the latest plan. An entry for other widths is found by its exact signature."""

    def get(self, signature: Signature) -> T | None:
        entry = self.entries.get(signature)
        if entry is None:
            entry = self.entries.get(generalized(signature, self._widths))
            if entry is not None and len(self.entries) < _MOST_SIGNATURES // 2:
                self.entries[signature] = entry  # This saves generalizing it again.
        return entry

    def put(self, signature: Signature, entry: T, widths: frozenset[int] | None) -> None:
        """With `widths`, the entry also serves batches that differ only in their other lengths."""
        if len(self.entries) >= _MOST_SIGNATURES:
            self.entries.clear()
        self.entries[signature] = entry
        if widths is not None:
            self.entries[generalized(signature, widths)] = entry
            self._widths = widths
