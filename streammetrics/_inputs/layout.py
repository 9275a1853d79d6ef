"""How labels, predictions and weights line up. No value is looked at."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy import ndarray

from streammetrics._backends import NUMPY, Array, Backend, Shape
from streammetrics._backends.base import both, lined_up
from streammetrics._inputs.convert import Masked, unmasked
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.spec import ArraySpec, BatchSpec, length_of, spare_axis, without
from streammetrics._inputs.text import compared, ids_of


class View(NamedTuple):
    """Drop axes of length 1, move the class axis last, and add axes of length 1."""

    dropped: tuple[int, ...] = ()
    class_axis: int = -1
    added: tuple[int, ...] = ()

    def of(self, xp: Backend, x: Array) -> Array:
        if self.dropped:
            x = x[(*(0 if axis in self.dropped else slice(None) for axis in range(x.ndim)), ...)]
        if self.class_axis != -1:
            x = xp.moveaxis(x, self.class_axis, -1)
        if self.added:
            axes = range(x.ndim + len(self.added))
            x = x[(*(None if axis in self.added else slice(None) for axis in axes), ...)]
        return x


AS_IT_IS = View()


class Layout(NamedTuple):
    """Which of the two arguments has a class axis ("rows"), and which labels do not count."""

    true_rows: bool = False
    pred_rows: bool = False
    axis: int = -1
    ignored: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    """The name of each class id, for input that is text."""
    min_classes: int = 2
    by_entry: bool = False
    """Whether each entry of a row has a weight of its own."""
    pads_negative: bool = False
    """Whether an entry with a negative label is padding."""
    compares_text: bool = False
    whole_items: bool = False
    """Whether a sample is a whole item, such as an image, that keeps all axes but the first."""
    is_one_item: bool = False
    """Whether the batch is a single such item, which lacks the first axis."""

    def align(self, spec: BatchSpec) -> "Alignment":
        """Check the shapes and types, and work out the views that line the batch up."""
        self._require_numbers(spec)
        y, p = spec.y.shape, spec.p.shape
        try:
            y_view, p_view, shape = (self._item_views if self.whole_items else self._views)(y, p)
        except InputError as error:
            if self._suggests_swap(spec):
                raise InputError(error.problem, "swapped") from None
            raise
        positions = shape[:-1] if self.pred_rows else shape
        weighted = shape if self.by_entry else positions
        weights = spec.weights
        return Alignment(
            self,
            y_view,
            p_view,
            positions,
            shape[-1] if self.pred_rows else length_of(y, self.axis) if self.true_rows else 1,
            None if weights is None else self._weight_view(weights.shape, weighted, p, p_view),
            _padding_view(spec.y, weighted),
            _padding_view(spec.p, weighted),
        )

    def _suggests_swap(self, spec: BatchSpec) -> bool:
        """Whether y_true looks like the rows of scores that are wanted, and y_pred like ids."""
        y, p = spec.y.shape, spec.p.shape
        if not (self.pred_rows and spec.y.is_float) or spec.p.is_float:
            return False
        if len(y) < 2 or length_of(y, self.axis) < 2:
            return False
        ids = without(y, self.axis)
        return p == ids or spare_axis(p, ids, self.axis) is not None

    def _require_numbers(self, spec: BatchSpec) -> None:
        y, p, weights = spec
        if weights is not None and weights.is_text:
            raise InputError("sample_weight must hold numbers; received text")
        if self.compares_text and not self.names:
            if y.is_text != p.is_text:
                raise InputError(
                    "y_true and y_pred must both be text or both be numbers; "
                    f"received {y.type_name} and {p.type_name}",
                    "text",
                )
            return
        for argument, array, has_rows in (
            ("y_true", y, self.true_rows),
            ("y_pred", p, self.pred_rows),
        ):
            if array.is_text and (has_rows or not self.names):
                raise InputError(f"{argument} must hold numbers; received text", "text")

    def positions(self, p: Array) -> Shape:
        """The axes of arranged predictions along which the samples lie."""
        shape = tuple(p.shape)
        return shape[:1] if self.whole_items else shape[:-1] if self.pred_rows else shape

    def flat(self, xp: Backend, y: Array, p: Array) -> tuple[Array, Array]:
        """Arranged labels and predictions, with one sample after another along the first axis."""
        if self.whole_items:
            return y, p
        return xp.flat(y, self.true_rows), xp.flat(p, self.pred_rows)

    def _item_views(self, y: Shape, p: Shape) -> tuple[View, View, Shape]:
        """`_views` for whole items. In the shape, each item is one row of all its values."""
        if self.is_one_item:
            return View(added=(0,)), View(added=(0,)), (1, math.prod(p))
        if not p or y[:1] != p[:1]:
            raise InputError(
                f"y_true and y_pred must have the same number of items; received shapes {y} and {p}"
            )
        return AS_IT_IS, AS_IT_IS, (p[0], math.prod(p[1:]))

    def _views(self, y: Shape, p: Shape) -> tuple[View, View, Shape]:
        """The views of labels and predictions, and the shape that the predictions then have."""
        if self.pred_rows and not self.true_rows:
            axis = self._class_axis(p, "y_pred")
            shape = (*without(p, axis), p[axis])
            return self._ids_beside(y, p, axis, "y_true"), View(class_axis=axis), shape
        if self.true_rows and not self.pred_rows:
            axis = self._class_axis(y, "y_true")
            return View(class_axis=axis), self._ids_beside(p, y, axis, "y_pred"), without(y, axis)
        y_view, p_view, shape = self._same_shape(y, p)
        if not self.pred_rows and (self.axis == -1 or y != p):
            return y_view, p_view, shape
        axis = self._class_axis(shape, "y_pred")
        y_view, p_view = y_view._replace(class_axis=axis), p_view._replace(class_axis=axis)
        return y_view, p_view, (*without(shape, axis), shape[axis])

    def _same_shape(self, y: Shape, p: Shape) -> tuple[View, View, Shape]:
        if y == p:
            return AS_IT_IS, AS_IT_IS, p
        longer, shorter = (y, p) if len(y) > len(p) else (p, y)
        spare = spare_axis(longer, shorter)
        if spare is None or (self.pred_rows and spare != len(shorter)):
            holds_ids = len(p) > 0 and y in (p[:-1], (*p[:-1], 1), without(p, self.axis % len(p)))
            fix = "shapes" if not holds_ids else "sparse" if self.pred_rows else "rows"
            raise InputError(
                f"y_true and y_pred must have the same shape; received {y} and {p}", fix
            )
        if len(shorter) == 1:  # As in Keras, (N, 1) wins over (N,).
            views, shape = (AS_IT_IS, View(added=(spare,))), longer
        else:
            views, shape = (View((spare,)), AS_IT_IS), shorter
        return *(views if longer is y else views[::-1]), shape

    def _class_axis(self, shape: Shape, argument: str) -> int:
        least = self.min_classes if self.pred_rows or self.true_rows else 1
        if length_of(shape, self.axis) < least:
            raise InputError(
                f"{argument} must have at least {least} {'classes' if least > 1 else 'entry'} "
                f"on axis {self.axis}; received shape {shape}",
                "binary" if least > 1 else "",
            )
        return -1 if len(shape) == 1 or self.axis == len(shape) - 1 else self.axis

    def _ids_beside(self, ids: Shape, rows: Shape, axis: int, argument: str) -> View:
        wanted = without(rows, axis)
        if ids == wanted:
            return AS_IT_IS
        if (spare := spare_axis(ids, wanted, axis)) is not None:
            return View((spare,))
        is_channels_first = len(rows) > 2 and ids in (without(rows, 1), (rows[0], 1, *rows[2:]))
        twin = "dense" if len(rows) > 1 else "binary"
        raise InputError(
            f"{argument} must hold one class id per row of scores, so shape {wanted}; "
            f"received shape {ids} beside {rows}",
            twin if ids == rows else "axis" if is_channels_first else "shapes",
        )

    def _weight_view(self, given: Shape, wanted: Shape, p: Shape, p_view: View) -> View:
        if p_view.class_axis != -1 and len(given) == len(p):
            if self.by_entry or not self.pred_rows:
                moved = (*without(given, self.axis), given[self.axis])
                return weight_view(moved, wanted)._replace(class_axis=p_view.class_axis)
            if given[self.axis] == 1:
                weight_view(without(given, self.axis), wanted)
                return View((self.axis % len(p),))
        return weight_view(given, wanted)


WHOLE_ITEMS = Layout(True, True, min_classes=1, whole_items=True)


def with_score_rows(layout: Layout, spec: BatchSpec, splits_rows: bool = False) -> Layout:
    """The layout for rows of scores. Labels of the same shape are rows too, and others are ids.

    With `splits_rows`, weights, masks and ignored labels may single out entries of a row.
    """
    true_rows = spec.y.shape == spec.p.shape
    has_entries = spec.singles_out_entries(layout.axis) or bool(true_rows and layout.ignored)
    return layout._replace(
        true_rows=true_rows, pred_rows=True, by_entry=splits_rows and has_entries
    )


def labelled(layout: Layout, settings: Mapping[str, Any]) -> Layout:
    """The layout with the `axis`, `ignore_class` and `class_names` of a metric or loss."""
    ignored, names = ignored_ids(settings)
    return layout._replace(axis=settings.get("axis", -1), ignored=ignored, names=names)


def ignored_ids(settings: Mapping[str, Any]) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The ids in `ignore_class`, and the name of every id.

    An ignored name that is not in `class_names` gets an id after those of the classes.
    """
    given = settings.get("ignore_class")
    labels = given if isinstance(given, list) else [] if given is None else [given]
    names = list(settings.get("class_names") or ())
    if not names and any(isinstance(label, str) for label in labels):
        raise InputError(f"ignore_class can hold names only beside class_names; received {given!r}")
    names += [label for label in labels if isinstance(label, str) and label not in names]
    return tuple(names.index(x) if isinstance(x, str) else x for x in labels), tuple(names)


def weight_view(given: Shape, wanted: Shape, argument: str = "sample_weight") -> View:
    """Lines weights up with the leading axes of `wanted`, so that they broadcast to it."""
    extra = len(given) - len(wanted)
    candidates = [
        View(tuple(range(len(wanted), len(given))), -1, tuple(range(len(given), len(wanted))))
    ]
    if extra == 1 and len(given) > 2:
        candidates.append(View((1,)))
    if extra == -1 and len(wanted) > 2 and wanted[1] == 1:
        candidates.append(View(added=(1,)))
    for view in candidates:
        shape = [length for axis, length in enumerate(given) if axis not in view.dropped]
        for axis in view.added:
            shape.insert(axis, 1)
        # `length in (1, full)` goes wrong under `torch.compile` if only one of them is a symbol.
        if all(given[axis] == 1 for axis in view.dropped) and all(
            length == full or length == 1 for length, full in zip(shape, wanted, strict=True)
        ):
            return view
    raise InputError(
        f"{argument} must be a scalar or match the leading axes of the samples, "
        f"of shape {wanted}; received shape {given}",
        "Pass one weight per row or per position.",
    )


def _padding_view(array: ArraySpec, weighted: Shape) -> View | None:
    """The view that lines an argument's Keras mask up with the samples; None if it has none."""
    if array.mask_shape is None or not array.is_padded:
        return None
    return weight_view(array.mask_shape, weighted, "a Keras mask")


class Arranged(NamedTuple):
    """Any class axis is last. Weights and masks have an axis for each axis of the samples."""

    y: Array
    p: Array
    weights: Array | None
    is_real: Array | None = None
    """False where a Keras mask marks padding."""


class Alignment(NamedTuple):
    """The views that line up the arguments of a batch, as `Layout.align` works them out."""

    layout: Layout
    y_view: View
    p_view: View
    positions: Shape
    width: int
    weight_view: View | None
    y_padding_view: View | None
    p_padding_view: View | None

    @property
    def weighted_shape(self) -> Shape:
        return (*self.positions, self.width) if self.layout.by_entry else self.positions

    def arrange(self, xp: Backend, y: Array, p: Array, weights: Array) -> Arranged:
        layout = self.layout
        is_kept = is_real = None
        if self.weight_view is not None:
            if isinstance(weights, Masked):
                weights = product(xp, weights.values, weights.is_kept)
            weights = self.weight_view.of(xp, weights)
        for x, view, padding, has_rows in (
            (y, self.y_view, self.y_padding_view, layout.true_rows),
            (p, self.p_view, self.p_padding_view, layout.pred_rows),
        ):
            if padding is not None:
                is_real = both(is_real, padding.of(xp, x.is_kept))
            elif isinstance(x, Masked):
                mask = view.of(xp, x.is_kept)
                if layout.whole_items:
                    mask = ~xp.any(~mask, tuple(range(1, mask.ndim)))
                elif has_rows != layout.by_entry:
                    mask = ~xp.any(~mask, -1) if has_rows else mask[..., None]
                is_kept = both(is_kept, mask)
        y, p = self._viewed_as_numbers(xp, unmasked(y), unmasked(p))
        if is_kept is not None:
            weights = is_kept if weights is None else product(xp, weights, is_kept)
        return Arranged(y, p, weights, is_real)

    def _viewed_as_numbers(self, xp: Backend, y: Array, p: Array) -> tuple[Array, Array]:
        layout, y_view, p_view = self.layout, self.y_view, self.p_view
        y_is_text = isinstance(y, ndarray) and y.dtype.kind == "U"
        p_is_text = isinstance(p, ndarray) and p.dtype.kind == "U"
        if y_is_text and not layout.names:
            return compared(y_view.of(NUMPY, y), p_view.of(NUMPY, p))
        if y_is_text:
            y = xp.constant(ids_of(y, layout.names, layout.ignored), p)
        if p_is_text:
            p = xp.constant(ids_of(p, layout.names, layout.ignored), y)
        return y_view.of(xp, y), p_view.of(xp, p)

    def is_plain(self, spec: BatchSpec) -> bool:
        """Whether arranging would leave the same rows of the same numbers, in the same order."""
        layout = self.layout
        views = (self.y_view, layout.true_rows), (self.p_view, layout.pred_rows)
        if any(has_rows and view != AS_IT_IS for view, has_rows in views):
            return False
        arrays = [array for array in spec if array is not None]
        return (
            all(array.mask_shape is None and not array.is_text for array in arrays)
            and self.y_view.class_axis == self.p_view.class_axis == -1
            and (
                spec.weights is None
                or math.prod(spec.weights.shape) == math.prod(self.weighted_shape)
            )
        )


def product(xp: Backend, a: Array | None, b: Array | None) -> Array:
    """Multiply two arrays of weights or masks. None stands for 1."""
    if a is None or b is None:
        return b if a is None else a
    a, b = lined_up(a, b)
    if xp.is_bool(a) and xp.is_bool(b):
        return a & b
    a, b = (x if xp.is_bool(x) else xp.widened(x) for x in (a, b))
    dtype = a.dtype if xp.is_float(a) and not xp.is_float(b) else xp.widest(a)
    return xp.cast(a, dtype) * xp.cast(b, dtype)
