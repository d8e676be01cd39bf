"""Front ends as functions from (clips, samples) to (clips, frames, values), at any length."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scenebench.features.continuous import ContinuousFeature
from scenebench.features.contract import Feature
from scenebench.features.dsp import filter_banks
from scenebench.features.dsp.cepstra import compute_cepstrum
from scenebench.features.dsp.spectra import EPS, make_cosine_window
from scenebench.features.dsp.time_series import SeriesOperations
from scenebench.features.joined import JoinedFeature
from scenebench.features.logmel import Logmel
from scenebench.features.mfcc import Mfcc
from scenebench.features.per_segment import PerSegmentFeature
from scenebench.features.segmented import SegmentedFeature
from scenebench.features.summary import SummaryFeature
from scenebench.serving.graphs.models import pool_frames


def build_front_end_graph(feature: Feature, sample_rate: int) -> Callable[[Tensor], Tensor] | None:
    """Return None for a feature set that must be computed outside the graph."""
    functions: dict[str, Callable[..., Tensor]] = {
        "logmel": _compute_logmel,
        "mfcc": _compute_mfcc,
        "summary": _compute_summary,
        "texture": _compute_summary,
        "samples": lambda settings, sample_rate, samples: samples[:, :, None],
    }
    if isinstance(feature, ContinuousFeature) and isinstance(feature.source, Logmel):
        return partial(_compute_continuous_logmel, feature.source, sample_rate)
    if not isinstance(feature, JoinedFeature):
        function = functions.get(feature.kind)
        return function and partial(function, feature, sample_rate)
    sources = [
        part.source if isinstance(part, PerSegmentFeature) else part for part in feature.parts
    ]
    if not all(source.kind in functions for source in sources):
        return None

    def compute_joined(samples: Tensor) -> Tensor:
        vectors = []
        for source in sources:
            frames = functions[source.kind](source, sample_rate, samples)
            vectors.append(pool_frames(frames) if source.frame_rate else frames[:, 0])
        return torch.cat(vectors, 1)[:, None]

    if isinstance(feature, SegmentedFeature):
        return partial(_map_segments, compute_joined, feature.seconds * sample_rate)
    return compute_joined


def _map_segments(
    compute: Callable[[Tensor], Tensor], segment_length: float, samples: Tensor
) -> Tensor:
    """Return (clips, segments, values), for equal segments of about `segment_length` samples."""
    sample_count = _get_length(samples)
    count = (sample_count.double() / segment_length + 0.5).long().clamp(min=1)
    length = sample_count // count
    rows = compute(samples[:, : count * length].reshape(-1, length))  # type: ignore[call-overload]
    return rows.reshape(samples.shape[0], count, -1)  # type: ignore[call-overload]


def _compute_continuous_logmel(settings: Logmel, sample_rate: int, samples: Tensor) -> Tensor:
    hop = settings.get_frame_sizes(sample_rate).hop
    frame_count = (2 * _get_length(samples) + hop - 1) // (2 * hop)
    return _compute_logmel(settings, sample_rate, samples[:, hop // 2 :])[:, :frame_count]


def _compute_logmel(settings: Logmel, sample_rate: int, samples: Tensor) -> Tensor:
    window_length, hop, fft_size = settings.get_frame_sizes(sample_rate)
    power = _compute_power_spectrum(
        _pad_reflect(samples, fft_size // 2) + EPS,
        make_cosine_window(window_length, 0.54, fft_size),
        hop,
    )
    levels = (
        power.sqrt()
        @ torch.tensor(filter_banks.get_mel_bank(sample_rate, fft_size, settings.bands))
        + EPS
    ).log()
    return levels if settings.floor is None else levels.clamp(min=settings.floor)


def _compute_mfcc(settings: Mfcc, sample_rate: int, samples: Tensor) -> Tensor:
    _, hop, fft_size = settings.get_frame_sizes(sample_rate)
    power = _compute_power_spectrum(
        _pad_reflect(samples, fft_size // 2) + EPS, make_cosine_window(fft_size, 0.54), hop
    )
    levels = _convert_to_decibels(
        power @ torch.tensor(filter_banks.get_mel_bank(sample_rate, fft_size, settings.bands))
    )
    static = _compute_cepstra(levels, settings.bands, settings.coefficients)
    deltas = [
        _compute_delta(static, settings.delta_width, order)
        for order in range(1, settings.order_count)
    ]
    return torch.cat([static, *deltas], 2)


def _compute_summary(settings: SummaryFeature, sample_rate: int, samples: Tensor) -> Tensor:
    window_length, hop, fft_size = settings.get_frame_sizes(sample_rate)
    power = _compute_power_spectrum(
        _pad_reflect(samples, fft_size // 2), make_cosine_window(window_length, 0.5, fft_size), hop
    )
    levels = _convert_to_decibels(power @ torch.tensor(settings.get_mel_bank(sample_rate)))
    return settings.summarize_levels(levels.transpose(1, 2), TensorOperations())[:, None]


class TensorOperations(SeriesOperations):
    """Series operations whose trace is valid for any number of frames."""

    xp = torch

    def convert_constant(self, constant: np.ndarray) -> Tensor:
        return torch.tensor(constant)

    def transpose(self, values: Tensor) -> Tensor:
        return values.transpose(1, 2)

    def compute_percentiles(self, series: Tensor, percents: Sequence[float]) -> Tensor:
        ranked = series.sort(2).values
        positions = torch.tensor(percents).double() / 100 * (_get_length(series, 2) - 1)
        lower, upper = ranked[:, :, positions.floor().long()], ranked[:, :, positions.ceil().long()]
        return lower + (upper - lower) * (positions - positions.floor()).float()

    def pad_edges(self, series: Tensor, before: int, after: int = 0) -> Tensor:
        return functional.pad(series, (before, after), "replicate")

    def split_segments(self, series: Tensor, length: int, hop: int) -> Tensor:
        last_start = (_get_length(series, 2) - length).clamp(min=0)
        starts = torch.arange(0, last_start + 1, hop)  # type: ignore[call-overload]
        return functional.pad(series, (0, length))[:, :, starts[:, None] + torch.arange(length)]


def _get_length(values: Tensor, axis: int = 1) -> Tensor:
    """Return the size of `axis` as a tensor, which keeps it variable in a traced graph."""
    length = values.shape[axis]
    return length if isinstance(length, Tensor) else torch.tensor(length)


def _pad_reflect(samples: Tensor, margin: int) -> Tensor:
    """Pad as NumPy's `reflect` mode does, also where `margin` exceeds the signal's length."""
    length = _get_length(samples)
    period = (2 * length - 2).clamp(min=1)
    indices = torch.arange(-margin, length + margin).abs() % period  # type: ignore[call-overload]
    return samples[:, torch.minimum(indices, period - indices)]


def _compute_power_spectrum(samples: Tensor, window: np.ndarray, hop: int) -> Tensor:
    """Return (clips, frames, bins). In float32, a runtime's rounding would mask the weak bins."""
    window_tensor = torch.tensor(window).double()
    spectrum = torch.stft(
        samples.double(), len(window), hop, window=window_tensor, center=False, return_complex=False
    )
    return spectrum.square().sum(3).transpose(1, 2).float()


def _convert_to_decibels(power: Tensor) -> Tensor:
    levels = 10 * power.clamp(min=1e-10).log10()
    return torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 80)


def _compute_cepstra(levels: Tensor, bands: int, coefficient_count: int) -> Tensor:
    return levels @ torch.tensor(
        compute_cepstrum(np.eye(bands, dtype=np.float32), coefficient_count)
    )


def _compute_delta(series: Tensor, width: int, order: int) -> Tensor:
    half_width = width // 2
    kernel = torch.arange(-half_width, half_width + 1) / (
        half_width * (half_width + 1) * width // 3
    )
    padded = functional.pad(series[:, None], (0, 0, width, width), "replicate")
    for _ in range(order):
        padded = functional.conv2d(
            functional.pad(padded, (0, 0, 2 * half_width, 0)), kernel.view(1, 1, -1, 1)
        )
    return padded[:, 0, width + half_width : half_width - width]
