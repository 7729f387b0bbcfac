"""Judging a model: scores, replay, the river check and reports."""
