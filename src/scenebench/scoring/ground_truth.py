"""The ground truth that predictions are scored against, and its bootstrap resamples."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from scenebench.data.events import Timeline
from scenebench.scoring.event_detection import EventDetector
from scenebench.scoring.threshold_policy import ThresholdPolicy, cross_fit_requirements
from scenebench.targets.contract import Target
from scenebench.targets.decisions.calibration import calibrate_outputs
from scenebench.targets.decisions.event_fitting import TimedRows
from scenebench.targets.decisions.thresholds import partition_rows
from scenebench.targets.metrics.event_outcomes import EventTruth
from scenebench.targets.metrics.influence import Score
from scenebench.targets.metrics.metric import LabelledRows, PredictionArrays

SEED = 0
MIN_RESAMPLES, MAX_RESAMPLES, RESAMPLED_LABEL_BUDGET = 200, 2000, 15_000_000


class GroundTruth(LabelledRows):
    """Each row's label and group, with one set of bootstrap resamples of the groups.

    `folds` is the fold that tested each row, by which thresholds are cross-fitted.
    `grouping_margin` widens the intervals where groups were inferred; see `metrics.intervals`.
    `policy` is the operating point at which decisions are made. `timeline` has a window per row.
    """

    def __init__(
        self,
        labels: np.ndarray,
        groups: np.ndarray,
        class_count: int,
        resample_count: int | None = None,
        folds: np.ndarray | None = None,
        *,
        target: Target,
        grouping_margin: float = 0,
        policy: ThresholdPolicy | None = None,
        timeline: Timeline | None = None,
    ) -> None:
        super().__init__(labels, groups, class_count)
        self.target, self.policy = target, policy or ThresholdPolicy()
        self.event_truth = EventTruth(timeline, groups, class_count) if timeline else None
        self._temperatures: WeakKeyDictionary[PredictionArrays, float] = WeakKeyDictionary()
        self.folds, self.grouping_margin = folds, grouping_margin
        # Selection bias shrinks with the row count, so fewer resamples estimate it as precisely.
        affordable = RESAMPLED_LABEL_BUDGET // labels.size
        self.resample_count = resample_count or min(max(affordable, MIN_RESAMPLES), MAX_RESAMPLES)

    def list_positives(self) -> tuple[np.ndarray, np.ndarray]:
        return self.target.list_positives(self.labels)

    @cached_property
    def event_detector(self) -> EventDetector | None:
        """What turns probabilities into decisions and events, if the rows have a timeline."""
        if not self.event_truth:
            return None
        partitions = partition_rows(self.groups, self.folds)
        rows = TimedRows(self.event_truth.timeline, partitions, self.class_count, self.folds)
        return EventDetector(rows, self.policy.requirements)

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        """Return the default decisions for one seed's (rows, classes) out-of-fold outputs."""
        return self.target.decide_out_of_fold(outputs, self.labels, self.groups, self.folds)

    def apply_policy(self, outputs: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        """Return one seed's default `decisions`, moved to the cross-fitted operating point."""
        if not (requirements := self.policy.requirements):
            return decisions
        partitions = partition_rows(self.groups, self.folds)
        return cross_fit_requirements(
            self.target, outputs, decisions, self.labels, partitions, requirements
        )

    def calibrate(
        self, predictions: PredictionArrays, reference: PredictionArrays | None = None
    ) -> PredictionArrays:
        """Return `predictions` on a saved model's scale, fitted to `reference` or to themselves."""
        reference = reference or predictions
        if predictions.probabilities is None or reference.probabilities is None:
            return predictions
        if (temperature := self._temperatures.get(reference)) is None:
            temperature = self.target.fit_temperature(reference.probabilities, self.labels)
            self._temperatures[reference] = temperature
        if temperature == 1:
            return predictions
        calibrated = calibrate_outputs(predictions.probabilities, temperature)
        return PredictionArrays(predictions.decisions, calibrated)

    def build_predictions(self, probabilities: np.ndarray) -> PredictionArrays:
        """Add decisions to (seeds, rows, classes) out-of-fold probabilities."""
        decisions = [self.apply_policy(outputs, self.decide(outputs)) for outputs in probabilities]
        return PredictionArrays(np.stack(decisions), probabilities)

    def compute_chance(self, metric_name: str) -> float:
        """Return the best score that ignores the audio, in the reported unit."""
        metric = self.target.metrics[metric_name]
        return metric.scale * float(metric.compute_chance(self))

    def compute_values(self, predictions: PredictionArrays) -> dict[str, float]:
        """Return the uncorrected value of each defined metric, in the reported unit."""
        return {
            name: self.target.metrics[name].scale * score.value
            for name, score in self.compute_scores(predictions).items()
        }

    def compute_scores(self, predictions: PredictionArrays) -> dict[str, Score]:
        """Return the score and influences of each metric that is defined for `predictions`."""
        scores = {
            name: metric.compute(self, predictions) for name, metric in self.target.metrics.items()
        }
        return {name: score for name, score in scores.items() if score}

    @cached_property
    def draws(self) -> np.ndarray:
        """(resamples, groups): how often each group is drawn."""
        rng, count = np.random.default_rng(SEED), self.group_count
        draws = np.empty((self.resample_count, count), np.uint8)
        for row in draws:
            row[:] = np.bincount(rng.integers(count, size=count), minlength=count)
        return draws
