"""Audio fingerprints: spectral peaks find candidate duplicates, and phase coherence confirms."""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft

from scenebench.base.parallel import map_in_processes

SAMPLE_RATE, FRAME_LENGTH, HOP_LENGTH = 8000, 512, 128
FIRST_BIN, BIN_COUNT = 3, 237  # 47 to 3,750 Hz: resamplers and codecs differ at the edges
MIN_PEAK_MAGNITUDE = 1e-4  # relative to the strongest peak
PEAK_RADIUS = 5  # frames and bins within which a peak is the maximum; about 75 peaks a second
NEIGHBOR_COUNT, MAX_FRAME_STEP, MAX_BIN_STEP = 3, 32, 40  # the later peaks that a landmark encodes
LANDMARK = np.dtype(
    [("clip", "u4"), ("frame", "u2"), ("bin", "u1"), ("neighbors", "u2", NEIGHBOR_COUNT)]
)
MAX_MATCHES_PER_BIN = 30_000  # bounds memory, whatever the number of clips
MIN_VOTES = 4
OFFSET_BITS = 18  # a match key holds the pair of clips, then this many bits of time offset
ZERO_OFFSET = 1 << (OFFSET_BITS - 1)


class DuplicateCandidate(NamedTuple):
    first: int
    second: int
    frame: int  # the middle of the match in `first`
    offset: int  # the match's frame in `first` minus its frame in `second`
    votes: int


def _compute_stft(signal: np.ndarray, frame_length: int, hop_length: int) -> np.ndarray:
    frames = sliding_window_view(np.pad(signal, frame_length // 2), frame_length)[::hop_length]
    return rfft(frames * np.hanning(frame_length).astype(np.float32))


def _compute_local_maxima(values: np.ndarray) -> np.ndarray:
    """Return the maximum of non-negative 2-D `values` within PEAK_RADIUS rows and columns.

    It doubles the window on the flattened array, which is several times faster than SciPy's filter.
    """
    padded = np.pad(values, ((PEAK_RADIUS, PEAK_RADIUS + 1), (PEAK_RADIUS, PEAK_RADIUS)))
    maxima, row_length = padded.ravel(), padded.shape[1]
    for stride in (1, row_length):
        for step in (1, 2, 4, 2 * PEAK_RADIUS - 7):
            maxima = np.maximum(maxima[step * stride :], maxima[: -step * stride])
    return maxima[: len(values) * row_length].reshape(-1, row_length)[:, : values.shape[1]]


def extract_landmarks(signal: np.ndarray, clip_index: int) -> np.ndarray:
    """Return a LANDMARK for each spectral peak of a signal at SAMPLE_RATE.

    A landmark holds the steps to the nearest later peaks. These are local, so they are invariant
    to gain, trimming and padding.
    """
    signal = signal[: HOP_LENGTH * (2**16 - 1)]  # frame indices have 16 bits
    stft = _compute_stft(signal, FRAME_LENGTH, HOP_LENGTH)
    magnitudes = np.abs(stft[:, FIRST_BIN : FIRST_BIN + BIN_COUNT])
    is_peak = magnitudes == _compute_local_maxima(magnitudes)
    is_peak &= magnitudes > MIN_PEAK_MAGNITUDE * magnitudes.max()
    # A click or an exactly periodic tone gives a plateau of equal peaks, which identify nothing.
    is_peak[1:] &= magnitudes[1:] != magnitudes[:-1]
    is_peak[:, 1:] &= magnitudes[:, 1:] != magnitudes[:, :-1]
    frames, bins = np.divmod(np.flatnonzero(is_peak).astype(np.int32), BIN_COUNT)
    following = np.minimum(np.arange(len(bins))[:, None] + np.arange(1, 33), len(bins) - 1)
    frame_steps, bin_steps = frames[following] - frames[:, None], bins[following] - bins[:, None]
    codes = (bin_steps + MAX_BIN_STEP) * MAX_FRAME_STEP + frame_steps
    is_too_far = (frame_steps >= MAX_FRAME_STEP) | (np.abs(bin_steps) >= MAX_BIN_STEP)
    codes[(frame_steps < 1) | is_too_far] = 0
    distances = np.where(codes, 3 * frame_steps**2 + bin_steps**2, 2**15 - 1)
    nearest = np.sort(distances << 16 | codes, axis=1)[:, :NEIGHBOR_COUNT] & 0xFFFF
    columns = [np.full(len(bins), clip_index), frames, bins, np.sort(nearest)]
    return np.rec.fromarrays(columns, LANDMARK)


@lru_cache(maxsize=64)
def _list_index_pairs(count: int) -> np.ndarray:
    return np.array(np.triu_indices(count, 1))


def _pair_equal_keys(keys: np.ndarray, max_pairs: int) -> np.ndarray:
    """Return (2, up to `max_pairs`) indices of equal keys, the rarest keys first."""
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    sizes = np.diff(starts, append=len(keys))
    pairs = [np.empty((2, 0), int)]
    for size in np.unique(sizes[sizes > 1]):
        run_starts = starts[sizes == size][: max_pairs // (size * (size - 1) // 2)]
        if not len(run_starts):
            break
        pairs.append((_list_index_pairs(size)[..., None] + run_starts).reshape(2, -1))
        max_pairs -= pairs[-1].shape[1]
    return order[np.concatenate(pairs, axis=1)]


def _match_landmarks(landmarks: np.ndarray) -> np.ndarray:
    """Return (2, n) indices of the landmarks of one bin that share neighbours.

    Two shared neighbours are rare by chance, so these matches come first. One shared neighbour
    survives more distortion, and fills the rest of MAX_MATCHES_PER_BIN.
    """
    neighbors, matches = landmarks["neighbors"].astype(np.int32), np.empty((2, 0), int)
    neighbor_pairs = [
        neighbors[:, first] << 16 | neighbors[:, second]
        for first, second in combinations(range(NEIGHBOR_COUNT), 2)
    ]
    for keys, min_key in ((np.stack(neighbor_pairs, axis=1), 1 << 16), (neighbors, 1)):
        rows, columns = np.nonzero(keys >= min_key)
        pairs = _pair_equal_keys(keys[rows, columns], MAX_MATCHES_PER_BIN - matches.shape[1])
        matches = np.hstack([matches, rows[pairs]])
    return matches


def _find_vote_runs(sorted_keys: np.ndarray) -> np.ndarray:
    """Return where MIN_VOTES keys start that differ by at most 1, as for a cut between frames."""
    return np.flatnonzero(sorted_keys[MIN_VOTES - 1 :] - sorted_keys[: 1 - MIN_VOTES] <= 1)


def _drop_isolated_matches(
    keys_by_bin: list[np.ndarray], frames_by_bin: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys and frames of the few matches that are in a run of votes, sorted."""
    sorted_keys = np.concatenate(keys_by_bin)
    sorted_keys.sort()
    run_keys = sorted_keys[_find_vote_runs(sorted_keys)[:, None] + np.arange(MIN_VOTES)]
    run_keys = np.append(np.unique(run_keys), 2**62)
    masks = [run_keys[run_keys.searchsorted(keys)] == keys for keys in keys_by_bin]
    keys, frames = (
        np.concatenate([values[mask] for values, mask in zip(by_bin, masks, strict=True)])
        for by_bin in (keys_by_bin, frames_by_bin)
    )
    order = np.lexsort((frames, keys))
    return keys[order], frames[order]


def find_candidates(load_bin: Callable[[int], np.ndarray], groups: np.ndarray) -> np.ndarray:
    """Return `DuplicateCandidate` records for clips of different `groups`, by descending votes.

    `load_bin` returns the landmarks of all clips in one frequency bin.
    """

    def match_bin(bin_index: int) -> tuple[np.ndarray, np.ndarray]:
        landmarks = load_bin(bin_index)
        landmarks = landmarks[np.argsort(landmarks["clip"], kind="stable")]
        matches = np.sort(_match_landmarks(landmarks), axis=0)
        clips, frames = (landmarks[name][matches].astype(int) for name in ("clip", "frame"))
        crosses_groups = groups[clips[0]] != groups[clips[1]]
        pair_keys = (clips[0] * len(groups) + clips[1]) << OFFSET_BITS
        keys = pair_keys + ZERO_OFFSET + frames[0] - frames[1]
        return keys[crosses_groups], frames[0, crosses_groups].astype(np.uint16)

    keys_by_bin, frames_by_bin = map(
        list, zip(*map_in_processes(match_bin, range(BIN_COUNT)), strict=True)
    )
    keys, frames = _drop_isolated_matches(keys_by_bin, frames_by_bin)
    starts = _find_vote_runs(keys)
    starts = starts[np.diff(keys[starts], prepend=-1) > 0]
    votes = np.searchsorted(keys, keys[starts] + 2) - starts
    middles = (starts + votes // 2)[np.argsort(-votes, kind="stable")]
    pairs, best = np.unique(keys[middles] >> OFFSET_BITS, return_index=True)
    offsets = keys[middles[best]] % (1 << OFFSET_BITS) - ZERO_OFFSET
    best_votes = np.sort(votes)[::-1][best]
    columns = [*np.divmod(pairs, len(groups)), frames[middles[best]], offsets, best_votes]
    dtype = [(name, int) for name in DuplicateCandidate._fields]
    return np.rec.fromarrays(columns, dtype)[np.argsort(best)]


def compute_phase_coherence(first: np.ndarray, second: np.ndarray) -> float:
    """Return the phase coherence, up to 1, of two signals at SAMPLE_RATE at the best small delay.

    All frames and bins have equal weight, so a shared click scores low. So does a steady tone,
    because the coherence at a lag of an eighth of a second is subtracted.
    """
    length, fft_size = min(len(first), len(second)), 2 * FRAME_LENGTH
    # The first and last frames hold the transient of the cut, which both signals share.
    inner_frames = slice(1, -2) if length > 8 * FRAME_LENGTH else slice(None)
    stop_bin = 2 * (FIRST_BIN + BIN_COUNT)
    stfts = (
        _compute_stft(signal[:length], fft_size, FRAME_LENGTH)[inner_frames, :stop_bin]
        for signal in (first, second)
    )
    left, right = (stft / (np.abs(stft) + 1e-6 * np.abs(stft).max() + 1e-20) for stft in stfts)
    cross_spectra = [np.vecdot(np.roll(left.T, lag, axis=1), right.T) for lag in (0, 2)]
    # Oversample by 2, since the delay is seldom a whole number of samples.
    aligned, lagged = fft_size * np.abs(irfft(cross_spectra, 2 * fft_size)).max(axis=1)
    return (aligned - lagged) / (np.linalg.norm(left) * np.linalg.norm(right) + 1e-20)
