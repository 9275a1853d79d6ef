"""Draw the pictures in docs/images, from the model that the tutorial trains.

Run it as `python docs/make_pictures.py`, with the `plot` and `examples` extras.
"""

import contextlib
import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt

import streammetrics as sm

DOCS = Path(__file__).resolve().parent


def run_tutorial():
    """Run the page's own code, which saves its pictures, and return its variables."""
    page, variables = (DOCS / "tutorial.md").read_text(), {}
    for language, code in re.findall(r"^```(python|pycon)\n(.*?)^```", page, re.M | re.S):
        exec(doctest.script_from_examples(code) if language == "pycon" else code, variables)
    return variables


def draw_overview(tutorial):
    """The README's picture."""
    figure, axes = plt.subplots(1, 3, figsize=(12.5, 4), layout="constrained")
    tutorial["history"].plot(axes[0], names=["loss", "val_loss"])
    axes[0].set_title("Loss by epoch")

    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    curves = sm.AveragePrecision(multi_label=True, from_logits=True, class_names=names)
    for x, y in tutorial["test_batches"]:
        curves.update_state(y, tutorial["model"](x))
    curves.plot(axes[1], label=["one", "three", "eight"])
    axes[1].set_title("Precision and recall by class")

    tutorial["test"]["matrix"].plot(axes[2])
    axes[2].set_title("Confusion matrix")
    figure.savefig("overview.png")


def main(folder=DOCS / "images"):
    with contextlib.chdir(folder), plt.rc_context({"savefig.dpi": 130}):
        draw_overview(run_tutorial())
    plt.close("all")


if __name__ == "__main__":
    main()
