"""Slices, windows and confidence intervals of any metric."""
