from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from scenebench.checks import spectrum
from scenebench.checks.screening import screen_clips
from scenebench.data.audio import resample
from scenebench.data.clips import Clip
from scenebench.features.dsp import power_spectrogram
from scenebench.features.summary import SummaryFeature
from scenebench.features.texture import TextureFeature

RATE = 16000


def synthesize_noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE)).astype(np.float32)


def test_the_audit_and_the_statistics_share_one_spectrogram_per_clip(monkeypatch):
    signals = [synthesize_noise(seconds, seed) for seed, seconds in enumerate([3, 3, 0.02])]
    for index, signal in enumerate(signals):
        soundfile.write(f"{index}.wav", signal, RATE, "FLOAT")
    clips = [Clip(f"{index}.wav", np.nan, np.nan, "") for index in range(len(signals))]
    features, vectors = [TextureFeature(), SummaryFeature(top_hz=4000)], []
    expected_vectors = [feature.compute(signal, RATE) for signal in signals for feature in features]
    expected = screen_clips(".", clips)
    compute_power = Mock(wraps=power_spectrogram._compute_power)
    monkeypatch.setattr(power_spectrogram, "_compute_power", compute_power)
    actual = screen_clips(
        ".", clips, listener=lambda _, signal: vectors.extend(f.compute(*signal) for f in features)
    )
    assert compute_power.call_count == len(clips)
    np.testing.assert_array_equal(np.hstack(vectors), np.hstack(expected_vectors))
    np.testing.assert_array_equal(actual.within_clip_scatter, expected.within_clip_scatter)


def test_other_signals_and_frame_sizes_do_not_read_the_shared_spectrogram():
    signal = synthesize_noise(1)
    cases = [(TextureFeature(), 2 * signal), (TextureFeature(hop_ms=5), signal)]
    expected = [feature.compute(samples, RATE) for feature, samples in cases]
    with power_spectrogram.share_spectrograms(signal):
        TextureFeature().compute(signal, RATE)
        actual = [feature.compute(samples, RATE) for feature, samples in cases]
    np.testing.assert_array_equal(actual, expected)


def test_a_long_clip_is_streamed_in_blocks_with_the_same_results(monkeypatch):
    signal = synthesize_noise(4)

    def compute_values():
        with power_spectrogram.share_spectrograms(signal):
            vector = TextureFeature().compute(signal, RATE)[0]
            return np.concatenate([vector, *spectrum.compute_long_term_spectrum(signal, RATE)])

    expected = compute_values()
    monkeypatch.setattr(power_spectrogram, "MAX_BLOCK_VALUES", 5000)
    np.testing.assert_allclose(compute_values(), expected, atol=1e-3)


@pytest.mark.parametrize("sample_rate", [22050, 44100, 48000])
def test_band_levels_do_not_depend_on_the_sample_rate(sample_rate):
    signal, is_shared = synthesize_noise(5), spectrum.mark_levels_below(6000)
    expected = spectrum.compute_long_term_spectrum(signal, RATE).levels
    actual = spectrum.compute_long_term_spectrum(resample(signal, RATE, sample_rate), sample_rate)
    assert abs((actual.levels - expected)[is_shared].mean()) < 0.2
