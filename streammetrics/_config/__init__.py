"""Arguments: their fields, their checks, and their form as plain data."""
