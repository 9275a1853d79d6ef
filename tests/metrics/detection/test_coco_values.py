"""BoxCOCOMetrics gives the numbers of pycocotools."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from coco_scenes import assert_same, image, in_batches, pycocotools, scenes

import streammetrics as sm
from streammetrics.metrics.detection import nearby
from streammetrics.metrics.detection.ordering import best_first

A = [0, 0, 10, 10]
TEN = [[20 * i, 0, 10, 10] for i in range(10)]
RECALL_AT_1 = "Recall@[max_detections=1]"

WORKED = {
    "a miss between two hits": (
        image([A, [20, 0, 10, 10]]),
        image([A, [500, 500, 10, 10], [20, 0, 10, 10]], scores=[0.9, 0.8, 0.7]),
        {"MaP": 0.834983, RECALL_AT_1: 0.5},
    ),
    "an IoU that equals a threshold": (
        image([A]),
        image([[0, 0, 10, 6]], scores=[0.9]),
        {"MaP": 0.3},
    ),
    "a recall just below its point of the grid": (
        image(TEN),
        image(TEN[:7], scores=[0.9] * 7),
        {"MaP": 0.693069},
    ),
    "an area in two ranges": (
        image([[0, 0, 32, 32]]),
        image([[0, 0, 32, 32]], scores=[0.9]),
        {"MaP@[area=small]": 1, "MaP@[area=medium]": 1, "MaP@[area=large]": np.nan},
    ),
    "detections inside a crowd": (
        image([A, [100, 100, 100, 100]], iscrowd=[0, 1]),
        image([[110, 110, 10, 10], [150, 150, 10, 10], A], scores=[0.9, 0.8, 0.7]),
        {"MaP": 1, RECALL_AT_1: 0},
    ),
    "equal IoUs": (
        image([A, [4, 0, 10, 10]]),
        image([[2, 0, 10, 10], A], scores=[0.9, 0.8]),
        {"MaP": 0.551485},
    ),
    "equal IoUs, swapped": (
        image([[4, 0, 10, 10], A]),
        image([[2, 0, 10, 10], A], scores=[0.9, 0.8]),
        {"MaP": 0.353465},
    ),
    "no detection": (image([A]), image([], scores=[]), {"MaP": 0}),
    "no truth": (image([]), image([A], scores=[0.9]), {"MaP": np.nan, RECALL_AT_1: np.nan}),
    "no box at all": (image([]), image([], scores=[]), {"MaP": np.nan}),
}


@pytest.mark.parametrize("name", WORKED)
def test_worked_values(name):
    truth, prediction, expected = WORKED[name]
    result = sm.BoxCOCOMetrics("xywh")([truth], [prediction])
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=5e-7, nan_ok=True)


def test_the_keys_are_those_of_keras_cv_and_give_0_before_any_image():
    sizes = [f"[area={size}]" for size in ("small", "medium", "large")]
    keys = ["MaP", "MaP@[IoU=50]", "MaP@[IoU=75]", *(f"MaP@{size}" for size in sizes)]
    keys += [f"Recall@[max_detections={limit}]" for limit in (1, 10, 100)]
    keys += [f"Recall@{size}" for size in sizes]
    assert_same(sm.BoxCOCOMetrics("xywh").result(), dict.fromkeys(keys, 0.0))


@pytest.mark.parametrize("step", [16, 4, 0])
@pytest.mark.parametrize("seed", range(12))
def test_random_scenes(seed, step):
    truths, predictions = scenes(seed, classes=1 + seed % 3, step=step)
    metric = in_batches(truths, predictions, 1 + seed % 8)
    summary, per_class = pycocotools(truths, predictions)
    assert_same(metric.result(), summary)
    np.testing.assert_allclose(metric.per_class(), per_class, 0, 1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"max_detections": [2, 3]},
        {"max_detections": [300]},
        {"iou_thresholds": [0.01, 0.5, 0.75, 1.0]},
        {"iou_thresholds": [percent / 100 for percent in range(5, 100, 5)]},
    ],
    ids=["low limits", "one high limit", "extreme thresholds", "two words of thresholds"],
)
def test_other_limits_and_thresholds(options):
    truths, predictions = scenes(0, classes=2)
    expected, _ = pycocotools(truths, predictions, **options)
    assert_same(in_batches(truths, predictions, 3, **options).result(), expected)


def test_the_results_at_iou_50_and_75_do_not_need_those_thresholds():
    truths, predictions = scenes(1)
    expected = pycocotools(truths, predictions)[0] | pycocotools(truths, predictions, [0.3])[0]
    assert_same(in_batches(truths, predictions, 8, iou_thresholds=[0.3]).result(), expected)


def test_the_limit_is_for_each_image_and_class(rng):
    truths, predictions = scenes(5, images=2, classes=2)
    # With 120 moved copies of each detection, every class is over the limit.
    predictions = [
        image(
            np.tile(x["boxes"], (120, 1)) + rng.uniform(0, 9, (120 * len(x["boxes"]), 4)),
            np.tile(x["labels"], 120),
            scores=rng.random(120 * len(x["boxes"])),
        )
        for x in predictions
    ]
    assert all(len(set(x["labels"])) > 1 for x in predictions)
    assert_same(in_batches(truths, predictions, 2).result(), pycocotools(truths, predictions)[0])


def test_boxes_beyond_every_range_of_area_are_ignored():
    huge, other = [0, 0, 2e5, 2e5], [3e5, 0, 2e5, 2e5]
    truths, predictions = [image([huge, A])], [image([other, huge, A], scores=[3, 2, 1])]
    assert_same(sm.BoxCOCOMetrics("xywh")(truths, predictions), pycocotools(truths, predictions)[0])


@pytest.mark.parametrize("as_id", [int, "{:03}.jpg".format], ids=["numbers", "text"])
def test_tied_scores_go_by_image_id(as_id):
    truths, predictions = scenes(2, classes=1)
    by_arrival, _ = pycocotools(truths, predictions)
    ids = np.random.default_rng(0).permutation(100)
    truths = [truth | {"image_id": as_id(ids[i])} for i, truth in enumerate(truths)]
    by_id, _ = pycocotools(truths, predictions)
    assert abs(by_id["MaP"] - by_arrival["MaP"]) > 1e-4
    assert_same(in_batches(truths, predictions, 3).result(), by_id)
    assert_same(in_batches(truths[::-1], predictions[::-1], 2).result(), by_id)
    del truths[4]["image_id"]
    for size in 1, 8:
        assert_same(in_batches(truths, predictions, size).result(), by_arrival)


@pytest.mark.parametrize("groups", [1, 5, 1 << 40])
def test_the_ranking_tells_any_two_scores_apart(groups, rng):
    close = [1 + ulps * 2.0**-52 for ulps in range(4)]
    values = [*close, *np.negative(close), 0.0, -0.0, 5e-324, np.inf, -np.inf, 1e300, 0.3]
    scores, labels = rng.choice(values, 500), rng.integers(groups, size=5).repeat(100)
    np.testing.assert_array_equal(best_first(labels, scores), np.lexsort((-scores, labels)))


@pytest.mark.parametrize("most_pairs", [1, 7, 50])
def test_matching_in_blocks_changes_nothing(most_pairs, monkeypatch):
    monkeypatch.setattr(nearby, "_MOST_PAIRS", most_pairs)
    truths, predictions = scenes(4, images=4, classes=2, most_truths=12, most_detections=30)
    assert_same(in_batches(truths, predictions, 4).result(), pycocotools(truths, predictions)[0])


@pytest.mark.parametrize("is_crowd", [0, 1])
@pytest.mark.parametrize(("threshold", "width"), [(0.5, 20), (0.25, 40), (0.1, 100)])
def test_a_detection_matches_though_its_centre_is_not_inside_the_truth(threshold, width, is_crowd):
    """Each detection holds its truth at one end, which gives an IoU of exactly the threshold."""
    truths = [image([A, [500, 0, 10, 10]], iscrowd=[is_crowd, 0])] * 2
    truths += [image([A])]
    wide = [[0, 0, width, 10], [510 - width, 0, width, 10]]
    predictions = [image(wide, scores=[0.9, 0.8])] * 2 + [image(wide[:1], scores=[0.7])]
    expected = pycocotools(truths, predictions, [threshold])[0]["MaP"]
    assert expected == pytest.approx(1)
    metric = in_batches(truths, predictions, 3, iou_thresholds=[threshold])
    assert metric.result()["MaP"] == pytest.approx(expected)


def peak_mebibytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def grid_of_boxes(count):
    places = 20.0 * np.arange(count)
    return np.stack([places % 2000, places // 2000 * 20, *np.full((2, count), 10)], axis=1)


def test_a_very_crowded_image_takes_little_memory():
    """A table of its 16 million IoUs would take 122 MiB."""
    boxes, labels = grid_of_boxes(4000), np.zeros(4000, int)
    metric = sm.BoxCOCOMetrics("xywh", max_detections=[4000])
    batch = [image(boxes, labels)], [image(boxes, labels, scores=np.arange(4000.0))]
    assert peak_mebibytes(lambda: metric(*batch)) < 10
    assert metric.result()["MaP"] == 1


def test_boxes_that_all_overlap_take_little_memory():
    """No pair can be ruled out by its place, and each detection has every truth to choose from."""
    boxes, labels = np.tile(A, (600, 1)), np.zeros(600, int)
    metric = sm.BoxCOCOMetrics("xywh", max_detections=[600])
    batch = [image(boxes, labels)], [image(boxes, labels, scores=np.arange(600.0))]
    assert peak_mebibytes(lambda: metric(*batch)) < 30
    assert metric.result()["MaP"] == 1


def test_a_validation_set_of_the_size_of_coco_takes_under_50_mebibytes(rng):
    boxes, labels = np.tile(grid_of_boxes(100), (100, 1, 1)), rng.integers(80, size=(100, 100))
    truth = image(boxes[:, :10], labels[:, :10])
    prediction = image(boxes, labels, scores=rng.random((100, 100)))
    metric = sm.BoxCOCOMetrics("xywh")

    def evaluate():
        for _ in range(50):
            metric.update_state(truth, prediction)
        assert metric.result()["Recall@[max_detections=100]"] == 1

    assert peak_mebibytes(evaluate) < 50


def test_the_example(capsys):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "evaluate_detection.py"))
    result = example["main"]()

    def in_xywh(entries):
        starts, ends = np.hsplit(entries["boxes"], 2)
        return entries | {"boxes": np.hstack([starts, ends - starts])}

    sides = zip(*example["batches"](), strict=True)
    truths, predictions = ([in_xywh(x) for batch in side for x in batch] for side in sides)
    summary, per_class = pycocotools(truths, predictions)
    assert_same(result, summary)
    assert f"dog: {per_class[2]:.3f}" in capsys.readouterr().out
