"""What the text metrics have in common."""

from typing import Any, ClassVar

from attrs import field

from streammetrics._config.fields import configured
from streammetrics.metrics.base import Metric
from streammetrics.metrics.text.inputs import Texts, read_texts


@configured
class TextMetric(Metric):
    """A metric of ragged samples, which it reads on the host."""

    name: str | None = field(default=None, kw_only=True)
    dtype: str | None = field(default=None, kw_only=True)

    def _declare(self) -> None:
        # A sample may add 0 to every other sum, as a sentence without entities does.
        self.samples = self.add_variable(name="samples")

    def _has_data(self) -> bool:
        return float(self.samples) > 0


class OverlapMetric(TextMetric):
    """A score of how much generated texts have in common with their references."""

    direction = "max"
    result_range: ClassVar[tuple[float, float]] = 0, 1

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Take in a batch of texts. A refused batch changes nothing.

        Args:
            y_true: For each sample, its reference text or a list of them.
            y_pred: The generated text of each sample.
            sample_weight: One number, or a weight for each sample. A sample of weight 0 is skipped.
        """
        texts = read_texts(y_true, y_pred, sample_weight)
        self.samples.add(len(texts.weights))
        for block in texts.blocks():
            self._add(block)

    def _add(self, texts: Texts) -> None:
        """Add the counts of one or more samples to the variables."""
        raise NotImplementedError
