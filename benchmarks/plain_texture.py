"""The statistics of `texture` with librosa and stock NumPy, as a list of its four groups."""

import librosa
import numpy as np
from scipy.fft import dct
from scipy.signal import get_window


def average_bands(levels, group_count):
    return levels.reshape(group_count, -1, levels.shape[1]).mean(axis=1)


def delay_frames(tracks, lag):
    return tracks[..., np.maximum(np.arange(tracks.shape[-1]) - lag, 0)]


def correlate_rows(tracks, weights=None):
    covariance = np.cov(tracks, aweights=weights, bias=True)
    deviations = np.sqrt(covariance.diagonal()) + 0.05
    return (covariance / np.outer(deviations, deviations))[np.triu_indices(len(tracks), 1)]


def compute_modulation_spectrum(levels):
    centred = levels - levels.mean(axis=1, keepdims=True)
    padded = librosa.util.fix_length(centred, size=max(128, levels.shape[1]))
    segments = librosa.util.frame(padded, frame_length=128, hop_length=32).swapaxes(1, 2)
    power = (np.abs(np.fft.rfft(segments * get_window("hann", 128))) ** 2).mean(axis=1)
    return np.log1p(np.add.reduceat(power, [1, 2, 4, 8, 16, 32], axis=1))


def compute_levels(signal, rate):
    window = round(0.023 * rate)
    power = librosa.feature.melspectrogram(
        y=signal,
        sr=rate,
        n_fft=2 ** int(np.ceil(np.log2(window))),
        win_length=window,
        hop_length=round(0.01 * rate),
        n_mels=48,
        pad_mode="reflect",
    )
    return librosa.power_to_db(power)


def compute_texture_groups(levels):
    """`levels` is (48 bands, frames) in dB."""
    cepstra, loudness = dct(levels, axis=0, norm="ortho"), levels.mean(axis=0)
    mfcc, coarse, bands = cepstra[:20], average_bands(levels, 12), average_bands(levels, 24)
    louder, changes = mfcc[:, loudness >= np.median(loudness)], levels - delay_frames(levels, 1)
    power = librosa.db_to_power(levels).sum(axis=0)
    weights = np.maximum(0, 1 + 10 * np.log10(power / power.max()) / 35)
    weights /= weights.sum()
    centred = mfcc - (mfcc @ weights)[:, None]
    envelope = [
        mfcc.mean(axis=1),
        louder.mean(axis=1),
        bands.max(axis=1),
        mfcc @ weights,
        np.sqrt(centred**2 @ weights),
    ]
    dynamics = [
        mfcc.std(axis=1),
        librosa.feature.delta(mfcc, mode="nearest").std(axis=1),
        louder.std(axis=1),
        bands.max(axis=1) - bands.mean(axis=1),
        average_bands(np.abs(changes), 24).mean(axis=1),
        np.percentile(average_bands(changes, 8), [1, 99], axis=1),
        np.percentile(loudness - loudness.max(), [10, 25, 50, 75, 90]),
        average_bands(np.abs(np.diff(levels, axis=0, prepend=levels[:1])), 8).mean(axis=1),
        compute_modulation_spectrum(average_bands(levels, 8)),
        np.percentile(coarse.T - np.median(coarse, axis=1), [5, 25, 75, 95, 99.5], axis=0).T,
    ]
    positions = np.cumsum(weights) - weights / 2
    correlations = [
        correlate_rows(coarse),
        correlate_rows(average_bands(changes, 12)),
        correlate_rows(mfcc[:12], weights),
        [centred[:8] * np.cos(np.pi * order * positions) @ weights for order in (1, 2, 3)],
    ]
    lag_powers = []
    for lag in (1, 2, 4, 8, 16):
        pair_weights = np.maximum(weights, delay_frames(weights, lag))
        change = np.average((cepstra - delay_frames(cepstra, lag)) ** 2, 1, pair_weights)
        lag_powers.append(np.log(np.add.reduceat(change, [0, 1, 2, 4, 7, 11, 16, 24, 34]) + 0.01))
    ripple = np.pad(levels[1:-1] - (levels[2:] + levels[:-2]) / 2, ((1, 1), (0, 0)))
    gradient, ripple_power = np.gradient(ripple, axis=0), average_bands(ripple**2, 12) @ weights
    velocity = average_bands(gradient * (ripple - delay_frames(ripple, 1)), 6)
    velocity /= average_bands(gradient**2, 6) + 1
    modulation = [
        lag_powers[2],
        np.diff(lag_powers, axis=0).T,
        np.log(ripple_power + 0.01),
        average_bands(ripple * delay_frames(ripple, 3), 12) @ weights / (ripple_power + 0.01),
        velocity @ weights,
        np.sqrt(velocity**2 @ weights),
    ]
    groups = envelope, dynamics, correlations, modulation
    return [np.concatenate([np.ravel(values) for values in group]) for group in groups]
