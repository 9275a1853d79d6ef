"""Every exported metric, loss, function and wrapper, through each kind of input. No peers."""

import contextlib
import inspect
import re

import jax
import numpy as np
import torch

import streammetrics as sm
from benchmarks import inputs
from benchmarks.timing import duration, header, race, repeating, row

CLASSES = 37
ELEMENTS = {"small": 100, "large": 700_000}
NEEDED = {"num_classes": CLASSES, "target_class_ids": [1], "fn": lambda y, p: p - y, "q": 0.5}
NEEDED |= dict.fromkeys(["recall", "precision", "sensitivity", "specificity"], 0.8)


def as_type(dtype):
    return lambda x: x.astype(dtype) if x.dtype.kind == "f" else x


FORMS = {
    "float32": np.asarray,
    "weighted": np.asarray,
    "float64": as_type(np.float64),
    "float16": as_type(np.float16),
    "PyTorch": torch.tensor,
    "bfloat16": lambda x: torch.tensor(x, dtype=torch.bfloat16 if x.dtype.kind == "f" else None),
    "JAX": jax.numpy.asarray,
}


def batch_for(name, elements):
    """The kind of data that the name suggests."""
    rng, rows = np.random.default_rng(0), max(elements // CLASSES, 8)
    if re.search("(?i)circle", name):
        return inputs.probabilities(rng, int(elements**0.5), CLASSES)
    if re.search("(?i)ctc", name):
        y, p = inputs.logits(rng, max(rows // 50, 1), 50, CLASSES)
        return y[:, :10].clip(1), p
    if re.search("(?i)sparse|generalized|perplex|f1|fbeta|balanced|kappa|matthews|confus", name):
        return inputs.probabilities(rng, rows, CLASSES)
    if re.search("(?i)categorical|onehot|kl_?div|cosine", name):
        return inputs.one_hot(rng, rows, CLASSES)
    if re.fullmatch("Accuracy|IoU|MeanIoU", name):
        return inputs.ids(rng, elements, CLASSES)
    if re.search("(?i)error$|huber|cosh|poisson|r2|correlation", name) and "Calib" not in name:
        return inputs.real(rng, elements)
    return inputs.binary(rng, elements)[name in ("Mean", "Sum", "Min", "Max") :]


def needed_by(target):
    parameters = inspect.signature(target).parameters.values()
    return {p.name: NEEDED[p.name] for p in parameters if p.default is p.empty and p.name in NEEDED}


def subjects():
    """Each name, with a maker of the object and a way to call it."""
    for module in (sm.metrics, sm.losses):
        for name in set(module.__all__) - {"Metric", "Loss", "get", "serialize", "deserialize"}:
            target = getattr(module, name)
            if inspect.isclass(target):
                yield f"{module.__name__[14:]}.{name}", lambda x=target: x(**needed_by(x))
            elif module is sm.losses or name not in sm.losses.__all__:
                yield f"{module.__name__[14:]}.{name}", lambda x=target: x
    for inner in ("BinaryAccuracy", "AUC"):
        yield f"Sliced.{inner}", lambda inner=inner: sm.Sliced(inner)
        yield f"Windowed.{inner}", lambda inner=inner: sm.Windowed(inner, 20)
        yield f"WithInterval.{inner}", lambda inner=inner: sm.WithInterval(inner)


def caller(subject, batch, form):
    keywords = needed_by(subject) if inspect.isfunction(subject) else {}
    if isinstance(subject, sm.Sliced):
        keywords["groups"] = np.arange(len(batch[0])) % 12
    if form == "weighted" and not inspect.isfunction(subject):
        keywords["sample_weight"] = np.linspace(0, 1, len(batch[0]), dtype=np.float32)
    call = getattr(subject, "update_state", subject)
    is_lazy = form == "JAX" and call is subject
    finish = jax.block_until_ready if is_lazy else lambda _: None
    return repeating(lambda *x: finish(call(*x, **keywords)), [list(map(FORMS[form], batch))])


def main(only):
    for size, elements in ELEMENTS.items():
        header(f"{size}: {elements:,} elements", *FORMS, "result", "merge", "state_dict")
        for name, make in sorted(subjects()):
            if not re.search(only, name):
                continue
            batch, filled = batch_for(name.partition(".")[2], elements), make()
            runs = {form: caller(make(), batch, form) for form in FORMS}
            with contextlib.suppress(AttributeError):  # Losses and functions have no state.
                caller(filled, batch, "float32")(1)
                runs["result"] = repeating(filled.result, [()])
                runs["merge"] = repeating(lambda x: x.clone().merge_state([x, x]), [[filled]])
                runs["state_dict"] = repeating(filled.state_dict, [()])
            row(name, *map(duration, race(runs, 3, 0.004, pause=0).values()))
        print()
