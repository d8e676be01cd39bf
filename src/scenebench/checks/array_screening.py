"""What the audit can check of precomputed features, when there is no audio."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from scenebench.base.markers import unkeyed
from scenebench.checks.duplicates import fingerprint
from scenebench.checks.findings import Finding
from scenebench.checks.screened_dataset import ScreenedDataset
from scenebench.checks.screening import Screening
from scenebench.data.precomputed.arrays import hash_array
from scenebench.data.precomputed.clip import PrecomputedClip
from scenebench.splitting.groups import factorize_keys, merge_keys

MIN_INTEGER_VALUES = 16


def screen_arrays(clips: Iterable[PrecomputedClip], file_digests: Sequence[str]) -> Screening:
    """Hash each clip's frames. `file_digests` covers each clip's whole arrays."""
    clip_hashes = [_hash_clip(clip) for clip in clips]
    clip_count = len(clip_hashes)
    no_bands = np.zeros((clip_count, 0), np.float16)
    return Screening(
        error=[""] * clip_count,
        clip_hash=clip_hashes,
        file_hash=[
            clip_hash and digest
            for clip_hash, digest in zip(clip_hashes, file_digests, strict=True)
        ],
        zeros=np.zeros(clip_count, np.float32),
        clipped=np.zeros(clip_count, np.float32),
        energy_above=no_bands,
        levels=no_bands,
        within_clip_scatter=np.zeros((0, 0)),
        landmarks=np.empty(0, fingerprint.LANDMARK),
    )


def _hash_clip(clip: PrecomputedClip) -> str:
    """Return the hash of each feature set, joined by commas, or '' if none has one."""
    hashes = [_hash_frames(array.frames) for array in clip.arrays.values()]
    return ",".join(hashes) if any(hashes) else ""


def _hash_frames(frames: np.ndarray) -> str:
    """Return '' where different clips can be equal: silence is constant, and counts repeat."""
    is_constant = not np.ptp(frames, axis=0 if len(frames) > 1 else None).any()
    is_few_counts = frames.size < MIN_INTEGER_VALUES and not (frames % 1).any()
    return "" if is_constant or is_few_counts else hash_array(frames)


def link_identical_arrays(datasets: Sequence[ScreenedDataset]) -> list[ScreenedDataset]:
    """Give one `clip_hash` to all clips that are identical in any one feature set."""
    hashes = pd.Series(
        [value for data in datasets for shard in data.screenings for value in shard.clip_hash]
    )
    columns = hashes.str.split(",", expand=True).fillna("")
    groups = merge_keys(factorize_keys(columns[index]) for index in columns)
    linked = iter(hashes.groupby(groups).transform("first"))
    return [
        data._replace(
            screenings=[
                replace(shard, clip_hash=list(islice(linked, len(shard.clip_hash))))
                for shard in data.screenings
            ]
        )
        for data in datasets
    ]


@unkeyed
def report_unchecked_audio() -> Finding:
    message = (
        "The study has precomputed features and no audio. The audit searched for identical arrays."
        " It could not check for edited or re-encoded duplicates, unnamed recordings, silence,"
        " clipping, or file formats that predict the class."
    )
    return Finding("no audio", "note", message, action="Those checks were skipped.")
