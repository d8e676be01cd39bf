"""Batch norm, ReLU, dropout and max-pooling over bands, fused by Numba for training on the CPU.

As separate layers these cost more than the convolutions. Arrays are (frames, bands x channels), in
float32 or in bfloat16 viewed as uint16. Per-channel parameters are tiled over the bands.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from torch import Tensor, nn

from scenebench.models.kernels.counter_hash import hash_counter

NO_ARGMAX = 255  # marks a pooling window whose output is zero
Array = np.ndarray


def _load(value: Any) -> Any:
    """Convert an array element to float32. Numba compiles the overload below."""
    return value


def _store(value: Any, like: Array) -> Any:
    """Convert a float32 to the element type of `like`. Numba compiles the overload below."""
    return value


@overload(_load, inline="always")
def _compile_load(value: Any) -> Any:
    def convert_from_bfloat16(value: Any) -> Any:
        return np.uint32(np.uint32(value) << np.uint32(16)).view(np.float32)

    return convert_from_bfloat16 if value == numba.uint16 else _load


@overload(_store, inline="always")
def _compile_store(value: Any, like: Array) -> Any:
    def convert_to_bfloat16(value: Any, like: Array) -> Any:
        return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))

    return convert_to_bfloat16 if like.dtype == numba.uint16 else _store


def _compile_kernel(arguments: str) -> Callable[..., Any]:
    """Compile for both element types; "T" in `arguments` stands for a 2-D array of either."""
    # Eager compilation in a fixed order keeps concurrent jobs from corrupting Numba's cache index.
    signatures = [f"void({arguments.replace('T', f'{dtype}[:, ::1]')})" for dtype in ("f4", "u2")]
    return numba.njit(signatures, cache=True, fastmath={"contract", "nsz", "nnan"})


@_compile_kernel("T, f8[:, ::1]")
def _accumulate_moments(inputs: Array, sums: Array) -> None:
    for frame in range(len(inputs)):
        for index in range(inputs.shape[1]):
            value = np.float64(_load(inputs[frame, index]))
            sums[0, index] += value
            sums[1, index] += value * value


@_compile_kernel("T, f4[::1], f4[::1], i8, i8, u4, u4, T, u1[:, ::1]")
def _activate_and_pool(
    inputs: Array,
    scale: Array,
    shift: Array,
    channels: int,
    pool: int,
    seed: Any,
    dropout_threshold: Any,
    outputs: Array,
    argmax: Array,
) -> None:
    width = inputs.shape[1]
    activations, maxima = np.empty(width, np.float32), np.empty(outputs.shape[1], np.float32)
    row_argmax = np.empty(len(maxima), np.int32)
    for frame in range(len(inputs)):
        counter = np.uint32(seed + frame * width)
        for index in range(width):
            bits = hash_counter(np.uint32(counter + np.uint32(index)))
            value = _load(inputs[frame, index]) * scale[index] + shift[index]
            activations[index] = value if bits >= dropout_threshold else np.float32(0)
        maxima[:], row_argmax[:] = 0, NO_ARGMAX
        for band in range(len(maxima) // channels * pool):
            source, target = np.uint64(band * channels), np.uint64(band // pool * channels)
            window_offset = np.int32(band % pool)
            for channel in range(np.uint64(channels)):
                value = activations[source + channel]
                maximum = maxima[target + channel]
                current_argmax = row_argmax[target + channel]
                row_argmax[target + channel] = window_offset if value > maximum else current_argmax
                maxima[target + channel] = max(value, maximum)
        for index in range(len(maxima)):
            outputs[frame, index] = _store(maxima[index], outputs)
            argmax[frame, index] = row_argmax[index]


@_compile_kernel("T, T, u1[:, ::1], i8, i8, T, f8[:, ::1]")
def _unpool_gradients(
    inputs: Array,
    gradients: Array,
    argmax: Array,
    channels: int,
    pool: int,
    unpooled: Array,
    sums: Array,
) -> None:
    """Scatter each gradient to its window's argmax, and sum the terms of batch norm's gradient."""
    row = np.zeros(inputs.shape[1], np.float32)
    for frame in range(len(inputs)):
        for band in range(gradients.shape[1] // channels * pool):
            source, target = np.uint64(band // pool * channels), np.uint64(band * channels)
            window_offset = np.uint8(band % pool)
            for channel in range(np.uint64(channels)):
                gradient = _load(gradients[frame, source + channel])
                # Multiplying by the mask vectorises; a branch would not.
                row[target + channel] = gradient * np.float32(
                    argmax[frame, source + channel] == window_offset
                )
        for index in range(len(row)):
            unpooled[frame, index] = _store(row[index], unpooled)
        for index in range(len(row)):
            sums[0, index] += row[index]
            sums[1, index] += row[index] * _load(inputs[frame, index])


@_compile_kernel("T, T, f4[::1], f4[::1], f4[::1]")
def _backpropagate_norm(
    inputs: Array, unpooled: Array, gradient_factor: Array, input_factor: Array, offset: Array
) -> None:
    for frame in range(len(inputs)):
        for index in range(inputs.shape[1]):
            value = gradient_factor[index] * _load(unpooled[frame, index]) + offset[index]
            unpooled[frame, index] = _store(
                value + input_factor[index] * _load(inputs[frame, index]), unpooled
            )


def _view_as_rows(tensor: Tensor) -> Array:
    rows = tensor.detach().contiguous().flatten(0, 1).flatten(1)
    return (rows.view(torch.uint16) if rows.dtype == torch.bfloat16 else rows).numpy()


def _sum_over_bands(sums: Array, channels: int) -> Tensor:
    return torch.from_numpy(sums).view(2, -1, channels).sum(1)


def _tile_over_bands(bands: int, *vectors: Tensor) -> list[Array]:
    return [np.tile(vector.detach().numpy().astype(np.float32), bands) for vector in vectors]


class _FusedFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, gain: Tensor, offset: Tensor, norm: Any, dropout: float, pool: int
    ) -> Tensor:
        clips, frames, bands, channels = inputs.shape
        count, sums = clips * frames * bands, np.zeros((2, bands * channels))
        _accumulate_moments(_view_as_rows(inputs), sums)
        mean, mean_square = _sum_over_bands(sums, channels) / count
        variance = (mean_square - mean**2).clamp(min=0)
        norm.running_mean.lerp_(mean.float(), norm.momentum)
        norm.running_var.lerp_(variance.float() * count / max(1, count - 1), norm.momentum)
        inverse_std, dropout_scale = (variance + norm.eps).rsqrt(), 1 / (1 - dropout)
        scale = gain * inverse_std
        affine = _tile_over_bands(
            bands, dropout_scale * scale, dropout_scale * (offset - mean * scale)
        )
        outputs = inputs.new_empty(clips, frames, bands // pool, channels)
        argmax = torch.empty(outputs.shape, dtype=torch.uint8)
        seed, dropout_threshold = int(torch.randint(1 << 32, ())), int(dropout * (1 << 32))
        _activate_and_pool(
            _view_as_rows(inputs),
            *affine,
            channels,
            pool,
            seed,
            dropout_threshold,
            _view_as_rows(outputs),
            _view_as_rows(argmax),
        )
        ctx.save_for_backward(inputs, argmax, mean, inverse_std, scale)
        ctx.pool, ctx.dropout_scale, ctx.count = pool, dropout_scale, count
        return outputs

    @staticmethod
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None, None]:
        inputs, argmax, mean, inverse_std, scale = ctx.saved_tensors
        bands, channels = inputs.shape[2:]
        unpooled, sums = torch.empty_like(inputs), np.zeros((2, bands * channels))
        _unpool_gradients(
            _view_as_rows(inputs),
            _view_as_rows(gradients),
            _view_as_rows(argmax),
            channels,
            ctx.pool,
            _view_as_rows(unpooled),
            sums,
        )
        grad_offset, weighted_sum = ctx.dropout_scale * _sum_over_bands(sums, channels)
        grad_gain = (weighted_sum - mean * grad_offset) * inverse_std
        input_factor = -scale * inverse_std * grad_gain / ctx.count
        constant = -scale * grad_offset / ctx.count - input_factor * mean
        _backpropagate_norm(
            _view_as_rows(inputs),
            _view_as_rows(unpooled),
            *_tile_over_bands(bands, ctx.dropout_scale * scale, input_factor, constant),
        )
        return unpooled, grad_gain.float(), grad_offset.float(), None, None, None


def apply_norm_dropout_pool(
    inputs: Tensor, norm: nn.BatchNorm2d, dropout: float, pool: int
) -> Tensor:
    """Map (clips, frames, bands, channels) to (clips, frames, bands // pool, channels)."""
    return _FusedFunction.apply(inputs.contiguous(), norm.weight, norm.bias, norm, dropout, pool)
