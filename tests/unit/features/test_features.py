import numpy as np
import plain
import pytest
import soundfile
from support.helpers import SHARED, needs_shared, synthesize_tone

import scenebench
from scenebench.data.audio import read_audio
from scenebench.features.apgd import solve_levinson
from scenebench.features.dsp.cepstra import compute_delta

FEATURE_NAMES = [*plain.FEATURES, "summary", "texture"]


def write_clip(signal, rate=44100, name="clip.wav", subtype="PCM_24"):
    soundfile.write(name, signal, rate, subtype)
    return name


@pytest.mark.parametrize("name", plain.FEATURES)
@pytest.mark.parametrize("rate", [16000, 44100, 48000])
def test_features_match_the_reference_implementation(name, rate):
    rng = np.random.default_rng(rate)
    path = write_clip(
        np.c_[synthesize_tone(1, rng, 1.3, rate), synthesize_tone(2, rng, 1.3, rate)], rate
    )
    actual = scenebench.extract(name, path)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, plain.extract(name, path), atol=2e-3)


@needs_shared
@pytest.mark.parametrize("name", plain.FEATURES)
def test_features_match_on_real_audio(name):
    path = SHARED / "esc10/audio/1-116765-A.ogg"
    expected = plain.extract(name, path)
    # Lossy audio has empty top bands, where float32 spectra hold only rounding noise.
    assert np.abs(scenebench.extract(name, path) - expected).mean() < 0.005 * expected.std()


def test_apgd_as_the_paper_describes_it():
    path = write_clip(synthesize_tone(1, np.random.default_rng(0), 1, 44100))
    expected = plain.extract("apgd", path, variant="paper")
    np.testing.assert_allclose(
        scenebench.extract("apgd", path, variant="paper"), expected, atol=1e-3
    )


def test_shapes_for_a_tut_2016_clip():
    path = write_clip(np.random.default_rng(0).uniform(-0.1, 0.1, 1_323_001))
    assert {name: scenebench.extract(name, path).shape for name in plain.FEATURES} == {
        "mfcc": (1501, 60),
        "lfcc": (1499, 60),
        "antimfcc": (1499, 60),
        "chroma": (1501, 36),
        "apgd": (1500, 60),
        "logmel": (1501, 40),
    }


def test_only_the_second_delta_lags():
    cube = np.arange(40.0)[:, None] ** 3 / 6
    assert compute_delta(np.arange(40.0)[:, None], 9)[20] == pytest.approx(1)
    assert compute_delta(cube, 9, order=2)[20] == pytest.approx(16)


def test_levinson_recovers_a_known_filter_and_survives_silence():
    actual = solve_levinson(np.array([0.9 ** np.arange(4), np.zeros(4)]))
    np.testing.assert_allclose(actual, [[1, -0.9, 0, 0], [1, 0, 0, 0]], atol=1e-12)


@pytest.mark.parametrize("name", FEATURE_NAMES)
@pytest.mark.parametrize(
    "signal",
    [
        np.zeros(9000),
        np.full(1, 0.5),
        np.ones(9000),
        np.sin(np.arange(441)),
        np.sin(np.arange(44100) / 7),
    ],
    ids=["silence", "one sample", "constant", "10 ms", "pure tone"],
)
def test_degenerate_signals_give_finite_frames(name, signal):
    actual = scenebench.extract(name, write_clip(signal, subtype="FLOAT"))
    assert len(actual) and np.isfinite(actual).all()


def test_the_floor_removes_the_outliers_of_digital_silence():
    path = write_clip(np.zeros(9000))
    assert scenebench.extract("logmel", path).min() == pytest.approx(-36.04, abs=0.01)
    assert scenebench.extract("logmel", path, floor=-14).min() == -14


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_24_bit_wav_decodes_exactly_as_flac(channels):
    samples = np.random.default_rng(0).integers(-(2**23), 2**23, (70_001, channels), np.int32) << 8
    wav, flac = (write_clip(samples, name=name) for name in ("a.wav", "a.flac"))
    for span in ((None, None), (0.3, 1.2)):
        np.testing.assert_array_equal(read_audio(wav, *span)[0], read_audio(flac, *span)[0])
