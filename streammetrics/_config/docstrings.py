"""The text of the arguments that many classes share, and how it gets into their docstrings.

A docstring leaves these arguments out of its `Args:`, unless they mean something else there.
"""

import functools
import inspect
import re
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any

from streammetrics._config.fields import is_built_in

# The lines are broken by hand, because wrapping them would slow the import down.
SHARED_ARGUMENTS = {
    "y_true": "The labels or targets, as a list, an array, a column or a tensor.",
    "y_pred": "The predictions, as a list, an array, a column or a tensor.",
    "sample_weight": """One number, or a weight for each sample or position, lined up with the
        leading axes. A sample of weight 0 is skipped, even if it holds NaN.""",
    "name": "The name under which a collection or a history reports the result.",
    "dtype": """The float type that the result is rounded to, such as `"float32"`. It does
        not affect the precision of the state.""",
    "axis": """The axis that holds the classes, or the entries of a vector. Pass 1 for
        channels first, as in PyTorch.""",
    "ignore_class": """A label, or a list of labels, that marks padding. A sample with such a
        label is skipped, and does not count towards the result.""",
    "class_names": """The name of each class, in the order of the class ids. Labels and
        `ignore_class` may then be given as names, and per-class results carry them.""",
    "class_weight": """A weight for each class, as a list, or as a dict by class id in which the
        other classes weigh 1. It multiplies `sample_weight`. The default `reduction` still
        divides by the number of samples, not by the sum of the weights.""",
    "from_logits": """Whether `y_pred` holds logits instead of probabilities. A row of scores
        gets a softmax if the labels are class ids, or if the formula allows only one class for
        each sample. Otherwise each score gets a sigmoid.""",
    "label_smoothing": """A share in [0, 1] of each label that is spread evenly over the classes.
        With 0.1 and two classes, the labels 0 and 1 become 0.05 and 0.95.""",
    "reduction": """How the weighted losses of the samples are combined. `"sum_over_batch_size"`
        and `"mean"` divide their sum by the number of samples, and
        `"mean_with_sample_weight"` divides it by the sum of the weights. `"sum"` does not
        divide. `"none"` or `None` returns the loss of each sample.""",
    "zero_division": """The value to use where the formula gives 0 / 0. It is 0, 1 or
        `float("nan")`. With NaN, such a class or list is left out of the average.""",
    "multioutput": """`"uniform_average"` gives one number for all outputs. `"raw_values"` gives
        an array with a result for each output, that is, for each column of the last axis.""",
    "num_outputs": """The number of outputs. By default the first batch sets it. Pass it if the
        state must have its final shape before then, as in `jax.lax.scan`.""",
    "target_class_ids": """The ids of the classes to average over. Samples of the other classes
        still count as errors of these classes, which they would not with `ignore_class`.""",
    "sparse_y_pred": """Whether `y_pred` holds class ids. Pass True if ids with several axes, such
        as masks or sequences, could be mistaken for rows of scores.""",
}
# What differs in a loss, which has no state.
OF_LOSSES = {
    "dtype": """The float type of the result. By default it is float64 for NumPy input, and
        at least float32 for tensors.""",
}

_ARGS = re.compile(r"^Args:\n((?: {4}.*(?:\n|$)|\n(?= {8}))*)", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}\*{0,2}(\w+):.*(?:\n+ {8}.*)*", re.MULTILINE)
_AFTER_ARGS = re.compile(r"^(?:(?:Attributes|Returns|Yields|Raises|Examples?):$|>>> )", re.M)


def documented_arguments(docstring: str) -> dict[str, str]:
    """The entries under `Args:` by argument, in a docstring whose margin has been removed."""
    section = _ARGS.search(docstring)
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(section[1])} if section else {}


def with_shared_arguments(docstring: str, arguments: Iterable[str], is_loss: bool = False) -> str:
    """`docstring` with an entry for each shared argument, and all entries in the given order."""
    docstring = inspect.cleandoc(docstring)
    own = documented_arguments(docstring)
    entries = [own.pop(name, None) or _shared_entry(name, is_loss) for name in arguments]
    section = "\n".join(["Args:", *filter(None, entries), *own.values()])
    if found := _ARGS.search(docstring):
        before, after = docstring[: found.start()], docstring[found.end() :]
    else:
        end = found.start() if (found := _AFTER_ARGS.search(docstring)) else len(docstring)
        before, after = docstring[:end], docstring[end:]
    return "\n\n".join(filter(None, [before.rstrip(), section, after.lstrip("\n")]))


@functools.cache
def _shared_entry(name: str, is_loss: bool) -> str | None:
    text = (is_loss and OF_LOSSES.get(name)) or SHARED_ARGUMENTS.get(name)
    return f"    {name}: {text}" if text else None


def fill_shared_arguments(*modules: Mapping[str, Any]) -> None:
    """Complete the docstrings of public classes, their methods, and public functions.

    Args:
        *modules: The namespace of each public module.
    """
    public = {module[name] for module in modules for name in module["__all__"]}
    classes = {base for item in public if isinstance(item, type) for base in item.__mro__}
    methods = {
        method
        for cls in filter(is_built_in, classes)
        for name, method in vars(cls).items()
        if isinstance(method, FunctionType) and (name == "__call__" or not name.startswith("_"))
    }
    for item in public | methods:
        # Under `python -OO` there are no docstrings.
        if item.__doc__ and not SHARED_ARGUMENTS.keys().isdisjoint(arguments := _arguments(item)):
            is_loss = item.__module__.startswith("streammetrics.losses")
            item.__doc__ = with_shared_arguments(item.__doc__, arguments, is_loss)


def _arguments(item: object) -> tuple[str, ...]:
    """The named arguments, read from the code, which is much faster than `inspect.signature`."""
    function = item.__init__ if isinstance(item, type) else item  # type: ignore[misc]
    if not isinstance(function, FunctionType):
        return ()
    code = inspect.unwrap(function).__code__
    names: tuple[str, ...] = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names
