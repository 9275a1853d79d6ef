"""The pinball loss, of one quantile or of a column for each of several."""

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import lined_up
from streammetrics._formulas.formula import Settings, formula, require_entry_per_column
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.spec import BatchSpec


def _with_quantile_columns(layout: Layout, settings: Settings, spec: BatchSpec) -> Layout:
    if not isinstance(settings["quantile"], list):
        return layout
    require_entry_per_column("quantile", settings, spec.p.shape, -1)
    if spec.y.shape not in (spec.p.shape, spec.p.shape[:-1], (*spec.p.shape[:-1], 1)):
        problem = "y_true must hold one target for each row of predicted quantiles"
        raise InputError(f"{problem}; received shapes {spec.y.shape} and {spec.p.shape}")
    return Layout(true_rows=spec.y.shape == spec.p.shape, pred_rows=True, min_classes=1)


def _of_error(xp: Backend, error: Array, quantile: float | Array) -> Array:
    return xp.maximum((quantile - 1) * error, quantile * error)


@formula("elements", layout_for=_with_quantile_columns)
def pinball(xp: Backend, y: Array, p: Array, quantile: float | tuple[float, ...] = 0.5) -> Array:
    if not isinstance(quantile, tuple):
        return _of_error(xp, y - p, quantile)
    y, p = lined_up(y, p)
    quantiles = xp.take(quantile, xp.columns(p), p.dtype)
    return xp.row_sum(_of_error(xp, y - p, quantiles)) / len(quantile)
