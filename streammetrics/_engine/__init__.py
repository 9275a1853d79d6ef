"""The route of a batch, from a call to the accumulators."""
