"""The 5 x 5 convolution, computed in the frequency domain on short tiles along time.

A direct convolution takes 25 multiplications per output and pair of channels; this takes about 2.2.
Every transform is a real matrix product, so it runs in bfloat16 as well as float32.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from scenebench.models.kernels.product import get_compute_dtype, matmul

KERNEL_SIZE, PADDING = 5, 2
TILE_FRAMES = 16  # frames per input tile
TILE_STRIDE = TILE_FRAMES - 2 * PADDING  # frames per output tile
# Tiles are transformed a batch at a time, so that their spectra stay in the CPU cache.
BATCH_TILES = 160


class Basis(NamedTuple):
    """A two-step transform from (frames, bands) to 3 real numbers per complex frequency."""

    time: Tensor  # (TILE_FRAMES, frames)
    band: Tensor  # (3 x band frequencies, 2 x bands)

    def analyse(self, tiles: Tensor) -> Tensor:
        """Map (frames, bands, tiles, channels) to (frequencies, tiles, channels)."""
        intermediate = matmul(self.time, tiles.reshape(len(tiles), -1))
        spectra = matmul(self.band, intermediate.view(TILE_FRAMES // 2, self.band.shape[1], -1))
        return spectra.view(-1, *tiles.shape[2:])

    def synthesise(self, spectra: Tensor) -> Tensor:
        """Apply the transpose of `analyse`."""
        intermediate = matmul(self.band.T, spectra.view(TILE_FRAMES // 2, len(self.band), -1))
        tiles = matmul(self.time.T, intermediate.view(TILE_FRAMES, -1))
        return tiles.view(len(tiles), -1, *spectra.shape[1:])


@cache
def build_bases(bands: int, dtype: torch.dtype) -> tuple[Basis, Basis, Basis]:
    """Return the transforms of the input, the kernel and the output."""
    period = bands + PADDING

    def build_basis(
        frames: np.ndarray, positions: np.ndarray, mix: list[list[int]], gain: float
    ) -> Basis:
        # Half-integer frequencies in time pair up exactly, so only half of them are needed.
        time = np.exp(
            -2j * np.pi * np.outer(np.arange(TILE_FRAMES // 2) + 0.5, frames) / TILE_FRAMES
        )
        band = np.exp(-2j * np.pi * np.outer(np.arange(period), positions) / period)
        parts = np.stack([np.c_[band.real, -band.imag], np.c_[band.imag, band.real]], 1)
        time = np.stack([time.real, time.imag], 1).reshape(TILE_FRAMES, -1)
        band = gain * (np.array(mix) @ parts).reshape(3 * period, -1)
        return Basis(torch.tensor(time, dtype=dtype), torch.tensor(band, dtype=dtype))

    # The `mix` matrices implement Gauss's complex multiplication with three real products.
    offsets, positions = PADDING - np.arange(KERNEL_SIZE), np.arange(bands)
    return (
        build_basis(np.arange(TILE_FRAMES), positions, [[1, 1], [1, 0], [0, 1]], 1),
        build_basis(offsets, offsets, [[1, 0], [-1, 1], [1, 1]], 2 / (TILE_FRAMES * period)),
        build_basis(np.arange(TILE_STRIDE) + PADDING, positions, [[1, 1], [0, 1], [-1, 0]], 1),
    )


def split_batches(count: int) -> list[slice]:
    return [slice(start, min(start + BATCH_TILES, count)) for start in range(0, count, BATCH_TILES)]


def concatenate_padded(clips: Tensor, leading_zeros: int) -> Tensor:
    """Concatenate (clips, frames, bands, channels) along time, zero-padding each to whole tiles."""
    count, frames = clips.shape[:2]
    padded_length = -(-(frames + PADDING) // TILE_STRIDE) * TILE_STRIDE
    sequence = clips.new_empty(count * padded_length + 2 * PADDING, *clips.shape[2:])
    padded_clips = sequence[leading_zeros : leading_zeros + count * padded_length].unflatten(
        0, (count, padded_length)
    )
    sequence[:leading_zeros], sequence[leading_zeros + count * padded_length :] = 0, 0
    padded_clips[:, :frames], padded_clips[:, frames:] = clips, 0
    return sequence


def view_tiles(sequence: Tensor, length: int) -> Tensor:
    """View `sequence` as (length, bands, tiles, channels), with a tile every TILE_STRIDE frames."""
    return sequence.unfold(0, length, TILE_STRIDE).permute(3, 1, 0, 2)


class _ConvolutionFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, clips: Tensor, weight: Tensor) -> Tensor:
        count, frames, bands, _ = clips.shape
        input_basis, kernel_basis, output_basis = build_bases(bands, clips.dtype)
        kernel = kernel_basis.analyse(weight.permute(2, 3, 1, 0))
        sequence = concatenate_padded(clips, PADDING)
        result = clips.new_empty(len(sequence) - 2 * PADDING, bands, len(weight))
        tiles, spectra = view_tiles(sequence, TILE_FRAMES), []
        for batch in split_batches(tiles.shape[2]):
            spectrum = input_basis.analyse(tiles[:, :, batch])
            view_tiles(result, TILE_STRIDE)[:, :, batch] = output_basis.synthesise(
                matmul(spectrum, kernel)
            )
            if ctx.needs_input_grad[1]:
                spectra.append(spectrum)
        ctx.save_for_backward(kernel, *spectra)
        return result.unflatten(0, (count, -1))[:, :frames]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        kernel, *spectra = ctx.saved_tensors
        count, frames, bands, _ = gradient.shape
        input_basis, kernel_basis, output_basis = build_bases(bands, gradient.dtype)
        sequence = concatenate_padded(gradient, 0)
        grad_sequence = gradient.new_zeros(len(sequence), bands, kernel.shape[1])
        grad_kernel = torch.zeros(
            kernel.shape, dtype=torch.promote_types(gradient.dtype, torch.float32)
        )
        tiles, grad_tiles = (
            view_tiles(sequence, TILE_STRIDE),
            view_tiles(grad_sequence, TILE_FRAMES),
        )
        for batch, spectrum in zip(split_batches(tiles.shape[2]), spectra, strict=True):
            grad_product = output_basis.analyse(tiles[:, :, batch])
            grad_kernel += matmul(spectrum.mT, grad_product)
            overlapping = input_basis.synthesise(matmul(grad_product, kernel.mT))
            grad_tiles[:TILE_STRIDE, :, batch] += overlapping[:TILE_STRIDE]
            grad_tiles[TILE_STRIDE:, :, batch] += overlapping[TILE_STRIDE:]
        grad_clips = grad_sequence[PADDING:-PADDING].unflatten(0, (count, -1))[:, :frames]
        return grad_clips, kernel_basis.synthesise(grad_kernel.to(gradient.dtype)).permute(
            3, 2, 0, 1
        )


def convolve(clips: Tensor, weight: Tensor) -> Tensor:
    """Zero-padded `conv2d` of (clips, frames, bands, channels) with (out, in, 5, 5) weights."""
    dtype = get_compute_dtype(clips)
    return _ConvolutionFunction.apply(clips.to(dtype), weight.to(dtype))
