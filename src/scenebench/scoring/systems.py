"""Assessing a system: the best of its candidates, a vote, or a fusion of other systems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import (
    Assessment,
    Choice,
    argsort_descending,
    assess_choice,
    resample_scores,
)
from scenebench.targets.decisions.combination import EnsembleRule
from scenebench.targets.metrics.metric import PredictionArrays

# Each distinct ensemble is scored in full, so large data sets get fewer resamples of them, and
# timed events, whose decoders are fitted each time, the fewest.
MIN_ENSEMBLES, ENSEMBLE_LABEL_BUDGET = 8, 80_000_000


@dataclass(frozen=True)
class CandidatePool:
    """Candidates, of which the best `select_count` are selected and share `weight` equally."""

    candidates: list[PredictionArrays]
    select_count: int = 1
    weight: float = 1.0
    # A system of trained candidates can be saved, so it is scored with that model's calibration.
    is_trained: bool = False


def assess_system(
    truth: GroundTruth, pools: Sequence[CandidatePool], rule: EnsembleRule, metric_name: str
) -> Assessment:
    """Select from each pool by the metric, and combine the selected candidates by `rule`."""
    candidates: list[PredictionArrays] = []
    weights: list[float] = []
    selections = []
    for pool in pools:
        best = _rank_in_resamples(truth, pool, metric_name, truth.draws)[:, : pool.select_count]
        selections.append(len(candidates) + best)
        candidates += pool.candidates
        weights += [pool.weight / best.shape[1]] * len(pool.candidates)
    choices = np.hstack(selections)
    if choices.shape[1] > 1:
        first_occurrences = np.sort(np.unique(np.sort(choices), axis=0, return_index=True)[1])
        affordable = 0 if truth.event_truth else ENSEMBLE_LABEL_BUDGET // truth.labels.size
        max_ensembles = max(affordable, MIN_ENSEMBLES)
        if len(first_occurrences) > max_ensembles:
            choices = choices[: first_occurrences[max_ensembles]]

    @cache
    def get_member(index: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        predictions = candidates[index]
        seed %= len(predictions.decisions)  # imported predictions serve for every seed
        decisions = predictions.decisions[seed]
        if predictions.probabilities is None:
            return truth.target.encode_outputs(decisions, truth.class_count), decisions
        # Column-major order speeds up the reductions over classes.
        return np.asfortranarray(predictions.probabilities[seed]), decisions

    def combine_seed(members: list[int], seed: int) -> tuple[np.ndarray, np.ndarray]:
        outputs, decisions = zip(*(get_member(index, seed) for index in members), strict=True)
        member_weights = [weights[index] for index in members]
        mean, combined = truth.target.combine_members(
            outputs, decisions, member_weights, rule, truth.decide
        )
        return mean, truth.apply_policy(mean, combined)

    def combine_choice(choice: Choice) -> PredictionArrays:
        if len(choice) == 1:
            return candidates[choice[0]]
        members = sorted(choice)
        if detector := truth.event_detector:
            return detector.combine_members(
                [candidates[index] for index in members],
                [weights[index] for index in members],
                rule,
            )
        seed_count = max(len(candidates[index].decisions) for index in members)
        by_seed = (combine_seed(members, seed) for seed in range(seed_count))
        outputs, decisions = map(np.stack, zip(*by_seed, strict=True))
        has_probabilities = all(candidates[index].probabilities is not None for index in members)
        return PredictionArrays(decisions, outputs if has_probabilities else None)

    selected = tuple(choices[0].tolist())
    selected_predictions = combine_choice(selected)

    def get_predictions(choice: Choice) -> PredictionArrays:
        predictions = selected_predictions if choice == selected else combine_choice(choice)
        if not all(pool.is_trained for pool in pools):
            return predictions
        # Fitting a temperature for each resample's ensemble would dominate the scoring time.
        return truth.calibrate(predictions, selected_predictions if len(choice) > 1 else None)

    return assess_choice(truth, selected, choices[1:], get_predictions)


def rank_candidates(
    truth: GroundTruth,
    candidates: Sequence[PredictionArrays],
    metric_name: str,
    is_trained: bool = False,
) -> list[int]:
    """Return indices into `candidates`, best first. Ties keep their order."""
    pool = CandidatePool(list(candidates), is_trained=is_trained)
    no_draws = np.empty((0, truth.group_count), np.uint8)
    return _rank_in_resamples(truth, pool, metric_name, no_draws)[0].tolist()


def _rank_in_resamples(
    truth: GroundTruth, pool: CandidatePool, metric_name: str, draws: np.ndarray
) -> np.ndarray:
    """Return (1 + resamples, candidates): the ranking on all the data, then in each resample."""
    metric, candidates = truth.target.metrics[metric_name], pool.candidates
    values = np.full((1 + len(draws), len(candidates)), np.nan)
    if len(candidates) > 1:
        is_calibrated = pool.is_trained and metric.needs_probabilities
        scaled = map(truth.calibrate, candidates) if is_calibrated else candidates
        computed = (metric.compute(truth, predictions) for predictions in scaled)
        scores = {index: score for index, score in enumerate(computed) if score}
        if eligible := list(scores):
            resampled = resample_scores(draws, list(scores.values()), [metric] * len(eligible))
            values[0, eligible] = [metric.sign * score.value for score in scores.values()]
            values[1:, eligible] = resampled.in_bag
    return argsort_descending(values)
