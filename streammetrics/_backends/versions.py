"""The oldest release of each framework that is supported, and the error for an older one."""

import re
import sys

OLDEST = {"torch": "2.6", "jax": "0.6", "tensorflow": "2.18", "keras": "3.8"}
"""By package name. .ci/run installs these, and a test holds pyproject.toml and the docs to them."""


def is_older(package: str, version: str) -> bool:
    """Whether the imported package comes before that version. Pre-releases count as releases."""
    return _numbers(sys.modules[package].__version__) < _numbers(version)


def require_version(package: str, version: str | None = None, purpose: str = "") -> None:
    """Raise if the imported package is older than `version`, which by default is its floor."""
    version = version or OLDEST[package]
    if is_older(package, version):
        raise ImportError(
            f"streammetrics needs {package} {version} or newer{purpose and ' for ' + purpose}; "
            f"found {sys.modules[package].__version__}. Upgrade {package}."
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
