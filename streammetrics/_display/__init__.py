"""See `streammetrics.display`."""
