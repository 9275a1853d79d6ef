"""Every exported metric, loss, function and wrapper, through each interface. No peers.

An interface's gap is its time over that of the same subject on NumPy. For NumPy itself, and for
reading the state, the gap is over the median subject.
"""

import inspect
import re
import statistics
from functools import partial

import jax
import numpy as np
import torch

import streammetrics as sm
from benchmarks import contenders, detection, inputs, text
from benchmarks.timing import duration, header, race, repeating, row

CLASSES = 37
ELEMENTS = {"small": 100, "large": 300_000}
NEEDED = {"num_classes": CLASSES, "target_class_ids": [1], "fn": lambda y, p: p - y, "q": 0.5}
NEEDED |= dict.fromkeys(["recall", "precision", "sensitivity", "specificity", "quantile"], 0.8)
NEEDED |= {"k": 5, "bounding_box_format": "xywh", "metric": sm.NDCG(5)}
RAGGED = "ErrorRate|Bleu|ChrF|Rouge|Entity|COCO"
"""Metrics whose input is text or dicts, and so comes in one form only."""
ON_HOST = f"{RAGGED}|MeanMetricWrapper|EpochMetric|Spearman|ByQuery|Frechet|EditDistance"


def as_type(dtype):
    return lambda x: x.astype(dtype) if x.dtype.kind == "f" else x


FORMS = {
    "NumPy": np.asarray,
    "weighted": np.asarray,
    "float64": as_type(np.float64),
    "float16": as_type(np.float16),
    "PyTorch": torch.tensor,
    "bfloat16": lambda x: torch.tensor(x, dtype=torch.bfloat16 if x.dtype.kind == "f" else None),
    "JAX": jax.numpy.asarray,
    "compiled": np.asarray,
    "compiled PyTorch": torch.tensor,
    "compiled weighted": np.asarray,
    "jit": jax.numpy.asarray,
}
READS = {
    "result": lambda x: x.result(),
    "merge": lambda x: x.clone().merge_state([x, x]),
    "state_dict": lambda x: x.state_dict(),
}
COUNTING_CLASSES = (
    "(Mean|OneHot|OneHotMean)?IoU|ConfusionMatrix|CohenKappa|BalancedAcc.*|Matthews.*"
)
ONLY_MASKS = sm.SpearmanCorrelation, sm.FrechetDistance
COLUMNS = [*FORMS, *READS]
WRAPPERS = {"Sliced": (), "Windowed": (20,), "WithInterval": (), "Compared": ()}
COLLECTIONS = {
    "binary": ["accuracy", "auc", "precision", "recall"],
    "sparse": ["accuracy", "f1_score", "sparse_categorical_crossentropy"],
    "error": ["mae", "rmse", "r2_score"],
}


def batch_for(name, elements):
    """The kind of data that the name suggests."""
    rng, rows = np.random.default_rng(0), max(elements // CLASSES, 8)
    if "COCO" in name:
        return list(map(list, zip(*detection.scenes(elements // 600 + 1, 20, 7, 100), strict=True)))
    if re.search(RAGGED, name):
        pairs = text.tags() if "Entity" in name else text.sentences()
        return [side[: elements // 150 + 4] for side in pairs]
    if re.search("SSIM|PSNR", name):
        side = 176 if "Multi" in name else 16 if elements < 1000 else 100
        return rng.random((2, max(elements // side**2 // 3, 1), side, side, 3), np.float32)
    if "SparseCategoricalDice" in name:
        return inputs.probabilities(rng, 2, rows // 2, CLASSES)
    if "Frechet" in name:
        return inputs.real(rng, rows, CLASSES)
    if "EditDistance" in name:
        return inputs.ids(rng, rows, CLASSES, 50)
    if "ByQuery" in name:
        return inputs.binary(rng, elements)
    if re.search("(?i)circle", name):
        return inputs.probabilities(rng, int(elements**0.5), CLASSES)
    if re.search("(?i)ctc", name):
        y, p = inputs.logits(rng, max(rows // 50, 1), 50, CLASSES)
        return y[:, :10].clip(1), p
    if re.search("DCG|ReciprocalRank|MeanAveragePrecision|AtK$|HitRate", name):
        return inputs.lists(rng, rows, CLASSES)
    if re.search("(?i)subset", name):
        return inputs.binary(rng, rows, CLASSES)
    if re.search("(?i)ErrorQuantile|pinball", name):
        return inputs.real(rng, elements)
    if re.search("(?i)sparse|generalized|perplex|f1|fbeta|balanced|kappa|matthews|confus", name):
        return inputs.probabilities(rng, rows, CLASSES)
    if re.search("(?i)categorical|onehot|kl_?div|cosine", name):
        return inputs.one_hot(rng, rows, CLASSES)
    if re.fullmatch("Accuracy|IoU|MeanIoU", name):
        return inputs.ids(rng, elements, CLASSES)
    if (
        re.search("(?i)error$|huber|cosh|poisson|r2|correlation|variance", name)
        and "Calib" not in name
    ):
        return inputs.real(rng, elements)
    return inputs.binary(rng, elements)[name in ("Mean", "Sum", "Min", "Max", "Quantile") :]


def needed_by(target):
    parameters = inspect.signature(target).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.name in NEEDED]
    needed += ["num_classes"] * bool(re.fullmatch(COUNTING_CLASSES, target.__name__))
    if target is sm.EpochMetric:
        return {"fn": lambda y, p, sample_weight=None: np.average(p - y, weights=sample_weight)}
    return {name: NEEDED[name] for name in needed}


def subjects():
    """Each name, with a maker of the object and a way to call it."""
    for module in (sm.metrics, sm.losses):
        for name in set(module.__all__) - {"Metric", "Loss", "get", "serialize", "deserialize"}:
            target = getattr(module, name)
            if inspect.isclass(target):
                yield f"{module.__name__[14:]}.{name}", lambda x=target: x(**needed_by(x))
            elif module is sm.losses or name not in sm.losses.__all__:
                yield f"{module.__name__[14:]}.{name}", lambda x=target: x
    for wrapper, options in WRAPPERS.items():
        for inner in ("BinaryAccuracy", "AUC"):
            yield f"{wrapper}.{inner}", partial(getattr(sm, wrapper), inner, *options)
    for kind, members in COLLECTIONS.items():
        yield f"MetricCollection.{kind}", partial(sm.MetricCollection, members)


def columns_for(name, subject):
    """Only what has state compiles. What stays on the host does not run under `jax.jit`."""
    if inspect.isfunction(subject):
        return [form for form in FORMS if not re.search("compiled|weighted|jit", form)]
    if not hasattr(subject, "update_state"):
        return [form for form in FORMS if "compiled" not in form]
    if re.search(RAGGED, name):
        return ["NumPy", *READS]
    is_on_host = name.startswith(tuple(WRAPPERS)) or re.search(ON_HOST, name)
    return [column for column in COLUMNS if not (is_on_host and column == "jit")]


def caller(subject, batch, form):
    if form in READS:
        caller(subject, batch, "NumPy")(1)
        return repeating(READS[form], [[subject]])
    has_state = hasattr(subject, "update_state")
    if form == "jit" and has_state:
        return contenders.under_jit([subject], [batch])[0]
    keywords = needed_by(subject) if inspect.isfunction(subject) else {}
    if isinstance(subject, sm.Sliced):
        keywords["groups"] = np.arange(len(batch[0])) % 12
    if isinstance(subject, sm.ByQuery):
        keywords["groups"] = np.arange(len(batch[0])) // 50
    if isinstance(subject, sm.Compared):
        keywords["baseline"] = FORMS[form](batch[1] ** 2)
    if "weighted" in form:
        weights = np.linspace(0, 1, len(batch[0]), dtype=np.float32)
        keywords["sample_weight"] = weights > 0 if isinstance(subject, ONLY_MASKS) else weights
    if "compiled" in form:
        subject.compile()
    call = partial(subject.update_state if has_state else subject, **keywords)
    batches = [[x if isinstance(x, list) else FORMS[form](x) for x in batch]]
    if has_state or form not in ("JAX", "jit"):
        return repeating(call, batches)
    step = jax.jit(call) if form == "jit" else call
    return repeating(lambda *x: jax.block_until_ready(step(*x)), batches)


def timed(name, make, elements, failures):
    batch, runs = batch_for(name.partition(".")[2], elements), {}
    for column in columns_for(name, make()):
        try:
            run = caller(make(), batch, column)
            run(1)
            runs[column] = run
        except Exception as error:  # One failure must not hide the rest of a long run.
            failures.append(f"{name}, {column}, {elements:,} elements: {error!r:.200}")
    return race(runs, 3, 0.002, pause=0)


def gaps(timings, column):
    """Each subject's gap in this column, the widest first, and what it is measured against."""
    found = {name: times for name, times in timings.items() if {column, "NumPy"} <= times.keys()}
    if found and (column == "NumPy" or column in READS):
        median = statistics.median(times[column] for times in found.values())
        ratios, base = [(x[column] / median, name) for name, x in found.items()], "the median"
    else:
        ratios, base = [(x[column] / x["NumPy"], name) for name, x in found.items()], "its NumPy"
    return sorted(ratios, reverse=True), base


def print_gaps(by_size):
    header("Interface", "Size", "Time over", "Median gap", "Widest gaps")
    lines = [(*gaps(by_size[size], column), column, size) for size in by_size for column in COLUMNS]
    for ratios, base, column, size in sorted((x for x in lines if x[0]), reverse=True):
        widest = "; ".join(
            f"{name} {gap:.1f}x ({duration(by_size[size][name][column])})"
            for gap, name in ratios[:4]
        )
        row(column, size, base, f"{statistics.median(gap for gap, _ in ratios):.1f}x", widest)


def main(only):
    chosen, failures = [x for x in sorted(subjects()) if re.search(only, x[0])], []
    by_size = {
        size: {name: timed(name, make, elements, failures) for name, make in chosen}
        for size, elements in ELEMENTS.items()
    }
    print_gaps(by_size)
    for size, timings in by_size.items():
        print()
        header(f"{size}: {ELEMENTS[size]:,} elements", *COLUMNS)
        for name, times in timings.items():
            row(name, *(duration(times.get(column)) for column in COLUMNS))
    if failures:
        raise SystemExit("\n".join(["These failed:", *failures]))
