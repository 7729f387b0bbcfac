"""Derived features: each value read in every way that could make sense. deriver.py is the top."""
