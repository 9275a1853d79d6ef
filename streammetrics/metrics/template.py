"""The check for an argument that holds another metric, as in a wrapper or `ByQuery`."""

from streammetrics._config.options import Check
from streammetrics.metrics.members import as_template

TEMPLATE = Check("a metric or a collection", as_template)
