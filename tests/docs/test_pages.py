"""The code in the README and the docs runs, their links work, and nothing is left out."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streammetrics as sm

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|pycon|output)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class FourDecimals(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return want in (got, re.sub(r"\d+\.\d{5,}", lambda x: f"{float(x[0]):.4f}", got))


# The recipes need models and data, and have tests of their own.
RUNNABLE = [x for x in PAGES if BLOCK.search(x.read_text()) and x.name != "recipes.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch, capsys):
    """An `output` block shows what the `python` block before it prints, with ... for a gap."""
    for _, code in BLOCK.findall(page.read_text()):
        for module in re.findall(r"^(?:>>> )?(?:import|from) (\w+)", code, re.MULTILINE):
            pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "reader"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            capsys.readouterr()
            exec(code, names)
        elif language == "output":
            printed = capsys.readouterr().out
            assert doctest.OutputChecker().check_output(code, printed, doctest.ELLIPSIS), printed
        else:
            session = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert not doctest.DocTestRunner(FourDecimals()).run(session, clear_globs=False).failed
            names = session.globs


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


IMPORT = """
import sys
import attrs, numpy
before = set(sys.modules)
import streammetrics.testing
streammetrics.MetricCollection(["accuracy", "auc"])([0, 1], [0.2, 0.8])
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_nothing_optional_is_imported():
    output = subprocess.check_output([sys.executable, "-c", IMPORT], text=True)
    assert set(output.split()) <= {"streammetrics", "numpy", "attr", "attrs"}


def test_the_index_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", (ROOT / "docs/index.md").read_text(), re.MULTILINE)
    assert sorted([*listed, "index.md"]) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_guide_mentions_every_metric():
    mentioned = set(re.findall(r"`(\w+)", (ROOT / "docs/choosing.md").read_text()))
    classes = {name for name in sm.metrics.__all__ if isinstance(getattr(sm.metrics, name), type)}
    assert classes - mentioned == set()
