"""A manifest with the screenings of its shards."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scenebench.checks import spectrum
from scenebench.checks.grouping.similarity import BandStatistics
from scenebench.checks.screening import Screening

# The scalar fields of `Screening`, with their values for a data set without audio.
SCALAR_DEFAULTS = {"error": "", "clip_hash": "", "file_hash": "", "zeros": 0.0, "clipped": 0.0}


class ScreenedDataset(NamedTuple):
    name: str
    root: str
    clips: pd.DataFrame  # the manifest
    screenings: list[Screening]  # one per shard; empty if predictions are only imported

    @property
    def has_audio(self) -> bool:
        """False also if precomputed arrays were screened, which have no spectrum."""
        return bool(self.screenings and self.screenings[0].levels.shape[1])

    def list_shards(self) -> list[tuple[np.ndarray, Screening]]:
        """Return each shard's rows in `clips`, and its screening."""
        shards = self.clips.shard.to_numpy()
        return [
            (np.flatnonzero(shards == shard), screening)
            for shard, screening in enumerate(self.screenings)
        ]

    def gather_field(self, name: str, columns: Any = slice(None)) -> np.ndarray:
        """Return `columns` of a (clips, values) field of the screenings, ordered as `clips`."""
        first = getattr(self.screenings[0], name)[:, columns]
        values = np.empty((len(self.clips), first.shape[1]), first.dtype)
        for rows, screening in self.list_shards():
            values[rows] = getattr(screening, name)[:, columns]
        return values

    def build_table(self) -> pd.DataFrame:
        """Return the manifest, with the screenings' scalar fields as further columns."""
        defaults = pd.DataFrame(SCALAR_DEFAULTS, index=range(len(self.clips)))
        columns = {name: defaults[name].to_numpy(copy=True) for name in SCALAR_DEFAULTS}
        for rows, screening in self.list_shards():
            for name, values in columns.items():
                values[rows] = getattr(screening, name)
        return self.clips.reset_index(drop=True).assign(**columns)

    def gather_band_statistics(self, sample_rate: int) -> BandStatistics | None:
        """Return None if no clip is audible.

        Only bands that 95 % of the files contain are used, so that similarity does not depend on
        a file's sample rate.
        """
        is_audible = np.zeros(len(self.clips), bool)
        for rows, screening in self.list_shards():
            is_audible[rows] = [bool(clip_hash) for clip_hash in screening.clip_hash]
        if not (self.has_audio and is_audible.any()):
            return None
        shared_rate = min(sample_rate, self.clips.rate[is_audible].quantile(0.05))
        is_shared = spectrum.mark_levels_below(shared_rate / 2)
        scatter = sum(
            screening.within_clip_scatter[np.ix_(is_shared, is_shared)].astype(float)
            for screening in self.screenings
        )
        levels = self.gather_field("levels", is_shared)
        return BandStatistics(levels, scatter / is_audible.sum(), is_audible)
