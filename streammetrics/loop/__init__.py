"""What drives metrics through a training run: collections, history, wrappers and workers."""

from streammetrics._core.serialization import register
from streammetrics.loop.collection import MetricCollection
from streammetrics.loop.distributed import synchronize
from streammetrics.loop.history import History
from streammetrics.loop.inferred import Inferred
from streammetrics.loop.interval import Interval, WithInterval
from streammetrics.loop.sliced import Sliced
from streammetrics.loop.windowed import Windowed

__all__ = [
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
