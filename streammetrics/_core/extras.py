"""Optional dependencies, imported on use."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing(module.partition(".")[0], extra, purpose) from error


def missing(package: str, extra: str, purpose: str) -> ImportError:
    return ImportError(
        f"{purpose} needs {package}, which comes with the '{extra}' extra: "
        f"install streammetrics[{extra}]."
    )
