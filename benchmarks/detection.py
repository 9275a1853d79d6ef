"""BoxCOCOMetrics beside ultrafast-pycocotools, from a detector's arrays to the twelve numbers.

We get batches of 16 images, as a validation loop gives them. The peer gets its fastest input, one
array of all detections, and may use every core. It reads its annotation file before the clock
starts, while our time includes reading the truth.
"""

import contextlib
import io
import json
import re
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import ultrafast_pycocotools as peer

import streammetrics as sm
from benchmarks.timing import duration, header, race, repeating, row

BATCH = 16
# The number of images, and of classes, true boxes and detections in an image on average.
CASES = {"COCO-sized": (5000, 80, 7, 100), "crowded": (500, 1, 150, 300)}


def scenes(images, classes, truths, detections):
    """A dict of truths and one of detections for each image, with float32 boxes in `xywh`.

    As in COCO, a few classes are much more common than the others, and an image repeats its
    classes. Some detections are near a true box, and most of those have its class.
    """
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, classes + 1)

    def boxes(count):
        sides = np.exp(rng.normal(4 if truths < 50 else 3.3, 0.8, (count, 1)))
        return np.hstack(
            [rng.uniform(0, 600, (count, 2)), sides * rng.uniform(0.6, 1.4, (count, 2))]
        )

    for image in range(images):
        count = 1 + rng.poisson(truths - 1)
        true_boxes = boxes(count)
        true_labels = rng.choice(rng.choice(classes, 4, p=shares / shares.sum()), count)
        source = rng.integers(count, size=detections)
        is_near = rng.random(detections) < (0.2 if truths < 50 else 0.7)
        error = rng.normal(0, 0.1, (detections, 4))
        near = np.abs(true_boxes[source] + error * np.tile(true_boxes[source, 2:], 2))
        has_class = rng.random(detections) < np.where(is_near, 0.8, 0.4)
        scores = rng.random(detections) ** np.where(is_near, 1, 6)
        truth = {
            "boxes": true_boxes.astype(np.float32),
            "labels": true_labels,
            "iscrowd": (rng.random(count) < 0.01).astype(np.int64),
            "area": (0.6 * true_boxes[:, 2] * true_boxes[:, 3]).astype(np.float32),
            "image_id": image,
        }
        prediction = {
            "boxes": np.where(is_near[:, None], near, boxes(detections)).astype(np.float32),
            "labels": np.where(has_class, true_labels[source], rng.choice(classes, detections)),
            "scores": scores.astype(np.float32),
        }
        yield truth, prediction


def padded(images):
    """One dict of arrays in place of a list of dicts."""
    width = max(len(image["labels"]) for image in images)

    def pad(rows):
        after = [(0, width - len(rows)), (0, 0)][: np.ndim(rows)]
        return np.pad(rows, after, constant_values=-1)

    return {
        key: np.array([image[key] if key == "image_id" else pad(image[key]) for image in images])
        for key in images[0]
    }


def ours(batches):
    metric = sm.BoxCOCOMetrics("xywh")
    for batch in batches:
        metric.update_state(*batch)
    return list(metric.result().values())


def annotations(truths, classes):
    rows = [
        {"image_id": x["image_id"], "bbox": box, "category_id": label, "iscrowd": crowd, "area": a}
        for x in truths
        for box, label, crowd, a in zip(
            *(x[key].tolist() for key in ("boxes", "labels", "iscrowd", "area")), strict=True
        )
    ]
    dataset = {
        "images": [{"id": truth["image_id"]} for truth in truths],
        "categories": [{"id": label} for label in range(classes)],
        "annotations": [annotation | {"id": n} for n, annotation in enumerate(rows, 1)],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "instances.json")
        path.write_text(json.dumps(dataset))
        return peer.COCO(path, verbose=False)


def theirs(coco, predictions):
    """Each row holds the image's id, the box, the score and the class."""
    table = np.empty((sum(len(x["labels"]) for x in predictions), 7), np.float32)
    table[:, 0] = np.repeat(np.arange(len(predictions)), [len(x["labels"]) for x in predictions])
    for columns, key in (slice(1, 5), "boxes"), (5, "scores"), (6, "labels"):
        table[:, columns] = np.concatenate([x[key] for x in predictions])
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = peer.COCOeval(coco, coco.loadRes(table), "bbox")
        evaluation.run()
    return np.where(evaluation.stats == -1, np.nan, evaluation.stats)


def peak_memory(batches):
    tracemalloc.start()
    ours(batches)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 2**20:.0f} MiB"


def main(only):
    header("Images", "Our input", "Ours", "ultrafast-pycocotools", "Speed-up", "Our peak memory")
    for name, case in CASES.items():
        if not re.search(only, name):
            continue
        truths, predictions = zip(*scenes(*case), strict=True)
        starts = range(0, len(truths), BATCH)
        lists = [(truths[i : i + BATCH], predictions[i : i + BATCH]) for i in starts]
        layouts = {"lists of dicts": lists, "padded arrays": [[*map(padded, x)] for x in lists]}
        coco = annotations(truths, case[1])
        for batches in layouts.values():
            np.testing.assert_allclose(ours(batches), theirs(coco, predictions), 0, 1e-9)
        contenders = {layout: repeating(ours, [[x]]) for layout, x in layouts.items()}
        times = race(contenders | {"peer": repeating(theirs, [[coco, predictions]])}, rounds=7)
        for layout, batches in layouts.items():
            durations = duration(times[layout]), duration(times["peer"])
            speed_up = f"{times['peer'] / times[layout]:.1f}x"
            row(f"{case[0]:,} {name}", layout, *durations, speed_up, peak_memory(batches))
