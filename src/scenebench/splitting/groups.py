"""Groups: sets of clips that must stay on one side of every split.

A key array has one integer per clip. Clips with equal keys belong together, and -1 means no key.
A group array is a key array that numbers all clips consecutively from 0.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scenebench.data.readers.cells import compute_recording_key

TIME_TOLERANCE_SECONDS = 1e-6


def factorize_keys(values: pd.Series) -> np.ndarray:
    """Return the key array of string `values`, in which '' means no key."""
    return pd.factorize(values.where(values != ""))[0]


def compute_group_keys(clips: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return a key array for each known relation between clips."""
    files = clips.file_hash.where(clips.file_hash != "", clips.filename)
    spans = pd.DataFrame(
        {"file": files, "start": clips.start.fillna(0), "end": clips.end.fillna(np.inf)}
    ).sort_values(["file", "start"])
    previous_end = spans.groupby("file").end.cummax().groupby(spans.file).shift()
    overlaps_previous = spans.start < previous_end - TIME_TOLERANCE_SECONDS
    return {
        "recording": factorize_keys(clips.recording.map(cache(compute_recording_key))),
        "samples": factorize_keys(clips.clip_hash),
        "overlap": (~overlaps_previous).cumsum().sort_index().to_numpy(),
        # A file is one group, unless all of its clips name their recording.
        "file": factorize_keys(files.where(files.isin(files[clips.recording == ""]), "")),
    }


def merge_keys(key_arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Return the groups that result from joining the clips that share a key in any array."""
    edges = []
    for keys in key_arrays:
        keyed_clips = np.flatnonzero(keys >= 0)
        _, first, inverse = np.unique(keys[keyed_clips], return_index=True, return_inverse=True)
        edges.append([keyed_clips, keyed_clips[first][inverse]])
    return find_components(np.concatenate(edges, axis=1).T, len(keys))


def find_components(pairs: np.ndarray, clip_count: int) -> np.ndarray:
    """Return the connected components of the graph with the (n, 2) edges `pairs`, as groups."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (clip_count, clip_count))
    return connected_components(graph, directed=False)[1].astype(int)


def list_members(keys: np.ndarray) -> list[np.ndarray]:
    """Return the clip indices for each key, in ascending order of key."""
    keyed_clips = np.flatnonzero(keys >= 0)
    indices_by_key = pd.Series(keyed_clips).groupby(keys[keyed_clips]).indices
    return [keyed_clips[indices] for indices in indices_by_key.values()]


def count_groups_per_stratum(groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    counts = coo_array((np.ones(len(groups)), (groups, strata))).tocsr()
    return np.bincount(counts.indices, minlength=counts.shape[1])
