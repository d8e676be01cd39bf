"""Data augmentation for batches of (clips, frames, bands) inputs and (clips, classes) targets.

NumPy draws all random numbers, so the result is the same on every device.
"""

import numpy as np

from scenebench.models.networks.batch_loader import DeviceArray, to_device
from scenebench.models.networks.clip_settings import ClipSettings

MIXSTYLE_ALPHA = 0.3
MASKS_PER_AXIS = 2


def augment_batch(
    clips: DeviceArray, targets: DeviceArray, settings: ClipSettings, rng: np.random.Generator
) -> tuple[DeviceArray, DeviceArray]:
    """Apply time shift, Freq-MixStyle, SpecAugment and mixup, as far as `settings` enable them."""
    (clip_count, frame_count, band_count), device = clips.shape, str(clips.device)
    if settings.time_shift:
        shifts = (rng.uniform(-0.5, 0.5, clip_count) * settings.time_shift * frame_count).round()
        times = (np.arange(frame_count) - shifts.astype(int)[:, None]) % frame_count
        rows = frame_count * np.arange(clip_count)[:, None] + times
        clips = clips.reshape(-1, band_count)[to_device(rows, device)]
    if rng.random() < settings.freq_mixstyle:
        clips = mix_styles(clips, rng)
    if settings.spec_augment:
        time_mask = _draw_keep_mask(clip_count, frame_count, settings.spec_augment, rng)
        clips = clips * to_device(time_mask, device)[:, :, None]
        if band_count > 1:  # raw samples have no frequency axis
            band_mask = _draw_keep_mask(clip_count, band_count, settings.spec_augment, rng)
            clips *= to_device(band_mask, device)[:, None, :]
    if settings.mixup:
        partners, weights = _draw_partners(clips, settings.mixup, rng)
        clips = clips + weights[:, None, None] * (clips[partners] - clips)
        targets = targets + weights[:, None] * (targets[partners] - targets)
    return clips, targets


def mix_styles(clips: DeviceArray, rng: np.random.Generator) -> DeviceArray:
    """Freq-MixStyle: interpolate each band's mean and standard deviation with another clip's."""
    partners, weights = _draw_partners(clips, MIXSTYLE_ALPHA, rng)

    def interpolate(statistic: DeviceArray) -> DeviceArray:
        return statistic + weights[:, None, None] * (statistic[partners] - statistic)

    mean = clips.mean(1)[:, None]
    centred = clips - mean
    std = ((centred * centred).mean(1)[:, None] + 1e-4) ** 0.5
    return centred / std * interpolate(std) + interpolate(mean)


def _draw_partners(
    clips: DeviceArray, alpha: float, rng: np.random.Generator
) -> tuple[DeviceArray, DeviceArray]:
    """Return each clip's mixing partner and that partner's weight, which is at most 0.5."""
    weights, device = rng.beta(alpha, alpha, len(clips)).astype(np.float32), str(clips.device)
    partners = rng.permutation(len(clips))
    return to_device(partners, device), to_device(np.minimum(weights, 1 - weights), device)


def _draw_keep_mask(
    clip_count: int, length: int, max_fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """SpecAugment: return (clips, length), False in stripes of up to `max_fraction` each."""
    widths = rng.uniform(0, max_fraction, (MASKS_PER_AXIS, clip_count, 1))
    starts = rng.random(widths.shape) * (1 - widths)
    positions = (np.arange(length) + 0.5) / length
    return ((positions >= starts) & (positions < starts + widths)).sum(axis=0) == 0
