"""Long recordings: training on their annotations, and detecting in them."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from measure import create_project, measure_scenebench

import scenebench


def write_recordings(directory, files, minutes, rate, classes=5, calls_per_minute=1):
    """Noise with a whistle for each class, and the table of those calls."""
    rng, calls = np.random.default_rng(files), []
    Path(directory).mkdir()
    for file in range(files):
        signal = rng.integers(-1000, 1000, 60 * minutes * rate, np.int16)
        for start in rng.uniform(0, 60 * minutes - 2, minutes * calls_per_minute):
            label, seconds = rng.integers(classes), rng.uniform(0.3, 1.5)
            times = np.arange(round(seconds * rate)) / rate
            pitch = 500 * (label + 1) * rng.uniform(0.9, 1.1) + rng.uniform(-99, 99) * times
            whistle = rng.uniform(100, 900) * np.sin(2 * np.pi * pitch * times)
            signal[round(start * rate) :][: len(times)] += whistle.astype(np.int16)
            calls.append((f"{file}.wav", start, start + seconds, f"synthetic{label}"))
        soundfile.write(Path(directory, f"{file}.wav"), signal, rate)
    table = Path(f"{directory}.csv").resolve()
    pd.DataFrame(calls, columns=["filename", "start", "end", "label"]).to_csv(table, index=False)
    return str(table)


def benchmark_detection():
    """`scenebench predict` over folders of 32 kHz WAV files, with windows of 3 s."""
    table = write_recordings("training", 10, 4, 32_000, calls_per_minute=4)
    directory = create_project("training", run="baselines", annotations=table, final=True)
    measure_scenebench("run", "--until", "save", cwd=directory)
    for files, minutes in ((12, 10), (4, 120)):
        write_recordings(audio_directory := f"nights{files}", files, minutes, 32_000)
        for system in ("logistic", "svm", "forest", "ridge", "fusion"):
            model = directory / "results/b/baselines/models" / system
            measurement = measure_scenebench("predict", model, audio_directory, "--format", "csv")
            realtime_factor = 60 * files * minutes / measurement.seconds
            print(
                f"{system}, {files} files of {minutes} min:"
                f" {realtime_factor:,.0f} times real time; {measurement}"
            )


def benchmark_frames():
    """Frame-level detection at 10 ms frames, on 32 kHz audio of two lengths."""
    systems = {"frames": {"features": ["bands"], "model": "frame_cnn", "params": {"max_epochs": 5}}}
    settings = {"features": {"bands": {"base": "logmel", "bands": 64}}, "frame_rate": 100}
    for minutes in (2, 20):
        table = write_recordings(name := f"frames{minutes}", 5, minutes, 32_000, calls_per_minute=4)
        directory = create_project(name, systems, annotations=table, final=True, **settings)
        training = measure_scenebench("run", "--until", "save", cwd=directory)
        model_path = directory / "results/b/s/models/frames"
        command = measure_scenebench("predict", model_path, name)
        model, start_time = scenebench.load(model_path), time.process_time()
        model.detect(f"{name}/0.wav")
        realtime_factor = 60 * minutes / (time.process_time() - start_time)
        print(
            f"5 files of {minutes} min: training {training}; predict {command};"
            f" in Python {realtime_factor:,.0f} times real time"
        )


def benchmark_annotated():
    """`baselines` on 100 hours of annotated audio at 8 kHz."""
    table = write_recordings("hundred", 100, 60, 8000)
    measurement = measure_scenebench(
        "run", cwd=create_project("hundred", run="baselines", annotations=table)
    )
    print(measurement, measurement.text, sep="\n")
