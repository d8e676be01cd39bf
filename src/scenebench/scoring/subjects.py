"""`aggregate_by`: one label and one prediction per subject, such as a patient, site or file."""

import numpy as np
import pandas as pd

from scenebench.base.errors import InputError, format_unknown_name, raise_if_errors
from scenebench.checks.grouping.inference import is_named
from scenebench.data.readers.sheets import normalize_header
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import Assessment, assess_choice
from scenebench.splitting.groups import merge_keys
from scenebench.targets.metrics.metric import PredictionArrays

BUILT_IN_COLUMNS = {"recording": "recording", "filename": "filename", "file": "filename"}


def find_subject_column(clips: pd.DataFrame, aggregate_by: str) -> str:
    """Return the column of a manifest or an audit that `aggregate_by` names, and validate it."""
    extra = {name.removeprefix("by:"): name for name in clips if name.startswith("by:")}
    columns = extra | BUILT_IN_COLUMNS
    normalized = {normalize_header(header): name for header, name in columns.items()}
    column = columns.get(aggregate_by) or normalized.get(normalize_header(aggregate_by))
    if column is None:
        raise InputError(f"aggregate_by: {format_unknown_name('column', aggregate_by, columns)}")
    if column != "recording":  # the audit groups the clips that name no recording
        raise_if_errors(
            f"aggregate_by: these clips have no value in the column {aggregate_by!r}:",
            clips.filename[clips[column].fillna("") == ""].unique().tolist(),
            "Fill in the cells, or remove the rows.",
        )
    return column


def list_subject_names(
    clips: pd.DataFrame, groups: pd.DataFrame | None, aggregate_by: str
) -> np.ndarray:
    """Return each clip's subject, from the tables `clips` and `groups` of an audit."""
    column = find_subject_column(clips, aggregate_by)
    names = clips[column]
    if column == "recording" and groups is not None:
        names = names.where((names != "") & is_named(names), groups.recording)
    return names.to_numpy(object)


class Subjects:
    """The subjects of the rows of `clip_truth`, with their own ground truth."""

    def __init__(self, clip_truth: GroundTruth, row_names: np.ndarray) -> None:
        self.clip_truth, target = clip_truth, clip_truth.target
        self.of_row, self.names = pd.factorize(row_names, sort=True)
        first_rows = np.unique(self.of_row, return_index=True)[1]
        # Subjects that share a group are not independent, so the resampled unit joins them.
        groups = merge_keys([clip_truth.groups, self.of_row])
        self.are_nested = bool(groups.max() + 1 == clip_truth.group_count)
        self.truth = GroundTruth(
            target.pool_clip_labels(clip_truth.labels, self.of_row),
            (clip_truth.groups if self.are_nested else groups)[first_rows],
            clip_truth.class_count,
            clip_truth.resample_count,
            None if clip_truth.folds is None else clip_truth.folds[first_rows],
            target=target,
            grouping_margin=clip_truth.grouping_margin,
            policy=clip_truth.policy,
        )
        labels = clip_truth.labels
        is_like_first = target.match_labels(labels, labels[first_rows[self.of_row]])
        # The number of subjects whose clips have different labels.
        self.mixed_count = len(np.unique(self.of_row[~is_like_first]))

    def pool_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Reduce (seeds, rows, classes) to (seeds, subjects, classes)."""
        pool = self.truth.target.pool_clip_outputs
        return np.stack([pool(seed_outputs, self.of_row) for seed_outputs in outputs])

    def pool_predictions(self, predictions: PredictionArrays) -> PredictionArrays:
        """Without probabilities, decisions are pooled as labels are."""
        if predictions.probabilities is None:
            pool = self.truth.target.pool_clip_labels
            return PredictionArrays(
                np.stack([pool(decisions, self.of_row) for decisions in predictions.decisions])
            )
        return self.truth.build_predictions(self.pool_outputs(predictions.probabilities))

    def assess_system(self, by_clip: Assessment) -> Assessment:
        """Score a system per subject, corrected for the selection that it made on the clips.

        The correction needs the same resamples, so it is left out unless subjects are nested.
        """
        return assess_choice(
            self.truth,
            by_clip.choice,
            by_clip.resampled_choices if self.are_nested else by_clip.resampled_choices[:0],
            lambda choice: self.pool_predictions(by_clip.get_predictions(choice)),
        )
