"""The former home of `streammetrics.display.text`, from which the collection still imports."""

from streammetrics.display.text import printable, shown

__all__ = ["printable", "shown"]
