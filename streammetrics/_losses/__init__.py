"""Evaluating a loss in the library of its tensors, so that gradients can flow."""
