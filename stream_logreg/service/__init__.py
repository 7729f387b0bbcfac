"""The long-running processes: their loops, metrics and HTTP endpoints."""
