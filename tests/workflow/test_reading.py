"""The readers' configs and limits in a workflow run."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.helpers import (
    RATE,
    create_config,
    read_result,
    run_in_process,
    run_preloaded,
    synthesize_tone,
    write_clips,
    write_config,
)
from support.reading import create_empty_files, format_raven_table, run_init, write_file

from scenebench import InputError
from scenebench.base import limits

PEOPLE = ["ann", "bob", "cy", "dee"]


def test_the_config_for_a_flat_directory_runs_as_written(capsys):
    for row in write_clips(recordings=3, takes=3).itertuples():
        Path("data", row.filename).rename(
            f"data/audio/{row.label}_{PEOPLE[int(row.fold)]}_{row.Index}.wav"
        )
    Path("data/meta.csv").unlink()
    settings, clips = run_init("data")
    assert set(clips.recording) == {"bob", "cy", "dee"}
    assert "3 classes: bus (9), park (9), tram (9)\n3 recordings: bob" in capsys.readouterr().out
    run_in_process(settings, until="audit")


@pytest.mark.parametrize(
    "limit, value, message",
    [("MAX_CLIPS", 10, "rows"), ("MAX_CLIP_SECONDS", 0.1, "clip_seconds"), ("MAX_JOBS", 3, "jobs")],
)
def test_exceeded_limits_are_reported(clips, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"(?s)(?=.*{message})(?=.*past the limit)"):
        run_in_process(create_config(), until="audit")


def test_one_long_recording_is_scored_in_blocks_of_time():
    rng, is_call = np.random.default_rng(0), np.arange(60) % 4 == 1
    signal = np.concatenate(
        [synthesize_tone(0, rng, 1, level=0.2 if call else 0) for call in is_call]
    )
    create_empty_files("night/a.wav")
    soundfile.write("night/a.wav", signal, RATE)
    rows = [(start + 0.1, start + 0.9, "owl", "AB") for start in np.flatnonzero(is_call)]
    write_file(
        "night/a.Table.1.selections.txt", format_raven_table(["Species", "Annotator"], *rows)
    )
    write_file("night/a.BirdNET.results.txt", "0.0\t3.0\tcrow\t0.9123")
    systems = {"ridge": {"features": ["summary"], "model": "ridge"}}
    write_config(create_config(systems, dataset="night", annotations="night", clip_seconds=1))
    console = " ".join(run_preloaded("run").text.split())
    assert "column 'Species'" in console and "Left out as detector output" in console
    assert "blocks of time" in console
    predictions = read_result("predictions", "results/night/s").sort_values("start")
    assert (predictions.label == "owl").tolist() == is_call.tolist()
    fold_change_count = (predictions.fold != predictions.fold.shift()).sum()
    assert predictions.fold.nunique() > 1 and fold_change_count <= 15
