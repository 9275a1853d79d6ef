"""What Keras' layers attach to their outputs: a mask, and the logits behind an activation."""

from sys import modules
from typing import Any

from streammetrics._backends.base import Array


def keras_mask(values: Any) -> Array | None:
    """The mask of a layer's output, which is False at padding; None if there is none."""
    mask = getattr(values, "_keras_mask", None)
    if mask is not None or not type(values).__name__.endswith("Tracer"):
        return mask
    # A traced JAX array takes no attributes, so Keras keeps its mask in a private table.
    masking = modules.get("keras.src.backend.common.masking")
    return masking.get_keras_mask(values) if hasattr(masking, "get_keras_mask") else None  # type: ignore[union-attr]


def logits_behind(probabilities: Any) -> Array | None:
    """The input of the sigmoid or softmax that gave a TensorFlow tensor, with the tensor's mask."""
    tf = modules["tensorflow"]
    logits = getattr(probabilities, "_keras_logits", None)
    is_in_graph = logits is None and tf.is_symbolic_tensor(probabilities)
    if is_in_graph and probabilities.op.type in ("Sigmoid", "Softmax"):
        logits = probabilities.op.inputs[0]
    if logits is None:
        return None
    logits = tf.identity(logits)  # The model's own tensor must keep the mask that it has.
    logits._keras_mask = keras_mask(probabilities)
    return logits
