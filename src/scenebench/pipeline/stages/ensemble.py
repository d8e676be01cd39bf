"""A system as a weighted set of `final` models, for the stages `evaluate` and `save`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scenebench.base.settings import Settings
from scenebench.data.splits import Splits
from scenebench.pipeline.cache.artifacts import has_result
from scenebench.serving.classifier import Classifier
from scenebench.targets import get_target
from scenebench.targets.decisions.combination import EnsembleRule
from scenebench.targets.decisions.event_fitting import TimedRows
from scenebench.targets.decisions.operating_point import OperatingPoint
from scenebench.targets.predictions import OutOfFoldOutputs


class MemberSpec(NamedTuple):
    model: str
    probabilities: str  # out-of-fold
    weight: float


class EnsembleSpec(Settings):
    members: list[MemberSpec]
    rule: EnsembleRule
    operating_point: OperatingPoint

    def list_paths(self) -> list[str]:
        return [path for member in self.members for path in (member.model, member.probabilities)]

    def load_classifier(
        self, splits: Splits, subject_names: np.ndarray | None = None
    ) -> Classifier:
        """The result has no members if a model that it needs failed.

        `subject_names` has each clip's value of `aggregate_by`.
        """
        from scenebench.scoring.threshold_policy import create_policy
        from scenebench.serving import serialization
        from scenebench.serving.tuning import TimedOutputs, tune_classifier

        specs = [spec for spec in self.members if has_result(spec.model)]
        models = [serialization.read_model(spec.model)[0] for spec in specs]
        if not all(model.members for model in models):
            return replace(models[0], members=[])
        members = [
            model.members[0]._replace(weight=spec.weight)
            for model, spec in zip(models, specs, strict=True)
        ]
        out_of_fold = [
            OutOfFoldOutputs.load(spec.probabilities)
            for spec in specs
            if has_result(spec.probabilities)
        ]
        combined = replace(models[0], members=members, rule=self.rule)
        folds, clips = splits.list_test_entries()
        timed = None
        if splits.timeline:
            partitions = np.zeros(len(clips), int)
            rows = TimedRows(
                splits.timeline.select_rows(clips), partitions, len(splits.classes), folds
            )
            timed = TimedOutputs(rows, [outputs.list_tracks() for outputs in out_of_fold])
        return tune_classifier(
            combined,
            [outputs.probabilities for outputs in out_of_fold],
            splits.labels[clips],
            splits.groups[clips],
            create_policy(self.operating_point, get_target(splits), splits.classes, splits.labels),
            None if subject_names is None else subject_names[clips],
            timed,
        )
