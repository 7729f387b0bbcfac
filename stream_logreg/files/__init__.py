"""Files of events as records, and files of predictions and rejects."""
