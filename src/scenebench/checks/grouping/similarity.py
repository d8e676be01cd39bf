"""Similarity of clips in what stays constant within a recording: room, microphone and voice.

`strata` are the clips' class indices, and `groups` are the sets already known to belong together.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import eigh
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

SHRINKAGE = 0.1
MIN_DIMENSIONS, MAX_DIMENSIONS = 16, 64
SAMPLE_SIZE = 20_000  # clips from which a covariance is estimated
BLOCK_SIZE = 1500  # groups that are clustered at once, which bounds time and memory
FALSE_MATCH_RATE = 0.001  # the fraction of pairs from different classes above the threshold
FALLBACK_THRESHOLD = 0.8  # the minimum threshold where such pairs are too few to estimate one
SMALL_CLUSTER_COUNT = 5  # fewer clusters need the higher silhouette
MIN_SILHOUETTE, MIN_SILHOUETTE_FOR_SMALL_COUNT = 0.3, 0.5
NEAR_BEST_FRACTION = 0.95  # of the best silhouette
MIN_SILHOUETTE_GAP = 0.15  # above the silhouette of unclustered data with the same covariance


class BandStatistics(NamedTuple):
    """Any per-clip spectral statistics serve, so these can come from precomputed features."""

    levels: np.ndarray  # (clips, values) in dB
    within_clip_covariance: np.ndarray  # (values, values)
    is_audible: np.ndarray  # (clips,)


def compute_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean row of `values` for each index in `groups`, from 0."""
    weights = (1 / np.bincount(groups)[groups]).astype(np.float32)
    return csr_array((weights, (groups, np.arange(len(groups))))) @ values


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to unit length, so that their dot product is the cosine similarity."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def get_group_strata(groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return the stratum of each group's first clip."""
    return strata[np.unique(groups, return_index=True)[1]]


def compute_embeddings(statistics: BandStatistics, strata: np.ndarray) -> np.ndarray:
    """Return (clips, dimensions): levels minus the class mean, whitened within clips.

    Only directions that vary more between clips than within them are kept. Silent clips get zeros.
    """
    rows = np.flatnonzero(statistics.is_audible)
    sample = np.random.default_rng(0).permutation(rows)[:SAMPLE_SIZE]
    levels = statistics.levels[sample].astype(np.float32)
    levels -= compute_group_means(levels, strata[sample])[strata[sample]]
    covariance = statistics.within_clip_covariance
    isotropic = np.eye(len(covariance)) * (covariance.diagonal().mean() + 0.01)
    shrunk_covariance = (1 - SHRINKAGE) * covariance + SHRINKAGE * isotropic
    variance_ratios, directions = eigh(levels.T @ levels / len(levels), shrunk_covariance)
    dimensions = np.clip((variance_ratios > 1).sum(), MIN_DIMENSIONS, MAX_DIMENSIONS)
    directions = directions[:, ::-1][:, : min(dimensions, len(rows) // 3)].astype(np.float32)
    blocks = np.array_split(rows, len(rows) // SAMPLE_SIZE + 1)
    projected = np.concatenate([statistics.levels[block] @ directions for block in blocks])
    embeddings = np.zeros((len(strata), directions.shape[1]), np.float32)
    embeddings[rows] = projected - compute_group_means(projected, strata[rows])[strata[rows]]
    return embeddings


def _link_by_cosine(unit_vectors: np.ndarray) -> np.ndarray:
    distances = np.maximum(1 - unit_vectors @ unit_vectors.T, 0)
    return linkage(squareform(distances, checks=False), "average")


def cluster_within_classes(
    embeddings: np.ndarray, strata: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Merge the groups of a class that are more similar than groups of different classes."""
    vectors = normalize_rows(embeddings / (embeddings.std(axis=0) + 1e-9))
    initial_count = groups.max() + 1
    # The second round compares the clusters of the first, whose means are less noisy. The more
    # the first round merged, the likelier a further match is to be real.
    for _ in range(2):
        means = normalize_rows(compute_group_means(vectors, groups))
        group_strata = get_group_strata(groups, strata)
        false_match_rate = FALSE_MATCH_RATE * min(initial_count / len(means), 10)
        threshold = _estimate_threshold(means, group_strata, false_match_rate)
        clusters = np.arange(len(means))
        for stratum in np.unique(group_strata):
            members = np.flatnonzero((group_strata == stratum) & means.any(axis=1))
            for block in _split_into_blocks(means, members):
                indices = fcluster(_link_by_cosine(means[block]), 1 - threshold, "distance") - 1
                clusters[block] = block[np.unique(indices, return_index=True)[1]][indices]
        groups = np.unique(clusters, return_inverse=True)[1][groups]
    return groups


def _estimate_threshold(means: np.ndarray, strata: np.ndarray, false_match_rate: float) -> float:
    """Return the similarity that `false_match_rate` of the pairs from different classes exceed."""
    sample = np.random.default_rng(0).permutation(len(means))[:BLOCK_SIZE]
    similarities = (means[sample] @ means[sample].T)[strata[sample, None] < strata[sample]]
    if len(similarities) * false_match_rate < 1:
        return similarities.max(initial=FALLBACK_THRESHOLD)
    return np.quantile(similarities, 1 - false_match_rate)


def _split_into_blocks(means: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Return blocks of 2 to BLOCK_SIZE `rows`, by bisecting along the first principal axis."""
    if len(rows) <= BLOCK_SIZE:
        return [rows] if len(rows) > 1 else []
    order = np.argsort(means[rows] @ np.linalg.eigh(np.cov(means[rows].T))[1][:, -1])
    halves = np.array_split(rows[order], 2)
    return [block for half in halves for block in _split_into_blocks(means, half)]


def cluster_across_classes(
    embeddings: np.ndarray, strata: np.ndarray, groups: np.ndarray
) -> np.ndarray | None:
    """Return keys of clusters that span the classes, such as speakers, if any are distinct."""
    rng, means = np.random.default_rng(0), compute_group_means(embeddings, groups)
    audible = np.flatnonzero(means.any(axis=1))
    sample = rng.permutation(audible)[:BLOCK_SIZE]
    if len(sample) < 4 * SMALL_CLUSTER_COUNT:
        return None
    counts = np.unique(np.geomspace(3, max(3, len(sample) // 3), 40).round().astype(int))
    # Low-dimensional data has a high silhouette even without clusters. A random rotation of the
    # rows removes the clusters and keeps the covariance, which gives the reference.
    sample_strata, reference = get_group_strata(groups, strata)[sample], means[sample]
    for stratum in np.unique(sample_strata):
        rows = np.flatnonzero(sample_strata == stratum)
        rotation = np.linalg.qr(rng.standard_normal((len(rows), len(rows))))[0]
        reference[rows] = rotation @ reference[rows]
    vectors = normalize_rows(means[sample])
    silhouettes, assignments = _compute_silhouettes(vectors, counts)
    reference_silhouettes, _ = _compute_silhouettes(normalize_rows(reference), counts)
    counts = np.array([assignment.max() + 1 for assignment in assignments])
    is_small_count = counts < SMALL_CLUSTER_COUNT
    is_distinct = (
        (silhouettes >= np.where(is_small_count, MIN_SILHOUETTE_FOR_SMALL_COUNT, MIN_SILHOUETTE))
        & (silhouettes - reference_silhouettes >= MIN_SILHOUETTE_GAP)
        & (counts > 2)
    )
    if not is_distinct.any():
        return None
    best = np.argmax(np.where(is_distinct, silhouettes, 0))
    if SMALL_CLUSTER_COUNT < counts[best] <= 3 * SMALL_CLUSTER_COUNT:
        # Prefer fewer clusters: separating one speaker's sessions leaks, and merging two does not.
        is_near_best = silhouettes >= NEAR_BEST_FRACTION * silhouettes[best]
        best = np.argmax(is_distinct & ~is_small_count & is_near_best)
    centroids = normalize_rows(compute_group_means(vectors, assignments[best]))
    clusters = np.arange(len(means)) + len(centroids)
    for block in np.array_split(audible, len(audible) // SAMPLE_SIZE + 1):
        clusters[block] = (means[block] @ centroids.T).argmax(axis=1)
    return clusters[groups]


def _compute_silhouettes(
    vectors: np.ndarray, cluster_counts: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the mean cosine silhouette and the cluster assignment for each cluster count.

    Outliers join the nearest cluster, so an assignment may have fewer clusters than requested.
    """
    tree, silhouettes, assignments, rows = _link_by_cosine(vectors), [], [], np.arange(len(vectors))
    for cluster_count in cluster_counts:
        clusters = fcluster(tree, cluster_count, "maxclust") - 1
        sizes = np.bincount(clusters)
        centroids = normalize_rows(compute_group_means(vectors, clusters))
        centroids = centroids[sizes >= max(2, 0.1 * sizes.mean())]
        clusters = np.unique((vectors @ centroids.T).argmax(axis=1), return_inverse=True)[1]
        # The mean cosine distance to a cluster needs only its mean, and no pairwise distances.
        distances = 1 - vectors @ compute_group_means(vectors, clusters).T
        sizes = np.bincount(clusters)[clusters]
        inner = distances[rows, clusters] * sizes / np.maximum(sizes - 1, 1)
        distances[rows, clusters] = 2
        outer = distances.min(axis=1)
        scores = (outer - inner) / (np.maximum(outer, inner) + 1e-9)
        silhouettes.append(np.where(sizes > 1, scores, 0).mean())
        assignments.append(clusters)
    return np.array(silhouettes), assignments
