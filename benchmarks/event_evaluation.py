"""Scoring timed events, in cross-validation and on an annotated evaluation set."""

import sys

from long_recordings import write_recordings
from measure import create_project, measure_command, measure_scenebench

SYSTEMS = {"logistic": {"features": ["summary"], "model": "logistic"}}
PYTHON_SCRIPT = """
import scenebench, yaml
scenebench.compare(**yaml.safe_load(open("config.yaml")) | {"name": "python", "seed": 1})
"""


def benchmark_event_evaluation():
    """From audio to the report, at 20 events a minute. Python reuses the command's features."""
    for minutes in (2, 20):
        training, evaluation = (
            write_recordings(f"events{minutes}-{files}", files, minutes, 8000, calls_per_minute=20)
            for files in (10, 5)
        )
        directory = create_project(
            training.removesuffix(".csv"),
            SYSTEMS,
            annotations=training,
            evaluation=evaluation.removesuffix(".csv"),
            evaluation_annotations=evaluation,
        )
        command = measure_scenebench("run", cwd=directory)
        python = measure_command(sys.executable, "-c", PYTHON_SCRIPT, cwd=directory)
        print(f"{300 * minutes:,} events: the command {command}; Python {python}")
