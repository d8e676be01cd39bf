"""Checks of `rank_by`, the operating point and `aggregate_by` against the data, before training."""

from pathlib import Path

import pandas as pd

from scenebench.base.errors import InputError
from scenebench.base.files import read_json
from scenebench.config.study import Study
from scenebench.data.labels import collect_classes
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.scoring.threshold_policy import validate_operating_point


def validate_scoring_settings(study: Study, dataset: DatasetPlan) -> None:
    """The names of classes and columns are checked only once the data set is on disk."""
    point, metric = study.operating_point, dataset.target.metrics[study.rank_by]
    if metric.max_class_count and dataset.class_count > metric.max_class_count:
        raise InputError(
            f"rank_by: with {dataset.target.description}, {metric.name} needs"
            f" {metric.max_class_count} classes, and the data set has {dataset.class_count}."
        )
    if not (point.minimums or study.aggregate_by):
        return
    clips = classes = None
    if Path(dataset.audio.manifest).is_file():
        clips = pd.DataFrame(read_json(dataset.audio.manifest))
        classes = collect_classes(clips.label.unique())
    validate_operating_point(point, dataset.target, dataset.class_count, classes)
    for system in study.systems if point.minimums else ():
        if not all(candidate.model.gives_probabilities() for candidate in system.candidates):
            raise InputError(
                f"The system {system.name}: {system.model} has no predict_proba, which"
                " `min_recall` and `min_precision` need."
            )
    if study.aggregate_by and clips is not None:
        from scenebench.scoring.subjects import find_subject_column

        find_subject_column(clips, study.aggregate_by)
