"""The clips that a page can play, with their spectrograms and any embedded audio."""

import io
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from PIL import Image

from scenebench.base.parallel import map_in_processes
from scenebench.data import audio
from scenebench.data.clips import CLIPS_PER_TASK
from scenebench.features.logmel import Logmel
from scenebench.report.page.rendering import encode_data_url

# These bound a page's size and build time, whatever the size of the data.
MAX_SPECTROGRAMS, MAX_EMBEDDED_CLIPS, PREVIEW_SECONDS, EMBEDDED_RATE = 600, 600, 10, 32_000
# Too coarse to reconstruct speech from, so sharing a page does not disclose the audio.
SPECTROGRAM = Logmel(bands=32, hop_ms=40)
MAX_SPECTROGRAM_COLUMNS, MIN_FRAMES_PER_COLUMN, LOG_DYNAMIC_RANGE = 64, 3, 7.0
COLOUR_STOPS = np.array([[16, 26, 48], [0, 114, 178], [110, 200, 200], [255, 245, 190]])
PALETTE_SIZE = 16
MIN_PEAK_LEVEL = -12  # natural log of magnitude; it keeps digital silence dark


@dataclass
class Playlist:
    """`clips` has `filename`, `start`, `end`, `label` and `root`, which is '' if it is unknown."""

    clips: pd.DataFrame
    channel: audio.Channel
    embeds_audio: bool
    _rows: dict[int, None] = field(default_factory=dict)
    _spectrogram_rows: dict[int, None] = field(default_factory=dict)

    def add_clips(self, rows: Iterable[int], spectrogram_count: int) -> list[int]:
        """Add rows of `clips`, the first `spectrogram_count` with a spectrogram, and return them.

        Earlier calls take priority for the limited spectrograms and embedded audio.
        """
        indices = [int(row) for row in rows]
        self._rows |= dict.fromkeys(indices)
        self._spectrogram_rows |= dict.fromkeys(indices[:spectrogram_count])
        return indices

    def request_all_spectrograms(self) -> None:
        """Give every clip added so far a spectrogram, up to `MAX_SPECTROGRAMS`."""
        self._spectrogram_rows |= self._rows

    def build_page_data(self, directory: Path) -> dict[str, Any]:
        """Return the data of players.js, for a page in `directory`."""
        order = list(self._spectrogram_rows | self._rows)
        rows = self.clips.iloc[order]
        roots = rows.root.unique().tolist()
        embedded_limit = MAX_EMBEDDED_CLIPS if self.embeds_audio else 0
        decoded_count = embedded_limit or min(len(self._spectrogram_rows), MAX_SPECTROGRAMS)
        decoded_rows = list(rows[:decoded_count].itertuples())
        tasks = [
            decoded_rows[i : i + CLIPS_PER_TASK]
            for i in range(0, len(decoded_rows), CLIPS_PER_TASK)
        ]
        media = chain(*map_in_processes(lambda task: list(map(self._encode_media, task)), tasks))
        clips = {}
        for index, row, clip_media in zip_longest(order, rows.itertuples(), media):
            clip = {"file": row.filename, "label": row.label, "root": roots.index(row.root)}
            clip |= {
                key: seconds
                for key in ("start", "end")
                if not math.isnan(seconds := getattr(row, key))
            }
            clips[index] = clip | (clip_media or {})
        root_urls = [root and get_relative_url(root, directory) for root in roots]
        return {"clips": clips, "roots": root_urls, "embeddedLimit": embedded_limit}

    def _encode_media(self, row: Any) -> dict[str, str]:
        if not row.root:
            return {}
        with suppress(audio.AudioError):  # the audio may have been deleted since the run
            signal = read_preview(row, row.root, self.channel)
            embedded = {"audio": encode_mp3(signal)} if self.embeds_audio else {}
            return {"spectrogram": _encode_spectrogram(signal), **embedded}
        return {}


def get_relative_url(path: str, page_directory: Path) -> str:
    """Return the relative URL of `path`, for a page in `page_directory`."""
    return quote(os.path.relpath(os.path.realpath(path), os.path.realpath(page_directory)))


def read_preview(
    row: Any, root: str, channel: audio.Channel, seconds: float = PREVIEW_SECONDS
) -> audio.Signal:
    """Decode the first `seconds` of the clip in a row with `filename`, `start` and `end`."""
    start = float(np.nan_to_num(row.start))
    end = float(np.fmin(row.end, start + seconds))
    return audio.read_audio(os.path.join(root, row.filename), start, end, channel)


def encode_mp3(signal: audio.Signal) -> str:
    import soundfile

    samples, buffer = audio.resample(*signal, EMBEDDED_RATE), io.BytesIO()
    soundfile.write(buffer, samples, EMBEDDED_RATE, format="MP3")
    return encode_data_url("audio/mpeg", buffer.getvalue())


def _encode_spectrogram(signal: audio.Signal) -> str:
    levels = SPECTROGRAM.compute(*signal)
    column_count = np.clip(len(levels) // MIN_FRAMES_PER_COLUMN, 1, MAX_SPECTROGRAM_COLUMNS)
    column_starts = np.arange(column_count) * len(levels) // column_count
    levels = np.maximum.reduceat(levels, column_starts).T[::-1]
    peak_level = max(levels.max(), MIN_PEAK_LEVEL)
    brightness = np.clip(1 + (levels - peak_level) / LOG_DYNAMIC_RANGE, 0, 1)
    image = Image.fromarray(np.round(brightness * (PALETTE_SIZE - 1)).astype(np.uint8))
    steps = np.linspace(0, len(COLOUR_STOPS) - 1, PALETTE_SIZE)
    palette = [np.interp(steps, range(len(channel)), channel) for channel in COLOUR_STOPS.T]
    image.putpalette(np.array(palette, np.uint8).T.tobytes())
    image.save(buffer := io.BytesIO(), "PNG", bits=4)
    return encode_data_url("image/png", buffer.getvalue())
