"""Documented size limits, well above real use. Exceeding one is an immediate error."""

from scenebench.base.errors import InputError

MAX_CLIPS = 2_000_000
MAX_TABLE_BYTES = 1_000_000_000
MAX_CLASSES = 5_000
MAX_CLIP_SECONDS = 1_800
MAX_CONFIG_DEPTH = 12
MAX_CONFIG_VALUES = 100_000
MAX_JOBS = 20_000


def enforce_limit(amount: float, limit: int, unit: str, remedy: str) -> None:
    if amount > limit:
        raise InputError(f"{amount:,.0f} {unit} is past the limit of {limit:,}. {remedy}")
