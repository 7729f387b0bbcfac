"""What is counted of a step's result: scores, drift, slices, and the catalogue of metrics."""
