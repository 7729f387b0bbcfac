"""The model and all that it remembers. No I/O: results depend on the order of events alone."""
