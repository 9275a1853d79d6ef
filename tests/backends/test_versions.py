"""The oldest supported frameworks, and input from elsewhere beside any release of one."""

import sys
import tomllib
import types
from pathlib import Path

import pytest
from fresh_process import output_of

from streammetrics._backends.versions import OLDEST, is_older
from streammetrics.integrations import as_keras

ROOT = Path(__file__).parents[2]

NUMPY_WORK = """
import streammetrics.integrations
metrics = sm.MetricCollection(["mae"])
with metrics.epoch():
    metrics.update_state(np.zeros(2), [1, 2])
metrics.load_state_dict(sm.synchronize(metrics).state_dict())
print(metrics.result()["mae"], sm.losses.MeanAbsoluteError()([0, 0], [1, 2]))
"""


def test_the_docs_and_the_extras_state_the_same_floors():
    page = (ROOT / "docs/frameworks.md").read_text()
    titles = {"torch": "PyTorch", "jax": "JAX", "tensorflow": "TensorFlow", "keras": "Keras"}
    for package, version in OLDEST.items():
        assert f"| {titles[package]} | {version} |" in page
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["keras"] == [f"keras>={OLDEST['keras']}"]


@pytest.mark.parametrize(
    ("found", "expected"),
    [("2.5.1+cu121", True), ("2.6.0a0+git12", False), ("2.10.0", False), ("1.13.1", True)],
)
def test_versions_compare_as_numbers(found, expected, monkeypatch):
    monkeypatch.setitem(sys.modules, "library", types.SimpleNamespace(__version__=found))
    assert is_older("library", "2.6") == expected


def test_an_old_keras_gets_an_error_with_both_versions(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", old := types.ModuleType("keras"))
    old.__version__ = "3.7.0"
    with pytest.raises(ImportError, match=r"needs keras 3\.8 or newer; found 3\.7\.0"):
        as_keras("auc")


def test_a_framework_whose_import_is_blocked_breaks_no_numpy_input():
    setup = """
import sys
for name in ("torch", "jax", "tensorflow", "keras"):
    sys.modules[name] = None
"""
    assert output_of(setup + NUMPY_WORK) == "1.5 1.5"


@pytest.mark.parametrize(("package", "version"), [("torch", "2.4.1"), ("jax", "0.4.38")])
def test_below_the_floor_only_the_frameworks_own_input_is_refused(package, version):
    pytest.importorskip(package)
    tensor = "torch.ones(2, requires_grad=True)" if package == "torch" else "jax.numpy.ones(2)"
    program = f"""
import {package}
{package}.__version__ = {version!r}
{NUMPY_WORK}
try:
    sm.losses.Huber()([0, 0], {tensor})
except ImportError as error:
    print(error)
"""
    results, error = output_of(program).splitlines()
    assert results == "1.5 1.5"
    assert f"needs {package} {OLDEST[package]} or newer; found {version}" in error
