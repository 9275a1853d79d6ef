"""Areas under curves, operating points, and calibration."""

import numpy as np

from .common import as_rows, divide, mean, mean_of_defined, probabilities, spread


def _above(y, scores, w, cuts):
    """The weight of the positives, and of the negatives, above each ascending cut."""
    passed = np.searchsorted(cuts, scores)
    weights = (np.bincount(passed, w * (y == label), len(cuts) + 1) for label in (1, 0))
    return [x[::-1].cumsum()[::-1][1:] for x in weights]


def _over_curves(score, undefined, y, p, w, inner_cuts, **options):
    w, label_weights = spread(w, p.shape), np.array(options.get("label_weights", 1))
    y, p = as_rows(y, p), probabilities(y, p, options.get("from_logits"))

    def of(y, p, w):
        cuts = np.unique(p) if inner_cuts is None else inner_cuts
        return score(*_above(y.ravel(), p.ravel(), w.ravel(), np.r_[-np.inf, cuts, np.inf]))

    if options.get("multi_label"):
        columns = (x.reshape(-1, p.shape[-1]).T for x in (y, p, w))
        if "target_class_ids" in options:
            label_weights = label_weights * np.isin(range(p.shape[-1]), options["target_class_ids"])
        return mean_of_defined(np.array(list(map(of, *columns))), label_weights, undefined)
    column = (..., options["class_id"]) if "class_id" in options else ...
    return np.nan_to_num(of(y[column], p[column], (w * label_weights)[column]), nan=undefined)


def _grid(num_thresholds):
    return num_thresholds and np.arange(1, num_thresholds - 1) / (num_thresholds - 1)


def _interpolated_pr(tp, fp):
    """Davis and Goadrich: between two cuts, hits grow in proportion to predictions."""
    predicted = tp + fp
    slope = divide(np.diff(tp), np.diff(predicted))
    growth = np.log(divide(predicted[:-1], predicted[1:], 1))
    return (slope * (-np.diff(tp) + (tp[1:] - slope * predicted[1:]) * growth)).sum() / tp[0]


def auc(y, p, w, num_thresholds=None, curve="ROC", summation_method="interpolation", **options):
    def area(tp, fp):
        if not tp[0] or (curve == "ROC" and not fp[0]):
            return np.nan
        if curve == "PR" and summation_method == "interpolation":
            return _interpolated_pr(tp, fp)
        if curve == "PRGAIN":
            odds = divide(tp[0], fp[0])
            x = np.where(tp > 0, 1 - odds * divide(tp[0] - tp, tp), 0).clip(0)
            height = 1 - odds * divide(fp, tp)
        else:
            x, height = (
                (tp / tp[0], divide(tp, tp + fp)) if curve == "PR" else (fp / fp[0], tp / tp[0])
            )
        pick = {"interpolation": np.mean, "minoring": np.min, "majoring": np.max}[summation_method]
        return -np.diff(x) @ pick([height[:-1], height[1:]], axis=0)

    cuts = sorted(options["thresholds"]) if "thresholds" in options else _grid(num_thresholds)
    return _over_curves(area, np.nan if curve == "ROC" else 0.0, y, p, w, cuts, **options)


def average_precision(y, p, w, num_thresholds=None, **options):
    def area(tp, fp):
        return -np.diff(tp) @ divide(tp, tp + fp)[:-1] / tp[0] if tp[0] else np.nan

    return _over_curves(area, 0.0, y, p, w, _grid(num_thresholds), **options)


def operating_point(maximised, constrained):
    def reference(y, p, w, num_thresholds=None, **options):
        def best(tp, fp):
            recall, specificity = divide(tp, tp[0]), divide(fp[0] - fp, fp[0])
            rates = {"precision": divide(tp, tp + fp), "specificity": specificity}
            rates |= {"recall": recall, "sensitivity": recall}
            is_met = rates[constrained] >= options[constrained] - 1e-12
            return rates[maximised][is_met].max(initial=0)

        return _over_curves(best, 0.0, y, p, w, _grid(num_thresholds), **options)

    return reference


def _distribution(y, p, from_logits):
    """Rows of scores are one distribution, whatever the form of the labels."""
    y = y.argmax(-1) if y.ndim == p.ndim > 1 else y
    return y, probabilities(y, p, from_logits)


def brier_score(y, p, w, from_logits=False):
    y, p = _distribution(y, p, from_logits)
    errors = (p - as_rows(y, p)) ** 2
    # As in scikit-learn, two columns give the score of one.
    return mean(errors.sum(-1) / (1 + (p.shape[-1] == 2)) if p.ndim > 1 else errors, w)


def calibration_error(y, p, w, num_bins=15, from_logits=False):
    y, p = _distribution(y, p, from_logits)
    hits, confidence = (y == p.argmax(-1), p.max(-1)) if p.ndim > 1 else (y, p)
    w, bins = spread(w, y.shape), np.searchsorted(np.arange(1, num_bins) / num_bins, confidence)
    return abs(np.bincount(bins.ravel(), (w * (confidence - hits)).ravel())).sum() / w.sum()


def calibration_ratio(y, p, w, from_logits=False):
    return mean(probabilities(y, p, from_logits), w) / mean(y, w)
