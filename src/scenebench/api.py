"""The public Python functions. Each imports what it needs when it is called."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from scenebench.report.audit_report import AuditReport
    from scenebench.report.diff.comparison import Diff
    from scenebench.report.results import Results
    from scenebench.serving.classifier import Classifier

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 768_000  # Hz


def compare(dataset: str | Path | pd.DataFrame, **settings: Any) -> Results:
    """Run a study on a directory, a table, a DataFrame or a named set, and return its results.

    `settings` are config keys; no config.yaml is read. Without `run` or `studies`, the study is
    `baselines`. Work is cached in `results/` under the working directory, as by `scenebench run`.
    """
    from scenebench.pipeline.execute.driver import run_study

    _validate_dataset(dataset)
    return results(run_study(dataset, settings))


def audit(dataset: str | Path | pd.DataFrame, **settings: Any) -> AuditReport:
    """Find bad files, duplicates, data leakage and shortcuts, without training.

    It takes data and config keys as `compare` does, and writes a page and tables to `results/`.
    """
    from scenebench.pipeline.execute.driver import audit_data, create_config_values

    _validate_dataset(dataset)
    return audit_data(create_config_values(dataset, settings))


def results(folder: str | Path) -> Results:
    """Open a study's results directory, such as `results/birds/baselines`."""
    from scenebench.base.arguments import validate_path
    from scenebench.report.results import Results

    return Results(validate_path("folder", folder))


def diff(first: str | Path, second: str | Path | None = None) -> Diff:
    """Compare two results directories on their common clips, or one with its previous version."""
    from scenebench.base.arguments import validate_path
    from scenebench.report.diff.comparison import diff_results

    second_path = None if second is None else validate_path("second", second)
    return diff_results(validate_path("first", first), second_path)


def extract(
    name: str,
    path: str | Path,
    sample_rate: int | None = None,
    channel: int | Literal["mix"] | None = None,
    **settings: Any,
) -> np.ndarray:
    """Return one file's features as float32 (frames, values), before normalisation.

    `settings` are those of a feature variant in the config. `sample_rate` defaults to the file's.
    """
    from pydantic import PositiveInt, conint

    from scenebench.base.arguments import validate_argument, validate_path
    from scenebench.data.audio import read_audio
    from scenebench.features import resolve_feature
    from scenebench.features.frontend import FrontEnd
    from scenebench.serving.diagnostics import emit_warning

    validate_argument("name", name, str, "a feature set's name or an import path")
    sample_rate = validate_argument(
        "sample_rate",
        sample_rate,
        conint(ge=MIN_SAMPLE_RATE, le=MAX_SAMPLE_RATE) | None,  # unlike a new Field, it is cached
        f"an integer from {MIN_SAMPLE_RATE:,} to {MAX_SAMPLE_RATE:,} Hz",
    )
    channel = validate_argument(
        "channel", channel, PositiveInt | Literal["mix"] | None, "'mix' or a number from 1"
    )
    feature = resolve_feature({"base": name, **settings}, name)
    signal = read_audio(validate_path("path", path), channel=channel or "mix", warn=emit_warning)
    return FrontEnd(feature=feature, rate=sample_rate or signal.rate)(signal)


def load(path: str | Path, trust: Collection[str] = ()) -> Classifier:
    """Open a saved model. `trust` names the import paths of your own code that it may run."""
    from scenebench.base.arguments import validate_argument, validate_path
    from scenebench.serving import serialization

    trust = validate_argument("trust", trust, str | list[str], "a list of import paths")
    return serialization.load_model(validate_path("path", path), trust)


def _validate_dataset(dataset: object) -> None:
    import pandas as pd

    from scenebench.base.arguments import validate_path

    if not isinstance(dataset, pd.DataFrame):
        validate_path("dataset", dataset)
