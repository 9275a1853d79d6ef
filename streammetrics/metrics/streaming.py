"""`StreamingMetric`, which the built-in metrics extend."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from streammetrics._backends import active_compiler
from streammetrics._config.fields import derived, is_built_in
from streammetrics._engine.host_calls import compiled_call
from streammetrics._engine.recipe import InputMap, Member, Recipe
from streammetrics._engine.update import update
from streammetrics._inputs.convert import Input as Input
from streammetrics._inputs.errors import CHANNELS_FIRST, InputError
from streammetrics._inputs.layout import Alignment, Layout, ignored_ids, labelled
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec, length_of
from streammetrics._state import checkpoints
from streammetrics._state.accumulators import Status, StatusVariable
from streammetrics._state.sketch import Sketch
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Metric


class StreamingMetric(Metric):
    """A metric that the engine updates. It defines `_state`, `_recipe` and `result`."""

    _size_argument = "num_classes"
    """What states the number of columns ahead of the first batch."""
    _input_map = InputMap()
    _pads_negative = False
    """Whether a negative label is padding."""

    @classmethod
    def _runs_on_host(cls, author: type) -> bool:
        return not is_built_in(author)

    def _state(self) -> Sequence[Variable]:
        """Hook: check the arguments against each other, and make the accumulators.

        Each becomes the attribute of its name. Their names and order are the checkpoint format.
        """
        raise NotImplementedError

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        """Hook: how to take in batches like `spec`, given what earlier ones have `settled`.

        The recipe serves batches with any number of samples, so it may depend on types, on the
        number of axes and on the width of rows, but on no other length.
        """
        raise NotImplementedError

    def update_state(self, y_true: Input, y_pred: Input, sample_weight: Input = None) -> None:
        """Take in one batch. A refused batch changes nothing.

        The class says which shapes it takes. The first batch settles what the shapes mean, and
        later ones are read in the same way until `reset_state()`.

        Raises:
            InputError: If the shapes or the values do not suit the metric. For bad values on an
                accelerator, the batch is left out and the error comes when the state is next read.

        Example:
            >>> import streammetrics as sm
            >>> mae = sm.MeanAbsoluteError()
            >>> mae.update_state([0, 0], [1, 5], sample_weight=[3, 1])
            >>> mae.result()
            2.0
        """
        if (compiler := active_compiler()) is None:
            update(self, (y_true, y_pred, sample_weight))
        else:
            compiled_call(compiler, self, "update_state", (y_true, y_pred, sample_weight), {})

    def _declare(self) -> None:
        ignored_ids(self._settings)
        for accumulator in self._state():
            setattr(self, accumulator.name, self._track_array(accumulator))
        self._own_variables = len(self._declared)
        self._status = self._track(StatusVariable())

    @property
    def _accumulators(self) -> list[Any]:
        return self._declared[: self._own_variables]

    @property
    def _members(self) -> Sequence[Member]:
        return (Member(self, self._input_map),)

    @property
    def _is_routed(self) -> bool:
        """Whether a collection may bypass `update_state`."""
        return is_built_in(type(self).update_state)

    def _inputs(
        self, y_true: Input, y_pred: Input, sample_weight: Input = None
    ) -> Sequence[object] | None:
        return (y_true, y_pred, sample_weight) if self._is_routed else None

    @derived
    def _layout(self) -> Layout:
        """For elements, with this metric's class axis, ignored labels and class names."""
        return labelled(Layout(), self._settings)

    @property
    def _elements(self) -> Layout:
        """For input that turns out to have no class axis."""
        return self._layout._replace(axis=-1)

    def _checked_recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        axis, axes = getattr(self, "axis", -1), max(len(spec.y.shape), len(spec.p.shape), 2)
        if not -axes <= axis < axes:
            raise InputError(
                f"axis={axis} must be an axis of y_pred; received shape {spec.p.shape}"
            )
        recipe = self._recipe(spec, settled)
        layout = recipe.layout
        if (layout.pred_rows or layout.true_rows) and layout.min_classes > 1:
            layout.align(spec)
            classes = length_of((spec.p if layout.pred_rows else spec.y).shape, layout.axis)
            require_class_names(getattr(self, "class_names", None), classes)
        return recipe

    def _alignment(self, spec: BatchSpec) -> Alignment | None:
        """How it would line such a batch up; None if it would refuse that."""
        try:
            return self._checked_recipe(spec, self._status.schema).layout.align(spec)
        except InputError:
            return None

    def _has_data(self) -> bool:
        return bool(self._status.has_data)

    def _adopt_schema(self, other: Self) -> None:
        self._status.set(Status(other._status.schema))

    def _merge(self, others: list[Self]) -> None:
        # The schemas first, since their error says best why states do not fit together.
        self._status.merge([other._status for other in others])
        super()._merge(others)

    def _load(self, dumped: Mapping[str, Any]) -> None:
        super()._load(dumped)
        checkpoints.require_consistent(self._accumulators, self._status.schema)

    def _upgraded(self, variables: list[list[Any]]) -> list[list[Any]]:
        has_sketch = any(isinstance(state, Sketch) for state in self._declared)
        return checkpoints.upgraded(variables, [state.name for state in self._declared], has_sketch)


def require_class_names(class_names: Sequence[object] | None, classes: int | None) -> None:
    if class_names and classes and len(class_names) != classes:
        problem = f"class_names must name all {classes} classes; received {len(class_names)} names"
        raise InputError(problem)


def require_columns(argument: str, stated: int | None, received: int) -> None:
    if stated and stated != received:
        raise InputError(
            f"y_pred must have the {stated} columns that {argument} states; received {received}",
            f"Check {argument}. {CHANNELS_FIRST}",
        )
