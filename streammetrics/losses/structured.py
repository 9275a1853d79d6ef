"""Losses over whole masks, pairs of samples and sequences, each with its function."""

from collections.abc import Sequence
from functools import partial

from streammetrics._backends import Array, outside_old_dynamo
from streammetrics._config.fields import configured, option
from streammetrics._config.options import INTEGER, NOT_NEGATIVE, Ignored, Reduction, one_or_list
from streammetrics._formulas import overlap
from streammetrics._inputs.convert import Input
from streammetrics._inputs.errors import Advice, InputError, twins
from streammetrics._losses.batch import Batch, library_for
from streammetrics._losses.circle import circle_terms
from streammetrics._losses.ctc import ctc_terms, with_blank_padding
from streammetrics._losses.overlap import overlap_terms, sparse_dice_terms
from streammetrics._losses.terms import Terms
from streammetrics.losses.base import BuiltInLoss


@configured
class Dice(BuiltInLoss):
    """A loss for segmentation that rewards the overlap of two masks.

    The loss is `1 - 2 * sum(y_true * y_pred) / (sum(y_true) + sum(y_pred) + 1e-7)`. For labels that
    are class ids, use `SparseCategoricalDice`.

    A weight for each sample scales its loss. With `axis`, weights for each position enter the sums
    instead.

    `y_true` holds masks with values in [0, 1], and `y_pred` holds probabilities of the same shape,
    not logits.

    Args:
        axis: The axis, or the axes, to sum over. For a loss per image of shape (batch, height,
            width, 1), pass `(1, 2, 3)`. By default the sums run over the whole batch, so the loss
            depends on which samples share a batch.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = Dice(axis=-1)
        >>> print(loss([[1, 1, 0]], [[1, 0, 1]]))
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
    """The Dice loss, with separate weights for false positives and false negatives.

    The loss is `1 - tp / (tp + alpha * fp + beta * fn + 1e-7)`, where `tp = sum(y_true * y_pred)`,
    `fp = sum(y_pred) - tp` and `fn = sum(y_true) - tp`. With the default weights it is the loss of
    `Dice`.

    A weight for each sample scales its loss. With `axis`, weights for each position enter the sums
    instead.

    `y_true` holds masks with values in [0, 1], and `y_pred` holds probabilities of the same shape,
    not logits.

    Args:
        alpha: The weight of the false positives.
        beta: The weight of the false negatives. Raise it to favour recall.
        axis: The axis, or the axes, to sum over. For a loss per image of shape (batch, height,
            width, 1), pass `(1, 2, 3)`. By default the sums run over the whole batch, so the loss
            depends on which samples share a batch.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = Tversky(alpha=0.25, beta=0.75, axis=-1)
        >>> print(loss([[1, 1, 0]], [[1, 1, 1]]))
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
    """The Dice loss for segmentation into several classes, if the labels are class ids.

    For each image and class, the loss is
    `1 - (2 * sum(y * p) + smooth) / (sum(y) + sum(p) + smooth)`. Here `y` is 1 at the pixels of
    that class, `p` is its probability, and the sums run over the image. This is the formula of
    MONAI's `DiceLoss`. A weight for each image scales its loss, and weights for each pixel enter
    the sums.

    `y_true` holds class ids with the images along the first axis, and `y_pred` holds probabilities
    or logits, with one more axis for the classes. Volumes and sequences work as images do.

    Args:
        ignore_class: A label, or a list of labels, whose pixels are left out of all sums. An image
            without other pixels is skipped. If the label is one of the classes, that class is also
            left out of the mean over the classes.
        target_class_ids: The classes to average over, by default all. Leave out 0 to skip a
            background.
        smooth: A small number that keeps the loss near 0 for a class that is absent and is not
            predicted.

    Returns:
        The loss of the batch, combined as `reduction` says. An image's loss is the mean over the
        classes.

    Example:
        >>> loss = SparseCategoricalDice(smooth=0)
        >>> print(loss([[0, 1]], [[[1, 0], [0.5, 0.5]]]))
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
    """A loss for embeddings that draws each class together, and pushes the classes apart.

    Each sample in turn is the anchor. With its cosine similarity `s` to another sample, a pair of
    the same class has the term `gamma * max(0, 1 + margin - s) * (1 - margin - s)`, and a pair of
    different classes has `gamma * max(0, s + margin) * (s - margin)`. The anchor's loss is
    `log(1 + sum(exp(same)) * sum(exp(different)))` over these terms. An anchor that lacks either
    kind of pair is skipped, and does not count towards the mean.

    `y_true` holds class ids of shape (batch,), and `y_pred` holds embeddings of shape (batch,
    size), which you must scale to length 1.

    Args:
        gamma: The scale of the terms. The higher it is, the more the hardest pairs dominate.
        margin: The slack: similarities should be above `1 - margin` within a class, and below
            `margin` between classes.
        remove_diagonal: Whether to leave out the pair of a sample with itself.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = Circle(gamma=1.0, margin=0.0)
        >>> print(loss([0, 0, 1], [[1, 0], [1, 0], [0, 1]]))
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
    """Connectionist temporal classification, the loss for speech and handwriting recognition.

    A path picks one class in each frame, and spells what is left once repeats are merged and blanks
    removed. A sequence's loss is `-log(p)`, where `p` is the summed probability of all paths that
    spell its label. It is infinite if there are too few frames for the label.

    `y_true` holds class ids of shape (batch, length), and `y_pred` holds logits of shape (batch,
    time, classes). Class 0 is the blank, and also pads the end of the labels. If the frames are
    padded too, pass `logit_length` to the call, with the number of real frames of each sequence.

    Returns:
        The loss of the batch, combined as `reduction` says. Unlike PyTorch's `"mean"`, it is not
        divided by the lengths of the labels.

    Example:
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

    def _with_keywords(self, batch: Batch, logit_length: Input = None, **others: object) -> Batch:
        batch = super()._with_keywords(batch, **others)
        return batch if logit_length is None else with_blank_padding(batch, logit_length)


def dice(y_true: Input, y_pred: Input, axis: int | Sequence[int] | None = None) -> Array:
    """A loss for segmentation that rewards the overlap of two masks.

    The loss is `1 - 2 * sum(y_true * y_pred) / (sum(y_true) + sum(y_pred) + 1e-7)`.

    For sample weights and one number for the whole batch, use the class `Dice`.

    Args:
        y_true: Masks with values in [0, 1].
        y_pred: Probabilities of the same shape, not logits.
        axis: The axis, or the axes, to sum over. For a loss per image of shape (batch, height,
            width, 1), pass `(1, 2, 3)`. By default the sums run over the whole batch, so the loss
            depends on which samples share a batch.

    Returns:
        The losses, in the shape that is left after the sums. Without `axis` that is one number.

    Example:
        >>> dice([[1, 1, 0]], [[1, 0, 1]], axis=-1)
        array([0.500])
    """
    return Dice(None, axis=axis)(y_true, y_pred)


def tversky(
    y_true: Input,
    y_pred: Input,
    alpha: float = 0.5,
    beta: float = 0.5,
    axis: int | Sequence[int] | None = None,
) -> Array:
    """The Dice loss, with separate weights for false positives and false negatives.

    The loss is `1 - tp / (tp + alpha * fp + beta * fn + 1e-7)`, where `tp = sum(y_true * y_pred)`,
    `fp = sum(y_pred) - tp` and `fn = sum(y_true) - tp`.

    For sample weights and one number for the whole batch, use the class `Tversky`.

    Args:
        y_true: Masks with values in [0, 1].
        y_pred: Probabilities of the same shape, not logits.
        alpha: The weight of the false positives.
        beta: The weight of the false negatives. Raise it to favour recall.
        axis: The axis, or the axes, to sum over. For a loss per image of shape (batch, height,
            width, 1), pass `(1, 2, 3)`. By default the sums run over the whole batch, so the loss
            depends on which samples share a batch.

    Returns:
        The losses, in the shape that is left after the sums. Without `axis` that is one number.

    Example:
        >>> tversky([[1, 1, 0]], [[1, 1, 1]], alpha=0.25, beta=0.75, axis=-1)
        array([0.1111])
    """
    return Tversky(alpha, beta, None, axis=axis)(y_true, y_pred)


@outside_old_dynamo
def circle(
    y_true: Input,
    y_pred: Input,
    ref_labels: Input = None,
    ref_embeddings: Input = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Array:
    """A loss for embeddings that draws each class together, and pushes the classes apart.

    Each sample in turn is the anchor. With its cosine similarity `s` to another sample, a pair of
    the same class has the term `gamma * max(0, 1 + margin - s) * (1 - margin - s)`, and a pair of
    different classes has `gamma * max(0, s + margin) * (s - margin)`. The anchor's loss is
    `log(1 + sum(exp(same)) * sum(exp(different)))` over these terms. Unlike the class `Circle`,
    this function can pair the anchors with a set of references, such as a memory bank.

    Args:
        y_true: Class ids of shape (batch,).
        y_pred: Embeddings of shape (batch, size), scaled to length 1.
        ref_labels: The class ids of the references. By default they are `y_true`.
        ref_embeddings: The embeddings of the references. By default they are `y_pred`.
        remove_diagonal: Whether to leave out the pair of each anchor with the reference at the same
            index. Pass False if the references are other samples.
        gamma: The scale of the terms. The higher it is, the more the hardest pairs dominate.
        margin: The slack: similarities should be above `1 - margin` within a class, and below
            `margin` between classes.

    Returns:
        The loss of each anchor. It is 0 for one that lacks either kind of pair.

    Example:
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


def ctc(y_true: Input, y_pred: Input, *, logit_length: Input = None) -> Array:
    """Connectionist temporal classification, the loss for speech and handwriting recognition.

    A path picks one class in each frame, and spells what is left once repeats are merged and blanks
    removed. A sequence's loss is `-log(p)`, where `p` is the summed probability of all paths that
    spell its label. It is infinite if there are too few frames for the label.

    For sample weights and one number for the whole batch, use the class `CTC`.

    Args:
        y_true: Class ids of shape (batch, length), padded at the end with 0, which is the blank.
        y_pred: Logits of shape (batch, time, classes).
        logit_length: The number of real frames of each sequence. By default all frames count.

    Returns:
        The loss of each sequence.

    Example:
        >>> ctc([[1]], [[[0, 0], [0, 0]]])
        array([0.2877])
    """
    return CTC(None)(y_true, y_pred, logit_length=logit_length)
