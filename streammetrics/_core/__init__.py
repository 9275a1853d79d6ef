"""Conversion, the batch and its rules, blocks, state and configuration. Knows no metric."""
