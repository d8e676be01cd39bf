from pathlib import Path

import numpy as np
import plain_texture
import pytest

from scenebench.base.errors import InputError
from scenebench.features import resolve_feature
from scenebench.features.joined import JoinedFeature
from scenebench.features.store import FeatureStore
from scenebench.features.texture import COLUMN_GROUPS, compute_texture_statistics
from scenebench.models.contract import TrainingTask
from scenebench.models.examples import Examples, Normaliser
from scenebench.models.vector import compute_training_vectors

RATE = 16000
SUMMARY, TEXTURE = (resolve_feature({"base": kind}, "") for kind in ("summary", "texture"))
VELOCITY_COLUMNS = slice(-12, -6)


def synthesize_sweep(seconds, start_hz=300, end_hz=3000):
    """Return a pulsed sweep in noise."""
    times = np.arange(round(seconds * RATE)) / RATE
    phase = 2 * np.pi * np.cumsum(np.linspace(start_hz, end_hz, len(times))) / RATE
    noise = np.random.default_rng(0).normal(0, 0.003, len(times))
    return (0.3 * np.sin(phase) * np.sin(9 * times) ** 2 + noise).astype(np.float32)


@pytest.mark.parametrize("seconds", [0.1, 0.7, 3.3])
def test_texture_matches_the_plain_implementation(seconds):
    signal = synthesize_sweep(seconds)
    groups = plain_texture.compute_texture_groups(plain_texture.compute_levels(signal, RATE))
    assert list(map(len, groups)) == COLUMN_GROUPS
    actual = TEXTURE.compute(signal, RATE)
    np.testing.assert_allclose(actual, np.concatenate(groups)[None], rtol=1e-3, atol=2e-3)


def test_summary_keeps_its_column_order():
    signal = synthesize_sweep(2)
    envelope, dynamics, *_ = plain_texture.compute_texture_groups(
        plain_texture.compute_levels(signal, RATE)
    )
    blocks = envelope[:20], dynamics[:40], envelope[20:40], dynamics[40:60], envelope[40:64]
    expected = np.concatenate([*blocks, dynamics[60:185]])
    np.testing.assert_allclose(SUMMARY.compute(signal, RATE)[0], expected, rtol=1e-3, atol=2e-3)


def test_rising_and_falling_sweeps_have_opposite_velocities():
    rising = synthesize_sweep(1)
    velocities = [TEXTURE.compute(x, RATE)[0, VELOCITY_COLUMNS] for x in (rising, rising[::-1])]
    assert velocities[0].sum() * velocities[1].sum() < 0


def test_statistics_of_band_levels_equal_those_of_the_audio():
    signal = synthesize_sweep(1.5)
    actual = compute_texture_statistics(plain_texture.compute_levels(signal, RATE).T, 100)
    np.testing.assert_allclose(actual, TEXTURE.compute(signal, RATE)[0], rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize(("band_count", "frame_rate"), [(60, 50), (40, 200), (128, 86.13)])
def test_other_grids_are_interpolated(band_count, frame_rate):
    def sample_pattern(band_count, frame_rate):
        times = np.arange(1 + round(4 * frame_rate))[:, None] / frame_rate
        centres = np.arange(1, band_count + 1) / (band_count + 1)
        return 10 * np.sin(2 * np.pi * (1.3 * times + centres)) - 20 * centres

    actual = compute_texture_statistics(sample_pattern(band_count, frame_rate), frame_rate)
    expected = compute_texture_statistics(sample_pattern(48, 100), 100)
    columns = slice(0, 144)  # the envelope, and the deviations of the cepstra and their deltas
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=0.02, atol=0.5)
    assert actual[124:144].max() == pytest.approx(expected[124:144].max(), rel=0.02)


@pytest.mark.parametrize("shape", [(1, 1), (1, 60), (2, 5)])
def test_tiny_spectrograms_give_finite_statistics(shape):
    assert np.isfinite(compute_texture_statistics(np.full(shape, -200), 50)).all()


@pytest.mark.parametrize(
    ("levels", "frame_rate", "message"),
    [
        (np.zeros(5), 50, "`levels`"),
        (np.zeros((0, 5)), 50, "`levels`"),
        (np.full((5, 5), -np.inf), 50, "`levels`"),
        (np.zeros((5, 5)), 0, "`frame_rate`"),
    ],
)
def test_invalid_spectrograms_are_rejected(levels, frame_rate, message):
    with pytest.raises(InputError, match=message):
        compute_texture_statistics(levels, frame_rate)


@pytest.mark.parametrize(
    ("features", "expected_shares"),
    [([TEXTURE], [1 / 4] * 4), ([TEXTURE, SUMMARY], [1 / 8] * 4 + [1 / 2])],
)
def test_column_groups_share_their_feature_sets_variance(features, expected_shares):
    rng, clips = np.random.default_rng(0), np.arange(20)
    arrays = [rng.normal(0, 3, (len(clips), 1, feature.feature_dim)) for feature in features]
    arrays[0][..., :50] = 1  # constant columns are dropped
    feature = JoinedFeature(sets=features) if features[1:] else TEXTURE
    store = feature.combine_stores([FeatureStore.from_arrays(list(array)) for array in arrays])
    examples = Examples(store, Normaliser.from_store(store, clips), clips, clips % 2)
    vectors, _ = compute_training_vectors(TrainingTask(examples, clips < 0, clips, 2, Path("work")))
    starts = np.r_[0, np.cumsum(COLUMN_GROUPS) - 50][: len(expected_shares)]
    shares = np.add.reduceat(vectors.var(axis=0), starts) / vectors.shape[1]
    np.testing.assert_allclose(shares, expected_shares, rtol=1e-4)
