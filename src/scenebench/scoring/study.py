"""Scoring a study: every candidate, every system, and the comparisons between them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from scenebench.config.study import Candidate, Study, System
from scenebench.data.events import EventArrays, Timeline
from scenebench.data.splits import Splits
from scenebench.scoring.detection import score_detections
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.operating_rates import score_operating_points
from scenebench.scoring.results import CandidateResult, OutOfFoldIndex, list_successful
from scenebench.scoring.scores import (
    CandidateScore,
    EvaluationScore,
    Footprint,
    Hardware,
    Scores,
    SeedSpread,
    SubjectScore,
    SystemComparison,
    SystemScore,
)
from scenebench.scoring.selection import (
    Assessment,
    beats_chance,
    compare_systems,
    select_best_system,
)
from scenebench.scoring.subjects import Subjects
from scenebench.scoring.systems import CandidatePool, assess_system
from scenebench.targets import get_target
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.predictions import Predictions
from scenebench.training import TrainingRecord


def score_study(
    study: Study,
    splits: Splits,
    results: Mapping[str, Sequence[CandidateResult]],
    grouping_margin: float = 0,
    subject_names: np.ndarray | None = None,
) -> Scores:
    """`results` has, per system, one result for each of its `trainings` or imported candidates.

    `grouping_margin` is the audit's allowance for unknown groups, which widens the intervals.
    `subject_names` has each clip's value of `aggregate_by`.
    """
    out_of_fold = OutOfFoldIndex(splits, grouping_margin, study.operating_point)
    truth, rank_by = out_of_fold.truth, study.rank_by
    predictions = {
        name: {
            index: out_of_fold.align_predictions(listed[index]) for index in list_successful(listed)
        }
        for name, listed in results.items()
    }
    candidates = {
        system.name: [
            _score_candidate(
                out_of_fold, system, index, result, predictions[system.name].get(index)
            )
            for index, result in enumerate(results.get(system.name, []))
        ]
        for system in study.systems
    }
    voter_counts = {system.name: system.vote for system in study.systems}
    trained = {system.name for system in study.systems if system.candidates}
    assessments, scores = {}, {}
    for system in study.systems:
        pools = [
            CandidatePool(
                list(predictions[member].values()), voter_counts[member], weight, member in trained
            )
            for member, weight in system.weights.items()
        ]
        if not all(pool.candidates for pool in pools):
            continue
        assessment = assessments[system.name] = assess_system(truth, pools, system.rule, rank_by)
        pooled = [
            (index, candidates[member][index])
            for member in system.weights
            for index in predictions[member]
        ]
        selected = [pooled[index] for index in assessment.choice]
        scores[system.name] = _score_system(out_of_fold, system, assessment, selected)

    sign = truth.target.metrics[rank_by].sign
    order = sorted(scores, key=lambda name: -sign * scores[name].estimates[rank_by].value)
    pairs = list(combinations(order, 2))
    ordered = [assessments[name] for name in order]
    best_index, overall = select_best_system(ordered, rank_by) if order else (0, None)
    records = [record for listed in results.values() for one in listed for record in one.records]
    by_subject = {}
    if subject_names is not None:
        subjects = Subjects(truth, subject_names[out_of_fold.clips])
        by_subject = {name: _score_subjects(subjects, assessments[name]) for name in order}
    return Scores(
        by_subject=by_subject,
        candidates=candidates,
        systems={name: scores[name] for name in order},
        best=order[best_index] if order else None,
        overall=overall.estimates if overall else {},
        comparisons=[
            SystemComparison(
                a, b, compare_systems(assessments[a], assessments[b], rank_by, len(pairs))
            )
            for a, b in pairs
        ],
        chance={name: truth.compute_chance(name) for name in truth.target.metrics},
        beats_chance=bool(overall and beats_chance(overall, rank_by)),
        group_count=truth.group_count,
        grouping_margin=grouping_margin,
        hardware=_summarize_hardware(records),
    )


def add_detection_scores(scores: Scores, splits: Splits, filenames: list[str]) -> Scores:
    """Return `scores` with each system's detections, by class. `filenames` is by file index."""
    if not (truth := OutOfFoldIndex(splits).truth.event_truth):
        return scores
    detections = {
        name: score_detections(
            truth,
            system.events,
            filenames,
            None if system.probabilities is None else system.probabilities[0],
            scores.grouping_margin,
        )
        for name, system in scores.systems.items()
        if system.events
    }
    return scores.model_copy(update={"detections": detections})


def score_replay(splits: Splits, result: CandidateResult) -> list[float] | None:
    """Return the mean recall in each fold, or None if the candidate failed."""
    if result.failure:
        return None
    out_of_fold = OutOfFoldIndex(splits)
    return np.nanmean(
        out_of_fold.compute_recalls(out_of_fold.align_predictions(result)), axis=1
    ).tolist()


def build_evaluation_truth(
    splits: Splits, cells: list[str], groups: np.ndarray
) -> GroundTruth | None:
    """Build the ground truth of an evaluation set, or return None if it has no known label."""
    if not any(cells):
        return None
    target, class_count = get_target(splits), len(splits.classes)
    labels = target.encode_labels(cells, splits.classes)
    if not target.count_classes(labels, class_count).any():
        return None
    return GroundTruth(labels, groups, class_count, target=target)


def score_evaluation(predictions: Predictions, truth: GroundTruth | None) -> EvaluationScore:
    if truth is None:
        return EvaluationScore(predictions=predictions, estimates={})
    outputs = predictions.probabilities
    pool = CandidatePool(
        [PredictionArrays(predictions.decisions[None], None if outputs is None else outputs[None])]
    )
    assessment = assess_system(truth, [pool], "mean", truth.target.primary_metric)
    chance = {name: truth.compute_chance(name) for name in assessment.estimates}
    return EvaluationScore(predictions=predictions, estimates=assessment.estimates, chance=chance)


def score_event_evaluation(
    detected: EventArrays,
    splits: Splits,
    timeline: Timeline,
    groups: np.ndarray,
    filenames: list[str],
) -> EvaluationScore:
    """Score the events that a saved model finds in an evaluation set. `groups` is per window."""
    target, no_labels = get_target(splits), np.zeros((len(groups), len(splits.classes)), bool)
    # Without window labels, only the event metrics are defined.
    truth = GroundTruth(no_labels, groups, len(splits.classes), 2, target=target, timeline=timeline)
    pool = CandidatePool([PredictionArrays(no_labels[None], events=[detected])])
    estimates = assess_system(truth, [pool], "mean", target.primary_metric).estimates
    assert truth.event_truth
    return EvaluationScore(
        estimates=estimates,
        chance={name: truth.compute_chance(name) for name in estimates},
        detections=score_detections(truth.event_truth, [detected], filenames),
    )


def _score_candidate(
    out_of_fold: OutOfFoldIndex,
    system: System,
    index: int,
    result: CandidateResult,
    predictions: PredictionArrays | None,
) -> CandidateScore:
    trained: list[Candidate] = system.trainings[index] if system.candidates else []
    candidate = trained[0] if trained and not system.halving else None
    name = candidate.name if candidate else result.name or f"halving of {len(trained)} points"
    if predictions is None:
        return CandidateScore(name=name, candidate=candidate, failure=result.failure)
    if trained:
        predictions = out_of_fold.truth.calibrate(predictions)
    records = [fold.record for fold in out_of_fold.sort_by_fold(result.seeds[0]) if fold.record]
    return CandidateScore(
        name=name,
        candidate=candidate,
        metrics=out_of_fold.truth.compute_values(predictions),
        mean_recall=out_of_fold.compute_mean_recall(predictions),
        spread=_compute_seed_spread(predictions, out_of_fold.truth),
        footprint=_compute_footprint(result),
        halving_winners=[trained[record.candidate].name for record in records if system.halving],
        histories=[record.history for record in records],
        shape=records[0].shape if records else None,
    )


def _score_system(
    out_of_fold: OutOfFoldIndex,
    system: System,
    assessment: Assessment,
    selected: list[tuple[int, CandidateScore]],
) -> SystemScore:
    names = "; ".join(candidate.name for _, candidate in selected)
    ensemble_kind = "vote" if system.rule == "vote" else "fusion"
    costs = zip(*(candidate.footprint for _, candidate in selected), strict=True)
    return SystemScore(
        name=system.name,
        winner=f"{ensemble_kind} of {names}" if len(selected) > 1 else names,
        selected_indices=[index for index, _ in selected],
        estimates=assessment.estimates,
        mean_recall=out_of_fold.compute_mean_recall(assessment.predictions),
        spread=_compute_seed_spread(assessment.predictions, out_of_fold.truth),
        footprint=Footprint(*(None if None in values else sum(values) for values in costs)),
        decisions=assessment.predictions.decisions,
        probabilities=assessment.predictions.probabilities,
        events=assessment.predictions.events,
        class_rates=score_operating_points(assessment),
    )


def _score_subjects(subjects: Subjects, by_clip: Assessment) -> SubjectScore:
    assessment = subjects.assess_system(by_clip)
    return SubjectScore(
        estimates=assessment.estimates,
        decisions=assessment.predictions.decisions,
        class_rates=score_operating_points(assessment),
    )


def _compute_seed_spread(predictions: PredictionArrays, truth: GroundTruth) -> SeedSpread | None:
    if len(predictions.decisions) < 2:
        return None
    outputs, events = predictions.probabilities, predictions.events
    by_seed = [
        truth.compute_values(
            PredictionArrays(
                decisions[None],
                None if outputs is None else outputs[seed][None],
                events and [events[seed]],
            )
        )
        for seed, decisions in enumerate(predictions.decisions)
    ]
    values = np.array([next(iter(scores.values())) for scores in by_seed])
    return SeedSpread(values.std(ddof=1), values.min(), values.max())


def _compute_footprint(result: CandidateResult) -> Footprint:
    records, seed_count = result.records, len(result.seeds)
    return Footprint(
        result.parameters or None,
        max((record.multiply_adds or 0 for record in records), default=0) or None,
        sum(record.train_seconds for record in records) / seed_count or None,
        sum(record.predict_seconds for record in records) / seed_count or None,
    )


def _summarize_hardware(records: list[TrainingRecord]) -> list[Hardware]:
    """Return one entry for each distinct machine and device."""
    by_device = defaultdict(list)
    for record in records:
        machine = record.machine.model_dump_json(exclude={"clock_ghz"})
        by_device[machine, record.device].append(record)
    return [
        Hardware(
            group[0].machine,
            group[0].device,
            sorted({record.precision for record in group}),
            len(group),
        )
        for group in by_device.values()
    ]
