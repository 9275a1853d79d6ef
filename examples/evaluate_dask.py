"""Evaluate partitions on a Dask cluster. Each task returns a small state, never its rows."""

import numpy as np
from dask.distributed import Client, LocalCluster

import streammetrics as sm

PARTITION_SIZES = [30_000, 500, 0, 12_000]


def load_partition(number):
    rng = np.random.default_rng(number)
    labels = rng.random(PARTITION_SIZES[number]) < 0.1
    return labels, 1 / (1 + np.exp(2 - rng.normal(2.0 * labels)))


def evaluate(number, template):
    metrics = template.clone()
    metrics.update_state(*load_partition(number))
    return metrics


def main():
    metrics = sm.MetricCollection(["auc", "average_precision", "recall"])
    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster) as client:
        tasks = client.map(evaluate, range(len(PARTITION_SIZES)), template=metrics)
        metrics.merge_state(client.gather(tasks))
    print(metrics)


if __name__ == "__main__":
    main()
