"""`scenebench predict` and `scenebench export` as a user runs them."""

import csv
import io
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support.every_kind import DETECTOR, FIXTURES
from support.helpers import RATE, build_command, run_scenebench, synthesize_tone
from support.nights import write_night

import scenebench as api
from scenebench.serving import serialization

MODEL = FIXTURES / "format2/models/gmm"


@pytest.fixture
def detector():
    """The fixture's first member alone, which needs no torch."""
    model = api.load(DETECTOR)
    model.members = model.members[:1]
    serialization.save_model(model, Path("detector"))
    return "detector"


def test_a_bad_file_is_named_and_the_others_are_labelled():
    Path("new").mkdir()
    Path("new/bad.wav").write_text("no audio")
    rng = np.random.default_rng(0)
    parts = [synthesize_tone(label, rng, 50, level=0.012) for label in (2, 1, 1)]
    soundfile.write("new/long.flac", np.concatenate(parts), RATE)
    soundfile.write("=other rate.wav", np.repeat(synthesize_tone(2, rng, level=0.012), 2), 2 * RATE)
    process = run_scenebench("predict", MODEL, "new", "=other rate.wav", ok=False)
    assert [row[:2] for row in csv.reader(process.stdout.splitlines())] == [
        ["filename", "predicted"],
        ["new/long.flac", "park"],
        ["'=other rate.wav", "tram"],
    ]
    assert "new/bad.wav: undecodable" in process.stderr
    timeline = run_scenebench("predict", MODEL, "new/long.flac", "--window", 48).stdout
    assert [row[1:4] for row in csv.reader(timeline.splitlines())] == [
        ["start", "end", "predicted"],
        ["0.0", "48.0", "tram"],
        ["48.0", "96.0", "park"],
        ["96.0", "150.0", "park"],
    ]


def test_a_csv_output_is_one_file_that_is_never_replaced(clips):
    arguments = "predict", MODEL, "data", "--probabilities"
    run_scenebench(*arguments, "--output", "labels.csv")
    assert Path("labels.csv").read_text() == run_scenebench(*arguments).stdout
    assert len(pd.read_csv("labels.csv")) == len(clips)
    assert "already exists" in run_scenebench(*arguments, "--output", "labels.csv", ok=False).stderr
    refusal = run_scenebench("predict", MODEL, "data", "--output", "labels.txt", ok=False)
    assert "names a file" in refusal.stderr and not Path("labels.txt").exists()


def test_a_truncated_recording_is_analysed_with_a_one_line_warning(detector):
    write_night("night.wav", 99)
    expected = [row.end for row in api.load(detector).detect("night.wav") if row.end < 30]
    os.truncate("night.wav", 44 + 2 * 30 * RATE)
    process = run_scenebench("predict", detector, "night.wav")
    assert pd.read_csv(io.StringIO(process.stdout)).end.tolist() == expected
    assert process.stderr.startswith("scenebench: warning: night.wav")


def test_ctrl_c_prints_one_line(detector):
    write_night("site/0.wav", 0, seconds=600)
    for number in range(1, 200):
        Path(f"site/{number}.wav").symlink_to("0.wav")
    with subprocess.Popen(
        build_command("predict", detector, "site"),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    ) as process:
        assert process.stdout.readline().startswith("filename")
        assert process.stdout.readline().startswith("site/")
        os.killpg(process.pid, signal.SIGINT)
        stderr = process.communicate(timeout=60)[1]
    assert (process.returncode, stderr) == (130, "scenebench: interrupted\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_prints_one_line(clips):
    with open("/dev/full", "w") as full_disk:
        process = subprocess.run(
            build_command("predict", MODEL, "data"),
            stdout=full_disk,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (process.returncode, process.stderr) == (1, "scenebench: No space left on device\n")


def test_a_linear_model_predicts_without_slow_imports(detector):
    write_night("night.wav", 0, seconds=5)
    python, *arguments = build_command("predict", detector, "night.wav")
    process = subprocess.run(
        [python, "-X", "importtime", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "numpy" in imported
    assert not imported & {"torch", "librosa", "pandas", "sklearn", "joblib"}


def test_export_prints_the_files_that_it_wrote():
    Path("out-samples.onnx").write_text("the user's file")
    written = run_scenebench("export", MODEL, "out.onnx", "--force").stdout.split()
    assert written == ["out.onnx", "out-samples.onnx", "out.json"]
