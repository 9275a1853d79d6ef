"""What BoxCOCOMetrics takes, and what it refuses."""

from collections import UserDict

import numpy as np
import pytest
from coco_scenes import assert_same, image, padded, pycocotools, scenes

import streammetrics as sm

TRUTHS, PREDICTIONS = scenes(5)
NAMES = ["ant", "bee", "cow", "dog"]
A = [0, 0, 10, 10]


@pytest.fixture(scope="module")
def expected():
    return pycocotools(TRUTHS, PREDICTIONS)[0]


def changed(images, change, *keys):
    return [{k: change(x) if not keys or k in keys else x for k, x in i.items()} for i in images]


def renamed(images):
    names = {"labels": "classes", "scores": "confidence"}
    return [{names.get(key, key): x for key, x in entries.items()} for entries in images]


def read_only(array):
    return np.broadcast_to(np.asfortranarray(array), array.shape)


LAYOUTS = {
    "padded": padded,
    "padded lists": lambda images: {key: x.tolist() for key, x in padded(images).items()},
    "a dict of unequal rows": lambda images: {key: [x[key] for x in images] for key in images[0]},
    "padding in each dict": lambda images: [
        {key: x[0] for key, x in padded([entries]).items()} for entries in images
    ],
    "tuple": tuple,
    "object array": lambda images: np.array(images, object),
    "mappings": lambda images: [UserDict(x) for x in images],
    "one mapping": lambda images: UserDict(padded(images)),
    "lists": lambda images: changed(images, np.ndarray.tolist),
    "names of keras-cv": renamed,
    "float32": lambda images: changed(images, np.float32),
    "float16": lambda images: changed(images, np.float16, "boxes", "labels", "scores"),
    "uint8": lambda images: changed(images, np.uint8, "boxes", "labels", "iscrowd"),
    "read-only": lambda images: changed(images, read_only),
    "empty masks": lambda images: changed(images, np.ma.array),
    "other keys": lambda images: [x | {"path": "a.jpg", "size": (3, 4)} for x in images],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_types(layout, expected):
    convert = LAYOUTS[layout]
    assert_same(sm.BoxCOCOMetrics("xywh")(convert(TRUTHS), convert(PREDICTIONS)), expected)
    assert_same(sm.BoxCOCOMetrics("xywh")(TRUTHS, convert(PREDICTIONS)), expected)


@pytest.mark.parametrize("mapping", [dict, UserDict])
def test_pytorch_tensors(mapping, expected):
    torch = pytest.importorskip("torch")
    truths = changed(TRUTHS, torch.tensor)
    truths = [mapping(x, image_id=torch.tensor([i])) for i, x in enumerate(truths)]
    predictions = changed(PREDICTIONS, torch.tensor)
    predictions = changed(predictions, lambda x: x.bfloat16().requires_grad_(), "boxes", "scores")
    predictions = [mapping(x) for x in predictions]
    assert_same(sm.BoxCOCOMetrics("xywh")(truths, predictions, torch.ones(8)), expected)
    batch = mapping({key: torch.tensor(x) for key, x in padded(PREDICTIONS).items()})
    assert_same(sm.BoxCOCOMetrics("xywh")(truths, batch), expected)


FORMATS = {
    "xyxy": lambda x, y, w, h: (x, y, x + w, y + h),
    "yxyx": lambda x, y, w, h: (y, x, y + h, x + w),
    "center_xywh": lambda x, y, w, h: (x + w / 2, y + h / 2, w, h),
}


@pytest.mark.parametrize("name", FORMATS)
def test_box_formats(name, expected):
    sides = [
        changed(images, lambda boxes: np.stack(FORMATS[name](*boxes.T), axis=1), "boxes")
        for images in (TRUTHS, PREDICTIONS)
    ]
    assert_same(sm.BoxCOCOMetrics(name)(*sides), expected)


def test_the_input_is_neither_changed_nor_kept(expected):
    truths, predictions = changed(TRUTHS, np.copy), padded(PREDICTIONS)
    metric = sm.BoxCOCOMetrics("xywh")
    metric.update_state(truths, predictions)
    np.testing.assert_equal((truths, predictions), (TRUTHS, padded(PREDICTIONS)))
    for entries in *truths, predictions:
        for array in entries.values():
            array[...] = 0
    assert_same(metric.result(), expected)


def test_only_some_images_need_crowds_and_areas():
    truths = [image(x["boxes"], x["labels"]) if i % 2 else x for i, x in enumerate(TRUTHS)]
    expected, _ = pycocotools(truths, PREDICTIONS)
    assert_same(sm.BoxCOCOMetrics("xywh")(truths, PREDICTIONS), expected)


def test_labels_may_be_names(expected):
    sides = [
        changed(x, lambda ids: [NAMES[i] for i in ids], "labels") for x in (TRUTHS, PREDICTIONS)
    ]
    metric = sm.BoxCOCOMetrics("xywh", class_names=[*NAMES, "elk"])
    assert_same(metric(*sides), expected)
    per_class = [*pycocotools(TRUTHS, PREDICTIONS)[1][:3], np.nan, np.nan]
    np.testing.assert_allclose(metric.per_class(), per_class, 0, 1e-9)


def test_class_ids_may_be_far_apart():
    metric = sm.BoxCOCOMetrics("xywh")
    assert metric.per_class().shape == (0,)
    metric.update_state([image([A], [255])], [image([], scores=[])])
    metric.update_state([image([A], [70_000])], [image([A, A], [70_000, 70_002], scores=[1, 2])])
    expected = np.full(70_003, np.nan)
    expected[[255, 70_000]] = 0, 1
    np.testing.assert_array_equal(metric.per_class(), expected)


@pytest.mark.parametrize("layout", [list, padded])
@pytest.mark.parametrize(
    "as_weights",
    [list, np.bool, lambda w: np.float32(w)[:, None], lambda w: np.ma.masked_equal(w, 0)],
    ids=["list", "bools", "column", "mask"],
)
def test_weight_0_leaves_an_image_out_even_if_it_is_bad(layout, as_weights):
    weights = [1, 0, 1, 1, 0, 1, 1, 1]
    kept = [[x for x, w in zip(side, weights, strict=True) if w] for side in (TRUTHS, PREDICTIONS)]
    predictions = list(PREDICTIONS)
    predictions[1] = image([[np.nan] * 4], [-7], scores=[np.nan])
    result = sm.BoxCOCOMetrics("xywh")(layout(TRUTHS), layout(predictions), as_weights(weights))
    assert_same(result, pycocotools(*kept)[0])


def test_batches_in_which_nothing_counts_change_nothing():
    metric = sm.BoxCOCOMetrics("xywh")
    metric.update_state(TRUTHS, PREDICTIONS, 1)
    before = metric.state_dict()
    metric.update_state([], [])
    metric.update_state([], [], [])
    metric.update_state(TRUTHS, padded(PREDICTIONS), 0)
    metric.update_state(*({k: x[:0] for k, x in padded(s).items()} for s in (TRUTHS, PREDICTIONS)))
    assert metric.state_dict() == before


TRUTH, FOUND = image([A]), image([A], scores=[0.5])


def second(truth=None, found=None):
    """A batch whose second image has these entries."""
    return [TRUTH, TRUTH | (truth or {})], [FOUND, FOUND | (found or {})]


REFUSED = [
    (second({"boxes": [[0, np.nan, 1, 1]]}), r"y_true\['boxes'\] must be finite.*in image 1"),
    (second(found={"boxes": [[0, 0, np.inf, 1]]}), r"y_pred\['boxes'\] must be finite"),
    (second({"boxes": [[5, 5, 4, 9]]}), r"negative size; received \[5, 5, 4, 9\].*'xyxy'"),
    (second({"boxes": [[0, 0, 1, 1, 0.5]]}), r"image 1 must have shape \(1, 4\).*\(1, 5\)"),
    (second({"boxes": A}), r"must have shape \(1, 4\)"),
    (second({"boxes": [list("abcd")]}), "must hold numbers"),
    (second({"boxes": [A, [1]], "labels": [0, 0]}), r"must have shape \(2, 4\)"),
    (second({"boxes": np.ma.masked_equal([A], 0)}), "must not be masked.*label -1"),
    (second({"labels": []}), r"must have shape \(0, 4\)"),
    (second({"labels": [[0, 1]]}), r"\['labels'\] of image 1 must have one axis"),
    (second({"labels": [-100]}), "received -100 in image 1.*padding the label -1"),
    (second({"labels": [1 << 20]}), "class ids from 0 to 1048575"),
    (second({"labels": [0.5]}), "whole numbers"),
    (second({"labels": [np.nan]}), "whole numbers"),
    (second({"labels": [np.inf]}), "class ids"),
    (([image([A], ["cat"])], [FOUND]), "received 'cat'.*Pass class_names"),
    (second({"iscrowd": [2]}), "only 0 and 1; received 2.* in image 1"),
    (second({"area": [np.nan]}), "at least 0; received nan"),
    (second({"area": [1, 2]}), r"\['area'\] of image 1 must have shape \(1,\)"),
    (([TRUTH | {"image_id": [1, 2]}], [FOUND]), "one id for each image"),
    (([TRUTH | {"image_id": "a"}], [FOUND]), "image_ids.*must be alike"),
    (second(found={"scores": [np.nan]}), r"\['scores'\] must not be NaN; received nan in image 1"),
    (second(found={"scores": [0.5, 0.5]}), r"\['scores'\] of image 1 must have shape \(1,\)"),
    (([FOUND], [TRUTH]), "y_pred must have 'scores' or 'confidence'.*truth comes first"),
    (([{"boxes": [A]}], [FOUND]), "y_true must have 'labels' or 'classes'"),
    (([TRUTH] * 2, [FOUND]), "as many images; received 2 and 1"),
    ((TRUTH, FOUND), "one axis.*list with a dict for each image"),
    (({"labels": [[0]]}, [FOUND]), "must have an array of 'boxes'"),
    (({"boxes": [[A]], "labels": [[0], [0]]}, [FOUND]), "an entry for each of the 1 images"),
    (({"boxes": [[A]], "labels": 0}, [FOUND]), "an entry for each of the 1 images"),
    ((np.zeros((1, 1, 4)), [FOUND]), "y_true must hold dicts of boxes"),
    (([TRUTH], None), "y_pred must hold dicts of boxes"),
    ((*second(), [1, 0.5]), "sample_weight must hold only 0 and 1; received 0.5"),
    ((*second(), [1, np.nan]), "only 0 and 1; received nan"),
    ((*second(), ["a", "b"]), "only 0 and 1"),
    ((*second(), [1, 1, 1]), "one weight for each of the 2 images"),
]


@pytest.mark.parametrize(("batch", "message"), REFUSED, ids=range(len(REFUSED)))
def test_bad_input_is_refused_and_changes_nothing(batch, message):
    metric = sm.BoxCOCOMetrics("xyxy")
    metric.update_state([TRUTH | {"image_id": 1}], [FOUND])
    before = metric.state_dict()
    with pytest.raises(sm.InputError, match=f"^BoxCOCOMetrics 'box_coco_metrics': .*{message}"):
        metric.update_state(*batch)
    assert metric.state_dict() == before


@pytest.mark.parametrize(("label", "message"), [(4, "from 0 to 3"), ("elk", "among class_names")])
def test_a_label_must_be_among_the_class_names(label, message):
    with pytest.raises(sm.InputError, match=message):
        sm.BoxCOCOMetrics("xyxy", class_names=NAMES)([image([A], [label])], [FOUND])


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("bounding_box_format", "rel_xyxy"),
        *[("iou_thresholds", x) for x in ([], [0], [50], [np.nan])],
        *[("max_detections", x) for x in ([], [0], [1.5], None)],
    ],
)
def test_bad_arguments(argument, value):
    with pytest.raises(sm.InputError, match=f"{argument} must be"):
        sm.BoxCOCOMetrics(**{"bounding_box_format": "xyxy", argument: value})
