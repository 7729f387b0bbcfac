"""The command line. Heavy modules load only when a command runs, so `--help` is quick."""
