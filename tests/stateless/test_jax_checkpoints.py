"""JAX's checkpoint tools load into the keys of a fresh object."""

import numpy as np
import pytest

import streammetrics as sm

Y, P, GROUPS = np.array([0, 1, 1, 0]), np.array([0.2, 0.9, 0.4, 0.1]), ["a", "a", "b", "b"]


def fresh():
    val = sm.MetricCollection(["accuracy", sm.AUC()])
    return {"val": val, "history": sm.History(), "sliced": sm.Sliced(sm.BinaryAccuracy())}


def states_of(objects):
    return {name: x.state_dict() for name, x in objects.items()}


def through_flax(state, template, folder):
    serialization = pytest.importorskip("flax.serialization")
    return serialization.from_bytes(template, serialization.to_bytes(state))


def through_orbax(state, template, folder):
    ocp = pytest.importorskip("orbax.checkpoint")
    weights = {"kernel": np.ones(3)}
    with ocp.CheckpointManager(folder) as manager:
        items = {"model": ocp.args.StandardSave(weights), "metrics_state": ocp.args.JsonSave(state)}
        manager.save(1, args=ocp.args.Composite(**items))
    with ocp.CheckpointManager(folder) as manager:
        wanted = ocp.args.Composite(metrics_state=ocp.args.JsonRestore())
        return manager.restore(1, args=wanted).metrics_state


@pytest.mark.parametrize("tool", [through_flax, through_orbax])
def test_a_checkpoint_loads_into_fresh_objects(tool, tmp_path):
    saved, loaded = fresh(), fresh()
    step = pytest.importorskip("jax").jit(saved["val"].stateless_update_state)
    saved["val"].assign(step(saved["val"].variables, Y, P))
    saved["sliced"].update_state(Y, P, groups=GROUPS)
    saved["history"].record(saved["val"].result())
    for name, state in tool(states_of(saved), states_of(loaded), tmp_path).items():
        loaded[name].load_state_dict(state)
    assert loaded["history"].history == {"accuracy": [0.75], "auc": [1]}
    assert loaded["sliced"].result() == {"a": 1, "b": 0.5}
    assert loaded["val"]([1], [0.7]) == {"accuracy": 0.8, "auc": 1}
