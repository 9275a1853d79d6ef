"""The base of the wrappers, which keep their state in clones of one metric."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from streammetrics._base.stateful import Feeding, Scalar, Stateful
from streammetrics._engine.host_calls import on_host, reads_state
from streammetrics.wrappers.parts import Parts
from streammetrics.wrappers.results import Result
from streammetrics.wrappers.rows import RowBatch
from streammetrics.wrappers.traits import HoldsMetric, Traits, is_one_sample


class Wrapper(HoldsMetric):
    """Keeps its state in clones of `metric`, which itself stays empty."""

    _parts: Parts[Any]

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "update_state" in vars(cls):
            cls.update_state = on_host(cls.update_state)  # type: ignore[method-assign]

    def __attrs_post_init__(self) -> None:
        self._is_group = self.metric._is_group
        self._traits = Traits.of(self.metric)
        self.name = self.name or self.metric.name
        super().__attrs_post_init__()
        self._pass_name_on()

    def __setattr__(self, attribute: str, value: object) -> None:
        super().__setattr__(attribute, value)
        if attribute == "name" and "_parts" in vars(self):
            self._pass_name_on()

    def _pass_name_on(self) -> None:
        """The parts need the name, since it labels scalars and errors, and can set a direction."""
        if not self._is_group and self.metric.name != self.name:
            # Clones of this wrapper share `metric`, and must keep their name.
            vars(self)["metric"] = self.metric.clone()
            self._parts.template = self._part_template()
            for metric in (self.metric, *self._parts.parts()):
                metric.name = self.name

    def _part_template(self) -> Stateful:
        """Hook: what each part is a clone of."""
        return self.metric

    @property
    def direction(self) -> str | None:
        """The wrapped metric's: `"max"` if higher is better, `"min"` if lower is, or `None`."""
        return getattr(self.metric, "direction", None)

    @property
    def dtype(self) -> str | None:
        """The type that the wrapped metric rounds its results to."""
        return getattr(self.metric, "dtype", None)

    @reads_state
    def merged(self) -> Any:
        """Merge all that this wrapper holds into one plain metric, for methods such as `plot`.

        Returns:
            A new object of the wrapped metric's class. Changing it does not change the wrapper.

        Example:
            >>> from streammetrics import Sliced
            >>> by_country = Sliced("mae")
            >>> by_country.update_state([0, 0], [1, 3], groups=["de", "fr"])
            >>> by_country.merged().result()
            2.0
        """
        return self._parts.merged(self._parts.with_data())

    def _read_rows(
        self, args: Sequence[object], kwargs: Mapping[str, object], may_be_one_row: bool
    ) -> RowBatch:
        """Read a batch, and find out whether it is a single row that has lost its first axis.

        With `may_be_one_row`, that includes a batch that is shaped like a row of the previous one.
        """
        rows = RowBatch.read(args, kwargs, self._traits)
        if rows.is_squeezed:
            return rows
        if not rows.is_ragged:
            known = self._parts.contents.row_shapes
            if may_be_one_row and rows.shapes == known and rows.length:
                return rows.as_one_row()
            has_new_shapes = rows.row_shapes() != known and len(rows.args) == 2
            if has_new_shapes and is_one_sample(self._blank(), *rows.args):
                return rows.as_one_row()
        rows.require_aligned()
        return rows

    def _blank(self) -> Stateful:
        return self._parts.blank()

    def _has_data(self) -> bool:
        return bool(self._parts.contents.by_key)

    def _spans_batch(self) -> bool:
        return self.metric._spans_batch()

    def _adopt_schema(self, other: Self) -> None:
        self._parts.adopt_schema(other._parts)

    def _scalars(self, result: Result, class_names: Sequence[object] | None) -> Iterator[Scalar]:
        return self.metric._scalars(result, class_names)

    def _feeding(self) -> Feeding:
        return self.metric._feeding()
