"""Running a PyTorch model without changing it."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Model = Callable[[Any], Any]

_DEPTH = 4
"""How many references to follow. A lambda that calls a method of a trainer needs two."""
_MOST_ITEMS = 256


@contextlib.contextmanager
def evaluating(model: Model | None) -> Iterator[Model | None]:
    """Put the PyTorch modules of `model` in eval mode, and give it back without gradients.

    On exit, each submodule gets the mode that it had. A model without modules stays as it is.
    """
    torch = sys.modules.get("torch")
    modules = _modules_of(model, torch.nn.Module) if torch else []
    if not (torch and model is not None and modules):
        yield model
        return
    modes = [(inner, inner.training) for module in modules for inner in module.modules()]

    def predict(x: object) -> object:
        with torch.no_grad():
            return model(x)

    try:
        for module in modules:
            with contextlib.suppress(NotImplementedError):  # An exported module has a fixed mode.
                module.eval()
        yield predict
    finally:
        # A module may override `train`, so that is called. It also sets the submodules, which come
        # later in the list and so have the last word.
        for module, was_training in modes:
            if module.training != was_training:
                module.train(was_training)
        for module, was_training in modes:  # Two parents may share a submodule.
            module.training = was_training


def _modules_of(model: object, module_class: type) -> list[Any]:
    """`model` itself if it is a module, or else the modules that it refers to."""
    modules, seen, candidates = [], {id(model): model}, [model]
    for _ in range(_DEPTH + 1):
        modules += [x for x in candidates if isinstance(x, module_class)]
        others = [x for x in candidates if not isinstance(x, module_class)]
        found = {id(x): x for other in others for x in _referred_to(other) if id(x) not in seen}
        seen |= found
        candidates = list(found.values())
    return modules


def _referred_to(thing: object) -> Iterable[object]:
    if isinstance(thing, functools.partial):
        return thing.func, *thing.args, *thing.keywords.values()
    if inspect.ismethod(thing):
        return thing.__self__, thing.__func__
    if inspect.isfunction(thing):
        return _used_by(thing)
    if isinstance(thing, list | tuple | dict):
        items = thing.values() if isinstance(thing, dict) else thing
        return items if len(thing) <= _MOST_ITEMS else ()
    if inspect.ismodule(thing) or inspect.isclass(thing):
        return ()
    return list(getattr(thing, "__dict__", {}).values())


def _used_by(function: Any) -> Iterator[object]:
    """The values of a function's defaults, and of the outer and global variables that it names."""
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:  # A comprehension or an inner function has code of its own.
        codes += filter(inspect.iscode, code.co_consts)
        yield from (function.__globals__.get(name) for name in code.co_names)
