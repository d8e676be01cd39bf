"""The input of every table, figure and text: a study's scores with its data."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.checks.findings import AuditResult
from scenebench.config.study import Study
from scenebench.data.splits import Splits
from scenebench.report.dataset_info import DatasetInfo
from scenebench.report.pretraining import find_pretraining_caveat
from scenebench.report.relabelling import find_relabelling_caveat
from scenebench.scoring.classes import ClassScores, score_classes
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.results import OutOfFoldIndex
from scenebench.scoring.scores import CandidateScore, Scores
from scenebench.scoring.subjects import Subjects, list_subject_names
from scenebench.targets import get_target
from scenebench.targets.metrics.metric import Metric, PredictionArrays


@dataclass
class ReportContext:
    """A `row` is one out-of-fold prediction: a clip in a fold that tests it."""

    study: Study
    dataset_info: DatasetInfo
    audit: AuditResult
    scores: Scores
    directory: Path  # the results directory, for links and printed commands

    def __post_init__(self) -> None:
        assert self.audit.splits
        self.splits: Splits = self.audit.splits
        self.classes, self.target = self.splits.classes, get_target(self.splits)
        self.metrics = self.target.scale_metrics(self.splits.labels)
        self.metric = self.metrics[self.study.rank_by]
        self.systems = self.scores.systems
        self.ranking = list(self.systems)  # best first, without the systems that failed
        self.system_configs = {system.name: system for system in self.study.systems}
        self.row_folds, self.row_clips = self.splits.list_test_entries()
        self.labels = self.splits.labels[self.row_clips]
        self.is_timed = bool(self.scores.detections)
        self.clip_noun = "window" if self.is_timed else "clip"

    @cached_property
    def truth(self) -> GroundTruth:
        return OutOfFoldIndex(self.splits, operating_point=self.study.operating_point).truth

    @cached_property
    def subject_names(self) -> np.ndarray:
        """Every clip's value of `aggregate_by`."""
        assert self.study.aggregate_by
        return list_subject_names(self.audit.clips, self.audit.groups, self.study.aggregate_by)

    @cached_property
    def subjects(self) -> Subjects:
        return Subjects(self.truth, self.subject_names[self.row_clips])

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """The (classes,) number of rows that have each class."""
        return self.target.count_classes(self.labels, len(self.classes))

    @property
    def scores_class_rankings(self) -> bool:
        """Whether `class_scores` has average precision and ROC area, which need a slow sort."""
        return "class_ranking_metrics" in self.target.report_sections

    @cached_property
    def class_scores(self) -> dict[str, list[ClassScores]]:
        """By system."""
        return {
            name: score_classes(
                self.truth,
                self.get_predictions(name)
                if self.scores_class_rankings
                else PredictionArrays(system.decisions),
            )
            for name, system in self.systems.items()
        }

    @property
    def chance(self) -> float:
        return self.scores.chance[self.metric.name]

    @property
    def extra_decimals(self) -> int:
        """The further decimals that result files need for a metric in a very small unit."""
        return max(0, *(metric.decimals - 3 for metric in self.metrics.values()))

    @property
    def row_metric(self) -> Metric:
        """The ranking metric, or the first that scores rows if that one scores timed events."""
        return next(m for m in (self.metric, *self.metrics.values()) if not m.needs_events)

    @property
    def evaluation_metric(self) -> Metric:
        """The ranking metric, unless the evaluation set has labels of another kind."""
        evaluations = filter(None, self.scores.evaluations.values())
        names = [name for evaluation in evaluations for name in evaluation.estimates]
        return self.metrics[names[0]] if names and self.metric.name not in names else self.metric

    @property
    def candidate_count(self) -> int:
        return sum(map(len, self.scores.candidates.values()))

    @property
    def systems_with_probabilities(self) -> list[str]:
        return [name for name, system in self.systems.items() if system.probabilities is not None]

    @cached_property
    def clips(self) -> pd.DataFrame:
        """The audited clip of each row."""
        return self.audit.clips.iloc[self.row_clips].reset_index(drop=True)

    @property
    def label_texts(self) -> list[str]:
        """Of every clip, tested or not."""
        return self.format_labels(self.splits.labels).tolist()

    @cached_property
    def caveats(self) -> list[str]:
        """The warnings that accompany every score."""
        caveats = self.audit.get_messages("caveat")
        clips, fingerprint = self.audit.clips, self.dataset_info.fingerprint
        if relabelling := find_relabelling_caveat(
            self.directory, fingerprint, clips.assign(label=self.label_texts), self.target
        ):
            caveats.append(relabelling)
        if pretraining := find_pretraining_caveat(
            self.study, clips.filename, self.dataset_info.evaluated_on
        ):
            caveats.append(pretraining)
        if self.dataset_info.synthetic:
            caveats.append(
                "The audio is synthetic. These scores show that the workflow runs, and nothing"
                " about real audio."
            )
        if self.scores.group_count == 1:
            caveats.append(
                "Only one recording was tested, so the scores may not hold for any other."
            )
        named_classes = self.study.operating_point.named_classes
        if unscored := [name for name in named_classes if name not in self.classes]:
            caveats.append(
                f"The operating point names {format_truncated_list(map(repr, unscored))}, but no"
                " such class was scored, so it has no effect there."
            )
        failures = [
            f"{system}: {candidate.name} ({candidate.failure})"
            for system, candidates in self.scores.candidates.items()
            for candidate in candidates
            if candidate.failure
        ]
        if failures:
            caveats.append(
                f"Failed, and left out of the selection: {format_truncated_list(failures, 10)}."
            )
        return caveats

    @property
    def dataset_name(self) -> str:
        """The data set's name, marked if it is synthetic or its split leaks."""
        markers = []
        if self.dataset_info.synthetic:
            markers.append("synthetic")
        if self.audit.is_leaky:
            markers.append("LEAKY SPLIT")
        return self.dataset_info.name + (f" ({', '.join(markers)})" if markers else "")

    @property
    def data_caption(self) -> str:
        """The line that names the data set on every table and figure."""
        reduction = " Models reduced for a quick run." if self.study.is_reduced else ""
        return f"Data: {self.dataset_name}.{reduction}"

    @property
    def is_comparable(self) -> bool:
        """Whether this is a paper's study on that paper's data, at full size and leak-free."""
        return self.dataset_info.comparable and not self.audit.is_leaky

    def format_labels(self, labels: np.ndarray) -> np.ndarray:
        return self.target.format_labels(labels, self.classes)

    def get_decisions(self, system: str) -> np.ndarray:
        """Return (seeds, rows, ...) in the target's encoding."""
        return self.systems[system].decisions

    def get_predictions(self, system: str) -> PredictionArrays:
        score = self.systems[system]
        return PredictionArrays(score.decisions, score.probabilities, score.events)

    def get_candidates(self, system: str) -> list[CandidateScore]:
        return self.scores.candidates[system]

    def count_candidates(self, system: str) -> int:
        """Count the candidates of `system`, or of its members."""
        members = self.system_configs[system].weights
        return sum(len(self.get_candidates(member)) for member in members)

    def get_winner(self, system: str) -> CandidateScore | None:
        """Return the best candidate of `system`, or None if it has no successful one."""
        candidates = self.get_candidates(system)
        if not candidates or system not in self.systems:
            return None
        return candidates[self.systems[system].selected_indices[0]]

    def add_dataset_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        # `assign` would overwrite the column of a system that is named `size`.
        columns = {"dataset": self.dataset_name, "size": self.dataset_info.size}
        return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)
