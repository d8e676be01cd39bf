"""The names of the files in a results directory. The Snakefile imports this, so keep it light."""

from collections.abc import Iterable
from typing import NamedTuple

from scenebench.config.study import Study
from scenebench.targets.contract import Target

RESULTS_FORMAT = 1  # `format` in run.json
SCORES_FILE, CLOSING_MESSAGE_FILE = ".scores.npz", ".closing.txt"
FINDINGS_FILE, GROUPS_FILE = "findings.csv", "groups.csv"
AUDIT_PAGE, AUDIT_FINDINGS_FILE = "audit.html", "audit.csv"
AUDIT_FILES = [AUDIT_PAGE, AUDIT_FINDINGS_FILE, GROUPS_FILE]  # of `scenebench audit`
PREDICTION_METADATA_FILE = ".recordings.npz"  # each prediction's group and audio hash, for `diff`
DETECTIONS_FILE = "detections.csv"  # only for timed events
SCORE_FILES = [SCORES_FILE, "scores.csv", "candidates.csv", "predictions.csv", "run.json"]
REPORT_FILES = [
    "report.html",
    "methods.md",
    CLOSING_MESSAGE_FILE,
    FINDINGS_FILE,
    GROUPS_FILE,
    PREDICTION_METADATA_FILE,
]
DIRECTORIES = ["probabilities", "tables", "figures", "evaluation", "errors"]
TOP_LEVEL_NAMES = [*SCORE_FILES, DETECTIONS_FILE, *REPORT_FILES, *DIRECTORIES]


class ItemNames(NamedTuple):
    """File stems in `tables/` and `figures/`."""

    tables: tuple[str, ...] = ()
    figures: tuple[str, ...] = ()


GENERAL_ITEMS = ItemNames(
    (
        "scores",
        "comparisons",
        "measures",
        "folds",
        "breakdowns",
        "cost",
        "audit",
    ),
    ("scores", "cost", "grid", "learning"),
)
# By key of `sections.SECTIONS`. A section that is absent here writes no files.
SECTION_ITEMS = {
    "precision_recall": ItemNames(("precision_recall",)),
    "always_wrong": ItemNames(("always_wrong",)),
    "label_review": ItemNames(("label_review",)),
    "confusion": ItemNames(figures=("confusion",)),
    "class_recall": ItemNames(("classes",)),
    "binary_curves": ItemNames(("false_alarms",), ("curves",)),
    "operating_points": ItemNames(("operating_points",)),
    "subjects": ItemNames(
        ("aggregated_scores", "aggregated_operating_points", "aggregated_predictions")
    ),
    "class_curves": ItemNames(figures=("curves",)),
    "class_ranking_metrics": ItemNames(("classes",)),
    "predicted_values": ItemNames(figures=("predicted",)),
    "largest_errors": ItemNames(("largest_errors",)),
    "prediction_intervals": ItemNames(("prediction_intervals",)),
    "detections": ItemNames(("detections", "detections_by_class", "event_metrics")),
    "window_scores": ItemNames(("precision_recall",), ("curves",)),
    "learning_curve": ItemNames(("more_data", "more_data_by_class"), ("more_data",)),
}


def list_sections(study: Study, target: Target) -> list[str]:
    """Return the names of the report's optional sections."""
    names = list(target.report_sections)
    if study.aggregate_by:
        names.append("subjects")
    if not study.paper and any(system.candidates for system in study.systems):
        names.append("learning_curve")
    return names


def get_probabilities_file(system: str) -> str:
    return f"probabilities/{system}.csv"


def get_errors_file(system: str) -> str:
    return f"errors/{system}.selections.txt"


def list_evaluation_files(system: str) -> list[str]:
    """Return the predictions, and the DCASE submissions in the older and the newer format."""
    return [f"evaluation/{system}{suffix}" for suffix in (".csv", ".output.txt", ".output.csv")]


def list_score_files(study: Study) -> list[str]:
    """Return every output of scoring, relative to the results directory."""
    names = [*SCORE_FILES, *(get_probabilities_file(system.name) for system in study.systems)]
    return [*names, DETECTIONS_FILE] if study.event_scales else names


def list_report_files(study: Study, target: Target, evaluated_systems: Iterable[str]) -> list[str]:
    """Return every output of the report, relative to the results directory.

    All are written whatever the scores are, if necessary as an empty table or a placeholder.
    """
    evaluation_files = [
        name for system in evaluated_systems for name in list_evaluation_files(system)
    ]
    sections = list_sections(study, target)
    items = [GENERAL_ITEMS, *(SECTION_ITEMS.get(name, ItemNames()) for name in sections)]
    if evaluation_files:
        items.append(ItemNames(("evaluation",)))
    if paper := study.paper:
        printed = (f"{name}_printed" for name in paper.printed)
        items.append(ItemNames((*paper.tables, *printed), tuple(paper.figures)))
    tables = [name for item in items for name in item.tables]
    figures = [name for item in items for name in item.figures]
    error_files = [get_errors_file(system.name) for system in study.systems]
    return [
        *REPORT_FILES,
        *evaluation_files,
        *(error_files if "event_errors" in sections else []),
        *(f"tables/{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")),
        *(f"figures/{name}.{suffix}" for name in figures for suffix in ("png", "pdf")),
    ]
