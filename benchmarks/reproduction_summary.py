"""Set the results of `reproduce.py` against the papers' printed scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from scenebench.base.paths import STUDIES_DIRECTORY
from scenebench.config.file import read_config_file
from scenebench.report.contents import SCORES_FILE
from scenebench.scoring.scores import Scores

DATASET_NAMES = {"patiyal2016": "tut2016-from-log-mel", "jallet2017": "tut2017-from-log-mel"}
POINTS_SUFFIX = "-points"  # of the study that scores each grid point as a system
REPLAYED_SYSTEM = "DNN-submitted"
# The challenge's baseline, and the 306 of 390 that Patiyal's submitted predictions get right.
PUBLISHED_EVALUATION_SCORES = {"challenge-baseline": 77.2, REPLAYED_SYSTEM: 78.5}
LEAKS = {"last_fold": "fold 4's network scores all folds", "all_clips": "trained on all clips"}
HEADER = """\
Approximate reproduction from the 60 log-mel bands in github.com/luke-who/adl-cw, without the
waveform. Patiyal's scores are the mean recall over classes and folds, and Jallet's the pooled
accuracy. Intervals are those of the pooled accuracy. Rows marked LEAK test on training clips.

| Row | Reproduced (%) | 95 % interval | Printed (%) | Difference |
|---|--:|--:|--:|--:|
"""


class Row(NamedTuple):
    title: str
    printed: float
    score: float | None = None
    interval: tuple[float | None, float | None] = (None, None)
    status: str = "not run"  # shown without a score

    def format_markdown(self) -> str:
        if self.score is None:
            return f"| {self.title} | {self.status} | | {self.printed:.1f} | |"
        low, high = self.interval
        interval = "" if low is None else f"{low:.1f} to {high:.1f}"
        difference = self.score - self.printed
        return (
            f"| {self.title} | {self.score:.1f} | {interval} | {self.printed:.1f} |"
            f" {difference:+.1f} |"
        )


def format_point_name(system: str, number: int) -> str:
    return f"{system}.{number}"


def load_scores(directory: Path, paper: str, suffix: str = "") -> Scores | None:
    path = directory / "results" / f"{DATASET_NAMES[paper]}-full" / f"{paper}{suffix}" / SCORES_FILE
    return Scores.load(path) if path.is_file() else None


def load_printed_tables(paper: str) -> dict[str, list[list[Any]]]:
    return read_config_file(STUDIES_DIRECTORY / f"{paper}.yaml")["paper"]["printed"]


def build_row(
    title: str, printed: float, scores: Scores | None, name: str, is_pooled: bool = False
) -> Row:
    if not scores or name not in scores.systems:
        return Row(
            title, printed, status="failed" if scores and name in scores.candidates else "not run"
        )
    system = scores.systems[name]
    estimate = system.estimates["accuracy"]
    score = estimate.value if is_pooled else system.mean_recall
    return Row(title, printed, score, (estimate.low, estimate.high))


def build_evaluation_row(title: str, scores: Scores | None, name: str) -> Row:
    printed = PUBLISHED_EVALUATION_SCORES[name]
    if not (evaluation := scores and scores.evaluations.get(name)):
        return Row(title, printed)
    estimate = evaluation.estimates["accuracy"]
    return Row(title, printed, estimate.value, (estimate.low, estimate.high))


def build_leak_rows(title: str, printed: float, scores: Scores | None) -> Iterator[Row]:
    for leak, description in LEAKS.items():
        recalls = scores and scores.replays.get(leak)
        score = sum(recalls) / len(recalls) if recalls else None
        yield Row(f"{title}, LEAK: {description}", printed, score)


def build_patiyal_rows(directory: Path) -> Iterator[Row]:
    scores, points = (load_scores(directory, "patiyal2016", end) for end in ("", POINTS_SUFFIX))
    tables = load_printed_tables("patiyal2016")
    title = "TUT 2016, challenge baseline"
    yield build_row(title, tables["baseline"][0][2], scores, "challenge-baseline")
    yield build_evaluation_row(f"{title}, evaluation set", scores, "challenge-baseline")
    for number, (component_count, printed, _) in enumerate(tables["table2"], 1):
        title = f"Patiyal Table 2, {component_count} components"
        yield build_row(title, printed, points, format_point_name("GMM", number))
    (_, printed), *waveform_rows = tables["table3"]
    yield build_row("Patiyal Table 3, MFCC", printed, scores, "DNN-features")
    yield from build_leak_rows("Patiyal Table 3, MFCC", printed, points)
    for feature, printed in waveform_rows:
        yield Row(f"Patiyal Table 3, {feature}", printed, status="needs the waveform")
    for number, (depth, width, steps, decays, printed, _) in enumerate(tables["table4"], 1):
        title = f"Patiyal Table 4, {depth} x {width}, {steps} steps"
        title += ", decaying rate" if decays == "true" else ""
        yield build_row(title, printed, points, format_point_name("DNN", number))
    title, printed = "Patiyal Tables 7 and 8, submitted DNN", tables["table7"][-1][3]
    yield build_row(title, printed, scores, REPLAYED_SYSTEM)
    yield from build_leak_rows(title, printed, scores)
    yield build_evaluation_row("Patiyal, submitted DNN, evaluation set", scores, REPLAYED_SYSTEM)


def build_jallet_rows(directory: Path) -> Iterator[Row]:
    scores = load_scores(directory, "jallet2017")
    _, *overall = load_printed_tables("jallet2017")["table2"][-1]
    for name, printed in zip(("FNN", "CNN", "CRNN-1", "CRNN-2"), overall, strict=True):
        yield build_row(f"Jallet Table 2, {name}", printed, scores, name, is_pooled=True)


def write_summary(directory: Path) -> str:
    """Write `reproduction.md` in `directory`, and return its text."""
    rows = [*build_patiyal_rows(directory), *build_jallet_rows(directory)]
    text = HEADER + "".join(f"{row.format_markdown()}\n" for row in rows)
    (directory / "reproduction.md").write_text(text)
    return text
