"""Random scenes, the layouts that they come in, and what pycocotools says of them."""

import contextlib
import io

import numpy as np
import pytest

import streammetrics as sm


def image(boxes, labels=None, **entries):
    labels = [0] * len(boxes) if labels is None else labels
    return {"boxes": boxes, "labels": labels, **entries}


def scenes(seed, images=8, classes=3, most_truths=6, most_detections=14, step=16):
    """Truths and detections in `xywh`, with crowds, stated areas and empty images.

    With a `step`, boxes lie on a coarse grid and scores take few values. That gives tied scores,
    tied IoUs, IoUs that equal a threshold, empty boxes, and areas at the ends of the ranges.
    """
    rng = np.random.default_rng(seed)

    def rounded(values, unit):
        return np.round(values / unit) * unit if step else values

    def boxes(count):
        return rounded(rng.uniform(0, [48, 48, 130, 130], (count, 4)), step)

    truths, predictions = [], []
    for _ in range(images):
        count, found = rng.integers(most_truths + 1), rng.integers(most_detections + 1)
        true_boxes, true_labels = boxes(count), rng.integers(classes, size=count)
        areas = true_boxes[:, 2] * true_boxes[:, 3] * rng.choice([1, 1, 0.5], count)
        truths.append(image(true_boxes, true_labels, iscrowd=rng.random(count) < 0.15, area=areas))
        sources = rng.integers(count + 2, size=found)  # The last two are no true boxes.
        moved = np.vstack([true_boxes, boxes(2)])[sources] + rng.normal(0, 6, (found, 4))
        labels = np.append(true_labels, rng.integers(classes + 1, size=2))[sources]
        scores = rounded(rng.normal(size=found), 0.5)
        predictions.append(image(np.abs(rounded(moved, step)), labels, scores=scores))
    return truths, predictions


def padded(images, seed=0):
    """One dict of arrays, with padding between the boxes and NaN in it."""
    rng = np.random.default_rng(seed)
    width = 2 + max(len(x["labels"]) for x in images)
    shapes = {key: (len(images), width, *np.shape(x)[1:]) for key, x in images[0].items()}
    batch = {key: np.full(shape, np.nan) for key, shape in shapes.items()}
    batch["labels"] = np.full(shapes["labels"], -1)
    for row, entries in enumerate(images):
        places = np.sort(rng.choice(width, len(entries["labels"]), replace=False))
        for key, values in entries.items():
            batch[key][row, places] = values
    return batch


def in_batches(truths, predictions, size, **options):
    metric = sm.BoxCOCOMetrics("xywh", **options)
    for start in range(0, len(truths), size):
        metric.update_state(truths[start : start + size], predictions[start : start + size])
    return metric


def _as_coco(images, ids, classes):
    from pycocotools.coco import COCO

    rows = []
    for image_id, entries in zip(ids, images, strict=True):
        for i, box in enumerate(np.asarray(entries["boxes"], float).tolist()):
            row = {"id": len(rows) + 1, "image_id": image_id, "bbox": box}
            row |= {"category_id": int(entries["labels"][i]), "area": box[2] * box[3], "iscrowd": 0}
            for key, ours in ("area", "area"), ("iscrowd", "iscrowd"), ("score", "scores"):
                if ours in entries:
                    row[key] = float(entries[ours][i])
            rows.append(row)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in ids],
        "categories": [{"id": label} for label in range(classes)],
        "annotations": rows,
    }
    coco.createIndex()
    return coco


def pycocotools(truths, predictions, iou_thresholds=None, max_detections=(1, 10, 100)):
    """The summary under our keys, and the MaP of each class."""
    evaluator = pytest.importorskip("pycocotools.cocoeval").COCOeval
    ids = [truth.get("image_id", position) for position, truth in enumerate(truths)]
    classes = 1 + max(int(max(x["labels"], default=0)) for x in [*truths, *predictions])
    with contextlib.redirect_stdout(io.StringIO()):
        run = evaluator(_as_coco(truths, ids, classes), _as_coco(predictions, ids, classes), "bbox")
        run.params.maxDets = list(max_detections)
        if iou_thresholds is not None:
            run.params.iouThrs = np.array(iou_thresholds)
        run.evaluate()
        run.accumulate()

    def mean(values):
        return values[values > -1].mean() if (values > -1).any() else np.nan

    # Its own summary fixes the limit at 100, so the same means are taken here.
    precision, recall = run.eval["precision"][..., -1], run.eval["recall"]
    sizes = list(enumerate(run.params.areaRngLbl))[1:]
    summary = {"MaP": mean(precision[..., 0])}
    for percent in 50, 75:
        if (is_named := run.params.iouThrs == percent / 100).any():
            summary[f"MaP@[IoU={percent}]"] = mean(precision[is_named, ..., 0])
    summary |= {f"MaP@[area={size}]": mean(precision[..., i]) for i, size in sizes}
    for i, limit in enumerate(max_detections):
        summary[f"Recall@[max_detections={limit}]"] = mean(recall[..., 0, i])
    summary |= {f"Recall@[area={size}]": mean(recall[..., i, -1]) for i, size in sizes}
    return summary, np.array([mean(precision[:, :, label, 0]) for label in range(classes)])


def assert_same(found, expected):
    assert list(found) == list(expected)
    assert found == pytest.approx(expected, rel=0, abs=1e-9, nan_ok=True)
