"""The methods implemented directly with librosa: the tests' reference and the benchmarks' baseline.

Nothing here comes from scenebench, and nothing is slowed on purpose.
"""

import sys
import tempfile
from pathlib import Path

import librosa
import numpy as np
import scipy.fft
import scipy.linalg
import scipy.signal

EPS = 2.0**-52


def get_frame_sizes(rate):
    window, hop = round(0.04 * rate), round(0.02 * rate)
    return window, hop, 2 ** int(np.ceil(np.log2(window)))


def compute_delta(track, order=1, margin=0):
    """librosa 0.4's delta of (values, frames), at width 9."""
    taps = np.arange(4, -5, -1) / 60
    filtered = np.pad(track, ((0, 0), (9, 9)), mode="edge")
    for _ in range(order):
        filtered = scipy.signal.lfilter(taps, 1, filtered)
    return filtered[:, 13 - margin : 13 + track.shape[1] + margin]


def append_deltas(static):
    return np.vstack([static, compute_delta(static), compute_delta(static, 2)]).T


def compute_magnitudes(signal, rate, window, length=None):
    _, hop, size = get_frame_sizes(rate)
    options = {"hop_length": hop, "win_length": length, "window": window, "pad_mode": "reflect"}
    return np.abs(librosa.stft(signal, n_fft=size, **options))


def compute_mfcc(signal, rate):
    power = compute_magnitudes(signal + EPS, rate, "hamming") ** 2
    mel = librosa.feature.melspectrogram(S=power, sr=rate, n_mels=40)
    return append_deltas(librosa.feature.mfcc(S=librosa.power_to_db(mel), n_mfcc=20))


def compute_logmel(signal, rate):
    magnitude = compute_magnitudes(signal + EPS, rate, "hamming", get_frame_sizes(rate)[0])
    return np.log(librosa.feature.melspectrogram(S=magnitude, sr=rate, n_mels=40) + EPS).T


def compute_chroma(signal, rate):
    power = compute_magnitudes(signal, rate, "hann", get_frame_sizes(rate)[0]) ** 2
    return append_deltas(librosa.feature.chroma_stft(S=power, sr=rate / 2))


def compute_warped_cepstra(signal, rate, warp):
    length, hop, _ = get_frame_sizes(rate)
    window = np.hamming(length)
    magnitude = np.abs(
        librosa.stft(signal, n_fft=length, hop_length=hop, window=window, center=False)
    )
    band_positions = warp(np.arange(len(magnitude)) * rate / length)
    bank = np.array([2 * np.maximum(0, 1 - np.abs(band_positions - j)) for j in range(1, 41)])
    floor = max(1e-10 * magnitude[1:-1].max(), 1e-30)
    static = scipy.fft.dct(np.log(np.maximum(bank @ magnitude, floor)), axis=0, norm="ortho")[:20]
    slopes = compute_delta(static, margin=1)
    return np.vstack([static, slopes[:, 1:-1], (slopes[:, 2:] - slopes[:, :-2]) / 2]).T


def compute_lfcc(signal, rate):
    return compute_warped_cepstra(signal, rate, lambda hz: 41 * hz / (rate / 2))


def compute_antimfcc(signal, rate):
    top = librosa.hz_to_mel(rate / 2, htk=True)
    return compute_warped_cepstra(
        signal, rate, lambda hz: 41 - 41 * librosa.hz_to_mel(rate / 2 - hz, htk=True) / top
    )


def compute_apgd(signal, rate, variant="code"):
    length, hop, size = get_frame_sizes(rate)
    order, bins = (8, 20) if variant == "code" else (20, size // 2 - 1)
    frames = librosa.util.frame(signal.astype(float) + EPS, frame_length=length, hop_length=hop).T
    predictors = []
    for frame in frames:
        lags = np.array([frame[lag:] @ frame[: length - lag] for lag in range(order + 1)]) / length
        predictors.append(np.r_[1, -scipy.linalg.solve_toeplitz(lags[:-1], lags[1:])])
    phase = np.unwrap(np.angle(1 / np.fft.rfft(predictors, size)[:, : size // 2]))
    static = scipy.fft.dct(-np.diff(phase)[:, :bins])[:, :20].T
    if variant == "paper":
        return append_deltas(static)
    static = np.c_[static, static[:, -1]]
    return np.vstack([static, compute_delta(static), compute_delta(compute_delta(static), 2)]).T


FEATURES = {
    f.__name__.removeprefix("compute_"): f
    for f in (
        compute_mfcc,
        compute_lfcc,
        compute_antimfcc,
        compute_chroma,
        compute_apgd,
        compute_logmel,
    )
}


def extract(name, path, **options):
    return FEATURES[name](*librosa.load(path, sr=None), **options)


def save_all(path, directory):
    signal, rate = librosa.load(path, sr=None)
    np.savez(
        directory / path.stem, **{name: compute(signal, rate) for name, compute in FEATURES.items()}
    )


if __name__ == "__main__":  # every feature set of a table's clips, in parallel
    import pandas as pd
    from joblib import Parallel, delayed

    paths = Path(sys.argv[1]).parent / pd.read_csv(sys.argv[1]).filename
    with tempfile.TemporaryDirectory() as directory:
        Parallel(int(sys.argv[2]))(delayed(save_all)(path, Path(directory)) for path in paths)
