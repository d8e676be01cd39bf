"""The options of `predict`, validated once for the command and for Python."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from scenebench.base import limits
from scenebench.base.arguments import validate_argument
from scenebench.base.errors import InputError

MIN_WINDOW_SECONDS = 0.01
Seconds = Annotated[float, Field(ge=MIN_WINDOW_SECONDS, le=limits.MAX_CLIP_SECONDS)]


@dataclass(frozen=True)
class PredictionOptions:
    """None selects the model's default."""

    window: float | None = None  # seconds
    hop: float | None = None

    def __post_init__(self) -> None:
        duration = f"from {MIN_WINDOW_SECONDS} to {limits.MAX_CLIP_SECONDS} seconds"
        self._validate_field("window", Seconds, duration)
        self._validate_field("hop", Seconds, duration)

    def resolve_window(self, default_seconds: float) -> float:
        """Return the window length in seconds, and check that `hop` leaves no audio out."""
        window = self.window or default_seconds
        if self.hop is not None and self.hop > window:
            raise InputError(f"`hop` must be at most the window's {window:g} s, not {self.hop:g}.")
        return window

    @property
    def is_windowed(self) -> bool:
        return self.window is not None or self.hop is not None

    def _validate_field(self, name: str, annotation: Any, expected: str) -> None:
        if (value := getattr(self, name)) is not None:
            object.__setattr__(self, name, validate_argument(name, value, annotation, expected))
