"""Learning rate schedules, in the form that Lightning's `configure_optimizers` returns."""

import math
from typing import Any

import torch

WARMUP_FRACTION = 0.08  # of the steps


def create_cosine_schedule(optimizer: torch.optim.Optimizer, step_count: int) -> Any:
    """Return `optimizer` with a linear warm-up and a cosine decay over `step_count` steps."""

    def compute_rate_factor(step: int) -> float:
        progress = (step + 0.5) / step_count
        return min(1, progress / WARMUP_FRACTION) * (1 + math.cos(math.pi * progress)) / 2

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, compute_rate_factor)
    return [optimizer], [{"scheduler": scheduler, "interval": "step"}]
