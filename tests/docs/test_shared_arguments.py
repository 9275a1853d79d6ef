"""The text of shared arguments reaches the docstrings, and leaves the rest of them alone."""

import pydoc
import subprocess
import sys

import pytest

import streammetrics as sm
from streammetrics._config.docstrings import SHARED_ARGUMENTS, with_shared_arguments

NAME = f"    name: {SHARED_ARGUMENTS['name']}"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Short.", f"Short.\n\nArgs:\n{NAME}"),
        ("A.\n\n    >>> 1\n    1\n    ", f"A.\n\nArgs:\n{NAME}\n\n>>> 1\n1"),
        ("A.\n\nReturns:\n    B.", f"A.\n\nArgs:\n{NAME}\n\nReturns:\n    B."),
        (
            "A.\n\nArgs:\n    **more: C.\n    k: One\n        two.\n\nExample:\n    >>> k",
            f"A.\n\nArgs:\n    k: One\n        two.\n{NAME}\n    **more: C.\n\nExample:\n    >>> k",
        ),
        ("A.\n\nArgs:\n    name: Its own.\n", "A.\n\nArgs:\n    name: Its own."),
    ],
)
def test_entries_follow_the_signature(written, expected):
    assert with_shared_arguments(written, ["k", "name"]) == expected


def test_help_shows_them():
    assert "from_logits: Whether" in pydoc.render_doc(sm.losses.CategoricalCrossentropy)
    assert "y_pred: " in sm.losses.huber.__doc__
    assert "sample_weight: " in sm.AUC.update_state.__doc__
    assert "at least float32 for tensors" in sm.losses.Huber.__doc__
    assert "at least float32 for tensors" not in sm.AUC.__doc__


def test_import_without_docstrings():
    code = "import streammetrics as sm; print(sm.AUC.__doc__, sm.Mean()([1, 3]))"
    output = subprocess.check_output([sys.executable, "-OO", "-c", code], text=True)
    assert output.split() == ["None", "2.0"]
