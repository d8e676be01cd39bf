from pathlib import Path

import librosa
import numpy as np
import pytest
from support.audio_files import RATE, SAMPLES

from scenebench.features import resolve_feature
from scenebench.features.dsp import filter_banks
from scenebench.features.joined import JoinedFeature


@pytest.fixture(autouse=True)
def use_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def load_bank(*arguments):
    """Bypass the in-memory cache."""
    return filter_banks.get_mel_bank.__wrapped__(*arguments)


def test_cache_distinguishes_every_parameter():
    cases = [(8000, 256, 20, None), (16000, 256, 20, 4000), (8000, 512, 20, None)]
    cases += [(8000, 256, 21, None), (8000, 256, 20, 2000)]
    for sample_rate, fft_size, band_count, top_hz in 2 * cases:
        expected = librosa.filters.mel(
            sr=sample_rate, n_fft=fft_size, n_mels=band_count, fmax=top_hz
        )
        actual = load_bank(sample_rate, fft_size, band_count, top_hz)
        np.testing.assert_array_equal(actual, expected.T)


def test_corrupt_cache_file_is_recomputed():
    expected = load_bank(8000, 256, 20)
    (path,) = Path("cache").rglob("*.npy")
    np.save(path, 2 * expected)
    np.testing.assert_array_equal(load_bank(8000, 256, 20), expected)


def test_unwritable_cache_is_not_an_error():
    Path("cache").write_text("a file in place of the directory")
    expected = librosa.filters.mel(sr=8000, n_fft=256, n_mels=20)
    np.testing.assert_array_equal(load_bank(8000, 256, 20), expected.T)


def test_saved_banks_replace_librosa(monkeypatch):
    feature = JoinedFeature(
        sets=[resolve_feature({"base": kind}, "") for kind in ("summary", "lfcc", "mfcc", "logmel")]
    )
    expected, saved_banks = feature.compute(SAMPLES, RATE), feature.get_filter_banks(RATE)
    monkeypatch.delattr(filter_banks, filter_banks.get_mel_bank.__name__)
    np.testing.assert_array_equal(
        next(feature.build_extractor(saved_banks)([SAMPLES], RATE)), expected
    )
