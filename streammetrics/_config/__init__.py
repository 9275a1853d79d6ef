"""Arguments: their fields, their checks, and their conversion to plain data."""
