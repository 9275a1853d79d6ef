"""What the signature of an `update_state` says about how to call it."""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple


class Parameters(NamedTuple):
    """The parameters of an `update_state`, apart from `self` and `sample_weight`."""

    inputs: int
    """2 for labels and predictions, or 1 for values, as a `Mean` takes."""
    required: frozenset[str]
    """The further keywords that have no default."""
    optional: frozenset[str]
    takes_any_keyword: bool


@functools.cache
def parameters_of(update_state: Callable[..., object]) -> Parameters:
    _, *parameters = inspect.signature(update_state).parameters.values()
    kinds = {x.kind for x in parameters}
    variadic = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    named = [x for x in parameters if x.kind not in variadic and x.name != "sample_weight"]
    inputs = [x for x in named[:2] if x.kind is not x.KEYWORD_ONLY]
    keywords = named[len(inputs) :]
    return Parameters(
        inputs=2 if inspect.Parameter.VAR_POSITIONAL in kinds else len(inputs),
        required=frozenset(x.name for x in keywords if x.default is x.empty),
        optional=frozenset(x.name for x in keywords if x.default is not x.empty),
        takes_any_keyword=inspect.Parameter.VAR_KEYWORD in kinds,
    )
