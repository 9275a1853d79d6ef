"""Only the ratios of the weights matter to a score, however tiny or huge the weights are."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from catalog import METRICS, assert_close, assert_right, data, each, weights_for

import streammetrics as sm

SUMS = sm.Sum, sm.ConfusionMatrix, sm.TruePositives, sm.FalsePositives
SUMS += sm.FalseNegatives, sm.TrueNegatives
QUANTILES = sm.Quantile, sm.AbsoluteErrorQuantile


@each([case for case in METRICS if case.cls not in SUMS + QUANTILES])
def test_a_common_factor_changes_nothing(case):
    inputs, weights = case.data(), weights_for(48)
    expected = case.expected(*inputs, sample_weight=weights)
    for scale in (1e-290, 1e-85, 1e38):
        assert_right(case.make()(*inputs, weights * scale), expected)


@pytest.mark.parametrize("cls", [sm.MatthewsCorrelation, sm.CohenKappa])
@pytest.mark.parametrize("weights", [1e-85, 1e-300, 3e38, [1, 1, 1e-200, 1e-200]])
def test_a_perfect_model_scores_one(cls, weights):
    assert cls(2)([0, 0, 1, 1], [0, 0, 1, 1], weights) == 1


@pytest.mark.parametrize("light", [1e-12, 1e-20, 1e-200])
def test_light_samples_are_not_lost_beside_a_heavy_class(light):
    y, p = data("ids", width=2)
    weights = np.where((y == 0) & (p == 0), 1, light)
    with localcontext(prec=500):
        tn, fp, fn, tp = (sum(map(Decimal, weights[2 * y + p == cell])) for cell in range(4))
        covariance = tp * tn - fp * fn
        matthews = covariance / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)).sqrt()
        kappa = 2 * covariance / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
        specificities = [float(tp / (tp + fn)), float(tn / (tn + fp))]
    assert_close(sm.MatthewsCorrelation(2)(y, p, weights), float(matthews))
    assert_close(sm.CohenKappa(2)(y, p, weights), float(kappa))
    assert_close(sm.Specificity(average="none")(y, p, weights), specificities)
