"""Pure functions on arrays, by family. Each serves a function, a loss class and a metric class."""
