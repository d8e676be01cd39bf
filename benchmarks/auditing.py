"""The audit as a library call on a table of files, and altered duplicates to test it with."""

import os
from functools import cache

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import resample_poly

from scenebench.checks.audit import run_audit
from scenebench.checks.screened_dataset import ScreenedDataset
from scenebench.checks.screening import screen_clips
from scenebench.data.audio import probe_audio
from scenebench.data.clips import Clip
from scenebench.splitting.options import SplitOptions

ALTERATIONS = [
    "MP3",
    "Vorbis",
    "resampled",
    "trimmed",
    "trimmed MP3",
    "padded",
    "inverted",
    "quieter",
    "overlapping",
    "noisy",
]
DEFAULTS = {"label": "", "recording": "", "start": np.nan, "end": np.nan, "row": 0, "digest": ""}


def screen_table(table, root="data", shard_count=2):
    """Screen a table with `filename`, and optionally `label`, `fold`, `by:...` and so on."""
    clips = table.assign(**{name: value for name, value in DEFAULTS.items() if name not in table})
    clips = clips.fillna({"recording": ""}).reset_index(drop=True)
    read_header = cache(lambda name: probe_audio(os.path.join(root, name)))
    headers = pd.DataFrame(map(read_header, clips.filename))
    clips = clips.join(headers.rename(columns={"seconds": "length"}))
    clips["shard"] = pd.factorize(clips.filename)[0] % shard_count
    clips["seconds"] = clips.end.fillna(clips.length) - clips.start.fillna(0)
    folds = clips.pop("fold").astype(str) if "fold" in clips else []
    for name in sorted(set(folds)):
        clips[f"role:{name}"] = np.where(folds == name, "test", "train")
    shards = [clips[clips.shard == shard][list(Clip._fields)] for shard in range(shard_count)]
    screenings = [screen_clips(root, [Clip(*row) for row in shard.to_numpy()]) for shard in shards]
    return ScreenedDataset("data", root, clips, screenings)


def audit_table(data, evaluation=None, rate=None, is_protocol=False, target="single", **options):
    """`data` is a table or a screened data set, and `options` are those of `SplitOptions`."""
    data = data if isinstance(data, ScreenedDataset) else screen_table(data)
    sample_rate = rate or int(data.clips.rate.mode().max())
    options = SplitOptions(**options)
    return run_audit(
        data, evaluation, options, sample_rate, bool(rate), is_protocol=is_protocol, target=target
    )


def get_findings(audit_result, kind):
    return [finding for finding in audit_result.findings if finding.kind == kind]


def write_altered_duplicate(samples, rate, alteration, stem, rng):
    """Apply one of ALTERATIONS, and return the file's path. Cuts are within the audible part."""
    first, last = np.flatnonzero(np.abs(samples) > 1e-3 * np.abs(samples).max())[[0, -1]]
    head, tail = (rng.uniform(0.05, 0.2, 2) * (last - first)).astype(int)
    trimmed, noise = samples[first + head : last - tail], rng.standard_normal(len(samples))
    samples, rate, suffix = {
        "MP3": lambda: (samples, rate, "mp3"),
        "Vorbis": lambda: (samples, rate, "ogg"),
        "resampled": lambda: (resample_poly(samples, 160, rate // 100), 16_000, "wav"),
        "trimmed": lambda: (trimmed, rate, "wav"),
        "trimmed MP3": lambda: (trimmed, rate, "mp3"),
        "padded": lambda: (np.pad(samples, (head, rate)), rate, "wav"),
        "inverted": lambda: (-samples, rate, "wav"),
        "quieter": lambda: (samples * rng.uniform(0.1, 0.5), rate, "wav"),
        "overlapping": lambda: (np.r_[samples[(first + last) // 2 :], samples[::-1]], rate, "wav"),
        "noisy": lambda: (samples + 0.1 * samples.std() * noise, rate, "wav"),
    }[alteration]()
    soundfile.write(path := f"{stem}.{suffix}", np.clip(samples, -1, 1), rate)
    return path
