"""The label join: events that wait for their labels, by the stream's own time. No I/O."""
