"""The stages of the workflow: one module for each rule."""

import importlib

from scenebench.pipeline.stages.contract import Stage

# In order of execution.
STAGE_NAMES = (
    "fetch",
    "screen",
    "audit",
    "audit_report",
    "split",
    "match",
    "weights",
    "extract",
    "train",
    "replay",
    "learning_curve",
    "final",
    "evaluate",
    "score",
    "save",
    "report",
    "publish",
)


def load_stage(name: str) -> Stage:
    return importlib.import_module(f"{__name__}.{name}").STAGE
