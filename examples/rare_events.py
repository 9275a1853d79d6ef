"""Evaluate a classifier of rare events: ranking, a threshold, calibration, slices and a figure.

The data is simulated. Needs the `plot` extra.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import streammetrics as sm


def batches(count=50, size=10_000):
    """About 0.3% of payments are fraud. The model sees least of those made by phone."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        channel = rng.choice(["web", "shop", "phone"], size, p=[0.6, 0.3, 0.1])
        risk = rng.normal(-7.5, 1.9, size)
        is_fraud = rng.random(size) < 1 / (1 + np.exp(-risk))
        estimate = risk + rng.normal(0, np.where(channel == "phone", 1.5, 0.3))
        yield is_fraud, 1 / (1 + np.exp(-estimate)), channel


def main(figure_path):
    metrics = sm.MetricCollection(
        {
            "auc": sm.WithInterval(sm.AUC()),
            "auc_on_200_thresholds": sm.AUC(num_thresholds=200),
            "average_precision": sm.AveragePrecision(),
            "calibration_error": sm.CalibrationError(num_bins=10),
            "calibration_ratio": sm.CalibrationRatio(),
            "by_channel": sm.Sliced(sm.AUC()),
        }
    )
    for labels, scores, channel in batches():
        metrics.update_state(labels, scores, groups=channel)

    results = metrics.result()
    value, low, high = results["auc"]
    print(f"AUC {value:.4f}, 95% interval {low:.4f} to {high:.4f}")
    print(f"AUC on a grid of 200 thresholds {results['auc_on_200_thresholds']:.4f}")
    print(f"F1 is best for scores above {metrics['average_precision'].best_threshold('f1'):.4f}")
    print(f"{results['calibration_ratio']:.2f} frauds are predicted for each one observed")
    for channel, rows in metrics["by_channel"].support().items():
        print(f"{channel}: AUC {results['by_channel'][channel]:.4f} on {rows:,.0f} rows")

    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    metrics["auc"].merged().plot(axes[0])
    metrics["average_precision"].plot(axes[1])
    metrics["calibration_error"].plot(axes[2])
    figure.savefig(figure_path)
    return results


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "rare_events.png")
