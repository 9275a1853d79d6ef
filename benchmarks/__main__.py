"""Print the benchmarks as Markdown: python -m benchmarks [section ...] [--only REGEX]"""

import argparse
import importlib
import os

SECTIONS = ["updates", "changing", "compile", "ranking", "auc", "budgets", "losses"]
SECTIONS += ["text", "detection", "image", "spearman", "intervals", "sweep", "gpu"]

os.environ["KERAS_BACKEND"] = "jax"
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", default=SECTIONS[:-2], help=f"from {SECTIONS}")
parser.add_argument("--only", default="", help="run the cases whose name matches")
arguments = parser.parse_args()
for section in arguments.sections:
    print(f"\n## {section}\n")
    importlib.import_module(f"benchmarks.{section}").main(arguments.only)
