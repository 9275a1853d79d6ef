"""Input that is spread over four CPU devices, which only a new process can have."""

import json
from pathlib import Path

import pytest
from catalog import LOSSES, TYPICAL, assert_close, weights_for
from fresh_process import output_of

pytest.importorskip("jax")

LOSS_CASES = list({x.cls: x for x in reversed(LOSSES)}.values())
RUNS = [
    *((case, "explicit", "rows") for case in [*TYPICAL, *LOSS_CASES]),
    *((case, "explicit", "classes") for case in [*TYPICAL, *LOSS_CASES] if case.kind in ("sparse", "dense", "transcripts")),
    *((case, "auto", "rows") for case in TYPICAL[3::7]),
]

PROGRAM = """
import json, sys
import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
sys.path.insert(0, {tests!r})
from catalog import weights_for
from test_jax_sharding import RUNS

def outcome(case, axes, split):
    kind = AxisType.Explicit if axes == "explicit" else AxisType.Auto
    mesh = jax.make_mesh((2, 2), ("rows", "classes"), (kind, kind))

    def spread(x):
        has_classes = split == "classes" and x.ndim > 1 and x.shape[-1] == 4
        spec = ["rows", *[None] * (x.ndim - 2), *["classes"] * has_classes]
        return jax.device_put(x, NamedSharding(mesh, PartitionSpec(*spec)))

    subject, batch = case.make(), [spread(x) for x in (*case.data(), weights_for(48))]
    with jax.set_mesh(mesh):
        if isinstance(subject, sm.losses.Loss):
            value, gradient = jax.jit(jax.value_and_grad(subject, 1))(*batch)
            assert np.isfinite(gradient).all() and np.any(gradient)
            return float(value)
        step = jax.jit(subject.stateless_update_state)
        return np.asarray(subject.stateless_result(step(subject.stateless_reset_state(), *batch))).tolist()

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
    program = PROGRAM.format(tests=str(Path(__file__).parent))
    return json.loads(output_of(program, **FOUR_DEVICES))


@pytest.mark.parametrize("position", range(len(RUNS)), ids=["-".join(map(str, x)) for x in RUNS])
def test_sharded_input_gives_the_reference(position, outcomes):
    case, found = RUNS[position][0], outcomes[position]
    assert not isinstance(found, str), found
    assert_close(found, case.expected(*case.data(), sample_weight=weights_for(48)), 1e-5)


def test_a_sharded_stream_overflows_the_buffer_of_the_default_auc():
    program = """
        import jax
        from jax.sharding import AxisType, NamedSharding, PartitionSpec
        from sklearn.metrics import roc_auc_score

        rng = np.random.default_rng(0)
        y = rng.integers(2, size=(5, 20_000))
        p = rng.normal(y).astype(np.float32)
        for kind in (AxisType.Explicit, AxisType.Auto):
            rows = NamedSharding(jax.make_mesh((4,), ("rows",), (kind,)), PartitionSpec("rows"))
            metric = sm.AUC()
            step, values = jax.jit(metric.stateless_update_state), metric.stateless_reset_state()
            for batch in zip(y, p):
                values = step(values, *jax.device_put(batch, rows))
            print(abs(metric.stateless_result(values) - roc_auc_score(y.ravel(), p.ravel())) < 1e-12)
    """
    assert output_of(program, **FOUR_DEVICES).split() == ["True", "True"]
