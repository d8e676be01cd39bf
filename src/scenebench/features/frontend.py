"""A feature set at a sample rate: the single path from decoded audio to validated frames."""

from collections.abc import Iterable, Iterator

import numpy as np

from scenebench.base.arrays import NamedArrays
from scenebench.base.errors import InputError
from scenebench.base.settings import Settings
from scenebench.data.precomputed.clip import ClipInput
from scenebench.features import AnyFeature
from scenebench.features.contract import Extractor, FrameGrid


class FrontEnd(Settings):
    """Its field names are stored in saved models."""

    feature: AnyFeature
    rate: int  # Hz

    def __call__(self, signal: ClipInput, compute: Extractor | None = None) -> np.ndarray:
        """Return float32 (frames, feature_dim). `compute` supplies preloaded weights and banks."""
        return next(self.extract_many([signal], compute))

    def extract_many(
        self, signals: Iterable[ClipInput], compute: Extractor | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the frames of each signal. An encoder processes the signals in batches."""
        inputs = (self.feature.select_input(signal, self.rate) for signal in signals)
        return map(self._validate_frames, (compute or self.feature.compute_many)(inputs, self.rate))

    @property
    def frame_grid(self) -> FrameGrid | None:
        return self.feature.get_frame_grid(self.rate)

    def get_filter_banks(self) -> NamedArrays:
        return self.feature.get_filter_banks(self.rate)

    def _validate_frames(self, frames: np.ndarray) -> np.ndarray:
        frames = np.ascontiguousarray(frames, np.float32)
        name = self.feature.user_import_path or self.feature.kind
        if frames.ndim != 2 or not frames.size:
            raise InputError(f"{name} gave an array of shape {frames.shape}, not (frames, values)")
        if not np.isfinite(frames).all():
            raise InputError(f"{name} gave NaN or infinite values")
        return frames
