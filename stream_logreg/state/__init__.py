"""The stored form of a model: snapshots, changes and model files."""
