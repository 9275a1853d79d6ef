"""`MetricCollection`: several metrics, driven as one over an epoch."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from streammetrics._backends import Array, active_compiler
from streammetrics._backends.torch_modes import evaluating
from streammetrics._base.stateful import Feeding, Scalar, Stateful, named_scalars
from streammetrics._config import serialization
from streammetrics._config.fields import blamed
from streammetrics._config.options import TEXT
from streammetrics._engine.completeness import report_deferred_error
from streammetrics._engine.host_calls import compiled_call, on_host
from streammetrics._engine.recipe import Member
from streammetrics._engine.stream import Stream
from streammetrics._engine.update import update
from streammetrics._inputs.convert import Input
from streammetrics._inputs.errors import InputError
from streammetrics._state.transaction import atomically
from streammetrics.display import reprs
from streammetrics.display.text import printable, shown
from streammetrics.loop.epochs import OpenEpoch
from streammetrics.loop.evaluation import Batch, BatchFunction, arguments_of, require_functions
from streammetrics.loop.feed import Feed
from streammetrics.loop.history import History
from streammetrics.loop.ownership import Ownership
from streammetrics.loop.progress import with_bar
from streammetrics.metrics.inferred import Inferred
from streammetrics.metrics.members import Members, named_members

T = TypeVar("T")
Outputs = Mapping[str | None, Mapping[str, Stateful]]
"""The members by name, for each output. The only output of a plain collection is None."""


class MetricCollection(Stateful):
    """Several metrics that take each batch together, and share the work on it.

    A metric object belongs to one collection. If a newer collection is given the same object, the
    older one raises an error at its next use. Use `clone` to get a second set of metrics.

    Args:
        metrics: A list of members, or a dict of them by name. A member is a metric, a wrapper,
            another collection, a string such as `"auc"`, a loss object, or a function
            `fn(y_true, y_pred)` that returns a value for each sample. Each member takes the name
            that it has here, and repeated names get `_1`, `_2` and so on.
        prefix: The text to put before every name in the results, such as `"val_"`.

    Example:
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
        """Make a collection for a model with several outputs.

        Its `y_true` and `y_pred` are dicts with an entry for each output. `sample_weight` is such
        a dict too, or one array for all outputs.

        Args:
            outputs: The members for each output, by the name of that output.
            prefix: The text to put before every name in the results.

        Returns:
            A collection whose results are named `<prefix><output>_<member>`.

        Example:
            >>> both = MetricCollection.by_output({"click": ["auc"], "price": ["mae"]})
            >>> both({"click": [0, 1], "price": [3, 5]}, {"click": [0.2, 0.7], "price": [4, 5]})
            {'click_auc': 1.0, 'price_mae': 0.5}
        """
        collection = cls.__new__(cls)
        collection._set_up(outputs, prefix)
        return collection

    @blamed
    def _set_up(self, outputs: Mapping[Any, Members], prefix: str) -> None:
        vars(self).pop("_init_arguments", None)
        self.prefix = prefix
        named = {output: named_members(items) for output, items in outputs.items()}
        _require_distinct_members(named)
        self._take_over(named)
        self.__attrs_post_init__()

    def _take_over(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._by_name = _by_full_name(outputs)
        self._ownership = Ownership(self._stream, self._by_name)
        self._known_feed = None
        for name, member in self._by_name.items():
            member.name = name

    def _declare(self) -> None:
        self._open_epoch = self._track(OpenEpoch("unfinished_epoch", False))

    def _upgraded(self, variables: list[list[Any]]) -> list[list[Any]]:
        return variables[1:]  # Format 1 began with whether there was data, which members now know.

    def _reconfigure(self, attribute: str) -> None:
        """The prefix may change, since it has no bearing on the state."""

    def __getstate__(self) -> dict[str, object]:
        self._ownership.require_all()
        return super().__getstate__() | {"_known_feed": None, "_ownership": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._take_over(self._outputs)

    def _nested(self) -> Mapping[str, Stateful]:
        # Every read, reset, merge and checkpoint comes through here, and every update through
        # `_feed`, so these two checks cover each use of the state.
        self._ownership.require_all()
        return self._by_name

    @property
    def _feed(self) -> Feed:
        self._ownership.require_all()
        if self._known_feed is None:
            by_output = {key: _by_full_name({key: x}) for key, x in self._outputs.items()}
            self._known_feed = Feed(by_output)
        return self._known_feed

    @property
    def _members(self) -> Sequence[Member]:
        return self._feed.engine_members

    @property
    def _input_names(self) -> Sequence[str]:
        return self._feed.names

    def update_state(
        self,
        y_true: Input = None,
        y_pred: Input = None,
        sample_weight: Input = None,
        **values: Input,
    ) -> None:
        """Give a batch to every member or, if any member refuses it, to none.

        Args:
            **values: The value for each `Mean`, `Sum`, `Min`, `Max` or `Quantile` under its name,
                such as `loss=0.3`, and any further keyword that a member's `update_state`
                declares, such as `groups=` for a `Sliced`.

        Example:
            >>> from streammetrics import Sum
            >>> train = MetricCollection(["mae", Sum(name="tokens")])
            >>> train.update_state([1, 2], [1, 4], tokens=30)
            >>> train.result()
            {'mae': 1.0, 'tokens': 30.0}
        """
        if (compiler := active_compiler()) is not None:
            compiled_call(compiler, self, "update_state", (y_true, y_pred, sample_weight), values)
            return
        feed = self._feed
        if feed.is_direct and not values:
            update(self, (y_true, y_pred, sample_weight))
            return
        try:
            inputs = feed.inputs(y_true, y_pred, sample_weight, values)
            if feed.called_members:
                with self._stream.lock:
                    atomically(partial(self._update_all, feed, inputs, values))
            else:
                update(self, feed.for_engine(inputs))
        except InputError as error:
            raise self._blame(error) from None

    def _update_all(self, feed: Feed, inputs: Sequence[Input], values: Mapping[str, Input]) -> None:
        if feed.engine_members:
            update(self, feed.for_engine(inputs))
        feed.call_members(inputs, values)

    @blamed
    def _inputs(
        self,
        y_true: Input = None,
        y_pred: Input = None,
        sample_weight: Input = None,
        **values: Input,
    ) -> Sequence[object] | None:
        feed = self._feed
        if feed.called_members:
            return None
        return feed.for_engine(feed.inputs(y_true, y_pred, sample_weight, values, is_traced=True))

    def result(self) -> dict[str, Any]:
        """Work out each member's value over all batches since the last reset.

        Returns:
            A dict of the members' results, by their names with the prefix.

        Example:
            >>> val = MetricCollection(["mae", "mse"], prefix="val_")
            >>> val.update_state([1, 2], [1, 4])
            >>> val.result()
            {'val_mae': 1.0, 'val_mse': 2.0}
        """
        return {self.prefix + name: member.result() for name, member in self._nested().items()}

    def _scalars(
        self, result: Mapping[str, object], class_names: Sequence[object] | None
    ) -> Iterator[Scalar]:
        for name, member in self._nested().items():
            own = result[self.prefix + name]
            if getattr(own, "ndim", 0) > 1:  # A matrix would flood a log with its cells.
                continue
            for scalar in member._scalars(own, class_names):
                first = scalar.path[0] if member._is_group else name
                yield scalar._replace(path=(self.prefix + first, *scalar.path[1:]))

    def _has_data(self) -> bool:
        # Ask the built-in metrics if there are any, since a user's metric may count ignored labels.
        return any(member._has_data() for member in self._feed.scorers or self._by_name.values())

    def _feeding(self) -> Feeding:
        return Feeding(keywords=self._feed.keywords.required)

    @contextlib.contextmanager
    def epoch(self, history: History | None = None) -> Iterator[Self]:
        """Run one epoch in a `with` block: reset on entry, and record the results on exit.

        If the collection was loaded from a checkpoint that was saved inside an epoch, the block
        continues that epoch and does not reset. A block that an exception ends records nothing.
        An epoch in which no sample counted is an error.

        Args:
            history: Where to record `scalars()`. With None, nothing is recorded.

        Returns:
            A context manager, which gives this collection.

        Example:
            >>> train, history = MetricCollection(["mae"]), History()
            >>> for error in (3, 1):
            ...     with train.epoch(history):
            ...         train.update_state([0], [error])
            >>> history["mae"]
            [3.0, 1.0]
        """
        if history is not None and self._open_epoch.should_resume:
            self._require_same_epoch(history)
        self._enter_epoch()
        try:
            yield self
        except BaseException:
            self._open_epoch.was_cut_short = True
            raise
        finally:
            self._open_epoch.is_running = False
        self._end_epoch(history)

    @blamed
    def _require_same_epoch(self, history: History) -> None:
        if history._has_moved_past({x.path[0] for x in named_scalars(self, None).values()}):
            raise InputError(
                "it was saved in the middle of an epoch, but the history has since begun the next",
                "After loading, finish this collection's epoch before you start the loop over "
                "epochs. To drop its batches instead, call reset_state().",
            )

    @on_host
    def _enter_epoch(self) -> None:
        self._ownership.require_all()
        if not self._open_epoch.should_resume:
            self.reset_state()
        self._open_epoch.reset()
        self._open_epoch.is_running = True

    @on_host
    def _end_epoch(self, history: History | None) -> None:
        self._open_epoch.reset()
        for metric in (self, *self._nested().values()):
            report_deferred_error(metric)
        if not self._has_data():
            fix = "An iterator can be read only once: make a new one. Padding does not count."
            raise InputError("the epoch saw no data", fix)
        if history is not None:
            history._record(named_scalars(self, None), self)

    def progress(self, batches: Iterable[T], **options: object) -> Iterator[T]:
        """Loop over batches with a bar that shows the running results. Needs the `progress` extra.

        Reading a result waits for the device, so the values on the bar are renewed at most once a
        second and once in five batches, and less often if they take long to work out.

        Args:
            batches: Any iterable. If it has a length, the bar shows the time that is left.
            **options: Arguments for `tqdm`, such as `desc`, `total` or `disable`.

        Returns:
            An iterator over the same batches.

        Example:
            >>> train = MetricCollection(["mae"])
            >>> for y_true, y_pred in train.progress([([1], [2]), ([1], [4])], disable=True):
            ...     train.update_state(y_true, y_pred)
            >>> print(train)
            mae: 2.0000
        """
        return with_bar(batches, self.__str__, options)

    @blamed
    def evaluate(
        self,
        batches: Iterable[Batch],
        model: Callable[[Array], Input] | None = None,
        progress: bool = False,
        **functions: BatchFunction,
    ) -> dict[str, Any]:
        """Reset, take in every batch, and return the results.

        A PyTorch model runs in eval mode and without gradients, and each of its submodules gets
        its mode back afterwards. That also holds for a module that `model` refers to, as in
        `lambda x: net(x).softmax(-1)`.

        Args:
            batches: Tuples `(x, y_true)` with a model, or `(y_true, y_pred)` without one. A third
                item is the `sample_weight`. A batch may also be a dict of the arguments of
                `update_state`, in which `"x"` takes the place of `"y_pred"` if there is a model.
            model: A callable that gives the predictions for `x`.
            progress: Whether to show a bar, as the method `progress` does.
            **functions: A function `fn(y_true, y_pred)` for each member that is fed by keyword,
                such as `loss=loss_fn` for `Mean(name="loss")`. It gets the labels and predictions
                as they are, so tensors stay tensors.

        Returns:
            The dict that `result()` gives.

        Example:
            >>> from streammetrics import Mean, losses
            >>> val = MetricCollection(["mae", Mean(name="loss")])
            >>> batches = [([2, 3], [4, 7])]
            >>> val.evaluate(batches, lambda x: [v * v for v in x], loss=losses.MeanSquaredError())
            {'mae': 1.0, 'loss': 2.0}
        """
        require_functions(functions)
        source = self.progress(batches) if progress else batches
        self._open_epoch.reset()
        with evaluating(model) as predict, self.epoch():
            for batch in source:
                self.update_state(**arguments_of(batch, predict, functions, self._feed.keywords))
        return self.result()

    def clone(self, prefix: str | None = None) -> Self:
        """Make a collection with new members of the same configuration, and no data.

        Args:
            prefix: The prefix of the new collection. By default it is that of this one.

        Returns:
            The new collection.

        Example:
            >>> MetricCollection(["mae"]).clone(prefix="val_").result()
            {'val_mae': 0.0}
        """
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _declared=[], _stream=Stream())
        twin._take_over(
            {
                output: {name: member.clone() for name, member in named.items()}
                for output, named in self._outputs.items()
            }
        )
        twin._declare()
        twin.prefix = self.prefix if prefix is None else prefix
        return twin

    @property
    def _identity(self) -> Mapping[str, object]:
        # Each member compares its own configuration when it merges.
        return {"metrics": sorted(self._by_name)}

    def _arguments(self) -> dict[str, object]:
        members = [
            [output, *item] for output, named in self._outputs.items() for item in named.items()
        ]
        return {"metrics": members, "prefix": self.prefix}

    @classmethod
    def from_config(
        cls, config: dict[str, Any], custom_objects: serialization.CustomObjects = None
    ) -> Self:
        """Build an empty collection from its configuration.

        Args:
            config: What `get_config` returned.
            custom_objects: Your own classes and functions that the configuration names, by name.

        Returns:
            The new collection.

        Example:
            >>> list(MetricCollection.from_config(MetricCollection(["mae", "auc"]).get_config()))
            ['mae', 'auc']
        """
        outputs: dict[Any, dict[str, Stateful]] = {}
        for output, name, member in serialization.decode(config["metrics"], custom_objects):
            outputs.setdefault(output, {})[name] = member
        return cls.by_output(outputs, config["prefix"])

    def __getitem__(self, name: str) -> Any:
        """The member of that name, with or without the prefix."""
        members = self._nested()
        member = members.get(name, members.get(str(name).removeprefix(self.prefix)))
        if member is None:
            raise KeyError(f"There is no member {name!r}; there are {list(members)}.")
        return (member.chosen or member) if isinstance(member, Inferred) else member

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __str__(self) -> str:
        return " - ".join(f"{printable(name)}: {shown(x)}" for name, x in self.result().items())

    def __repr__(self) -> str:
        prefix = {"prefix": self.prefix} if self.prefix else {}
        held = {output: list(named.values()) for output, named in self._outputs.items()}
        if list(held) == [None]:
            return reprs.call("MetricCollection", held[None], **prefix)
        return reprs.call("MetricCollection.by_output", held, **prefix)


def _by_full_name(outputs: Outputs) -> dict[str, Stateful]:
    return {
        name if output is None else f"{output}_{name}": member
        for output, named in outputs.items()
        for name, member in named.items()
    }


def _require_distinct_members(outputs: Outputs) -> None:
    members = [member for named in outputs.values() for member in named.values()]
    if not members:
        raise InputError("metrics must not be empty")
    at_any_depth = list(_with_their_members(members))
    if len(set(map(id, at_any_depth))) < len(at_any_depth):
        raise InputError("metrics holds one instance twice", "Pass a clone() of it instead.")
    if len(_by_full_name(outputs)) < len(members):
        raise InputError("two outputs give a metric the same full name", "Rename one.")


def _with_their_members(members: Iterable[Stateful]) -> Iterator[Stateful]:
    for member in members:
        yield member
        if isinstance(member, MetricCollection):
            yield from _with_their_members(member._nested().values())
