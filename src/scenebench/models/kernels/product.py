"""Matrix products and linear layers, dispatched to the fastest library for their operands."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

_KERNELS_DISABLED = ContextVar("kernels_disabled", default=False)


@contextmanager
def disable_custom_kernels() -> Iterator[None]:
    """Make layers use PyTorch's built-in operators, which it can trace and count."""
    token = _KERNELS_DISABLED.set(True)
    try:
        yield
    finally:
        _KERNELS_DISABLED.reset(token)


def can_use_cpu_kernels(inputs: Tensor) -> bool:
    return inputs.is_cpu and not _KERNELS_DISABLED.get()


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right`, without gradients."""
    # PyTorch's float32 BLAS runs at about half the speed of NumPy's on AMD processors.
    # With several threads, the two libraries' thread pools would oversubscribe the cores.
    if left.is_cpu and left.dtype == torch.float32 and torch.get_num_threads() == 1:
        return torch.from_numpy(np.matmul(left.detach().numpy(), right.detach().numpy()))
    return left @ right


def get_compute_dtype(inputs: Tensor) -> torch.dtype:
    """Return the autocast dtype if autocast is enabled, and otherwise that of `inputs`."""
    device = inputs.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else inputs.dtype


def can_use_onednn(inputs: Tensor) -> bool:
    """Return whether `apply_onednn_linear` applies: float32 inference on the CPU."""
    return (
        can_use_cpu_kernels(inputs)
        and torch.backends.mkldnn.is_available()
        and not torch.is_grad_enabled()
        and get_compute_dtype(inputs) == torch.float32
    )


def apply_onednn_linear(
    rows: Tensor, layer: nn.Linear, activation: Literal["none", "relu"] = "none"
) -> Tensor:
    """Apply `layer` with a fused activation. The fused ReLU turns NaN into 0.

    oneDNN takes half a millisecond to prepare each new shape. PyTorch has no public entry point
    for this operator.
    """
    return torch.ops.mkldnn._linear_pointwise(rows, layer.weight, layer.bias, activation, [], "")


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return matmul(rows, weight.T).add_(bias)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        rows, weight = ctx.saved_tensors
        grad_rows = matmul(grad_output, weight) if ctx.needs_input_grad[0] else None
        return grad_rows, matmul(grad_output.T, rows), grad_output.sum(0)


class Linear(nn.Linear):
    """`nn.Linear`, computed by `matmul` in float32 on the CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not can_use_cpu_kernels(input) or get_compute_dtype(input) != torch.float32:
            return super().forward(input)
        rows = _LinearFunction.apply(input.flatten(0, -2), self.weight, self.bias)
        # Returning a view would make a following in-place ReLU copy its gradient twice.
        return rows if input.dim() == 2 else rows.unflatten(0, input.shape[:-1])
