"""Results as tables and plots.

Users reach these through `report()` and `plot()`, and by showing an object at the prompt or in a
notebook. matplotlib is imported only when something is drawn.
"""

from streammetrics.display.tables import ClassificationReport, ResultTable

__all__ = ["ClassificationReport", "ResultTable"]
