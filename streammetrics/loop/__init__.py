"""What drives metrics through a training run: collections, history, wrappers and workers."""

from streammetrics._config.serialization import register
from streammetrics.loop.collection import MetricCollection
from streammetrics.loop.distributed import synchronize
from streammetrics.loop.history import History
from streammetrics.metrics.inferred import Inferred
from streammetrics.wrappers.compared import Compared, Comparison
from streammetrics.wrappers.interval import Interval, WithInterval
from streammetrics.wrappers.sliced import Sliced
from streammetrics.wrappers.windowed import Windowed

__all__ = [
    "Compared",
    "Comparison",
    "History",
    "Inferred",
    "Interval",
    "MetricCollection",
    "Sliced",
    "Windowed",
    "WithInterval",
    "synchronize",
]

register("loop", globals(), __all__)
