"""The script that draws the pictures of the README and the docs still works."""

import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_the_script_draws_every_picture(tmp_path):
    pytest.importorskip("matplotlib")
    pytest.importorskip("sklearn")
    runpy.run_path(str(DOCS / "make_pictures.py"))["main"](tmp_path)
    assert {x.name for x in tmp_path.iterdir()} == {x.name for x in DOCS.glob("images/*.png")}
