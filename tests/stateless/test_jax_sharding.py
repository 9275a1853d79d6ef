"""Input that is spread over four CPU devices, which only a new process can have."""

import json
from pathlib import Path

import numpy as np
import pytest
from catalog import LOSSES, TYPICAL, assert_close, weights_for
from fresh_process import output_of

jax = pytest.importorskip("jax")

HAS_EXPLICIT_AXES = tuple(jax.__version_info__) >= (0, 7, 2)
KINDS = ["Auto", "Explicit"] if HAS_EXPLICIT_AXES else ["Auto"]

LOSS_CASES = list({x.cls: x for x in reversed(LOSSES)}.values())
RUNS = [
    *((case, "explicit", "rows") for case in [*TYPICAL, *LOSS_CASES]),
    *(
        (case, "explicit", "classes")
        for case in [*TYPICAL, *LOSS_CASES]
        if case.kind in ("sparse", "dense", "transcripts")
    ),
    *((case, "auto", "rows") for case in TYPICAL[3::7]),
]


def weights_of(case):
    """The references of losses that span their batch take no weights."""
    return np.ones(48) if case.cls.__name__ in ("Circle", "Dice", "Tversky") else weights_for(48)


PROGRAM = """
import contextlib, json, sys
import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
sys.path += {tests!r}
from test_jax_sharding import RUNS, weights_of

def outcome(case, axes, split):
    kind = AxisType.Explicit if axes == "explicit" else AxisType.Auto
    mesh = jax.make_mesh((2, 2), ("rows", "classes"), axis_types=(kind, kind))

    def spread(x):
        has_classes = split == "classes" and x.ndim > 1 and x.shape[-1] == 4
        spec = ["rows", *[None] * (x.ndim - 2), *["classes"] * has_classes]
        return jax.device_put(x, NamedSharding(mesh, PartitionSpec(*spec)))

    subject, batch = case.make(), [spread(x) for x in (*case.data(), weights_of(case))]
    with getattr(jax, "set_mesh", contextlib.nullcontext)(mesh):
        if isinstance(subject, sm.losses.Loss):
            value, gradient = jax.jit(jax.value_and_grad(subject, 1))(*batch)
            assert np.isfinite(gradient).all() and np.any(gradient)
            return float(value)
        values = jax.jit(subject.stateless_update_state)(subject.stateless_reset_state(), *batch)
        return np.asarray(subject.stateless_result(values)).tolist()

def told(run):
    try:
        return outcome(*run)
    except Exception as error:
        return repr(error)

print(json.dumps([told(run) for run in RUNS]))
"""
FOUR_DEVICES = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}


@pytest.fixture(scope="module")
def outcomes():
    program = PROGRAM.format(tests=[str(folder) for folder in Path(__file__).parents[:2]])
    return json.loads(output_of(program, **FOUR_DEVICES, JAX_DISABLE_MOST_OPTIMIZATIONS="1"))


@pytest.mark.parametrize("position", range(len(RUNS)), ids=["-".join(map(str, x)) for x in RUNS])
def test_sharded_input_gives_the_reference(position, outcomes):
    case, found = RUNS[position][0], outcomes[position]
    if RUNS[position][1] == "explicit" and not HAS_EXPLICIT_AXES:
        assert "needs jax 0.7.2 or newer" in found
        assert f"found {jax.__version__}" in found
        return
    assert not isinstance(found, str), found
    assert_close(found, case.expected(*case.data(), sample_weight=weights_of(case)), 1e-5)


def test_a_sharded_stream_overflows_the_buffer_of_the_default_auc():
    program = f"""
        import jax
        from jax.sharding import AxisType, NamedSharding, PartitionSpec
        from sklearn.metrics import roc_auc_score

        rng = np.random.default_rng(0)
        y = rng.integers(2, size=(12, 10_000))
        p = rng.normal(y).astype(np.float32)
        for kind in {KINDS}:
            mesh = jax.make_mesh((4,), ("rows",), axis_types=(AxisType[kind],))
            rows = NamedSharding(mesh, PartitionSpec("rows"))
            metric = sm.AUC()
            step, values = jax.jit(metric.stateless_update_state), metric.stateless_reset_state()
            for batch in zip(y, p):
                values = step(values, *jax.device_put(batch, rows))
            print(metric.stateless_result(values) - roc_auc_score(y.ravel(), p.ravel()))
    """
    assert_close(np.array(output_of(program, **FOUR_DEVICES).split(), float), [0] * len(KINDS))


def test_a_sharded_batch_reaches_its_few_cells_of_a_large_table():
    program = f"""
        import jax
        from jax.sharding import AxisType, NamedSharding, PartitionSpec

        y, p = np.array([[0, 0, 5, 199, 0, 5, 5, 0], [0, 0, 5, 199, 0, 0, 5, 0]])
        for kind in {KINDS}:
            mesh = jax.make_mesh((4,), ("rows",), axis_types=(AxisType[kind],))
            rows = NamedSharding(mesh, PartitionSpec("rows"))
            metric = sm.ConfusionMatrix(200)
            step = jax.jit(metric.stateless_update_state)
            values = step(metric.stateless_reset_state(), *jax.device_put((y, p), rows))
            table = metric.stateless_result(values)
            print(*table[table != 0])
    """
    found = np.array(output_of(program, **FOUR_DEVICES).split(), float)
    assert_close(found, [4, 1, 2, 1] * len(KINDS))
