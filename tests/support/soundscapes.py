"""Synthetic soundscapes with known events, annotated as Raven, Audacity and DCASE files."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from support.helpers import SHARED

CALLS = ("dog_bark", "rooster", "baby_cry")
BACKGROUNDS = ("rain", "sea_waves", "fire_crackling")
DISTRACTORS = ("chainsaw", "helicopter", "clock_tick", "person_sneeze")
FORMATS = {"raven": "raven", "audacity": "audacity", "dcase": "events.tsv"}  # relative paths
MAX_CALL_SECONDS = 2.5
BACKGROUND_LEVEL = 0.01


@cache
def _load_esc10_clip(name, rate):
    signal, source_rate = soundfile.read(SHARED / "esc10" / name)
    return soxr.resample(signal, source_rate, rate)


def _extract_loudest_segment(signal, rate):
    """Return the loudest segment, trimmed where it is over 20 dB below its peak."""
    hop = rate // 50
    power = (signal[: len(signal) // hop * hop].reshape(-1, hop) ** 2).mean(axis=1)
    frames = round(MAX_CALL_SECONDS * 50)
    first = np.convolve(power, np.ones(frames), "valid").argmax()
    loud = first + np.flatnonzero(
        power[first : first + frames] > power[first : first + frames].max() / 100
    )
    return signal[loud[0] * hop : (loud[-1] + 1) * hop]


def _scale_to_rms(signal, level):
    return signal * level / np.sqrt(np.mean(signal**2))


def write_soundscapes(
    directory="scapes",
    folds=(1, 2, 3, 4),
    file_count=8,
    seconds=60,
    calls_per_minute=8,
    distractors_per_minute=4,
    decibels=(6, 20),
    rate=16_000,
    seed=0,
    calls=CALLS,
):
    """Write `audio/` and each of FORMATS, from the ESC-10 clips in `folds`, and return the events.

    Calls occur at random times, so some overlap, and are `decibels` above the background. Each
    ESC-10 recording goes into one file only, so folds grouped by file do not leak.
    """
    rng, events = np.random.default_rng(seed), []
    clips = pd.read_csv(SHARED / "esc10" / "meta.csv")
    clips = clips[clips.fold.isin(folds)]
    sources = clips.drop_duplicates("recording").sample(frac=1, random_state=seed)
    kinds = dict.fromkeys(BACKGROUNDS, "background") | {label: label for label in calls}
    source_ranks = sources.groupby(sources.label.map(kinds).fillna("distractor")).cumcount()
    file_indices = clips.recording.map(
        dict(zip(sources.recording, source_ranks % file_count, strict=True))
    )
    names = [f"night{number + 1:02}.wav" for number in range(file_count)]
    Path(directory, "audio").mkdir(parents=True)

    def draw_clip(file_clips, labels):
        candidates = file_clips[file_clips.label.isin(labels)]
        assert len(candidates), f"folds {folds} have too few recordings for {file_count} files"
        label = rng.choice(candidates.label.unique())
        return label, _load_esc10_clip(
            rng.choice(candidates.filename[candidates.label == label]), rate
        )

    for number, name in enumerate(names):
        file_clips, length = clips[file_indices == number], round(seconds * rate)
        backgrounds = [draw_clip(file_clips, BACKGROUNDS)[1] for _ in range(int(seconds // 5) + 1)]
        mix = np.resize(
            np.concatenate([_scale_to_rms(signal, BACKGROUND_LEVEL) for signal in backgrounds]),
            length,
        )
        others = [label for label in DISTRACTORS if label not in calls]
        for labels, per_minute in ((calls, calls_per_minute), (others, distractors_per_minute)):
            for _ in range(round(per_minute * seconds / 60)):
                label, signal = draw_clip(file_clips, labels)
                level = BACKGROUND_LEVEL * 10 ** (rng.uniform(*decibels) / 20)
                sound = _scale_to_rms(_extract_loudest_segment(signal, rate), level)
                first = rng.integers(length - len(sound))
                mix[first : first + len(sound)] += sound
                if label in calls:
                    events.append((name, first / rate, (first + len(sound)) / rate, str(label)))
        soundfile.write(Path(directory, "audio", name), mix / max(1, np.abs(mix).max()), rate)
    table = pd.DataFrame(sorted(events), columns=["filename", "start", "end", "label"]).round(4)
    write_annotations(directory, names, table)
    return table


def write_annotations(directory, names, events):
    """Write each of FORMATS, with two Raven views, frequency lines and rows for empty files."""
    dcase_lines = ["filename\tonset\toffset\tevent_label"]
    for name in names:
        raven = [
            "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"
            "\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies"
        ]
        track, file_events = [], events[events.filename == name]
        for n, (_, start, end, label) in enumerate(file_events.itertuples(index=False), 1):
            for view in ("Waveform 1", "Spectrogram 1"):
                raven.append(f"{n}\t{view}\t1\t{start:.9f}\t{end:.9f}\t100.0\t8000.0\t{label}")
            track.append(f"{start:.6f}\t{end:.6f}\t{label}")
            if n % 2:
                track.append("\\\t100.0\t8000.0")
            dcase_lines.append(f"{name}\t{start}\t{end}\t{label}")
        if file_events.empty:
            dcase_lines.append(name)
        stem = name.rpartition(".")[0]
        _write_lines(Path(directory, FORMATS["raven"], f"{stem}.Table.1.selections.txt"), raven)
        _write_lines(Path(directory, FORMATS["audacity"], f"{stem}.txt"), track)
    _write_lines(Path(directory, FORMATS["dcase"]), dcase_lines)


def _write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
