"""Candidates' results, trained or imported, joined by id to the clips that they predict."""

from collections.abc import Sequence

import numpy as np

from scenebench.base.arrays import SerializableRecord
from scenebench.base.errors import InputError
from scenebench.data.splits import Splits
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.systems import rank_candidates
from scenebench.scoring.threshold_policy import create_policy
from scenebench.targets import get_target
from scenebench.targets.decisions.operating_point import OperatingPoint
from scenebench.targets.decisions.track import Track
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.metrics.multiclass import compute_fold_recalls
from scenebench.targets.predictions import Predictions, join_tracks
from scenebench.training import FoldResult, TrainingRecord


class CandidateResult(SerializableRecord):
    name: str = ""
    seeds: list[list[FoldResult]]  # for each seed, its folds in any order

    @property
    def failure(self) -> str | None:
        return next((fold.failure for seed in self.seeds for fold in seed if fold.failure), None)

    @property
    def records(self) -> list[TrainingRecord]:
        return [fold.record for seed in self.seeds for fold in seed if fold.record]

    @property
    def parameters(self) -> int:
        return max((record.parameters for record in self.records), default=0)


class CandidateResultList(SerializableRecord):
    candidates: list[CandidateResult]


def list_successful(results: Sequence[CandidateResult]) -> list[int]:
    """Return the indices of results that did not fail, fewest parameters first to break ties."""
    indices = (index for index, result in enumerate(results) if not result.failure)
    return sorted(indices, key=lambda index: results[index].parameters)


class OutOfFoldIndex:
    """Every fold's test clips, concatenated: the rows of `truth` and of all prediction arrays."""

    def __init__(
        self,
        splits: Splits,
        grouping_margin: float = 0,
        operating_point: OperatingPoint | None = None,
    ) -> None:
        self.splits, (self.folds, self.clips) = splits, splits.list_test_entries()
        self.digests = [splits.compute_digest(fold) for fold in range(len(splits.folds))]
        target, point = get_target(splits), operating_point or OperatingPoint()
        self.truth = GroundTruth(
            splits.labels[self.clips],
            splits.groups[self.clips],
            len(splits.classes),
            folds=self.folds,
            target=target,
            grouping_margin=grouping_margin,
            timeline=splits.timeline and splits.timeline.select_rows(self.clips),
            policy=create_policy(point, target, splits.classes, splits.labels),
        )

    def sort_by_fold(self, results: list[FoldResult]) -> list[FoldResult]:
        """Return one seed's `results` in the order of the folds."""
        by_digest = {result.predictions.split: result for result in results if result.predictions}
        if by_digest.keys() != set(self.digests):
            raise InputError("These predictions were made for other folds, and cannot be scored.")
        return [by_digest[digest] for digest in self.digests]

    def align_predictions(self, result: CandidateResult) -> PredictionArrays:
        """Return a candidate's predictions, aligned with the rows of `truth`."""
        decisions, probabilities = zip(*map(self._concatenate_folds, result.seeds), strict=True)
        detector = self.truth.event_detector
        if probabilities[0] is None:
            stacked = np.stack(decisions)
            return detector.merge_decisions(stacked) if detector else PredictionArrays(stacked)
        if detector:
            by_seed = zip(map(self._list_predictions, result.seeds), probabilities, strict=True)
            return detector.decode_tracks(
                [join_tracks(folds) or Track(outputs) for folds, outputs in by_seed]
            )
        if self.truth.target.fits_thresholds or self.truth.policy.requirements:
            return self.truth.build_predictions(np.stack(probabilities))
        return PredictionArrays(np.stack(decisions), np.stack(probabilities))

    def _list_predictions(self, results: list[FoldResult]) -> list[Predictions]:
        return [result.predictions for result in self.sort_by_fold(results) if result.predictions]

    def _concatenate_folds(self, results: list[FoldResult]) -> tuple[np.ndarray, np.ndarray | None]:
        by_fold = self._list_predictions(results)
        clips = np.concatenate([fold.clips for fold in by_fold])
        folds = np.repeat(range(len(by_fold)), [len(fold.clips) for fold in by_fold])
        order = np.lexsort((clips, folds))
        if not np.array_equal(clips[order], self.clips):
            raise InputError("These predictions do not match the test clips, and cannot be scored.")
        outputs = [fold.probabilities for fold in by_fold if fold.probabilities is not None]
        decisions = np.concatenate([fold.decisions for fold in by_fold])[order]
        return decisions, np.concatenate(outputs)[order] if outputs else None

    def build_result(
        self, name: str, decisions: np.ndarray, probabilities: np.ndarray | None
    ) -> CandidateResult:
        """Build a result from arrays that have one row for each of `clips`."""
        results = []
        for fold, digest in enumerate(self.digests):
            rows = self.folds == fold
            predictions = Predictions(
                split=digest,
                clips=self.clips[rows],
                decisions=decisions[rows],
                probabilities=None if probabilities is None else probabilities[rows],
            )
            results.append(FoldResult(predictions=predictions))
        return CandidateResult(name=name, seeds=[results])

    def compute_recalls(self, predictions: PredictionArrays) -> np.ndarray:
        """Return (folds, classes) recalls in percent; NaN where a fold lacks a class."""
        truth = self.truth
        return compute_fold_recalls(
            truth.labels, predictions.decisions, self.folds, truth.class_count
        )

    def compute_mean_recall(self, predictions: PredictionArrays) -> float | None:
        """Return the mean over classes and folds, as in DCASE 2016. It needs exclusive classes."""
        if not self.truth.target.is_exclusive:
            return None
        return float(np.nanmean(self.compute_recalls(predictions)))

    def rank_results(self, results: Sequence[CandidateResult], metric_name: str) -> list[int]:
        """Return indices into trained `results`, best first, without those that failed."""
        if not (successful := list_successful(results)):
            return []
        candidates = [self.align_predictions(results[index]) for index in successful]
        ranking = rank_candidates(self.truth, candidates, metric_name, is_trained=True)
        return [successful[index] for index in ranking]
