"""Errors about input, raised deep in the core and completed by the metric that was called."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Self

Advice = Mapping[str, str]
NO_ADVICE: Advice = MappingProxyType({})

CHANNELS_FIRST = "If the classes lie along axis 1, pass axis=1."

# The likely fix for each kind of mistake. A metric that knows a better one overrides it.
GENERAL_ADVICE = {
    "shapes": "They may differ only by an axis of length 1, last or at position 1.",
    "rows": "Class ids beside rows of scores need a sparse categorical metric or loss.",
    "axis": "These shapes would fit with axis=1.",
    "sparse": "If y_true holds class ids, encode them as one-hot rows.",
    "dense": "If y_true holds one-hot rows, pass their argmax.",
    "binary": "One score per sample needs a binary metric or loss.",
    "logits": "If these are logits, pass from_logits=True.",
    "class_logits": "If these are logits, pass from_logits=True. To rank each column as it is, "
    "pass one-hot labels.",
    "labels": "Map the labels to 0 and 1; leave padding out with weight 0 or ignore_class.",
    "ids": "If such a label marks padding, pass it as ignore_class.",
    "predicted_ids": "Check num_classes, and pass scores with one column per class. "
    + CHANNELS_FIRST,
    "multi_label": f"{CHANNELS_FIRST} Multi-label data needs a threshold, or BinaryAccuracy.",
    "no_label": f"Give a padded row weight 0. {CHANNELS_FIRST}",
    "one_label": "For multi-label data, pass a threshold.",
    "text": "Map class names to ids first.",
    "not_one_hot": "If its last axis holds class ids, flatten both arrays.",
    "swapped": "y_true seems to hold scores, so the arguments may be swapped. "
    "Pass the labels first and the predictions second.",
    "start_again": "Call reset_state() before scoring another problem.",
}


class InputError(ValueError):
    """The error for input that a metric or loss cannot take. The call has changed nothing.

    Args:
        problem: What is wrong, as a clause without a full stop.
        fix: A sentence that says what to do about it.

    >>> import streammetrics as sm
    >>> try:
    ...     sm.Precision()([0, 2], [0.1, 0.9])
    ... except sm.InputError as error:
    ...     print(error)
    Precision 'precision': y_true must hold only 0 and 1; received ...
    """

    is_complete = False
    """Whether the message names the metric that was called, and so is ready for the user."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix  # It may also be a key of `GENERAL_ADVICE`.

    @classmethod
    def complete(cls, message: str) -> Self:
        """An error whose message stays as it is."""
        error = cls(message)
        error.is_complete = True
        return error

    def blame(self, caller: str, advice: Advice = NO_ADVICE) -> Self:
        """The error as the user sees it, unless a metric further in has named itself already."""
        if self.is_complete:
            return self
        fix = {**GENERAL_ADVICE, **advice}.get(self.fix, self.fix)
        return self.complete(f"{caller}: {self.problem}. {fix}".rstrip())


class BadValues(InputError):
    """A batch broke a rule. Unlike an error of shape, this waits if a compiled step meets it."""


def with_sparse_y_pred(advice: Advice, sparse_y_pred: bool) -> Advice:
    """The advice of a metric that takes both rows and predicted class ids.

    Two arrays of ids with one shape can be mistaken for rows, so each error that this can cause
    names the argument that prevents it.
    """
    if sparse_y_pred:
        fix = "If y_pred holds scores, leave sparse_y_pred out."
        return {**advice, "rows": fix, "predicted_ids": f"Check num_classes. {fix}"}
    fix, known = "If y_pred holds class ids, pass sparse_y_pred=True.", {**GENERAL_ADVICE, **advice}
    mistakes = "labels", "one_label", "multi_label", "no_label", "start_again"
    return {**advice, "not_one_hot": fix} | {key: f"{known[key]} {fix}" for key in mistakes}


def twins(*, sparse: str = "", dense: str = "", binary: str = "") -> Advice:
    """Advice that names the sibling which takes the other kind of input."""
    advice = {
        "sparse": sparse and f"For class ids, use {sparse}.",
        "dense": dense and f"For one-hot rows, use {dense}.",
        "binary": binary and f"For one score per sample, use {binary}.",
        "multi_label": binary and f"{CHANNELS_FIRST} For multi-label data, use {binary}.",
    }
    return {mistake: fix for mistake, fix in advice.items() if fix}
