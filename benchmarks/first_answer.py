"""`baselines`, audit and report included, beside two scripts: `first_answer.py [TABLE]`."""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import inputs
import pandas as pd
from measure import (
    BENCHMARK_DIRECTORY,
    ONE_THREAD,
    create_project,
    measure_command,
    measure_scenebench,
)

from scenebench.base import machine

SCRIPTS = {
    "a bare script of three models": "plain_baselines.py",
    "a plain script of the same systems": "plain_systems.py",
}


def compare_on_table(table):
    rows = pd.read_csv(table)
    rows["filename"] = [Path(table).parent.resolve() / name for name in rows.filename]
    rows.to_csv(table_path := "first_answer.csv", index=False)
    rows.groupby(["label", "fold"]).head(1).to_csv("warm_up.csv", index=False)
    script_runs = {}
    for description, filename in SCRIPTS.items():
        script = sys.executable, BENCHMARK_DIRECTORY / filename
        measure_command(*script, "warm_up.csv", 1)  # librosa compiles once per installation
        script_runs[description] = measure_command(
            *script, table_path, machine.count_cores(), env=ONE_THREAD
        )
    first_run = measure_scenebench(
        "run", cwd=(project_directory := create_project(table_path, run="baselines"))
    )
    rows.loc[0, "label"] = rows.label[rows.label != rows.label[0]].iloc[0]
    rows.to_csv(table_path, index=False)
    rerun = measure_scenebench("run", cwd=project_directory)
    call = f"import scenebench; scenebench.compare({str(Path(table_path).resolve())!r})"
    api_run = measure_command(sys.executable, "-c", call, cwd=create_project(table_path))
    print(f"{len(rows)} clips: {first_run}; with one label changed {rerun}; from Python {api_run}")
    for description, run in script_runs.items():
        print(f"  {run.seconds / first_run.seconds:.2f}x {description} ({run})")


def benchmark_first_answer():
    """`baselines` on Ogg clips of 5 s, against a bare script and a plain one; wall time."""
    for clips in (400, 4000):
        compare_on_table(inputs.write_dataset(f"ogg{clips}", clips, 5, classes=10, suffix="ogg"))


if __name__ == "__main__":
    table_argument = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as temp_directory, chdir(temp_directory):
        compare_on_table(table_argument)
