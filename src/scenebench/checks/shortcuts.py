"""Shortcuts: properties of the file format that predict the class."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.base.markers import unkeyed
from scenebench.checks.findings import Finding
from scenebench.checks.probe import compute_balanced_accuracy
from scenebench.data.splits import TEST, TRAIN
from scenebench.targets.contract import Target
from scenebench.targets.single import SINGLE

# Resamplers differ near the Nyquist frequency, so the top of the band reveals a file's origin.
SAFE_BANDWIDTH_FRACTION = 0.8
MIN_FRACTION_DIFFERENCE = 0.2
SIGNIFICANCE_LEVEL = 0.01
QUANTILE_BIN_COUNT = 10  # for duration and padding


class Shortcut(NamedTuple):
    score: float  # balanced accuracy in percent
    finding: Finding


def find_common_rate(clips: pd.DataFrame, target: Target = SINGLE) -> int | None:
    """Return a sample rate that hides the files' rates, or None if the class is unrelated to them.

    `clips` needs the columns `filename`, `recording`, `label` and `rate`.
    """
    clips = clips[clips.rate > 0]
    if clips.rate.nunique() < 2:
        return None
    clips = clips.assign(label=target.categorize_cells(clips.label.tolist()))
    source = clips.recording.where(clips.recording != "", clips.filename)
    cases = clips[["label", "rate"]].assign(source=source).drop_duplicates()
    cases = cases.assign(label=cases.label.str.split("\n")).explode("label").drop_duplicates()
    # (classes, rates): the number of sources at that rate or below.
    cumulative = pd.crosstab(cases.label.to_numpy(), cases.rate.to_numpy()).cumsum(axis=1)
    sizes = cumulative.iloc[:, -1].to_numpy()
    other_sizes = sizes.sum() - sizes
    rates = [rate for rate in cumulative.columns[:-1] if rate <= clips.rate.mode().max()]
    for rate in rates:
        counts = cumulative[rate].to_numpy()
        other_counts = counts.sum() - counts
        differences = counts / sizes - other_counts / np.maximum(other_sizes, 1)
        # (classes, 2, 2): this class or another, by at most `rate` or above it.
        tables = np.array([[counts, sizes - counts], [other_counts, other_sizes - other_counts]]).T
        for table in tables[np.abs(differences) >= MIN_FRACTION_DIFFERENCE]:
            from scipy.stats import fisher_exact

            p_value = min(fisher_exact(table, side).pvalue for side in ("less", "greater"))
            if p_value * len(sizes) * len(rates) < SIGNIFICANCE_LEVEL:
                return int(rate * SAFE_BANDWIDTH_FRACTION)
    return None


@unkeyed
def report_bandwidth(clips: pd.DataFrame, sample_rate: int) -> Finding:
    message = (
        f"The files' sample rates depend on their classes, so only the sound below"
        f" {sample_rate // 2:,} Hz was used. Set `sample_rate` to override."
    )
    rows = clips.index[clips.rate * SAFE_BANDWIDTH_FRACTION < sample_rate + 1].tolist()
    action = f"Every file is first resampled to {sample_rate:,} Hz."
    return Finding("bandwidth", "caveat", message, rows, action=action)


def _assign_quantile_bins(values: pd.Series) -> np.ndarray:
    values = values.round(2)
    quantiles = np.linspace(0, 1, QUANTILE_BIN_COUNT + 1)
    edges = np.unique(np.quantile(values, quantiles, method="lower"))
    # A value that many clips share, such as no padding, gets a bin to itself.
    frequent = edges[[(values == edge).mean() > 1 / QUANTILE_BIN_COUNT for edge in edges]]
    return edges.searchsorted(values) + frequent.searchsorted(values, "right")


def _encode_format_features(clips: pd.DataFrame, is_rate_hidden: bool) -> dict[str, np.ndarray]:
    """Return (clips,) category indices for each property of the format that varies."""
    columns = {
        "sample rate": "rate",
        "codec": "codec",
        "bit depth": "bit_depth",
        "channels": "channels",
    }
    if is_rate_hidden:
        del columns["sample rate"]
    features = {
        name: pd.factorize(clips[column])[0] for name, column in columns.items() if column in clips
    }
    features["duration"] = _assign_quantile_bins(clips.seconds)
    features["padding"] = _assign_quantile_bins(clips.zeros)
    return {name: values for name, values in features.items() if np.ptp(values)}


def _score_naive_bayes(features: list[np.ndarray], labels: np.ndarray, roles: np.ndarray) -> float:
    """Return the balanced accuracy of categorical naive Bayes with equal priors."""
    class_count, outcomes, test_labels = labels.max() + 1, [], []
    # Classify each distinct combination of categories once.
    combinations = np.zeros(len(labels), int)
    for feature in features:
        combinations = pd.factorize(combinations * (feature.max() + 1) + feature)[0]
    examples = np.unique(combinations, return_index=True)[1]
    for row in roles:
        is_training, is_test = row == TRAIN, row == TEST
        log_likelihoods = np.zeros((len(examples), class_count))
        for feature in features:
            cells = feature[is_training] * class_count + labels[is_training]
            counts = np.bincount(cells, minlength=(feature.max() + 1) * class_count)
            counts = counts.reshape(-1, class_count)
            counts = counts + (counts.sum(axis=1, keepdims=True) + 1) / (is_training.sum() + 1)
            log_likelihoods += np.log(counts / counts.sum(axis=0))[feature[examples]]
        outcomes.append(log_likelihoods.argmax(axis=1)[combinations[is_test]] == labels[is_test])
        test_labels.append(labels[is_test])
    return compute_balanced_accuracy(np.concatenate(outcomes), np.concatenate(test_labels))


def find_shortcut(
    clips: pd.DataFrame,
    strata: np.ndarray,
    groups: np.ndarray,
    roles: np.ndarray,
    is_rate_hidden: bool,
    stratum_noun: str = "class",
) -> Shortcut | None:
    """Return the score of a classifier on the format alone, if it clearly exceeds chance."""
    features, is_tested = _encode_format_features(clips, is_rate_hidden), (roles == TEST).any(0)
    # Clips of one group and one format are a single observation.
    cases = pd.DataFrame(features | {"label": strata, "group": groups})[is_tested].drop_duplicates()
    sizes = cases.label.value_counts().to_numpy()
    if not features or len(sizes) < 2:
        return None
    chance = 100 / len(sizes)
    standard_error = math.sqrt(chance * (100 - chance) * (1 / sizes).sum()) / len(sizes)
    threshold = chance + max(5, 3 * standard_error)
    if (score := _score_naive_bayes(list(features.values()), strata, roles)) < threshold:
        return None
    scores = {name: _score_naive_bayes([codes], strata, roles) for name, codes in features.items()}
    predictive = [name for name in scores if scores[name] >= min(threshold, max(scores.values()))]
    message = (
        f"The files' {' and '.join(predictive)} can predict the {stratum_noun}: without the"
        f" sound, a classifier reaches {score:.0f} % balanced accuracy, where chance is"
        f" {chance:.0f} %."
    )
    action = "The audio is unchanged, and this caveat accompanies every score."
    return Shortcut(score, Finding("shortcut", "caveat", message, action=action))
