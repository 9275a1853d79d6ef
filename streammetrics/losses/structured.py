"""Losses over whole masks, pairs of samples and sequences, each with its function."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from streammetrics._backends import Array, without_autograph
from streammetrics._config.fields import configured, option
from streammetrics._config.options import INTEGER, NOT_NEGATIVE, Ignored, Reduction, one_or_list
from streammetrics._formulas import overlap
from streammetrics._inputs.errors import Advice, InputError, twins
from streammetrics._losses.batch import Batch, library_for
from streammetrics._losses.circle import circle_terms
from streammetrics._losses.ctc import ctc_terms, with_blank_padding
from streammetrics._losses.overlap import overlap_terms, sparse_dice_terms
from streammetrics._losses.terms import Terms
from streammetrics.losses.base import BuiltInLoss


@configured
class Dice(BuiltInLoss):
    """One minus the Dice coefficient of soft masks, over `axis` or else over the whole batch.

    >>> print(Dice()([1, 1, 0], [1, 0, 1]))
    0.500
    """

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "dice"
    axis: int | Sequence[int] | None = option(one_or_list(INTEGER), default=None)
    dtype: str | None = None

    def _own_terms(self, batch: Batch) -> Terms:
        return overlap_terms(overlap.dice, batch, self.axis)


@configured
class Tversky(BuiltInLoss):
    """`Dice`, with false positives weighted by `alpha` and false negatives by `beta`.

    >>> print(Tversky(alpha=0.25, beta=0.75)([1, 1, 0], [1, 1, 1]))
    0.1111
    """

    alpha: float = 0.5
    beta: float = 0.5
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "tversky"
    axis: int | Sequence[int] | None = option(one_or_list(INTEGER), default=None)
    dtype: str | None = None

    def _own_terms(self, batch: Batch) -> Terms:
        return overlap_terms(
            partial(overlap.tversky, alpha=self.alpha, beta=self.beta), batch, self.axis
        )


@configured
class SparseCategoricalDice(BuiltInLoss):
    """The soft Dice loss of segmentations whose labels are class ids.

    For each item of the first axis and each class, the loss is
    `1 - (2 * sum(y * p) + smooth) / (sum(y) + sum(p) + smooth)`, where `y` is 1 at the positions of
    that class, and the sums run over the item's positions. This is the formula of MONAI's
    `DiceLoss`. An item's weight scales its loss, and weights for each position enter the sums.

    Args:
        ignore_class: Positions with this label stay out of all sums, and an item that has no others
            does not count. If it is one of the classes, it stays out of the mean over classes too.
        target_class_ids: The classes to average, by default all. Leave out 0 to skip a background.
        smooth: Keeps the loss of a class that is absent and not predicted near 0.

    Returns:
        The reduced loss. An item's loss is the mean over the classes.

    >>> print(SparseCategoricalDice(smooth=0)([[0, 1]], [[[1, 0], [0.5, 0.5]]]))
    0.2667
    """

    from_logits: bool = False
    ignore_class: Ignored | None = None
    axis: int = -1
    target_class_ids: Sequence[int] | None = None
    smooth: float = option(NOT_NEGATIVE, default=1e-5)
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "sparse_categorical_dice"
    dtype: str | None = None

    @property
    def _advice(self) -> Advice:
        return twins(dense="Dice", binary="Dice")

    def _own_terms(self, batch: Batch) -> Terms:
        return sparse_dice_terms(batch, self._settings)


@configured
class Circle(BuiltInLoss):
    """Draws unit-length embeddings of one class together, and pushes other classes away.

    Every sample is an anchor, paired with the rest of its batch. An anchor that has no positive or
    no negative pair stays out of the mean.

    >>> print(Circle(gamma=1.0, margin=0.0)([0, 0, 1], [[1, 0], [1, 0], [0, 1]]))
    0.6931
    """

    gamma: float = 80.0
    margin: float = 0.4
    remove_diagonal: bool = True
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "circle"
    dtype: str | None = None

    def _own_terms(self, batch: Batch, references: Batch | None = None) -> Terms:
        return circle_terms(batch, references, self.remove_diagonal, self.gamma, self.margin)


@configured
class CTC(BuiltInLoss):
    """Connectionist temporal classification, from logits of shape (batch, time, classes).

    Class 0 is the blank, and also pads the labels, of shape (batch, length). A sequence's loss is
    minus the logarithm of the summed probability of all paths through its frames that spell the
    label. If the frames are padded too, pass the number of real ones of each sequence to the call,
    as `logit_length`.

    Returns:
        The reduced loss. Unlike PyTorch's `"mean"`, it does not divide by the labels' lengths.

    >>> print(CTC()([[1]], [[[0, 0], [0, 0]]]))  # Three of the four paths spell the label.
    0.2877
    >>> print(CTC()([[1]], [[[0, 0], [0, 0]]], logit_length=[1]))
    0.6931
    """

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "ctc"
    dtype: str | None = None

    def _own_terms(self, batch: Batch) -> Terms:
        return ctc_terms(batch)

    def _with_keywords(self, batch: Batch, logit_length: Any = None, **others: Any) -> Batch:
        batch = super()._with_keywords(batch, **others)
        return batch if logit_length is None else with_blank_padding(batch, logit_length)


def dice(y_true: Any, y_pred: Any, axis: int | Sequence[int] | None = None) -> Array:
    """One minus the Dice coefficient, over `axis` or else over everything.

    >>> dice([[1, 1, 0]], [[1, 0, 1]], axis=-1)
    array([0.500])
    """
    return Dice(None, axis=axis)(y_true, y_pred)


def tversky(
    y_true: Any,
    y_pred: Any,
    alpha: float = 0.5,
    beta: float = 0.5,
    axis: int | Sequence[int] | None = None,
) -> Array:
    """`dice`, with false positives weighted by `alpha` and false negatives by `beta`.

    >>> tversky([[1, 1, 0]], [[1, 1, 1]], alpha=0.25, beta=0.75, axis=-1)
    array([0.1111])
    """
    return Tversky(alpha, beta, None, axis=axis)(y_true, y_pred)


@without_autograph
def circle(
    y_true: Any,
    y_pred: Any,
    ref_labels: Any = None,
    ref_embeddings: Any = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Array:
    """The circle loss of each anchor, against the references or else against its own batch.

    >>> circle([0, 0, 1], [[1, 0], [1, 0], [0, 1]], gamma=1.0, margin=0.0)
    array([0.6931, 0.6931, 0.    ])
    """
    loss = Circle(gamma, margin, remove_diagonal, None)
    if ref_labels is None and ref_embeddings is None:
        return loss(y_true, y_pred)
    try:
        given = (
            y_true if ref_labels is None else ref_labels,
            y_pred if ref_embeddings is None else ref_embeddings,
        )
        xp, like = library_for([y_pred, given[1], y_true])
        batch, references = (
            Batch.beside(xp, like, *pair, None) for pair in ((y_true, y_pred), given)
        )
        return loss._own_terms(batch, references).values
    except InputError as error:
        raise error.blame("circle") from None


def ctc(y_true: Any, y_pred: Any, *, logit_length: Any = None) -> Array:
    """Minus the log-probability that a sequence's frames spell its label. See `CTC`.

    Args:
        logit_length: The number of real frames of each sequence. By default all frames count.

    Returns:
        The loss of each sequence.

    >>> ctc([[1]], [[[0, 0], [0, 0]]])
    array([0.2877])
    """
    return CTC(None)(y_true, y_pred, logit_length=logit_length)
