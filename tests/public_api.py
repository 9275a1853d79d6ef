"""The public classes and functions, by full name."""

import importlib

MODULES = ["", ".metrics", ".losses", ".display", ".integrations", ".testing"]

PUBLIC = {}
for module in (importlib.import_module(f"streammetrics{x}") for x in MODULES):
    for name in module.__all__:
        item = getattr(module, name)
        if callable(item) and item not in PUBLIC.values():
            PUBLIC[f"{module.__name__}.{name}"] = item
