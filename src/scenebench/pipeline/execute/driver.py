"""Running the workflow for the Python API, in a subprocess."""

import codecs
import inspect
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scenebench.base import imports
from scenebench.base.errors import InputError
from scenebench.base.files import hash_values, read_json, write_atomically
from scenebench.config.schema import read_config
from scenebench.pipeline.cache.paths import CONFIGS, TABLES
from scenebench.pipeline.execute import environment

if TYPE_CHECKING:
    from scenebench.report.audit_report import AuditReport


def create_config_values(
    dataset: str | Path | pd.DataFrame, settings: dict[str, Any]
) -> dict[str, Any]:
    """Convert the arguments of `compare` or `audit` to a config."""
    if isinstance(dataset, pd.DataFrame):
        return {"audio_dir": ".", "dataset": _write_table(dataset)} | _convert_to_json(settings)
    if not isinstance(dataset, str | os.PathLike) or not os.fspath(dataset):
        raise InputError(
            f"dataset must be a path, the name of a data set or a DataFrame, not {dataset!r}."
        )
    return _convert_to_json(settings | {"dataset": dataset})


def run_study(dataset: str | Path | pd.DataFrame, settings: dict[str, Any]) -> Path:
    """Return the study's results directory."""
    values = create_config_values(dataset, settings)
    if not (values.get("run") or values.get("studies")):
        values["run"] = "baselines"
    config = read_config(values)
    if len(studies := {*(config.run or config.studies)}) > 1:
        raise InputError(f"compare runs one study at a time. Choose with `run`: {sorted(studies)}")
    return Path(_run_workflow(write_config(values), {})[0])


def audit_data(values: Mapping[str, Any]) -> "AuditReport":
    """Audit the data set of a config. The page and the tables go to results/<name>/."""
    from scenebench.pipeline.plan.workflow_plan import AuditPlan

    plan = AuditPlan(values)
    if not all(map(plan.is_complete, plan.jobs.values())):
        _run_workflow(write_config(values), {environment.AUDIT_ONLY: "1"})
    return plan.load_report()


def write_config(values: Mapping[str, Any]) -> Path:
    """The file is kept, so that the command that an interrupted run prints can be typed."""
    path = CONFIGS / f"{hash_values(values)}.yaml"
    with write_atomically(path) as temp_path:
        temp_path.write_text(json.dumps(values, ensure_ascii=False), "utf-8")
    return path


def _write_table(clips: pd.DataFrame) -> str:
    """Its directory is named like the working directory, which gives the results their name."""
    is_index_a_column = any(name is not None and name not in clips for name in clips.index.names)
    with np.printoptions(threshold=sys.maxsize):  # a cell may hold an array of labels
        text = clips.to_csv(index=is_index_a_column)
    path = TABLES / hash_values(text) / (Path.cwd().name or "data") / "DataFrame.csv"
    with write_atomically(path) as temp_path:
        temp_path.write_text(text, "utf-8")
    return str(path)


def _convert_to_json(value: Any) -> Any:
    """Convert a setting to what a config file holds. Classes and functions become import paths."""
    if isinstance(value, dict):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if inspect.isclass(value) or inspect.isfunction(value):
        value = f"{value.__module__}:{value.__qualname__}"
        if not imports.is_import_path(value):
            value = f"__main__:{value.rpartition('.')[2].rpartition(':')[2]}"
    if isinstance(value, str) and value.startswith(("__main__:", "__main__.")):
        name = value[len("__main__:") :]
        raise InputError(
            f"{name} exists only in this Python session, and the jobs run in others. Put it at the"
            f" top level of a file, such as mine.py (in a notebook, start its cell with"
            f' `%%writefile mine.py`), and give it as "mine:{name}".'
        )
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"A setting cannot be a {type(value).__name__}. Give a model's class as `model`, and"
            " its arguments as `params`."
        )
    return value


def _run_workflow(config_path: Path, variables: dict[str, str]) -> list[str]:
    """Run `scenebench run`, relaying its stderr. Return the results directories."""
    user_paths = [path for path in sys.path if path and imports.is_user_code(path)]
    python_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *user_paths]))
    variables = {**os.environ, **variables, "PYTHONPATH": python_path, "PYTHONUTF8": "1"}
    variables.pop("MPLBACKEND", None)  # Jupyter's backend needs a notebook
    if "ipykernel" in sys.modules or sys.stderr.isatty():
        variables[environment.FORCE_BAR] = "1"
    command = [sys.executable, "-P", "-m", "scenebench", "run", "--configfile", str(config_path)]
    with tempfile.TemporaryDirectory() as directory:
        outcome_path = Path(directory, "outcome.json")
        stderr = _relay_stderr(command, variables | {environment.OUTCOME: str(outcome_path)})
        if not outcome_path.exists():
            raise InputError(stderr)
        outcome = read_json(outcome_path)
    if outcome["directories"] is None:
        raise InputError(outcome["error"])
    return outcome["directories"]


def _relay_stderr(command: list[str], variables: dict[str, str]) -> str:
    """Run `command`, and return the end of its stderr."""
    stderr, decoder = "", codecs.getincrementaldecoder("utf-8")("replace")
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=variables, bufsize=0
    ) as process:
        assert process.stderr
        try:
            while chunk := process.stderr.read(4096):
                print(text := decoder.decode(chunk), end="", file=sys.stderr, flush=True)
                stderr = (stderr + text)[-2000:]
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
    return stderr
