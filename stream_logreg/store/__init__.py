"""The stored form of a model: the format, its migration, and model files."""
