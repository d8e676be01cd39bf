"""The interface that `data.audio` requires of a decoder."""

from typing import Literal, Protocol

import numpy as np

BLOCK_FRAMES = 1 << 16  # frames per read; a frame is one sample of every channel
LENGTH_TOLERANCE_SECONDS = (
    0.1  # seconds of tolerance for a clip's `end`, and for a lossy file's declared length
)

# How a header's declared length differs from the audio that the file holds.
LengthMismatch = Literal["understated", "overstated"]


class TruncatedAudioError(Exception):
    """The file is shorter than a length that its format declares exactly."""


class DecodeError(Exception):
    """The file is not audio, or is corrupt. The message comes from the decoding library."""


class Decoder(Protocol):
    """A single forward pass over a file."""

    rate: int  # Hz
    channels: int
    codec: str
    bit_depth: int  # 0 for a lossy codec
    remaining_frames: int  # 0 if unknown
    length_mismatch: LengthMismatch | None  # final once `count_frames` has been called

    def count_frames(self) -> int:
        """Return the number of frames that the whole file decodes to."""

    def read(self, frame_count: int) -> np.ndarray:
        """Return up to `frame_count` frames as float32 (frames, channels); empty only at the end.

        The next call may overwrite the returned array.
        """

    def seek_forward(self, frame_count: int) -> int:
        """Skip up to `frame_count` frames without decoding, and return the number skipped."""

    def close(self) -> None: ...
