"""The environment variables through which the commands and the Python API configure a run."""

COMMAND = "SCENEBENCH_COMMAND"  # as the user typed it, for messages
QUIET = "SCENEBENCH_QUIET"  # keep Snakemake's output in its log file
AUDIT_ONLY = "SCENEBENCH_AUDIT_ONLY"  # plan the audit, and no study
OUTCOME = "SCENEBENCH_OUTCOME"  # a file that receives the results directories or the error
FORCE_BAR = "SCENEBENCH_SHOWS_BAR"  # stderr is no terminal, but can redraw a line
