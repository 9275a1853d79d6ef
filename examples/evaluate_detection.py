"""Evaluate an object detector with COCO's metrics, on made-up scenes."""

import numpy as np

import streammetrics as sm

CLASSES = ["person", "car", "dog"]


def random_boxes(rng, count):
    starts = rng.uniform(0, 400, (count, 2))
    return np.hstack([starts, starts + rng.uniform(16, 160, (count, 2))])


def detect(rng, truth):
    """Stands in for a model that misses some objects, misplaces others, and sees five too many."""
    is_found = rng.random(len(truth["labels"])) < 0.9
    found = truth["boxes"][is_found]
    return {
        "boxes": np.vstack([found + rng.uniform(-6, 6, found.shape), random_boxes(rng, 5)]),
        "labels": np.append(truth["labels"][is_found], rng.integers(len(CLASSES), size=5)),
        "scores": np.append(rng.beta(5, 2, len(found)), rng.beta(2, 5, 5)),
    }


def batches(images=64, size=16):
    """Truths and predictions as torchvision has them: lists with a dict for each image."""
    rng = np.random.default_rng(0)
    for _ in range(images // size):
        truths = [
            {"boxes": random_boxes(rng, count), "labels": rng.integers(len(CLASSES), size=count)}
            for count in rng.integers(8, size=size)
        ]
        yield truths, [detect(rng, truth) for truth in truths]


def main():
    coco = sm.BoxCOCOMetrics("xyxy", class_names=CLASSES)
    for truths, predictions in batches():
        coco.update_state(truths, predictions)

    results = coco.result()
    for name, value in [*results.items(), *zip(CLASSES, coco.per_class(), strict=True)]:
        print(f"{name}: {value:.3f}")
    return results


if __name__ == "__main__":
    main()
