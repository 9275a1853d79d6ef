"""Frozen values that serve as cache keys."""

import functools
from typing import Any, TypeVar, dataclass_transform

import attrs

T = TypeVar("T")


class _Interned(type):
    @functools.lru_cache(maxsize=1024)  # noqa: B019
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **kwargs)


class Shared(metaclass=_Interned):
    """Equal arguments give the same instance, so a dict finds it by identity, at C speed."""

    __slots__ = ()


@dataclass_transform(frozen_default=True, field_specifiers=(attrs.field,))
def shared(cls: type[T]) -> type[T]:
    return attrs.frozen(cls, eq=False)
