"""Metrics of generated, transcribed and tagged text."""

__all__: list[str] = []
