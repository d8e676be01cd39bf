"""Unreadable files, digital silence, clipping, and energy that resampling would remove."""

import numpy as np
import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.checks.findings import Finding
from scenebench.checks.spectrum import CUTOFFS_HZ
from scenebench.data.manifest import format_clip_location

MAX_CLIPPED_FRACTION = 0.001  # of a clip's samples


def find_bad_files(clips: pd.DataFrame) -> list[Finding]:
    bad_clips = clips[clips.error != ""]
    messages = np.array(
        [f"{format_clip_location(clip)}: {clip.error}." for clip in bad_clips.itertuples()]
    )
    return [
        Finding("bad file", "stop", str(message), rows.tolist())
        for message, rows in bad_clips.index.to_series().groupby(messages, sort=False)
    ]


def find_silence_and_clipping(clips: pd.DataFrame) -> list[Finding]:
    checks = {
        "silence": (clips.zeros == 1, "are entirely digital silence, which no model can classify"),
        "mostly silence": (
            (clips.zeros > 0.5) & (clips.zeros < 1),
            "are over half digital silence, which is harmless unless it depends on the class",
        ),
        "clipping": (
            clips.clipped > MAX_CLIPPED_FRACTION,
            "are distorted by clipping in over 0.1 % of their samples",
        ),
    }
    return [
        Finding(
            kind,
            "note",
            f"{is_affected.sum():,} of {len(clips):,} clips {predicate}:"
            f" {format_truncated_list(clips.filename[is_affected].unique(), 3)}.",
            clips.index[is_affected].tolist(),
            action="The clips are used unchanged.",
        )
        for kind, (is_affected, predicate) in checks.items()
        if is_affected.any()
    ]


def find_resampling_loss(
    clips: pd.DataFrame, energy_above: np.ndarray, sample_rate: int
) -> list[Finding]:
    """Report each class that would lose most of its energy at `sample_rate`."""
    downsampled = np.flatnonzero(clips.rate > sample_rate)
    losses = np.zeros(len(clips))
    losses[downsampled] = [
        np.interp(sample_rate / 2, CUTOFFS_HZ, energy_above[row]) for row in downsampled
    ]
    table = clips[["rate"]].assign(loss=losses, label=clips.label.str.split("\n"))
    return [
        Finding(
            "lost sound",
            "stop",
            f"Resampling to {sample_rate:,} Hz would remove {100 * rows.loss.mean():.0f} % of the"
            f" energy of class {label!r}. Set `sample_rate: {rows.rate.max()}` to keep it, or"
            f" `sample_rate: {sample_rate}` to accept the loss.",
            rows.index[rows.loss > 0.5].tolist(),
        )
        for label, rows in table.explode("label").groupby("label")
        if label and rows.loss.mean() > 0.5
    ]
