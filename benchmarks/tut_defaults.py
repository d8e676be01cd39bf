"""The features of `baselines` and `modern`, computed from TUT's log-mel arrays.

Of `modern`'s encoders, only the image network can read a spectrogram.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np
import tut_arrays

from scenebench.base.files import hash_file
from scenebench.features import summary, texture
from scenebench.features.dsp import time_series
from scenebench.features.embedding import Embedding
from scenebench.features.encoders import images
from scenebench.features.encoders.pooling import embed_signals
from scenebench.features.encoders.torch_encoder import TorchEncoder

LABELS = {"texture": "texture-from-60-bands", "encoders": "resnet-from-60-bands"}
SOURCE_PATHS = __file__, summary.__file__, texture.__file__, time_series.__file__, images.__file__


class SpectrogramEncoder(TorchEncoder):
    """Takes (frames, bands) natural-log power in place of a signal."""

    def split_windows(self, signal, sample_rate):
        return [images.convert_to_foreground_image(signal)]


@cache
def load_encoder():
    weights = Embedding(model="resnet-50").fetch_weights()
    return SpectrogramEncoder(weights, "all", "float32", foreground=True)


def compute_texture(log_power):
    return texture.compute_texture_statistics(10 / np.log(10) * log_power, tut_arrays.FRAME_RATE)


def convert_segments(convert, seconds, log_power):
    """Return one row per segment. Adjacent segments share one centred frame."""
    hop = seconds * tut_arrays.FRAME_RATE
    starts = range(0, len(log_power) - 1, hop)
    return np.stack([convert(log_power[start : start + hop + 1]) for start in starts])


def convert_study(study, clips, directory: Path):
    """Write the arrays of `clips` in `directory`, and return a study that reads them."""
    systems, sources = {}, {}
    for name, system in study["systems"].items():
        parts = system["features"][0].split("+") if "features" in system else []
        params = system.get("params", {})
        if set(parts) <= LABELS.keys() and set(params.get("systems", [])) <= systems.keys():
            seconds = params.get("example_seconds")
            labels = [LABELS[part] + (f"-{seconds}s" if seconds else "") for part in parts]
            systems[name] = system | ({"features": ["+".join(labels)]} if parts else {})
            sources |= {label: (part, seconds) for label, part in zip(labels, parts, strict=True)}

    def compute_embedding(log_power):
        pooling = study["features"]["encoders"]["pooling"]
        return next(embed_signals(load_encoder(), [log_power], tut_arrays.FRAME_RATE, pooling))[0]

    conversions = {
        "texture": (compute_texture, {"column_groups": texture.COLUMN_GROUPS}),
        "encoders": (compute_embedding, {}),
    }
    features, version = {}, list(map(hash_file, SOURCE_PATHS))
    for label, (part, seconds) in sources.items():
        convert, settings = conversions[part]
        if seconds:
            convert = partial(convert_segments, convert, seconds)
            settings = settings | {"frame_rate": 1 / seconds}
        tut_arrays.write_features(clips, convert, directory / label, version)
        features[label] = {"base": "precomputed", "path": str(directory / label)} | settings
    return {"title": study["title"], "features": features, "systems": systems}
