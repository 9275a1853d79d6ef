"""How a batch reaches the accumulators of built-in metrics. Start reading at `update.py`."""
