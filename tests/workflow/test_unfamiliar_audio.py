"""The out-of-distribution flag, and calibrated confidence."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from support.every_kind import remove_calibration
from support.helpers import (
    RATE,
    SHARED,
    create_config,
    needs_shared,
    run_in_process,
    run_scenebench,
    synthesize_tone,
    write_clips,
    write_table,
)

import scenebench as api
from scenebench.data.audio import Signal

MODEL = "results/data/s/models/gmm"


def write_faulty_audio(sample_rate=RATE):
    noise = np.random.default_rng(0).standard_normal(sample_rate)
    faulty = {
        "silence": 0 * noise,
        "constant": 0 * noise + 0.3,
        "clipped": np.clip(9 * noise, -1, 1),
    }
    for name, samples in faulty.items():
        soundfile.write(f"{name}.wav", samples, sample_rate)
    return [f"{name}.wav" for name in faulty]


def test_faulty_audio_is_flagged_unless_it_occurs_in_training(clips):
    faulty, ordinary = write_faulty_audio(), write_clips(directory="new", seed=1).filename
    run_in_process(create_config(final=True))
    lines = run_scenebench("predict", MODEL, *faulty, "new").stdout.splitlines()
    flags = [line.rpartition(",")[2] for line in lines]
    assert flags[:4] == ["unfamiliar", "True", "True", "True"] and flags[4:].count("False") >= 35
    assert len(flags) == 4 + len(ordinary)
    for name in clips.filename[:6]:
        soundfile.write(f"data/{name}", np.zeros(RATE // 2), RATE)
    run_in_process(create_config(final=True))
    assert [api.load(MODEL).predict(path).unfamiliar for path in faulty] == [False, True, True]
    assert api.load(MODEL).detect("clipped.wav") == []


def test_confidence_is_calibrated():
    write_clips(recordings=30, level=0.008)
    overconfident = {"features": ["summary"], "model": "sklearn.naive_bayes:GaussianNB"}
    run_in_process(create_config({"gmm": overconfident}, final=True))
    model = api.load(MODEL, trust=[overconfident["model"]])
    rng, labels = np.random.default_rng(5), np.arange(600) % 3
    signals = [Signal(np.float32(synthesize_tone(n, rng, level=0.008)), RATE) for n in labels]

    def compute_calibration_gap():
        probabilities, decisions = model.classify(signals)
        return abs(probabilities.max(axis=1).mean() - (decisions == labels).mean())

    calibrated_gap = compute_calibration_gap()
    remove_calibration(model)
    assert calibrated_gap < 0.03 and compute_calibration_gap() > 0.06


@needs_shared
def test_spoken_digits_are_flagged_by_a_model_of_esc10():
    table = pd.read_csv(SHARED / "esc10/meta.csv")
    write_table(table[table.fold < 4], "meta.csv")
    systems = {"a": {"features": ["summary"], "model": "logistic"}}
    run_in_process(
        create_config(
            systems, dataset="meta.csv", audio_dir=str(SHARED / "esc10"), name="x", final=True
        )
    )
    model = api.load("results/x/s/models/a")
    ordinary = [SHARED / "esc10" / name for name in table.filename[table.fold >= 4]]
    digits = sorted(Path(SHARED, "fsdd/recordings").iterdir())[1::4]
    flagged_fractions = [
        np.mean([prediction.unfamiliar for prediction in model.label(paths)])
        for paths in (ordinary, digits, write_faulty_audio(44100))
    ]
    print("flagged fractions of ordinary clips, digits and faulty audio:", flagged_fractions)
    assert flagged_fractions[0] <= 0.03 and flagged_fractions[1] > 0.7 and flagged_fractions[2] == 1
