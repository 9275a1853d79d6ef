"""The three ways to carry out a plan: with NumPy, with a fused loop, or on an accelerator."""
