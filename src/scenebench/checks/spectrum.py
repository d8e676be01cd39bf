"""A clip's long-term spectrum, in bands that are the same at every sample rate."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scenebench.features.dsp.power_spectrogram import iterate_power_blocks
from scenebench.features.summary import SummaryFeature

CUTOFFS_HZ = 500 * 2 ** (np.arange(61) / 6)  # up to the Nyquist frequency of any sample rate
BAND_EDGES_HZ = np.geomspace(320, 192_300, 130) - 300  # bands are 5 % wide, and wider in the bass
BAND_COUNT = len(BAND_EDGES_HZ) - 2
LEVEL_COUNT = 3 * BAND_COUNT  # each band's mean, 10th and 90th percentile over time
MIN_FRAME_COUNT, MAX_FRAME_STEP = 64, 4  # frames are subsampled while that many remain
EDGE_FRAME_COUNT = 2  # at each end of a clip; their padding adds broadband energy
SILENCE_THRESHOLD = 1e-9  # relative to the power of the loudest frame


class LongTermSpectrum(NamedTuple):
    energy_above: np.ndarray  # the fraction of the energy above each of CUTOFFS_HZ
    levels: np.ndarray  # (LEVEL_COUNT,) in dB
    half_difference: np.ndarray  # the levels of the first half minus those of the second


def mark_levels_below(frequency_hz: float) -> np.ndarray:
    """Return a (LEVEL_COUNT,) mask of the bands whose centre is below `frequency_hz`."""
    return np.tile(BAND_EDGES_HZ[1:-1] < frequency_hz, 3)


@cache
def _build_filter_bank(sample_rate: int, fft_size: int) -> np.ndarray:
    """Return (bins, BAND_COUNT) weights for a band's mean power density, up to a constant."""
    frequencies = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    lows, centres, highs = sliding_window_view(BAND_EDGES_HZ, 3).T
    # A band that is narrower than the bin spacing interpolates between its two nearest bins.
    lows = np.minimum(lows, centres - frequencies[1])
    highs = np.maximum(highs, centres + frequencies[1])
    triangles = np.c_[lows, centres, highs]
    bank = np.stack([np.interp(frequencies, edges, [0, 1, 0]) for edges in triangles], axis=1)
    bank = bank / np.maximum(bank.sum(axis=0), 1e-9) * (8000 / sample_rate) ** 2
    return bank.astype(np.float32)


def _summarize_levels(levels: np.ndarray) -> np.ndarray:
    """Reduce (BAND_COUNT, frames) to (LEVEL_COUNT,)."""
    ranked, last = np.sort(levels), levels.shape[1] - 1
    return np.concatenate(
        [levels.mean(axis=1), ranked[:, round(0.1 * last)], ranked[:, round(0.9 * last)]]
    )


def compute_long_term_spectrum(samples: np.ndarray, sample_rate: int) -> LongTermSpectrum:
    """Uses the frames of `summary`, so that `share_spectrograms` saves one transform."""
    sizes = SummaryFeature().get_frame_sizes(sample_rate)
    frame_count = 1 + len(samples) // sizes.hop
    margin = EDGE_FRAME_COUNT if frame_count > 4 * EDGE_FRAME_COUNT else 0
    step = int(np.clip(frame_count // MIN_FRAME_COUNT, 1, MAX_FRAME_STEP))
    bank = _build_filter_bank(sample_rate, sizes.fft)
    bin_energies, band_blocks = np.zeros(len(bank)), []
    for power in iterate_power_blocks(samples, sizes, slice(margin, frame_count - margin, step)):
        bin_energies += power.sum(axis=0)
        band_blocks.append(power @ bank)
    # Skip the window's main lobe around 0 Hz, which holds any DC offset.
    first_bin = min(round(2 * sizes.fft / sizes.window), len(bank) - 1)
    energy = bin_energies[first_bin:][::-1].cumsum()[::-1]
    frequencies = np.fft.rfftfreq(sizes.fft, 1 / sample_rate)[first_bin:]
    energy_above = np.interp(CUTOFFS_HZ, frequencies, energy / (energy[0] or 1), right=0)
    bands = np.concatenate(band_blocks)
    frame_power = bands.sum(axis=1)
    audible_bands = bands[frame_power >= SILENCE_THRESHOLD * frame_power.max()]
    levels = 10 * np.log10(np.ascontiguousarray(audible_bands.T) + 1e-12)
    middle = len(audible_bands) // 2
    first_half, second_half = map(_summarize_levels, (levels[:, : middle or 1], levels[:, middle:]))
    return LongTermSpectrum(energy_above, (first_half + second_half) / 2, first_half - second_half)
