"""The command line, which parses and prints, and nothing else."""
