"""Generated audio of any size and format, for timing only."""

import csv
import sys
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import soxr

from scenebench.base import machine
from scenebench.data.demo import SAMPLE_RATE, Scene


def synthesize_scene(scene, rng, seconds, rate=44100, channels=1):
    """(samples, channels): a recording of the scene, over a noise floor up to half the rate."""
    samples = round(seconds * rate)
    signal = scene.draw_recording(rng).synthesize_signal(
        int(max(2, seconds + 0.1) * SAMPLE_RATE), rng
    )
    signal = soxr.resample(signal.astype(np.float32), SAMPLE_RATE, rate)[:samples, None]
    return signal + 0.003 * rng.standard_normal((samples, channels), np.float32)


def write_audio(path, samples, rate, subtype=None):
    with soundfile.SoundFile(path, "w", rate, samples.shape[1], subtype) as file:
        for start in range(0, len(samples), rate):  # Vorbis cannot take minutes in one call
            file.write(samples[start : start + rate])
    return path


def write_scene_file(path, seconds, rate=44100, channels=1, subtype=None):
    rng = np.random.default_rng(1)
    return write_audio(
        path, synthesize_scene(Scene.draw_random(rng), rng, seconds, rate, channels), rate, subtype
    )


def write_dataset(
    directory,
    clips,
    seconds,
    rate=44100,
    channels=1,
    subtype=None,
    classes=15,
    per_recording=6,
    suffix="wav",
):
    """Write a table of clips in four folds, unless it is there already, and return its path."""
    table = Path(directory, "meta.csv")
    if table.exists():
        return table
    rng = np.random.default_rng(1)
    scenes = [Scene.draw_random(rng) for _ in range(classes)]

    def record(recording):
        rng, (class_recording_index, label) = (
            np.random.default_rng(recording),
            divmod(recording, classes),
        )
        samples = synthesize_scene(scenes[label], rng, per_recording * seconds, rate, channels)
        Path(directory, f"audio{class_recording_index // 100}").mkdir(parents=True, exist_ok=True)
        clip_indices, rows = range(recording * per_recording, clips), []
        for clip_index, part in zip(
            clip_indices, np.array_split(samples, per_recording), strict=False
        ):
            name = f"audio{class_recording_index // 100}/synthetic{clip_index}.{suffix}"
            write_audio(Path(directory, name), part, rate, subtype)
            rows.append(
                (name, f"synthetic{label}", (class_recording_index + label) % 4 + 1, recording)
            )
        return rows

    with ThreadPoolExecutor(machine.count_cores()) as pool:
        rows = [
            row
            for recording_rows in pool.map(record, range(-(-clips // per_recording)))
            for row in recording_rows
        ]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("filename", "label", "fold", "recording"), *rows])
    return table


def write_noise_dataset(directory, clips, rate=8000):
    """As `write_dataset`, but one-second clips of white noise, which are far quicker to make."""
    table, rng = Path(directory, "meta.csv"), np.random.default_rng(1)
    if not table.exists():
        rows = ["filename,label,recording"]
        for clip in range(clips):
            if clip % 1000 == 0:
                Path(directory, str(clip // 1000)).mkdir(parents=True, exist_ok=True)
            with wave.open(f"{directory}/{(name := f'{clip // 1000}/{clip}.wav')}", "wb") as file:
                file.setparams((1, 2, rate, rate, "NONE", ""))
                file.writeframes(rng.bytes(2 * rate))
            rows.append(f"{name},synthetic{clip // 10 % 10},{clip // 10}")
        table.write_text("\n".join(rows))
    return table


if __name__ == "__main__":
    print(write_dataset(sys.argv[1], 1170, 30, channels=2, subtype="PCM_24"))  # TUT 2016's size
