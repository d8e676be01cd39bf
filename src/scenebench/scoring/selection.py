"""Scores corrected for selection bias, their intervals, and paired comparisons.

In each bootstrap resample of the groups, a system selects on the in-bag groups and is scored on
the out-of-bag ones (BBC-CV: Tsamardinos, Greasidou and Borboudakis, 2018). A resampled score is a
sum of influences. Unlike a metric recomputed on a third of the data, such a sum has no
small-sample bias that could be mistaken for optimism.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.targets.metrics.influence import Score
from scenebench.targets.metrics.intervals import compute_half_width, inflate_optimism
from scenebench.targets.metrics.metric import Metric, PredictionArrays

BLOCK_VALUES = 1 << 22
TIE_DECIMALS = 10  # scores that agree to this many decimals are tied
TOLERANCE = 1e-9
MIN_MIXED_FRACTION = 0.9  # of the rows in groups whose labels vary, for the t-test against chance
Choice = tuple[int, ...]  # indices of the selected candidates


class Estimate(NamedTuple):
    """A score corrected for selection, with its 95 % interval. One group gives no interval."""

    value: float
    low: float | None
    high: float | None
    as_selected: float


class Difference(NamedTuple):
    """The first system's advantage, with its 95 % interval. Positive is better for any metric."""

    lead: float
    low: float | None
    high: float | None


class BootstrapScores(NamedTuple):
    """(resamples, ...) scores, signed so that higher is better."""

    in_bag: np.ndarray
    out_of_bag: np.ndarray  # NaN where every group was drawn, or the resample was skipped


@dataclass(frozen=True, eq=False)
class Assessment:
    """A system's selection on all the data and in each resample. The dicts are by metric."""

    truth: GroundTruth
    choice: Choice  # selected on all the data
    predictions: PredictionArrays  # of `choice`
    scores: dict[str, Score]  # of `choice`
    out_of_bag: dict[str, np.ndarray]  # of `choice`
    reselected: dict[str, BootstrapScores]  # of each resample's own choice
    resampled_choices: np.ndarray
    get_predictions: Callable[[Choice], PredictionArrays]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {name: self._estimate(name) for name in self.scores}

    def compute_optimism(self, metric_name: str) -> float:
        """Return what `choice` gains from being selected on the groups that it is scored on."""
        gains = self.out_of_bag[metric_name] - self.reselected[metric_name].out_of_bag
        gains = gains[~np.isnan(gains)]
        return max(round(float(gains.mean()), TIE_DECIMALS), 0) if len(gains) else 0

    def _estimate(self, metric_name: str) -> Estimate:
        metric, score = self.truth.target.metrics[metric_name], self.scores[metric_name]

        def convert(value: float, penalty: float = 0) -> float:
            lower, upper = metric.bounds
            return float(metric.scale * min(max(value - metric.sign * penalty, lower), upper))

        optimism = self.compute_optimism(metric_name)
        value, as_selected = convert(score.value, optimism), convert(score.value)
        if self.truth.group_count == 1:
            return Estimate(value, None, None, as_selected)
        strata = metric.get_strata(self.truth)
        low, high = metric.compute_interval(score, strata, self.truth.grouping_margin)
        allowance = inflate_optimism(optimism, strata)
        if metric.sign > 0:
            return Estimate(value, convert(low, allowance), convert(high), as_selected)
        return Estimate(value, convert(low), convert(high, allowance), as_selected)


def resample_scores(
    draws: np.ndarray, scores: Sequence[Score], metrics: Sequence[Metric]
) -> BootstrapScores:
    """Return (resamples, scores) arrays for (resamples, groups) `draws`; one metric per score."""
    group_count = draws.shape[1]
    block_size = max(1, BLOCK_VALUES // group_count)
    # The influences include a small-sample correction that resampling would apply twice.
    influences = np.array([score.by_group for score in scores]).T * np.sqrt(1 - 1 / group_count)
    in_bag, out_of_bag = np.empty((2, len(draws), len(scores)))
    for start in range(0, len(draws), block_size):
        block = slice(start, start + block_size)
        in_bag[block], is_out = draws[block].astype(float) @ influences, draws[block] == 0
        with np.errstate(invalid="ignore"):
            out_of_bag[block] = is_out.astype(float) @ influences / is_out.mean(axis=1)[:, None]
    values, signs = [score.value for score in scores], [metric.sign for metric in metrics]
    lower, upper = ([metric.bounds[end] for metric in metrics] for end in (0, 1))
    in_bag = np.clip(in_bag + values, lower, upper)
    return BootstrapScores(in_bag * signs, (out_of_bag + values) * signs)


def argsort_descending(values: np.ndarray) -> np.ndarray:
    """Sort along the last axis. Ties keep their order, and NaN comes last."""
    return np.argsort(-values.round(TIE_DECIMALS), kind="stable")


def assess_choice(
    truth: GroundTruth,
    choice: Choice,
    resampled_choices: np.ndarray,
    get_predictions: Callable[[Choice], PredictionArrays],
) -> Assessment:
    """`choice` was made on all the data, and row i of `resampled_choices` in resample i."""
    metrics, predictions = truth.target.metrics, get_predictions(choice)
    scores = truth.compute_scores(predictions)
    if not scores:
        return Assessment(
            truth, choice, predictions, {}, {}, {}, resampled_choices, get_predictions
        )
    fixed = resample_scores(truth.draws, list(scores.values()), [metrics[name] for name in scores])
    in_bag, out_of_bag = np.array(fixed).transpose(0, 2, 1)
    out_of_bag[:, len(resampled_choices) :] = np.nan
    reselected = dict(zip(scores, map(BootstrapScores, in_bag, out_of_bag), strict=True))
    resamples_by_choice = defaultdict(list)
    for resample, indices in enumerate(np.sort(resampled_choices).tolist()):
        resamples_by_choice[tuple(indices)].append(resample)
    resamples_by_choice.pop(tuple(sorted(choice)), None)
    for other_choice, resamples in resamples_by_choice.items():
        other_scores = truth.compute_scores(get_predictions(other_choice))
        names = [name for name in scores if name in other_scores]
        resampled = resample_scores(
            truth.draws[resamples],
            [other_scores[name] for name in names],
            [metrics[name] for name in names],
        )
        for column, name in enumerate(names):
            reselected[name].in_bag[resamples] = resampled.in_bag[:, column]
            reselected[name].out_of_bag[resamples] = resampled.out_of_bag[:, column]
    fixed_by_metric = dict(zip(scores, fixed.out_of_bag.T, strict=True))
    return Assessment(
        truth,
        choice,
        predictions,
        scores,
        fixed_by_metric,
        reselected,
        resampled_choices,
        get_predictions,
    )


def select_best_system(
    assessments: Sequence[Assessment], metric_name: str
) -> tuple[int, Assessment]:
    """Return the index of the best system as selected, and its assessment.

    The assessment is corrected for the selection over all candidates of all systems.
    """
    eligible = [index for index, system in enumerate(assessments) if metric_name in system.scores]
    if not eligible:
        return 0, assessments[0]
    systems = [assessments[index] for index in eligible]
    sign = systems[0].truth.target.metrics[metric_name].sign
    values = sign * np.array([system.scores[metric_name].value for system in systems])
    best_index = eligible[argsort_descending(values)[0]]
    best, reselected = assessments[best_index], {}
    in_bag_values = np.array([system.reselected[metric_name].in_bag for system in systems]).T
    winners = argsort_descending(in_bag_values)[:, 0]
    for name, fallback in best.reselected.items():
        stacked = np.array([system.reselected.get(name, fallback) for system in systems])
        in_bag, out_of_bag = stacked[winners, :, np.arange(len(winners))].T
        is_undefined = np.isnan(stacked[:, 1]).any(axis=0)
        reselected[name] = BootstrapScores(in_bag, np.where(is_undefined, np.nan, out_of_bag))
    return best_index, replace(best, reselected=reselected)


def compare_systems(
    first: Assessment, second: Assessment, metric_name: str, comparison_count: int = 1
) -> Difference:
    """Return the advantage of `first`, with an interval corrected for the number of comparisons."""
    truth = first.truth
    metric = truth.target.metrics[metric_name]
    first_estimate, second_estimate = first.estimates[metric_name], second.estimates[metric_name]
    lead = metric.sign * (first_estimate.value - second_estimate.value)
    if truth.group_count == 1:
        return Difference(lead, None, None)
    a, b = first.scores[metric_name], second.scores[metric_name]
    paired = Score(a.value - b.value, a.by_row - b.by_row, a.by_group - b.by_group)
    half_width = metric.scale * compute_half_width(
        paired, metric.get_strata(truth), metric.is_percent, comparison_count
    )
    low = metric.sign * (first_estimate.value - second_estimate.as_selected) - half_width
    high = metric.sign * (first_estimate.as_selected - second_estimate.value) + half_width
    limit = float(metric.scale * (metric.bounds[1] - metric.bounds[0]))
    return Difference(lead, max(low, -limit), min(high, limit))


def beats_chance(assessment: Assessment, metric_name: str) -> bool:
    """Return whether the system is significantly better than ignoring the audio.

    To test whether any system of a study is, pass the assessment from `select_best_system`.
    """
    truth, estimate = assessment.truth, assessment.estimates.get(metric_name)
    if not estimate or estimate.low is None or estimate.high is None:
        return False
    metric, chance = truth.target.metrics[metric_name], truth.compute_chance(metric_name)
    worse_end = 0 if metric.sign > 0 else 1
    if metric.sign * ((estimate.low, estimate.high)[worse_end] - chance) > TOLERANCE:
        return True
    # The interval allows for groups that are right or wrong as a whole. Guessing cannot do that
    # where labels vary within groups, so there a t-test over the groups is enough.
    first_rows = np.unique(truth.groups, return_index=True)[1]
    is_like_first = truth.target.match_labels(truth.labels, truth.labels[first_rows[truth.groups]])
    if np.isin(truth.groups, truth.groups[~is_like_first]).mean() < MIN_MIXED_FRACTION:
        return False
    score, strata = assessment.scores[metric_name], metric.get_strata(truth)
    lead = score._replace(value=metric.sign * (score.value - chance / metric.scale))
    plain, widened = (
        metric.compute_interval(score, strata, margin)[worse_end]
        for margin in (0, truth.grouping_margin)
    )
    bias = inflate_optimism(assessment.compute_optimism(metric_name), strata) + score.bias
    half_width = compute_half_width(lead, strata, metric.is_percent, 1)
    return bool(lead.value - bias - abs(plain - widened) > half_width + TOLERANCE)
