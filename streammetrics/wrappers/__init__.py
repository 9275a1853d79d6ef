"""Slices, windows, confidence intervals and paired comparisons of any metric."""
