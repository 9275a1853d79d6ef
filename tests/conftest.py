import os

import catalog
import hypothesis
import numpy as np
import pytest

os.environ["KERAS_BACKEND"] = "jax"
os.environ["MPLBACKEND"] = "Agg"

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="treat a skipped test as a failure")
    parser.addoption("--compiled", action="store_true", help="compile() the catalog's metrics")
    parser.addoption("--gpu", action="store_true", help="also run the tests that need a GPU")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "test_gpu.py" and not config.getoption("--gpu")) or None


def pytest_configure(config):
    config.addinivalue_line("markers", "both_routes: runs again under --compiled")
    catalog.is_compiled = config.getoption("--compiled")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    # A worker of xdist has no reporter. Its skips reach the reporter of the main process.
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
