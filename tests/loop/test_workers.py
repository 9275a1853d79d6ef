"""`synchronize` and checkpoints between real processes, which meet on loopback or in a file."""

import json
import os
import socket
import subprocess
import sys

import pytest
from catalog import assert_close, fed

import streammetrics as sm


def run_workers(script, count, meeting_point):
    """What each worker printed last, as JSON."""
    env = os.environ | {"JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    commands = [[sys.executable, "-c", script, str(rank), meeting_point] for rank in range(count)]
    workers = [subprocess.Popen(x, stdout=subprocess.PIPE, text=True, env=env) for x in commands]
    try:
        outputs = [worker.communicate(timeout=180)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0] * count
    return [json.loads(output.splitlines()[-1]) for output in outputs]


JAX_WORKER = """
import json, sys
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
import streammetrics as sm

rank, address = int(sys.argv[1]), sys.argv[2]
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
local = sm.MetricCollection(["accuracy", "auc", sm.Sliced("mae")])
y, p = [([0], [0.1]), ([0, 1, 1], [0.4, 0.35, 0.8])][rank]
local.update_state(np.array(y), np.array(p), groups=[2**63 + rank] * len(y))
found = {"all": sm.synchronize(local).scalars(), "own": local.result()["accuracy"]}

sharding = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
spread = jax.make_array_from_process_local_data(sharding, np.ones(4, np.float32))
found["errors"] = []
for metric in (sm.MeanSquaredError(), sm.WithInterval("mse")):
    try:
        metric.update_state(spread, spread)
    except Exception as error:
        found["errors"].append([isinstance(error, ValueError), str(error)])
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def jax_workers():
    pytest.importorskip("jax")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return run_workers(JAX_WORKER, 2, f"127.0.0.1:{port}")


def test_jax_processes_gather_uneven_shards(jax_workers):
    slices = {f"mae_{2**63}": 0.1, f"mae_{2**63 + 1}": (0.4 + 0.65 + 0.2) / 3}
    for found, own in zip(jax_workers, (1, 2 / 3), strict=True):
        assert_close(found["all"], {"accuracy": 0.75, "auc": 0.75, **slices})
        assert_close(found["own"], own)


def test_a_global_jax_array_gets_a_clear_error(jax_workers):
    errors = [error for found in jax_workers for error in found["errors"]]
    assert len(errors) == 4
    assert all(
        is_value_error and "not fully addressable" in text for is_value_error, text in errors
    )


TORCH_WORKER = """
import json, sys
import torch.distributed as dist
import streammetrics as sm

rank = int(sys.argv[1])
dist.init_process_group("gloo", sys.argv[2], rank=rank, world_size=3)
pair, local = dist.new_group([0, 2]), sm.Sum()
local.update_state(10**rank)
try:
    in_pair = sm.synchronize(local, group=pair).result()
except ValueError as error:
    in_pair = str(error)
print(json.dumps([in_pair, sm.synchronize(local).result()]))
dist.destroy_process_group()
"""


def test_a_pytorch_sub_group_gathers_from_its_members_alone(tmp_path):
    pytest.importorskip("torch")
    first, outsider, last = run_workers(TORCH_WORKER, 3, (tmp_path / "store").as_uri())
    assert first == last == [101, 111]
    assert "group must include this worker, rank 1" in outsider[0]
    assert outsider[1] == 111


CHECKPOINTING_WORKER = """
import json, pathlib, sys
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import streammetrics as sm
from test_workers import checkpointed, first_read, trained

rank, folder = int(sys.argv[1]), pathlib.Path(sys.argv[2])
dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
own, fresh = trained(rank), checkpointed()
dcp.save(own, checkpoint_id=folder / "two")
dcp.load(fresh, checkpoint_id=folder / "two")
whole = sm.synchronize(own["val"])
dcp.save({"val": json.dumps(whole.state_dict())}, checkpoint_id=folder / "whole")
states = [None, None]
dist.all_gather_object(states, own["val"].state_dict())
alone = json.loads((folder / "alone.json").read_text())
print(json.dumps({
    "restored": [fresh["val"].scalars(), fresh["slices"].scalars(), fresh["history"].history],
    "states": states,
    "reads": [first_read(x) for x in (states[rank], states[1 - rank], alone, whole.state_dict())],
}))
dist.destroy_process_group()
"""


def checkpointed():
    collection = sm.MetricCollection(["accuracy", "auc"])
    return {"val": collection, "slices": sm.Sliced("mae"), "history": sm.History()}


def trained(rank):
    found = checkpointed()
    y, p = [([0, 1], [0.25, 0.75]), ([0, 1, 1], [0.5, 0.25, 0.125])][rank]
    with found["val"].epoch(found["history"]):
        found["val"].update_state([0, 1], [0.6, 0.9])
    found["val"].reset_state()
    found["val"].update_state(y, p)
    found["slices"].update_state(y, p, groups=[f"rank{rank}"] * len(y))
    return found


RESTORED = [
    [{"accuracy": 1, "auc": 1}, {"mae_rank0": 0.25}, {"accuracy": [0.5], "auc": [1]}],
    [{"accuracy": 1 / 3, "auc": 0}, {"mae_rank1": 2.125 / 3}, {"accuracy": [0.5], "auc": [1]}],
]


def first_read(state):
    """The accuracy after loading that state, or the error."""
    collection = checkpointed()["val"]
    collection.load_state_dict(state)
    try:
        return collection.result()["accuracy"]
    except ValueError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
class TestDistributedCheckpoints:
    @pytest.fixture
    def dcp(self):
        return pytest.importorskip("torch.distributed.checkpoint")

    def test_one_process_loads_into_fresh_objects(self, dcp, tmp_path):
        dcp.save(trained(0), checkpoint_id=tmp_path)
        dcp.load(fresh := checkpointed(), checkpoint_id=tmp_path)
        found = [fresh["val"].scalars(), fresh["slices"].scalars(), fresh["history"].history]
        assert found == RESTORED[0]

    def test_another_configuration_is_refused(self, dcp, tmp_path):
        dcp.save({"recall": fed(sm.Recall(0.3), [1], [0.4])}, checkpoint_id=tmp_path)
        with pytest.raises(ValueError, match="another configuration"):
            dcp.load({"recall": sm.Recall(0.7)}, checkpoint_id=tmp_path)

    def test_two_processes_never_take_anothers_state_in_silence(self, dcp, tmp_path):
        (tmp_path / "alone.json").write_text(json.dumps(trained(0)["val"].state_dict()))
        workers = run_workers(CHECKPOINTING_WORKER, 2, str(tmp_path))
        assert [found["restored"] for found in workers] == RESTORED
        for rank, found in enumerate(workers):
            own, others, alone, whole = found["reads"]
            assert (own, whole) == (RESTORED[rank][0]["accuracy"], 0.6)
            assert f"saved by rank_{1 - rank}_of_2" in others
            assert "saved by a single process" in alone

        with pytest.raises(dcp.CheckpointException, match="Missing key"):
            dcp.load(checkpointed(), checkpoint_id=tmp_path / "two")
        assert "saved by rank_0_of_2" in first_read(workers[0]["states"][0])
        dcp.load(whole := {"val": ""}, checkpoint_id=tmp_path / "whole")
        assert first_read(json.loads(whole["val"])) == 0.6

        merged, *shards = (checkpointed()["val"] for _ in range(3))
        for shard, state in zip(shards, workers[0]["states"], strict=True):
            shard.load_state_dict(state)
        merged.merge_state(shards)
        assert merged.result()["accuracy"] == 0.6


@pytest.mark.parametrize(
    ("all_gather", "message"), [(None, "not initialised"), (lambda x: [x], "only one of them")]
)
def test_a_group_that_would_have_no_effect_is_refused(all_gather, message):
    with pytest.raises(ValueError, match=message):
        sm.synchronize(sm.Sum(), all_gather, group=object())


def message_of(metric):
    sent = []
    sm.synchronize(metric, lambda message: sent.append(message) or [])
    return sent[0]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (sm.MetricCollection([sm.Recall(0.7)]), "another configuration"),
        (sm.Recall(), "same class; received Recall"),
    ],
)
def test_workers_must_hold_the_same_metric(other, message):
    with pytest.raises(ValueError, match=message):
        sm.synchronize(sm.MetricCollection([sm.Recall()]), lambda own: [own, message_of(other)])


def test_one_workers_error_reaches_the_others():
    class Forgetful(sm.Sum):
        def update_state(self, values, sample_weight=None):
            self.last = values

    sent = []
    with pytest.raises(ValueError, match=r"self\.last"):
        sm.synchronize(fed(Forgetful(), 1), lambda own: sent.append(own) or sent)
    (failed,) = sent
    with pytest.raises(ValueError, match=r"On worker 1, .*self\.last"):
        sm.synchronize(fed(sm.Sum(), 1), lambda own: [own, failed])
