"""Every public class, function and method documents its arguments, and each has an example."""

import doctest
import inspect
import re

import pytest
from public_api import PUBLIC

from streammetrics._config.docstrings import documented_arguments


def methods():
    """Each public method once, under the class that defines it. Users call none of an error's."""
    classes = {base for item in PUBLIC.values() if inspect.isclass(item) for base in item.__mro__}
    return {
        f"{cls.__module__}.{cls.__name__}.{name}": getattr(cls, name)
        for cls in sorted(classes, key=repr)
        if cls.__module__.startswith("streammetrics.") and not issubclass(cls, Exception)
        for name in vars(cls)
        if (name == "__call__" or not name.startswith("_"))
        and inspect.isroutine(getattr(cls, name))
    }


CALLABLES = PUBLIC | methods()


@pytest.mark.parametrize("name", CALLABLES)
def test_arguments_match_the_signature(name):
    item = CALLABLES[name]
    text = inspect.getdoc(item)
    assert text, "It has no docstring."
    if inspect.isclass(item) and issubclass(item, tuple):  # Its arguments are its fields.
        text = text.replace("\nAttributes:\n", "\nArgs:\n")
    if not (inspect.isclass(item) and issubclass(item, Exception)):
        expected = {name for name in inspect.signature(item).parameters if name != "self"}
        assert set(documented_arguments(text)) == expected


@pytest.mark.parametrize("name", PUBLIC)
def test_example(name):
    assert doctest.DocTestParser().get_examples(PUBLIC[name].__doc__)


@pytest.mark.parametrize("name", [x for x in PUBLIC if inspect.isfunction(PUBLIC[x])])
def test_a_function_says_what_it_returns(name):
    if inspect.signature(PUBLIC[name]).return_annotation not in (None, "None"):
        assert re.search("^(Returns|Yields):$", inspect.getdoc(PUBLIC[name]), re.MULTILINE)
