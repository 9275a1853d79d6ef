"""Objects whose configuration is their attrs fields: checked, listed and rebuilt in one way."""

import functools
import inspect
import re
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

import attrs

from streammetrics._config import serialization
from streammetrics._config.options import CHECKS, Check, optional
from streammetrics._inputs.errors import NO_ADVICE, Advice, InputError
from streammetrics.display import reprs

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
C = TypeVar("C", bound="Configured")


def snake_case(name: str) -> str:
    """Keras' spelling of a default name: `MeanIoU` gives `mean_io_u`."""
    return re.sub("(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name.lstrip("_")).lower()


def is_built_in(thing: object) -> bool:
    return getattr(thing, "__module__", "").startswith("streammetrics.")


def blamed(method: F) -> F:
    """Make an `InputError` from this method name the object that was called, and give its fix."""

    @functools.wraps(method)
    def wrapper(self: "Configured", *args: object, **kwargs: object) -> object:
        try:
            return method(self, *args, **kwargs)
        except InputError as error:
            raise self._blame(error) from None

    return wrapper  # type: ignore[return-value]


class Configured:
    """The base of metrics, losses and wrappers."""

    name: Any
    """Unlike the other arguments, it may change."""
    _checks: ClassVar[dict[str, Check]] = {}
    _fields_init: ClassVar[object] = None
    """The generated `__init__`. The arguments of any other are recorded for `get_config`."""
    _common_arguments: ClassVar[tuple[str, ...]] = ("name",)
    _init_arguments: tuple[tuple[object, ...], dict[str, object]]
    _is_set_up = False
    _cache: dict[Hashable, Any]
    """What follows from the configuration. Clones share it, and pickles drop it."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls)
        if cls.__init__ is not cls._fields_init:
            vars(self)["_init_arguments"] = args, kwargs
        return self

    @blamed
    def __attrs_post_init__(self) -> None:
        """The set-up that both the generated and the hand-written `__init__` reach."""
        self.name = self.name or snake_case(type(self).__name__)
        self._cache = {}
        self._declare()
        self._is_set_up = True

    def _declare(self) -> None:
        """Check the arguments against each other, and declare the state."""

    def __setattr__(self, attribute: str, value: object) -> None:
        if (check := self._checks.get(attribute)) is not None:
            if self._is_set_up and attribute != "name":
                self._reconfigure(attribute)
            try:
                value = check.apply(attribute.lstrip("_"), value)
            except InputError as error:
                raise error.blame(type(self).__name__) from None
        object.__setattr__(self, attribute, value)

    def _reconfigure(self, attribute: str) -> None:
        """A Keras-style subclass sets its arguments after `super().__init__`; nothing else may."""
        if is_built_in(type(self)):
            kind = type(self).__name__
            raise AttributeError(f"{attribute.lstrip('_')} cannot change. Make a new {kind}.")
        self._cache = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_cache": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)

    @property
    def _settings(self) -> dict[str, Any]:
        """The checked arguments by name."""
        return {key: getattr(self, key) for key in self._checks}

    @property
    def _advice(self) -> Advice:
        """This class's own fixes for errors, which replace those in `GENERAL_ADVICE`."""
        return NO_ADVICE

    def _blame(self, error: InputError) -> InputError:
        advice = (
            {"text": "Pass class_names, which give each name its id."}
            if "class_names" in self._checks
            else {}
        )
        return error.blame(f"{type(self).__name__} {self.name!r}", {**advice, **self._advice})

    def _arguments(self) -> dict[str, Any]:
        """What to call the class with to get an equal object."""
        cls: Any = type(self)
        if cls.__init__ is cls._fields_init:
            return {field.alias: getattr(self, field.name) for field in attrs.fields(cls)}
        args, kwargs = vars(self)["_init_arguments"]
        signature = _signature(cls.__init__)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        arguments: dict[str, object] = {}
        takes_any = False
        for key, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[key].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                arguments |= value
                takes_any = True
            elif kind is inspect.Parameter.VAR_POSITIONAL:
                inherited = _signature(super(cls, self).__init__.__func__).parameters  # type: ignore[attr-defined]
                arguments |= dict(zip(list(inherited)[1:], value, strict=False))
            else:
                arguments[key] = value
        common = [key for key in self._common_arguments if takes_any or key in arguments]
        return arguments | {key: getattr(self, key) for key in common}

    def get_config(self) -> dict[str, Any]:
        """Give the arguments that rebuild this object through `from_config`, without its state.

        Returns:
            A dict of plain values by argument name. Nested metrics and functions become dicts.

        Example:
            >>> from streammetrics import CohenKappa
            >>> CohenKappa(3).get_config()["num_classes"]
            3
        """
        return {key: serialization.encode(value) for key, value in self._arguments().items()}

    @classmethod
    def from_config(
        cls, config: dict[str, Any], custom_objects: serialization.CustomObjects = None
    ) -> Self:
        """Build an object from what `get_config` gave, here or in Keras 3.

        Args:
            config: The arguments by name.
            custom_objects: Your own functions and classes that the config names, by name.

        Returns:
            A new object that has seen no data.

        Example:
            >>> from streammetrics import CohenKappa
            >>> CohenKappa.from_config({"num_classes": 3})
            CohenKappa(num_classes=3)
        """
        return cls(**{key: serialization.decode(x, custom_objects) for key, x in config.items()})

    def __repr__(self) -> str:
        """The call that makes an equal object, without the arguments that have their defaults."""
        if not self._is_set_up:  # A debugger may look at an object whose `__init__` has not ended.
            return f"<{type(self).__name__}>"
        return reprs.of_configured(type(self), self._arguments(), snake_case(type(self).__name__))


def _derived(method: Callable[[Configured], T]) -> property:
    """A property that follows from the configuration, and is worked out once."""

    @functools.wraps(method)
    def remembered(self: Configured) -> T:
        found: T | None = self._cache.get(method)
        if found is None:
            found = self._cache[method] = method(self)
        return found

    return property(remembered)


if TYPE_CHECKING:
    derived = property
else:
    derived = _derived

_signature = functools.cache(inspect.signature)


def option(check: Check, *, default: object = attrs.NOTHING, **field_arguments: Any) -> Any:
    """A field whose check is not the one that `options.CHECKS` has for its name."""
    return attrs.field(default=default, metadata={"check": check}, **field_arguments)


@dataclass_transform(eq_default=False, field_specifiers=(attrs.field, option))
def configured(cls: type[C]) -> type[C]:
    """Generate `__init__` from the annotated fields, and check each on assignment."""
    cls = attrs.define(
        cls, slots=False, eq=False, repr=False, match_args=False, on_setattr=attrs.setters.NO_OP
    )
    checks = {}
    for field in attrs.fields(cls):  # type: ignore[arg-type]
        check = field.metadata.get("check") or CHECKS.get(field.alias)
        if check is None:
            raise TypeError(
                f"{cls.__name__}.{field.alias} has no check. Declare it with option(check), or "
                "add one under its name to options.CHECKS."
            )
        checks[field.name] = optional(check) if field.default is None else check
    cls._checks = checks
    cls._fields_init = cls.__init__
    return cls
