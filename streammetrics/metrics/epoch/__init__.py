"""Metrics that keep their rows until the end of the epoch."""

from streammetrics.metrics.epoch.by_query import ByQuery
from streammetrics.metrics.epoch.function import EpochMetric
from streammetrics.metrics.epoch.spearman import SpearmanCorrelation

__all__ = ["ByQuery", "EpochMetric", "SpearmanCorrelation"]
