"""Metrics of object detection."""

from streammetrics.metrics.detection.coco import BoxCOCOMetrics

__all__ = ["BoxCOCOMetrics"]
