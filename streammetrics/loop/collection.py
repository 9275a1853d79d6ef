"""`MetricCollection`: several metrics, driven as one over an epoch."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

from streammetrics._backends import active_compiler
from streammetrics._backends.extras import require
from streammetrics._base.stateful import Feeding, Scalar, Stateful, named_scalars
from streammetrics._config import serialization
from streammetrics._config.options import TEXT
from streammetrics._display.text import printable, shown
from streammetrics._engine.completeness import report_deferred_error
from streammetrics._engine.host_calls import compiled_call, on_host
from streammetrics._engine.recipe import Member
from streammetrics._engine.stream import Stream
from streammetrics._engine.update import update
from streammetrics._inputs.errors import InputError
from streammetrics._state.transaction import atomically
from streammetrics._state.variable import State
from streammetrics.loop.feed import Feed
from streammetrics.loop.history import History
from streammetrics.metrics.inferred import Inferred
from streammetrics.metrics.members import Members, named_members


class _Unfinished(State):
    """Whether the state was saved inside an epoch, so that the next entry continues it."""

    is_inside = False
    was_cut_short = False
    """By an exception. A checkpoint taken then goes on, though this object starts anew."""

    def reset(self) -> None:
        super().reset()
        self.was_cut_short = False

    def fresh(self) -> Self:
        return type(self)(self.name, False)

    def merge(self, others: Sequence[Self]) -> None:
        pass

    def dump(self) -> bool:
        return bool(self.raw or self.is_inside or self.was_cut_short)

    def load(self, dumped: Any) -> None:
        self.was_cut_short = False
        self.set({False: False, True: True}[dumped])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_raw": self.dump(), "is_inside": False, "was_cut_short": False}


class MetricCollection(Stateful):
    """Several metrics that take each batch together, and share the work on it.

    Args:
        metrics: A list, or a dict by name, of metrics, Keras' strings, loss objects and functions
            `fn(y_true, y_pred)`. Members take the names that they get here.
        prefix: Put before every name in the results.

    >>> from streammetrics import Mean
    >>> train = MetricCollection(["accuracy", Mean(name="loss")])
    >>> train.update_state([0, 1, 1], [0.2, 0.9, 0.4], loss=0.5)
    >>> print(train)
    accuracy: 0.6667 - loss: 0.5000
    """

    name = "metrics"
    _checks = {"prefix": TEXT}
    _is_group = True
    _known_feed: Feed | None = None

    def __init__(self, metrics: Members, prefix: str = "") -> None:
        self._set_up({None: metrics}, prefix)

    @classmethod
    def by_output(cls, outputs: Mapping[str, Members], prefix: str = "") -> Self:
        """For a model with several outputs: labels, predictions and weights are dicts by output.

        >>> both = MetricCollection.by_output({"click": ["auc"], "price": ["mae"]})
        >>> both({"click": [0, 1], "price": [3, 5]}, {"click": [0.2, 0.7], "price": [4, 5]})
        {'click_auc': 1.0, 'price_mae': 0.5}
        """
        collection = cls.__new__(cls)
        collection._set_up(outputs, prefix)
        return collection

    def _set_up(self, outputs: Mapping[Any, Members], prefix: str) -> None:
        vars(self).pop("_init_arguments", None)
        self.prefix = prefix
        try:
            self._outputs = {output: named_members(items) for output, items in outputs.items()}
            self._require_distinct_members()
        except InputError as error:
            raise self._blame(error) from None
        for name, member in self._nested().items():
            member.name = name
        self.__attrs_post_init__()

    def _require_distinct_members(self) -> None:
        members = [member for named in self._outputs.values() for member in named.values()]
        if not members:
            raise InputError("metrics must not be empty")
        if len(set(map(id, members))) < len(members):
            raise InputError("metrics holds one instance twice", "Pass a clone() of it instead.")
        if len(self._nested()) < len(members):
            raise InputError("two outputs give a metric the same full name", "Rename one.")

    def _declare(self) -> None:
        self._unfinished = self._track(_Unfinished("unfinished_epoch", False))

    def _upgraded(self, variables: list[list[Any]]) -> list[list[Any]]:
        return variables[1:]  # Format 1 began with whether there was data, which members now know.

    def _reconfigure(self, attribute: str) -> None:
        """The prefix is only a label."""

    @property
    def _feed(self) -> Feed:
        if self._known_feed is None:
            for member in self._nested().values():
                member._stream.lock = self._stream.lock
            self._known_feed = Feed({output: self._members_of(output) for output in self._outputs})
        return self._known_feed

    @property
    def _members(self) -> Sequence[Member]:
        return self._feed.routed

    @property
    def _input_names(self) -> Sequence[str]:
        return self._feed.names

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_known_feed": None}

    def _members_of(self, output: str | None) -> dict[str, Stateful]:
        named = self._outputs[output]
        return named if output is None else {f"{output}_{name}": x for name, x in named.items()}

    def _nested(self) -> dict[str, Stateful]:
        return {name: x for output in self._outputs for name, x in self._members_of(output).items()}

    def update_state(
        self, y_true: Any = None, y_pred: Any = None, sample_weight: Any = None, **values: Any
    ) -> None:
        """Give a batch to every member or, if any refuses it, to none.

        `Mean`, `Sum`, `Min` and `Max` members take their value by keyword, such as `loss=0.3`.
        """
        if (compiler := active_compiler()) is not None:
            compiled_call(compiler, self, "update_state", (y_true, y_pred, sample_weight), values)
            return
        feed = self._known_feed or self._feed
        if feed.is_direct and not values:
            update(self, (y_true, y_pred, sample_weight))
            return
        try:
            inputs = feed.inputs(y_true, y_pred, sample_weight, values)
            if feed.called:
                with self._stream.lock:
                    atomically(partial(self._update_all, inputs, values))
            else:
                update(self, feed.for_route(inputs))
        except InputError as error:
            raise self._blame(error) from None

    def _update_all(self, inputs: Sequence[Any], values: Mapping[str, Any]) -> None:
        if self._members:
            update(self, self._feed.for_route(inputs))
        self._feed.call(inputs, values)

    def _inputs(
        self, y_true: Any = None, y_pred: Any = None, sample_weight: Any = None, **values: Any
    ) -> Sequence[Any] | None:
        try:
            feed = self._feed
            if feed.called:
                return None
            return feed.for_route(feed.inputs(y_true, y_pred, sample_weight, values, True))
        except InputError as error:
            raise self._blame(error) from None

    def result(self) -> dict[str, Any]:
        """Each member's result, by prefixed name."""
        return {self.prefix + name: member.result() for name, member in self._nested().items()}

    def _scalars(self, result: Any, class_names: Any) -> Iterator[Scalar]:
        for name, member in self._nested().items():
            if getattr(result[self.prefix + name], "ndim", 0) > 1:
                continue
            for scalar in member._scalars(result[self.prefix + name], class_names):
                first = scalar.path[0] if member._is_group else name
                yield scalar._replace(path=(self.prefix + first, *scalar.path[1:]))

    def _has_data(self) -> bool:
        # A built-in metric knows about ignored labels, which a user's own may count.
        witnesses = self._feed.scorers or self._nested().values()
        return any(member._has_data() for member in witnesses)

    def _feeding(self) -> Feeding:
        return Feeding(keywords=frozenset(self._feed.keywords))

    @contextlib.contextmanager
    def epoch(self, history: History | None = None) -> Iterator[Self]:
        """Reset on entry; on a clean exit, record the results in `history`.

        A state that was saved inside an epoch continues here without the reset. An epoch that saw
        no data is an error.
        """
        self._enter_epoch()
        try:
            yield self
        except BaseException:
            self._unfinished.was_cut_short = True
            raise
        finally:
            self._unfinished.is_inside = False
        self._end_epoch(history)

    @on_host
    def _enter_epoch(self) -> None:
        if not self._unfinished.raw:
            self.reset_state()
        self._unfinished.reset()
        self._unfinished.is_inside = True

    @on_host
    def _end_epoch(self, history: History | None) -> None:
        self._unfinished.reset()
        report_deferred_error(self)
        for member in self._nested().values():
            report_deferred_error(member)
        if not self._has_data():
            problem = "the epoch saw no data"
            fix = "An iterator can be read only once: make a new one. Padding does not count."
            raise self._blame(InputError(problem, fix))
        if history is not None:
            history._record(named_scalars(self, None), self)

    def evaluate(
        self,
        batches: Iterable[Sequence[Any]],
        model: Callable[[Any], Any] | None = None,
        progress: bool = False,
    ) -> dict[str, Any]:
        """Reset, take in every batch, and return `result()`.

        Args:
            batches: `(x, y[, w])` with a model, and `(y_true, y_pred[, w])` without.
            model: Gives the predictions for `x`.
            progress: Show a bar with the running values. Needs the `progress` extra.
        """
        self._unfinished.reset()
        source = (
            self._with_bar(batches, require("tqdm.auto", "progress", "A bar"))
            if progress
            else batches
        )
        with self.epoch():
            for batch in source:
                if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                    wanted = "(y_true, y_pred[, w])" if model is None else "(x, y[, w])"
                    problem = f"each batch must be a tuple {wanted}; received {batch!r:.80}"
                    raise self._blame(InputError(problem))
                first, second, *weights = batch
                pair = (first, second) if model is None else (second, model(first))
                self.update_state(*pair, *weights)
        return self.result()

    def _with_bar(self, batches: Iterable[Any], tqdm: Any) -> Iterator[Any]:
        with tqdm.tqdm(total=operator.length_hint(batches) or None, unit="batch") as bar:
            for batch in batches:
                yield batch
                if bar.update():  # Results are worked out only when the bar is redrawn.
                    bar.set_postfix_str(str(self))
            bar.set_postfix_str(str(self), refresh=False)

    def clone(self, prefix: str | None = None) -> Self:
        """The same members with no state, under another prefix if one is given."""
        twin = type(self).__new__(type(self))
        vars(twin).update(self.__getstate__(), _declared=[], _cache=self._cache, _stream=Stream())
        twin._outputs = {
            output: {name: member.clone() for name, member in named.items()}
            for output, named in self._outputs.items()
        }
        twin._declare()
        twin.prefix = self.prefix if prefix is None else prefix
        return twin

    @property
    def _identity(self) -> Mapping[str, object]:
        # Each member compares its own configuration when it merges.
        return {"metrics": sorted(self._nested())}

    def _arguments(self) -> dict[str, Any]:
        members = [
            [output, *item] for output, named in self._outputs.items() for item in named.items()
        ]
        return {"metrics": members, "prefix": self.prefix}

    @classmethod
    def from_config(
        cls, config: dict[str, Any], custom_objects: serialization.CustomObjects = None
    ) -> Self:
        outputs: dict[Any, dict[str, Any]] = {}
        for output, name, member in serialization.decode(config["metrics"], custom_objects):
            outputs.setdefault(output, {})[name] = member
        return cls.by_output(outputs, config["prefix"])

    def __getitem__(self, name: str) -> Any:
        """The member of that name, with or without the prefix."""
        members = self._nested()
        member = members.get(name) or members.get(str(name).removeprefix(self.prefix))
        if member is None:
            raise KeyError(f"There is no member {name!r}; there are {list(members)}.")
        return member.chosen or member if isinstance(member, Inferred) else member

    def __iter__(self) -> Iterator[str]:
        return iter(self._nested())

    def __len__(self) -> int:
        return len(self._nested())

    def __str__(self) -> str:
        return " - ".join(f"{printable(name)}: {shown(x)}" for name, x in self.result().items())

    def __repr__(self) -> str:
        return f"MetricCollection({list(self)}, prefix={self.prefix!r})"
