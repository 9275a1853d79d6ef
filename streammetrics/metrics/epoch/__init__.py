"""Metrics that keep their rows until the end of the epoch."""

__all__: list[str] = []
