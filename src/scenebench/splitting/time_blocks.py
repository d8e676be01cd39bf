"""Contiguous blocks of time, which replace files as groups when the files are too few."""

import numpy as np
import pandas as pd

from scenebench.splitting.groups import TIME_TOLERANCE_SECONDS


def assign_time_blocks(clips: pd.DataFrame, blocks_per_file: int) -> np.ndarray:
    """Return groups that divide each file's clips into up to `blocks_per_file` blocks.

    A file whose clips all have the same label stays whole: splitting it would let a model
    recognise the file in place of the class.
    """
    starts_block = np.zeros(len(clips), bool)
    ordered = clips.reset_index(drop=True).sort_values(["filename", "start"])
    for positions in ordered.groupby("filename").indices.values():
        starts_block[positions[0]] = True
        file_clips = ordered.iloc[positions]
        if file_clips.label.nunique() > 1:
            starts_block[positions[_find_boundaries(file_clips, blocks_per_file)]] = True
    return (starts_block.cumsum() - 1)[np.argsort(ordered.index)]


def _find_boundaries(clips: pd.DataFrame, block_count: int) -> list[int]:
    """Return the indices at which blocks start, for the clips of one file in order of time.

    A boundary moves by up to half a block to avoid a label that continues across it, which may be
    one event.
    """
    gaps = (clips.start - clips.end.cummax().shift()).to_numpy()
    label_sets = [set(cell.split("\n")) - {""} for cell in clips.label]
    candidates = np.flatnonzero(gaps > -TIME_TOLERANCE_SECONDS)
    if not len(candidates):
        return []
    splits_event = np.array(
        [
            gaps[index] < TIME_TOLERANCE_SECONDS and bool(label_sets[index - 1] & label_sets[index])
            for index in candidates
        ]
    )
    block_size = len(clips) / block_count
    penalties = np.where(splits_event, max(block_size / 2, 2), 0)
    return [
        candidates[np.argmin(np.abs(candidates - index * block_size) + penalties)]
        for index in range(1, block_count)
    ]
