"""Metrics for any number of labels per clip: means over the classes that have positives."""

from weakref import WeakKeyDictionary

import numpy as np

from scenebench.targets.metrics.influence import Score, Strata
from scenebench.targets.metrics.metric import LabelledRows, Metric, PredictionArrays
from scenebench.targets.metrics.ranking import ClassRanking

# A group also moves the thresholds that decide the other groups. In simulations, that adds about
# a tenth to the standard error of F1.
THRESHOLD_ERROR_FACTOR = 1.1

# Both ranking metrics come from one sort per class, which dominates the scoring time.
_ranking_cache: WeakKeyDictionary[PredictionArrays, tuple[LabelledRows, dict[str, Score]]]
_ranking_cache = WeakKeyDictionary()


def _get_ranking_scores(truth: LabelledRows, predictions: PredictionArrays) -> dict[str, Score]:
    if predictions.probabilities is None or not len(truth.prevalences):
        return {}
    if predictions not in _ranking_cache or _ranking_cache[predictions][0] is not truth:
        scores = _compute_ranking_scores(truth.by_class, predictions.probabilities)
        _ranking_cache[predictions] = truth, scores
    return _ranking_cache[predictions][1]


def _compute_ranking_scores(strata: Strata, probabilities: np.ndarray) -> dict[str, Score]:
    """Return `map` and `macro_auroc` for (seeds, rows, classes) probabilities.

    The entries of `strata` must be sorted by class.
    """
    seed_count, row_count, class_count = probabilities.shape
    # The first axis is the metric: average precision, then ROC area.
    terms = np.zeros((2, class_count))
    as_positive, as_negative = np.zeros((2, len(strata.rows))), np.zeros((2, row_count))
    offsets, debiased_precisions = strata.strata.searchsorted(np.arange(class_count + 1)), []
    for label in range(class_count):
        entries = slice(offsets[label], offsets[label + 1])
        if not len(positives := strata.rows[entries]):
            terms[:, label] = np.nan
            continue
        for column in probabilities[:, :, label]:
            ranking = ClassRanking(column, positives)
            debiased_precisions.append(ranking.compute_debiased_precision(strata.groups[positives]))
            for index, term in enumerate(
                [ranking.compute_average_precision(), ranking.compute_roc_area()]
            ):
                influences = np.empty(row_count)
                influences[ranking.order] = term.as_negative
                influences[positives] = 0
                terms[index, label] += term.value
                as_positive[index, entries] += term.of_positives
                as_negative[index] += influences
    for total in (terms, as_positive, as_negative):
        total /= seed_count
    precision = strata.average_terms(terms[0], as_positive[0], as_negative[0])
    bias = max(precision.value - float(np.mean(debiased_precisions)), 0)
    scores = {"map": precision._replace(bias=bias)}
    if not np.isnan(terms[1]).all():
        scores["macro_auroc"] = strata.average_terms(terms[1], as_positive[1], as_negative[1])
    return scores


def _compute_macro_f1(truth: LabelledRows, predictions: PredictionArrays) -> Score | None:
    """The confusion counts are averaged over the seeds."""
    if not len(truth.prevalences):
        return None
    strata, decisions = truth.by_class, predictions.decisions
    seed_count, row_count, class_count = decisions.shape
    labels, hits = strata.strata, decisions[:, strata.rows, strata.strata].mean(axis=0)
    positive_counts = np.bincount(labels, minlength=class_count)
    denominators = np.maximum(positive_counts + decisions.sum(axis=(0, 1)) / seed_count, 1)
    f1 = 2 * np.bincount(labels, hits, class_count) / denominators
    within_class = (2 * hits - f1[labels] * (1 + hits)) / denominators[labels]
    class_costs = f1 / denominators
    false_positive_costs = np.einsum("src,c->r", decisions, class_costs) / seed_count
    false_positive_costs -= np.bincount(strata.rows, hits * class_costs[labels], row_count)
    score = strata.average_terms(
        np.where(positive_counts, f1, np.nan), within_class, -false_positive_costs
    )
    return score._replace(by_group=THRESHOLD_ERROR_FACTOR * score.by_group)


METRICS = (
    Metric(
        "map",
        "mean average precision",
        lambda truth, predictions: _get_ranking_scores(truth, predictions).get("map"),
        lambda truth: truth.prevalences.mean(),
        needs_probabilities=True,
    ),
    Metric(
        "macro_auroc",
        "macro ROC area",
        lambda truth, predictions: _get_ranking_scores(truth, predictions).get("macro_auroc"),
        lambda _: 0.5,
        needs_probabilities=True,
    ),
    # Chance: predict every class for every row.
    Metric(
        "macro_f1",
        "macro F1",
        _compute_macro_f1,
        lambda truth: np.mean(2 * truth.prevalences / (1 + truth.prevalences)),
    ),
)
