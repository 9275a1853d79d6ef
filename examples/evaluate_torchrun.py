"""Evaluate on several processes, without counting the rows that the sampler repeats.

torchrun --nproc-per-node 2 examples/evaluate_torchrun.py
"""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import streammetrics as sm


def dataset(rows=1001):
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(2, (rows,), generator=generator)
    return TensorDataset(
        labels, torch.sigmoid(torch.randn(rows, generator=generator) + 2 * labels - 1)
    )


def main():
    dist.init_process_group("gloo")
    rank, workers, data = dist.get_rank(), dist.get_world_size(), dataset()
    sampler = DistributedSampler(data, shuffle=False)

    # The sampler pads the data to a multiple of the workers, and deals the rows out in turn.
    is_real = torch.arange(len(sampler)) * workers + rank < len(data)

    local = sm.MetricCollection(["accuracy", "auc", sm.TruePositives(), sm.TrueNegatives()])
    loader = DataLoader(data, batch_size=64, sampler=sampler)
    for (labels, scores), weights in zip(loader, is_real.split(64), strict=True):
        local.update_state(labels, scores, sample_weight=weights)

    everything = sm.synchronize(local)
    if rank == 0:
        print(everything)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
