"""BoxCOCOMetrics in checkpoints, across workers, and in a training loop."""

import copy
import json
import pickle

import pytest
from coco_scenes import assert_same, in_batches, padded, pycocotools, scenes

import streammetrics as sm

TRUTHS, PREDICTIONS = scenes(6)
WITH_IDS = [truth | {"image_id": 3 * i % 8} for i, truth in enumerate(TRUTHS)]


@pytest.fixture(scope="module")
def expected():
    return pycocotools(TRUTHS, PREDICTIONS)[0]


@pytest.fixture(autouse=True, params=["all wait", "some wait", "none wait"])
def waiting_boxes(request, monkeypatch):
    """Boxes are matched once enough have gathered, which must make no difference."""
    boxes = sum(len(x["labels"]) for x in (*TRUTHS, *PREDICTIONS))
    most = {"all wait": 10 * boxes, "some wait": boxes // 3, "none wait": 0}[request.param]
    monkeypatch.setattr("streammetrics.metrics.detection.coco._MOST_WAITING", most)


def through_json(metric):
    twin = sm.metrics.deserialize(json.loads(json.dumps(sm.metrics.serialize(metric))))
    twin.load_state_dict(json.loads(json.dumps(metric.state_dict())))
    return twin


@pytest.mark.parametrize("seen", [0, 3])
@pytest.mark.parametrize(
    "restore", [through_json, copy.deepcopy, lambda metric: pickle.loads(pickle.dumps(metric))]
)
def test_a_restored_metric_goes_on(restore, seen):
    options = {"iou_thresholds": (0.75, 0.5, 0.3), "max_detections": (2, 5)}
    first = in_batches(WITH_IDS[:seen], PREDICTIONS[:seen], 2, **options)
    before = first.state_dict()
    result = restore(first)(WITH_IDS[seen:], PREDICTIONS[seen:])
    assert_same(result, pycocotools(WITH_IDS, PREDICTIONS, **options)[0])
    assert first.state_dict() == before


def test_merged_shards_arrive_in_their_order(expected):
    cuts = slice(0, 2), slice(2, 2), slice(2, 5), slice(5, 8)
    first, *others = (in_batches(TRUTHS[cut], PREDICTIONS[cut], 2) for cut in cuts)
    first.merge_state(others)
    assert_same(first.result(), expected)
    with pytest.raises(sm.InputError, match="another configuration"):
        first.merge_state([sm.BoxCOCOMetrics("xywh", max_detections=[5])])


def test_a_small_shard_stays_ahead_of_a_large_one_when_scores_tie():
    truth = {"boxes": [[0, 0, 9, 9]], "labels": [0]}
    hit = truth | {"scores": [0.5]}
    misses = {"boxes": [[50, 50, 9, 9]] * 5000, "labels": [0] * 5000, "scores": [0.5] * 5000}
    first, second = sm.BoxCOCOMetrics("xywh"), sm.BoxCOCOMetrics("xywh")
    first.update_state([truth], [hit])
    second.update_state([truth], [misses])
    first.merge_state([second])
    assert first.result()["MaP"] == pytest.approx(51 / 101)


def test_with_image_ids_the_number_of_workers_does_not_matter():
    workers = [in_batches(WITH_IDS[rank::3], PREDICTIONS[rank::3], 2) for rank in range(3)]
    merged = sm.synchronize(workers[0], lambda _: [worker.state_dict() for worker in workers])
    assert_same(merged.result(), pycocotools(WITH_IDS, PREDICTIONS)[0])


def test_a_clone_and_a_reset_start_anew(expected):
    metric = in_batches(*scenes(7), 8)
    before = metric.state_dict()
    metric.result()
    assert_same(metric.clone()(TRUTHS, PREDICTIONS), expected)
    assert metric.state_dict() == before
    metric.reset_state()
    assert_same(metric(TRUTHS, PREDICTIONS), expected)


@pytest.mark.parametrize("layout", [list, padded])
def test_in_a_collection_with_a_history(layout, expected):
    val = sm.MetricCollection({"coco": sm.BoxCOCOMetrics("xywh")}, "val_")
    history = sm.History()
    worse = [x | {"boxes": x["boxes"] + 16} for x in PREDICTIONS]
    for predictions in worse, PREDICTIONS, worse:
        with val.epoch(history):
            val.update_state(layout(TRUTHS[:6]), layout(predictions[:6]))
            val.update_state(layout(TRUTHS[6:]), layout(predictions[6:]), [1, 1])
    assert_same({key: history[f"val_coco_{key}"][1] for key in expected}, expected)
    assert history.best("val_coco_MaP") == (1, pytest.approx(expected["MaP"]))


@pytest.mark.parametrize("batch", [([], []), (TRUTHS, PREDICTIONS, [0] * 8)])
def test_an_epoch_in_which_no_image_counts_is_an_error(batch):
    with pytest.raises(sm.InputError, match="no data"):
        sm.MetricCollection([sm.BoxCOCOMetrics("xywh")]).evaluate([batch])


def test_wrappers_split_padded_arrays_by_image():
    truths = padded(TRUTHS) | {"image_id": [truth["image_id"] for truth in WITH_IDS]}
    interval = sm.WithInterval(sm.BoxCOCOMetrics("xywh"))(truths, padded(PREDICTIONS))
    assert_same(interval.value, pycocotools(WITH_IDS, PREDICTIONS)[0])
    assert 0 <= interval.low["MaP"] < interval.value["MaP"] < interval.high["MaP"] <= 1
    slices = sm.Sliced(sm.BoxCOCOMetrics("xywh"))(truths, padded(PREDICTIONS), groups=[0, 1] * 4)
    assert_same(slices[1], pycocotools(WITH_IDS[1::2], PREDICTIONS[1::2])[0])


def test_its_name_direction_and_range():
    metric = sm.BoxCOCOMetrics("xywh")
    assert (metric.name, metric.direction) == ("box_coco_metrics", "max")
    assert metric.result_range == (0, 1)
    config = {"class_name": "BoxCOCOMetrics", "config": {"bounding_box_format": "yxyx"}}
    assert sm.metrics.get(config).bounding_box_format == "yxyx"
    with pytest.raises(ValueError, match=r"needs arguments.*bounding_box_format"):
        sm.metrics.get("box_coco_metrics")
