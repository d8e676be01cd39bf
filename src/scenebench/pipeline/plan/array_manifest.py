"""What precomputed arrays contribute to a manifest, in place of the audio."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench.base.files import hash_values
from scenebench.data.manifest import FILE_METADATA_DEFAULTS
from scenebench.data.precomputed.clip import NOMINAL_FRAME_RATE
from scenebench.data.readers.dataset import ClipListing
from scenebench.features.precomputed import Precomputed
from scenebench.pipeline.plan.precomputed import MatchedArrays


def build_file_metadata(matched: Sequence[MatchedArrays]) -> pd.DataFrame:
    """Return the manifest's file columns, from the arrays that replace the audio.

    `length` is 0 unless a feature set has a frame rate.
    """
    filenames = list(matched[0].infos)
    files = pd.DataFrame(FILE_METADATA_DEFAULTS, index=filenames)
    infos = [[source.infos[name] for source in matched] for name in filenames]
    # The prefix tells it from the checksum of a file.
    files["digest"] = [f"arrays-{hash_values([info.digest for info in row])}" for row in infos]
    files["bytes"] = [sum(4 * int(np.prod(info.shape)) for info in row) for row in infos]
    lengths = [
        [source.infos[name].shape[0] / rate for name in filenames]
        for source in matched
        if (rate := source.input.feature.frames_per_second)
    ]
    return files.assign(length=np.min(lengths, axis=0)) if lengths else files


def estimate_seconds(matched: Sequence[MatchedArrays]) -> pd.Series:
    """Return a nominal duration per file, for the cost estimates of arrays without a frame rate."""
    frame_counts = [
        {name: (1, *info.shape)[-2] for name, info in source.infos.items()} for source in matched
    ]
    return pd.DataFrame(frame_counts).max() / NOMINAL_FRAME_RATE


def drop_feature_columns(
    listing: ClipListing, path: Path, features: Sequence[Precomputed]
) -> ClipListing:
    """If the clip table at `path` is also a feature table, its values are not metadata."""
    columns = [
        f"by:{header}"
        for feature in features
        if Path(feature.path).resolve() == path.resolve()
        for header in feature.columns or ()
    ]
    return replace(listing, clips=listing.clips.drop(columns=columns, errors="ignore"))
