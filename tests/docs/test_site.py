"""The site's generated pages. CI builds the site itself, with warnings as errors."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from public_api import PUBLIC

import streammetrics as sm

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    napoleon = pytest.importorskip("sphinx.ext.napoleon")
    folder = tmp_path_factory.mktemp("site")
    app = SimpleNamespace(srcdir=folder, config=napoleon.Config())
    runpy.run_path(str(DOCS / "_ext/api_pages.py"))["write_pages"](app)
    return {x.relative_to(folder).as_posix(): x.read_text("utf-8") for x in folder.rglob("*.rst")}


def test_each_public_name_has_a_page(pages):
    described = [
        eval(name, {"streammetrics": sm})
        for text in pages.values()
        for name in re.findall(r"^\.\. py:(?:class|function):: ([\w.]+)", text, re.MULTILINE)
    ]
    assert [name for name, item in PUBLIC.items() if described.count(item) != 1] == []
    assert len({name.lower() for name in pages}) == len(pages)


def test_a_page_has_the_arguments_and_methods(pages):
    page = pages["api/metrics/AUC.rst"]
    assert "streammetrics.AUC(num_thresholds=" in page
    assert ":param from_logits:" in page
    assert "py:method:: error_bound(" in page
    assert "py:method:: reset_state(" in pages["api/metrics/Metric.rst"]


def test_string_names(pages):
    of_metrics, of_losses = pages["api/string-names.rst"].split("\nLosses\n")
    assert re.search(r'`"rmse"`.*\n.*`RootMeanSquaredError\(\)`', of_metrics)
    assert re.search(r'`"mse"`.*\n.*`losses.mean_squared_error`', of_losses)


def test_the_pages_need_no_framework(pages, tmp_path):
    code = (
        "import runpy, sys, types; from sphinx.ext.napoleon import Config\n"
        "app = types.SimpleNamespace(srcdir=sys.argv[2], config=Config())\n"
        "runpy.run_path(sys.argv[1])['write_pages'](app); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, DOCS / "_ext/api_pages.py", tmp_path]
    imported = subprocess.check_output(command, text=True).split()
    assert {"torch", "tensorflow", "keras", "jax", "matplotlib"}.isdisjoint(imported)
