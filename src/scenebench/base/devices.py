"""Device and precision selection. Importing this module does not import torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from scenebench.base import machine

VISIBLE_DEVICES_VARIABLE = (
    "CUDA_VISIBLE_DEVICES"  # CUDA reads this once, when a process initialises it
)
MIN_FREE_GPU_MB = 1000  # a GPU with less free memory counts as full
MAX_CACHED_FEATURES_MB = 8000  # upper limit on the features that one training caches on a GPU
MAX_GRU_KERNEL_UNITS = 256  # in units; a wider GRU runs as a Python loop


def get_device() -> str:
    """Return "cuda" if a GPU is visible and had free memory at first use, and otherwise "cpu"."""
    if os.environ.get(VISIBLE_DEVICES_VARIABLE) == "":
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() and _had_free_memory() else "cpu"


@cache
def _had_free_memory() -> bool:
    """Cached, so that a process does not switch device after filling the GPU itself."""
    return _get_free_memory_mb() >= MIN_FREE_GPU_MB


def _get_free_memory_mb() -> float:
    import torch

    try:
        return torch.cuda.mem_get_info()[0] / 1e6
    except RuntimeError:  # a full or exclusively locked GPU cannot create a CUDA context
        return 0


def get_device_name() -> str:
    """Return the GPU's product name, or "cpu"."""
    import torch

    return torch.cuda.get_device_name() if get_device() == "cuda" else "cpu"


def get_feature_budget_mb() -> float:
    """Return the GPU memory for cached features. Half of the free memory is left to the network."""
    return min(MAX_CACHED_FEATURES_MB, _get_free_memory_mb() / 2)


def resolve_precision(requested: str) -> str:
    """Resolve "auto" to "bf16" if the device supports it natively, and otherwise to "float32"."""
    if requested != "auto":
        return requested
    if get_device() == "cuda":
        import torch

        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return "bf16" if "avx512_bf16" in machine.read_cpu_info() else "float32"


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Disable TF32, which rounds the operands of float32 products to a 10-bit mantissa."""
    from torch import backends

    operators: list[Any] = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]  # type: ignore[attr-defined]
    previous_precisions = [operator.fp32_precision for operator in operators]
    for operator in operators:
        operator.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operator, previous in zip(operators, previous_precisions, strict=True):
            operator.fp32_precision = previous


def get_gpu_error(raise_if_full: bool = True) -> str | None:
    """Return why this process cannot use a GPU, or None if it can.

    With `raise_if_full`, a full GPU raises `torch.OutOfMemoryError`, so that the job is retried.
    """
    import torch

    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} is a build without CUDA"
    try:
        torch.ones(1, device="cuda").sum().item()
        if (free_mb := _get_free_memory_mb()) < MIN_FREE_GPU_MB:
            raise torch.OutOfMemoryError(
                f"CUDA out of memory: {free_mb:.0f} MB free, {MIN_FREE_GPU_MB} MB required"
            )
    except RuntimeError as error:
        if raise_if_full and "out of memory" in str(error):
            raise
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        return (
            f"{reason} ({VISIBLE_DEVICES_VARIABLE} is empty)"
            if os.environ.get(VISIBLE_DEVICES_VARIABLE) == ""
            else reason
        )
    return None
