"""The code is laid out as docs/architecture.md says."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "streammetrics"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    """The package's modules that it imports, also inside functions."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            dotted = [f"{node.module}.{alias.name}" for alias in node.names]
            names |= {name if name in MODULES else node.module for name in dotted}
    return (names & MODULES.keys()) - {module}


def test_a_folder_imports_only_from_those_above_it():
    section = (ROOT / "docs/architecture.md").read_text().split("## ")[1]
    order = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    assert set(order) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    rank = {name: order.index(x) for name in MODULES for x in name.split(".")[1:2] if x in order}
    upward = [(a, b) for a in rank for b in imports_of(a) if rank.get(b, len(order)) > rank[a]]
    assert upward == []


def test_no_modules_import_each_other():
    order = graphlib.TopologicalSorter({name: imports_of(name) for name in MODULES}).static_order()
    assert set(order) == MODULES.keys()
