"""The arguments of a loss, brought into one array library."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streammetrics._backends import NUMPY, Array, Backend, backend_of
from streammetrics._inputs.convert import Masked, converted, leaves, unmasked
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.spec import BatchSpec, array_spec, spec_of


class Batch(NamedTuple):
    """Labels, predictions and weights in the library `xp`. Each may be `Masked`."""

    xp: Backend
    y: Array
    p: Array
    weights: Array = None

    @classmethod
    def of(
        cls, y: object, p: object, weights: object = None, keeps: tuple[type, ...] = ()
    ) -> "Batch":
        """Convert the arguments to the library of the tensors that may need a gradient.

        A container of arrays is left as it is if its type is in `keeps`.
        """
        xp = backend_of(p) or NUMPY
        if xp.is_ready(p, p) and xp.is_ready(y, p) and (weights is None or xp.is_ready(weights, p)):
            return cls(xp, y, p, weights)
        return cls.beside(*library_for([p, y, weights]), y, p, weights, keeps)

    @classmethod
    def beside(
        cls,
        xp: Backend,
        like: Array,
        y: object,
        p: object,
        weights: object,
        keeps: tuple[type, ...] = (),
    ) -> "Batch":
        """Convert the arguments to the library `xp`, on the device of the tensor `like`."""
        float_type = None if like is None or like.dtype == xp.float64 else xp.float32

        def moved(x: object, argument: str) -> Array:
            return x if _holds_arrays(x, keeps) else converted(xp, x, like, argument, float_type)

        y, p = moved(y, "y_true"), moved(p, "y_pred")
        return cls(xp, y, p, None if weights is None else moved(weights, "sample_weight"))

    @property
    def spec(self) -> BatchSpec:
        return spec_of(*self)

    def run(self, function: Callable[["Batch"], Array]) -> Array:
        """Call `function(batch)`, which need not know how the arrays are sharded."""
        xp, y, p, weights = self
        return xp.on_whole_arrays(lambda *whole: function(Batch(xp, *whole)), y, p, weights)

    def numbers(self, x: Array | Masked, argument: str) -> Array:
        """The values of `x`, without any mask, in a type that is safe to compute in."""
        if array_spec(self.xp, x).is_text:
            raise InputError(f"{argument} must hold numbers; received text")
        return self.xp.widened(unmasked(x))

    def floats(self, x: Array | Masked, argument: str) -> Array:
        """The values of `x` in float64, or in float32 if the predictions are narrower tensors."""
        xp, like = self.xp, next(leaves(unmasked(self.p)))
        is_wide = xp is NUMPY or getattr(like, "dtype", None) == xp.float64
        return xp.cast(self.numbers(x, argument), xp.float64 if is_wide else xp.float32)

    def as_result(self, loss: Array, dtype: str | None = None) -> Array:
        """Cast a loss to `dtype`. Without one, predictions under 64 bits give a float32 tensor."""
        xp = self.xp
        if dtype is None and xp is not NUMPY and loss.dtype != xp.float32:
            p = unmasked(self.p)
            is_narrow = hasattr(p, "dtype") and xp.is_float(p) and p.dtype != xp.float64
            dtype = "float32" if is_narrow else None
        return xp.as_result(loss, dtype)


def _holds_arrays(x: object, kinds: tuple[type, ...]) -> bool:
    return isinstance(x, kinds) and (isinstance(x, dict) or hasattr(next(leaves(x), None), "ndim"))


def library_for(arguments: Sequence[object]) -> tuple[Backend, Array]:
    """The first library among the arguments that a gradient could need, and one of its tensors."""
    given = [(backend_of(x), x) for values in arguments for x in leaves(values)]
    found = [(xp, x) for xp, x in given if xp is not None]
    if not found:
        return NUMPY, None
    if any(xp is not found[0][0] for xp, _ in found):
        found = [(xp, x) for xp, x in found if xp.is_differentiable(x)] or found[:1]
        if any(xp is not found[0][0] for xp, _ in found):
            problem = "arguments that need a gradient must come from one library; received two"
            raise InputError(problem, "Convert one of them.")
    return found[0]
