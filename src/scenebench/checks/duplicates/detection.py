"""Detection of exact duplicates by hash, and of altered duplicates by fingerprint."""

import os
from collections import Counter, deque
from collections.abc import Callable
from itertools import chain

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from scenebench.base.parallel import map_in_processes
from scenebench.checks.duplicates import fingerprint
from scenebench.checks.duplicates.fingerprint import DuplicateCandidate
from scenebench.checks.screened_dataset import ScreenedDataset
from scenebench.data import audio
from scenebench.data.clips import Clip, decode_clips, split_into_tasks
from scenebench.splitting.groups import find_components

EXCERPT_SECONDS = 2.0
BATCH_SIZE = 1000  # pairs of excerpts in memory
MIN_COHERENCE = 0.4  # different takes of one word reach 0.2
# Added noise lowers the coherence of a duplicate, but leaves it many votes.
STRONG_MATCH_VOTES, STRONG_MATCH_MIN_COHERENCE = 50, 0.25
MAX_FAILURES = 2  # rejected candidates per clip, which are tried by descending votes


def find_exact_duplicates(clips: pd.DataFrame) -> np.ndarray:
    """Return (n, 2) pairs: the first clip with a `clip_hash`, and each later clip with the same."""
    rows = clips.index.to_series()[clips.clip_hash != ""]
    pairs = np.c_[rows.groupby(clips.clip_hash).transform("first"), rows].astype(int)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def find_altered_duplicates(
    datasets: list[ScreenedDataset], groups: np.ndarray, channel: audio.Channel
) -> np.ndarray:
    """Return (n, 2) pairs of clips in different `groups` that span each set of duplicates.

    Clip indices run through all `datasets`.
    """
    if not any(dataset.has_audio for dataset in datasets):
        return np.empty((0, 2), int)
    clips = [
        Clip(os.path.join(dataset.root, name), start, start + seconds, "")
        for dataset in datasets
        for name, start, seconds in zip(
            dataset.clips.filename,
            dataset.clips.start.fillna(0),
            dataset.clips.seconds,
            strict=True,
        )
    ]
    duplicate_sets, failures, pairs = DisjointSet(range(len(clips))), Counter[int](), []
    pending = deque(map(DuplicateCandidate._make, _find_candidates(datasets, groups).tolist()))

    def needs_comparison(first: int, second: int) -> bool:
        is_exhausted = max(failures[first], failures[second]) >= MAX_FAILURES
        return not (is_exhausted or duplicate_sets.connected(first, second))

    while batch := _pop_batch(pending, needs_comparison):
        spans = [span for candidate in batch for span in _locate_match(candidate, clips)]
        excerpts = _read_excerpts(spans, channel)
        coherences = map(fingerprint.compute_phase_coherence, excerpts[::2], excerpts[1::2])
        for (first, second, *_, votes), coherence in zip(batch, coherences, strict=True):
            is_strong_match = votes >= STRONG_MATCH_VOTES
            if coherence < (STRONG_MATCH_MIN_COHERENCE if is_strong_match else MIN_COHERENCE):
                failures.update([first, second])
            elif duplicate_sets.merge(first, second):
                pairs.append([first, second])
    return np.array(sorted(pairs), int).reshape(-1, 2)


def compute_duplicate_keys(
    pairs: np.ndarray, required_pairs: np.ndarray, clip_count: int
) -> np.ndarray:
    """Return a key for each component of `pairs` that has one of `required_pairs`, else -1."""
    components = find_components(pairs, clip_count)
    return np.where(np.isin(components, components[required_pairs]), components, -1)


def _pop_batch(
    pending: deque[DuplicateCandidate], needs_comparison: Callable[[int, int], bool]
) -> list[DuplicateCandidate]:
    """Pop candidates that each add a clip to the batch. Their results may settle the others."""
    batch: list[DuplicateCandidate] = []
    deferred: list[DuplicateCandidate] = []
    seen = set[int]()
    while pending and len(batch) < BATCH_SIZE:
        first, second, *_ = candidate = pending.popleft()
        if needs_comparison(first, second):
            (deferred if first in seen and second in seen else batch).append(candidate)
            seen.update((first, second))
    pending.extendleft(reversed(deferred))
    return batch


def _locate_match(candidate: DuplicateCandidate, clips: list[Clip]) -> tuple[Clip, Clip]:
    """Return the matching excerpt of each of the two clips."""
    first, second = clips[candidate.first], clips[candidate.second]
    middle, offset = (
        frames * fingerprint.HOP_LENGTH / fingerprint.SAMPLE_RATE
        for frames in (candidate.frame, candidate.offset)
    )
    overlap_end = min(first.end - first.start, second.end - second.start + offset)
    start = max(0, offset, min(middle - EXCERPT_SECONDS / 2, overlap_end - EXCERPT_SECONDS))
    end = min(start + EXCERPT_SECONDS, overlap_end)
    return (
        first._replace(start=first.start + start, end=first.start + end),
        second._replace(start=second.start + (start - offset), end=second.start + (end - offset)),
    )


def _read_excerpts(spans: list[Clip], channel: audio.Channel) -> list[np.ndarray]:
    """Decode each file in one pass, since seeking in a compressed file can be slow."""

    def read_chunk(indices: np.ndarray) -> list[np.ndarray]:
        # An empty overlap gives an AudioError.
        return [
            np.zeros(1, np.float32)
            if isinstance(signal, audio.AudioError)
            else audio.resample(*signal, fingerprint.SAMPLE_RATE)
            for signal in decode_clips("", [spans[index] for index in indices], channel)
        ]

    order = np.array(sorted(range(len(spans)), key=spans.__getitem__))
    tasks = split_into_tasks([spans[index] for index in order])
    excerpts = list(chain(*map_in_processes(read_chunk, [order[task] for task in tasks])))
    return [excerpts[index] for index in np.argsort(order)]


def _find_candidates(datasets: list[ScreenedDataset], groups: np.ndarray) -> np.ndarray:
    first_rows = np.cumsum([0, *(len(dataset.clips) for dataset in datasets)])
    bins = np.arange(256, dtype="u1")
    shards = [
        (first_row + rows, screening.landmarks, screening.landmarks["bin"].searchsorted(bins))
        for first_row, dataset in zip(first_rows, datasets, strict=False)
        for rows, screening in dataset.list_shards()
    ]

    def load_bin(bin_index: int) -> np.ndarray:
        parts = []
        for rows, landmarks, bin_starts in shards:
            part = landmarks[bin_starts[bin_index] : bin_starts[bin_index + 1]].copy()
            part["clip"] = rows[part["clip"]]
            parts.append(part)
        return np.concatenate(parts)

    candidates = fingerprint.find_candidates(load_bin, groups)
    landmark_counts = np.zeros(len(groups), int)
    for rows, landmarks, _ in shards:
        landmark_counts[rows] = np.bincount(landmarks["clip"], minlength=len(rows))
    # Clips with more landmarks have more chance matches, so they need more votes.
    counts = np.minimum(landmark_counts[candidates["first"]], landmark_counts[candidates["second"]])
    return candidates[candidates["votes"] >= np.minimum(3 + counts / 40, 2 * fingerprint.MIN_VOTES)]
