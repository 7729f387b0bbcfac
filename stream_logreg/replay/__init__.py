"""Offline evaluation: candidates compared on one input, river, and the report."""
