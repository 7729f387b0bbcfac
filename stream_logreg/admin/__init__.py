"""What an operator can ask of a model, and do to it."""
