"""The linear model. Start with update.py. No I/O: results depend on the order of events alone."""
