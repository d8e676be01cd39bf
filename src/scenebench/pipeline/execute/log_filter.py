"""Which of the scheduler's log records reach the terminal."""

import logging


class ConsoleFilter(logging.Filter):
    """If quiet, pass warnings and errors until jobs start, and then only executors' warnings.

    The console reports failed jobs itself, once for each cause. Commands that run no jobs, such
    as `--unlock`, are not filtered.
    """

    def __init__(self, is_quiet: bool) -> None:
        super().__init__()
        self.is_quiet, self.first_error = is_quiet, ""
        self.is_execution = self.has_started = False

    def filter(self, record: logging.LogRecord) -> bool:
        # The event names are those of Snakemake's logger plugin interface.
        self.is_execution |= getattr(record, "event", None) == "workflow_started"
        if self.has_started and record.levelno > logging.WARNING:
            # Later errors only say that the run failed.
            self.first_error = self.first_error or record.getMessage()
        if not self.is_quiet:
            return True
        if not self.is_execution:  # a notice about shared file systems precedes that event
            return record.levelno > logging.WARNING or record.funcName != "execute_workflow"
        if self.has_started:
            return record.levelno == logging.WARNING and "executor_plugin" in record.pathname
        return record.levelno >= logging.WARNING
