"""Settings: those stored with a model, those of a process, and how they are loaded."""
