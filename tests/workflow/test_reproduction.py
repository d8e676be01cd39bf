"""The conversion and the study definitions of benchmarks/reproduce.py."""

from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import pytest
import reproduce
import tut_arrays
from scipy.signal import lfilter
from support.array_files import FRAMES, write_array_dataset
from support.helpers import create_config, read_result, run_in_process

from scenebench.base.errors import InputError
from scenebench.config.expansion import expand_studies
from scenebench.config.schema import read_config
from scenebench.features.logmel import Logmel
from scenebench.features.mfcc import Mfcc


def test_converted_bands_approximate_the_waveform_features():
    noise = np.random.default_rng(0).standard_normal(44_100) * np.linspace(0.01, 0.1, 44_100)
    signal = lfilter([1], [1, -1.2, 0.6], noise).astype(np.float32)
    power = librosa.feature.melspectrogram(
        y=np.tile(signal, 30),
        sr=44_100,
        n_fft=1764,
        hop_length=882,
        window="hamming",
        pad_mode="reflect",
        n_mels=60,
        htk=True,
        norm=None,
    )
    np.save("clip.npy", np.log2(power))
    clip = tut_arrays.SourceClip("clip", "bus", "a001", [], Path("clip.npy"), slice(50))
    log_power = clip.load_log_power()
    for convert, settings in (
        (tut_arrays.convert_to_mfcc, Mfcc()),
        (tut_arrays.convert_to_logmel, Logmel()),
    ):
        actual, expected = convert(log_power, settings), settings.compute(signal, 44_100)[:50]
        correlations = [np.corrcoef(pair)[0, 1] for pair in zip(actual.T, expected.T, strict=True)]
        assert min(correlations) > 0.7 and np.median(correlations) > 0.9
        assert np.abs(actual - expected).mean() < 0.1 * expected.std()


def test_tut2017_folds_keep_the_published_irregularities():
    for subset, stems in (("development", ["a036_0_30", "b031_0_30"]), ("evaluation", ["7"])):
        directory = Path("data/ADL_DCASE_DATA", subset)
        directory.mkdir(parents=True)
        (directory / "labels.csv").write_text("".join(f"{stem}.npy,bus\n" for stem in stems))
    clips = tut_arrays.list_tut2017(Path())
    assert [(clip.frames.start, clip.frames.stop) for clip in clips[:3]] == [
        (0, 501),
        (500, 1001),
        (1000, 1501),
    ]
    tut_arrays.write_clip_table(clips, Path("clips.csv"))
    is_tested = pd.read_csv("clips.csv").filter(like="role:") == "test"
    assert is_tested[::3].astype(int).to_numpy().tolist() == [[0] * 4, [0, 0, 1, 1], [1, 0, 0, 0]]


@pytest.mark.parametrize("name", ["patiyal2016", "jallet2017"])
def test_models_are_those_of_the_shipped_study_on_its_own_data(name):
    (shipped,) = expand_studies(read_config({"dataset": "paper", "size": "full", "run": name}))
    (derived,) = expand_studies(read_config({"studies": {"s": reproduce.load_study(name, True)}}))
    expected = {system.name: system for system in shipped.systems}
    assert expected.keys() - {s.name for s in derived.systems} <= {"DNN-mfcc-settings"}
    for system in derived.systems:
        candidates = expected[system.name].candidates
        convertible = [c for c in candidates if c.feature.kind in reproduce.CONVERSIONS]
        assert (system.candidates, system.vote) == (convertible, expected[system.name].vote)


def test_paper_tables_mark_the_rows_that_need_the_waveform():
    write_array_dataset()
    gmm = {"features": ["frames"], "model": "gmm", "grid": {"components": [1, 2]}}
    settings = create_config({"GMM": gmm}, features={"frames": FRAMES}, folds=2)
    settings["studies"]["s"]["paper"] = "patiyal2016"
    run_in_process(settings, "report")
    table = read_result("tables/table2")
    assert table["Mixtures"].tolist() == [1, 2] and not table.filter(like="difference").size
    assert "LFCC (needs the waveform)" in read_result("tables/table3").Features.tolist()
    gmm["model"], gmm["grid"] = "ridge", {}
    with pytest.raises(InputError, match="need gmm under this name"):
        run_in_process(settings)
