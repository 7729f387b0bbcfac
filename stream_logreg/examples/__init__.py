"""Data to try things on. Nothing else in the package imports it."""
