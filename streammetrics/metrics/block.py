"""`BlockMetric`, which the built-in metrics extend."""

from typing import Any, ClassVar

from streammetrics._core import driver
from streammetrics._core.batch import Batch, Block
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout
from streammetrics._core.plans import Plan
from streammetrics.metrics.base import Metric


class BlockMetric(Metric):
    """A metric that reduces each block to a small statistic, and folds that into its state."""

    _layout: Layout
    # What `_measure` can do on an accelerator. Other input is brought to the host first.
    _reduces_rows = True
    _reduces_elements = False
    # Threads lose less time on larger blocks, which a metric with few temporaries can afford.
    _block_scale = 1.0
    _derived: ClassVar[tuple[str, ...]] = ("_layout",)

    def _derive(self) -> None:
        self._plans: dict[Batch, Plan] = {}
        super()._derive()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_plans"}

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Take in one batch. A refused batch changes nothing.

        `sample_weight` is a scalar, or lines up with the leading axes. Weight 0 removes a sample.
        """
        try:
            driver.update((self,), y_true, y_pred, sample_weight)
        except InputError as error:
            raise self._blame(error) from None

    @property
    def _shares_blocks(self) -> bool:
        """Whether a collection may bypass `update_state`."""
        return type(self).update_state is BlockMetric.update_state

    def _layout_for(self, batch: Batch) -> Layout:
        """Depends only on the configuration, and on the batch's shapes and types."""
        return self._layout

    def _measure(self, block: Block) -> Any:
        """The block's statistic. Changes nothing, and may run on another thread."""
        raise NotImplementedError

    def _fold(self, statistic: Any) -> None:
        raise NotImplementedError
