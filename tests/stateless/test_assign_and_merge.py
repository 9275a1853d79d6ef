"""Values on their way back into a metric, from one device or from several."""

import json

import numpy as np
import pytest
from catalog import TYPICAL, assert_close, each
from fresh_process import output_of

import streammetrics as sm

Y, P = np.array([[0, 1], [1, 0]]), np.array([[0.2, 0.9], [0.4, 0.1]])


def stacked(metric, *arrays):
    """The values of one device for each entry of the arrays' first axis."""
    start = metric.stateless_reset_state()
    sets = [metric.stateless_update_state(start, *batch) for batch in zip(*arrays, strict=True)]
    return [np.stack(x) for x in zip(*sets, strict=True)]


@each(TYPICAL)
def test_merged_values_give_the_reference(case):
    metric = case.make()
    values = metric.stateless_merge(stacked(metric, *(np.split(x, 2) for x in case.data())))
    assert_close(metric.stateless_result(values), case.expected(*case.data()), 1e-6)


def test_a_jitted_epoch_is_recorded_and_resumes_from_a_checkpoint():
    jax = pytest.importorskip("jax")
    val, history = sm.MetricCollection(["accuracy", sm.AUC()]), sm.History()
    step = jax.jit(val.stateless_update_state)
    with val.epoch():
        val.assign(step(val.variables, Y[0], P[0]))
        saved = json.dumps(val.state_dict())
    resumed = val.clone()
    resumed.load_state_dict(json.loads(saved))
    with resumed.epoch(history):
        resumed.assign(step(resumed.variables, Y[1], P[1]))
    assert history.history == {"accuracy": [0.75], "auc": [1]}


def test_a_refused_assign_changes_nothing():
    val = sm.MetricCollection(["accuracy", sm.AUC()])
    val.update_state(Y.ravel(), P.ravel())
    with pytest.raises(ValueError, match="stateless_reset_state"):
        val.assign([val.stateless_reset_state()[0], np.zeros(3)])
    assert val["accuracy"].result() == 0.75


@pytest.mark.parametrize("method", ["assign", "stateless_result"])
@pytest.mark.parametrize("change", [lambda x: x, lambda x: x.sum(0)], ids=["stacked", "summed"])
def test_the_values_of_several_devices_need_a_merge(method, change):
    metric = sm.Max()
    with pytest.raises(ValueError, match=r"Max 'max'.*stateless_merge"):
        getattr(metric, method)([change(x) for x in stacked(metric, P)])


def test_a_merge_keeps_the_errors_of_all_devices():
    jax = pytest.importorskip("jax")
    metric = sm.BinaryAccuracy()
    step = jax.jit(jax.vmap(metric.stateless_update_state, (None, 0, 0)))
    values = step(
        metric.stateless_reset_state(), Y[[0, 1, 1]], np.stack([P[0] * np.nan] * 2 + [P[1]])
    )
    values = metric.stateless_merge(values)
    with pytest.raises(ValueError, match="2 batches were"):
        metric.stateless_result(values)
    assert metric.stateless_result(values) == 0.5


class Median(sm.Metric):
    def __init__(self):
        super().__init__(name="median")
        self.rows = self.add_list(name="rows")

    def update_state(self, y_true, y_pred):
        self.rows.append(y_pred)

    def result(self):
        return np.median(self.rows.value)


@pytest.mark.parametrize("make", [Median, lambda: sm.MetricCollection([Median(), "mae"])])
@pytest.mark.parametrize(
    "call",
    [
        lambda metric: metric.variables,
        lambda metric: metric.stateless_reset_state(),
        lambda metric: metric.stateless_update_state([], Y, P),
        lambda metric: metric.stateless_result([]),
        lambda metric: metric.stateless_merge([]),
        lambda metric: metric.assign([]),
    ],
)
def test_a_list_has_no_stateless_form(make, call):
    with pytest.raises(ValueError, match=r"'median'.*grows with its data.*update_state"):
        call(make())


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
def test_pmap_and_shard_map(platform):
    """Told that its platform is another, a step calls the host as it would there."""
    pytest.importorskip("jax")
    program = f"""
        import jax
        from jax.sharding import Mesh, PartitionSpec as P
        from sklearn.metrics import r2_score, roc_auc_score

        rng = np.random.default_rng(0)
        y = rng.integers(2, size=(2, 2, 40_000 if {platform!r} == "cpu" else 100))
        p = rng.normal(y).astype(np.float32)
        expected = roc_auc_score(y.ravel(), p.ravel()), r2_score(y.ravel(), p.ravel()), p.max()
        val = sm.MetricCollection([sm.AUC(), sm.R2Score(), sm.Max(name="top")])
        jax.default_backend = lambda: {platform!r}

        def update(values, y, p):
            return val.stateless_update_state(values, y, p, top=p)

        mesh = Mesh(np.array(jax.devices()), ("d",))
        def on_shard(values, y, p):
            return [x[None] for x in update([x[0] for x in values], y[0], p[0])]

        if (shard_map := getattr(jax, "shard_map", None)) is None:  # JAX 0.6.0.
            from jax.experimental.shard_map import shard_map
        mapped = shard_map(on_shard, mesh=mesh, in_specs=P("d"), out_specs=P("d"))
        for step in (jax.pmap(update), jax.jit(mapped)):
            values = [np.stack([x, x]) for x in val.stateless_reset_state()]
            for batch in zip(y, p):
                values = step(values, *batch)
            found = val.stateless_result(val.stateless_merge(values)).values()
            np.testing.assert_allclose(list(found), expected, 1e-5)

        top = sm.Max()
        def summed(x):
            return jax.lax.psum(top.stateless_update_state(top.stateless_reset_state(), x), "d")
        try:
            top.stateless_result([x[0] for x in jax.pmap(summed, "d")(p[0])])
        except ValueError as error:
            print(error)
    """
    assert "stateless_merge" in output_of(program, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
