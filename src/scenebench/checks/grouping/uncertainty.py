"""The fraction of a score that undetected groups may account for.

Audio alone cannot tell how coarse the true groups are. So the probe classifier is also scored with
clusters held out that are deliberately too coarse, and its loss widens the confidence intervals.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from scenebench.checks.grouping import similarity
from scenebench.checks.probe import ProbeClassifier
from scenebench.splitting.folds import assign_roles, count_folds
from scenebench.splitting.groups import merge_keys
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import DEFAULT_FOLD_COUNT, SplitOptions

MAX_CLUSTER_COUNT = 10
GROUPS_PER_CLUSTER = 3  # at least, unless that leaves fewer than the minimum cluster count
MIN_CLUSTERS_PER_CLASS = 3
# Clusters within a class overstate the loss: they leave the similar clips of the other classes in
# training, which then attract the test clips.
WITHIN_CLASS_WEIGHT = 0.5


def estimate_grouping_margin(
    statistics: similarity.BandStatistics, labels: ClipLabels, groups: np.ndarray, roles: np.ndarray
) -> float:
    """Return the probe's relative loss, from 0 to 1, between `roles` and coarse clusters.

    Clusters across the classes stand for groups such as speakers, and clusters within each class
    for groups such as the artists of a genre. The larger loss counts.
    """
    probe = ProbeClassifier(statistics.levels, labels.strata, groups)
    embeddings = similarity.compute_embeddings(statistics, labels.strata)
    vectors = similarity.normalize_rows(similarity.compute_group_means(embeddings, groups))
    # Only the groups in the probe's sample are clustered, which bounds time and memory.
    sampled = np.unique(groups[probe.rows])
    sampled_strata = similarity.get_group_strata(groups, labels.strata)[sampled]
    by_stratum = [sampled[sampled_strata == stratum] for stratum in np.unique(sampled_strata)]
    options, margin = SplitOptions(), 0.0
    for pools, min_count, weight in (
        ([sampled], DEFAULT_FOLD_COUNT, 1.0),
        (by_stratum, MIN_CLUSTERS_PER_CLASS, WITHIN_CLASS_WEIGHT),
    ):
        clusters = _cluster_pools(vectors, pools, min_count)
        coarse_groups = merge_keys([groups, clusters[groups]])
        if coarse_groups.max() == groups.max() or not count_folds(coarse_groups, labels, options):
            continue
        if comparison := probe.compare_splits(roles, assign_roles(coarse_groups, labels, options)):
            margin = max(margin, weight * comparison.relative_drop)
    return float(margin)


def _cluster_pools(vectors: np.ndarray, pools: list[np.ndarray], min_count: int) -> np.ndarray:
    """Return Ward cluster keys for the rows of `vectors`, separately in each pool of rows."""
    keys = np.full(len(vectors), -1)
    for rows in pools:
        if len(rows) > min_count:
            count = np.clip(len(rows) // GROUPS_PER_CLUSTER, min_count, MAX_CLUSTER_COUNT)
            keys[rows] = keys.max() + fcluster(linkage(vectors[rows], "ward"), count, "maxclust")
    return keys
