"""`Compared`: the difference between two models on the same rows, with a paired test."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import ndarray

from streammetrics._base.stateful import UNBOUNDED, Feeding, Scalar, Stateful
from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from
from streammetrics._engine.host_calls import reads_state
from streammetrics._inputs.convert import Input
from streammetrics._inputs.errors import InputError
from streammetrics._state.transaction import atomically
from streammetrics.metrics.template import TEMPLATE
from streammetrics.wrappers import bounds
from streammetrics.wrappers.jackknife import Jackknife, result_table
from streammetrics.wrappers.results import Ranges, Result, covering, flatten, unflatten
from streammetrics.wrappers.traits import plain_metrics


class Comparison(NamedTuple):
    """The result of `Compared`.

    Each field is a float, an array or a dict, like the result of the wrapped metric.

    Args:
        difference: The model's result minus the baseline's.
        low: The lower bound of the confidence interval for the difference.
        high: Its upper bound.
        p_value: The probability of a difference at least this large, in either direction, if the
            two models were equally good.

    Example:
        >>> Compared("accuracy")([1] * 20, [1] * 20, baseline=[1] * 20)
        Comparison(difference=0.0, low=-0.161, high=0.161, p_value=1.0)
    """

    difference: Result
    low: Result
    high: Result
    p_value: Result


@configured
class _Pair(Stateful):
    """One part of `Compared`: a metric for each of the two models, on the same rows."""

    model: Stateful = option(TEMPLATE)
    baseline: Stateful = option(TEMPLATE)
    name: str | None = None

    def __setattr__(self, attribute: str, value: object) -> None:
        super().__setattr__(attribute, value)
        if attribute == "name" and self._is_set_up:
            self.model.name = self.baseline.name = value

    def update_state(self, *args: object, baseline: object, **kwargs: object) -> None:
        self.model.update_state(*args, **kwargs)
        try:
            self.baseline.update_state(*args[:-1], baseline, **kwargs)
        except InputError as error:
            # The metric's own message calls the argument y_pred.
            raise type(error).complete(f"{error} The error is in baseline=.") from None

    def result(self) -> dict[str, Result]:
        return {"model": self.model.result(), "baseline": self.baseline.result()}

    def _nested(self) -> dict[str, Stateful]:
        return {"model": self.model, "baseline": self.baseline}

    @property
    def _identity(self) -> Mapping[str, object]:
        return {}  # Each of the two metrics compares its own configuration when it merges.

    def _has_data(self) -> bool:
        return self.model._has_data() or self.baseline._has_data()


@configured
class Compared(Jackknife):
    """The difference between a model and a baseline on the same rows, and whether it is chance.

    The difference is `metric(y_true, y_pred) - metric(y_true, baseline)`, so for an error or a
    loss, a negative one favours the model. Both models are scored on the same 20 random parts of
    the rows, and the jackknife gives the variance of their difference. Rows that are hard for both
    therefore cancel, and the interval is often much narrower than two separate ones suggest.

    The interval is `difference +- t * sqrt(variance)` with Student's `t`, and the p-value is that
    of the matching two-sided test. If a rate differs by the same amount in every part, as when two
    classifiers agree on all rows, both come from the number of rows instead. Rows must be
    independent.

    Args:
        metric: A metric, a collection, or anything that a collection takes as a member. It is
            cloned, and stays unchanged.
        confidence: The probability that the interval covers the true difference.
        seed: Decides which rows share a part. All workers can use the same one.
        name: The name in results and errors. By default, that of `metric`.

    Returns:
        A `Comparison` of `difference`, `low`, `high` and `p_value`. `scalars()` gives them under
        the metric's name with `_difference`, `_difference_low`, `_difference_high` and `_p_value`.

    Example:
        >>> old = np.arange(100.0)
        >>> new = old * 0.95
        >>> difference, low, high, p_value = Compared("mae")(np.zeros(100), new, baseline=old)
        >>> difference, high < 0, p_value < 0.001
        (-2.475, True, True)
    """

    metric: Any = option(TEMPLATE)
    confidence: float = 0.95
    seed: int = option(integer_from(0), default=0)
    name: str | None = None

    def _declare(self) -> None:
        of_values = [x.name for x in plain_metrics(self.metric) if x._feeding().takes_values]
        if of_values and len(self._traits.inputs) > 1:
            raise InputError(
                f"every member must take y_pred; received {of_values}, whose values would be the "
                "same for both models",
                "Compare those on their own, as in Compared(Mean())(values, baseline=old_values).",
            )
        super()._declare()

    def _part_template(self) -> _Pair:
        return _Pair(self.metric, self.metric)

    def _blank(self) -> Stateful:
        return cast(_Pair, self._parts.blank()).model

    def update_state(self, *args: object, baseline: Input = None, **kwargs: object) -> None:
        """Take in one batch for both models. A refused batch changes nothing.

        Args:
            *args: The wrapped metric's arguments, with the predictions of the model.
            baseline: The predictions of the other model for the same rows. For a metric of values,
                such as `Mean`, it holds the other model's values.
            **kwargs: The wrapped metric's keyword arguments, which serve both models.
        """
        names = self._traits.inputs
        inputs = dict(zip(names, args, strict=False)) | kwargs
        if not inputs.keys() >= set(names):
            raise InputError(f"{' and '.join(names)} must be given")
        if (baseline is None) != (inputs[names[-1]] is None):
            problem = f"{'baseline' if baseline is None else names[-1]} is missing"
            raise InputError(problem, "Pass the other model's predictions as baseline=.")
        atomically(partial(self._update, args, {**kwargs, "baseline": baseline}))

    @reads_state
    def merged(self, baseline: bool = False) -> Any:
        """Merge all that one of the two models has scored into a plain metric.

        Args:
            baseline: Whether to give the baseline's metric, and not the model's.

        Returns:
            A new object of the wrapped metric's class.

        Example:
            >>> compared = Compared("mae")
            >>> compared.update_state([0, 0], [1, 2], baseline=[3, 5])
            >>> compared.merged().result(), compared.merged(baseline=True).result()
            (1.5, 4.0)
        """
        pair: _Pair = super().merged()
        return pair.baseline if baseline else pair.model

    def result(self) -> Comparison:
        """Return the difference on all rows since the last reset, with its bounds and p-value."""
        parts = self._parts.with_data()
        whole: _Pair = super().merged()
        results = whole.result()
        like = covering(results["model"], results["baseline"])
        both = dict.fromkeys(results, like)
        model, baseline = np.split(flatten(results, both), 2)
        ranges = Ranges.of(whole.model, like)
        is_rate = ranges.is_rate(model) & ranges.is_rate(baseline)
        degrees = max(len(parts) - 1, 1)

        def differences(pairs: Iterable[Stateful]) -> ndarray:
            return np.asarray(np.subtract(*np.hsplit(result_table(pairs, both), 2)))

        with np.errstate(invalid="ignore", divide="ignore"):
            difference = model - baseline
            variance = self._variance(differences, difference, is_rate.all())
            error = np.sqrt(variance)
            margin = bounds.t_quantile(self.confidence, degrees) * error
            widest = ranges.highest - ranges.lowest
            low = np.minimum(np.maximum(difference - margin, -widest), difference)
            high = np.maximum(np.minimum(difference + margin, widest), difference)
            t = np.where((difference == 0) & (error == 0), 0, difference / error)
        p_value = bounds.t_tails(t, degrees)

        # Rates that never vary would give a single point, however few rows they rest on.
        is_steady = is_rate & ~bounds.has_spread(variance)
        if is_steady.any():
            trials = self._trials(whole, like, np.append(model, baseline))
            low[is_steady], high[is_steady], p_value[is_steady] = bounds.unanimous_difference(
                difference[is_steady], trials[is_steady], self.confidence
            )
        return Comparison(*(unflatten(x, like) for x in (difference, low, high, p_value)))

    def _trials(self, whole: _Pair, like: Result, rates: ndarray) -> ndarray:
        """How many rows each rate rests on, for whichever of the two models has fewer."""
        weight = np.append(*(Ranges.of(x, like).weight for x in (whole.model, whole.baseline)))
        of_each_part = result_table(self._parts.with_data(), {"model": like, "baseline": like})
        shown = bounds.trials_shown_by_parts(of_each_part, rates)
        return np.asarray(
            np.minimum(self._parts.effective_rows(weight), shown).reshape(2, -1).min(0)
        )

    def _scalars(
        self, result: Comparison, class_names: Sequence[object] | None
    ) -> Iterator[Scalar]:
        suffixes = ("difference",), ("difference", "low"), ("difference", "high"), ("p_value",)
        for suffix, own in zip(suffixes, result, strict=True):
            for scalar in super()._scalars(own, class_names):
                direction = None if suffix == ("p_value",) else scalar.direction
                yield Scalar((*scalar.path, *suffix), scalar.value, direction, UNBOUNDED)

    def _feeding(self) -> Feeding:
        feeding = super()._feeding()
        if feeding.takes_values:
            # In a collection, baseline= holds predictions, which this would take for its values.
            problem = "a comparison of values cannot be a member of a collection"
            raise self._blame(InputError(problem, "Update it on its own."))
        return feeding._replace(keywords=feeding.keywords | {"baseline"})
