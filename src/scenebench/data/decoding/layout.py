"""The result of comparing a container's declared sizes with the file."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from scenebench.data.decoding.decoder import LengthMismatch

SIZE_TOLERANCE_BYTES = 8  # some writers miscount a chunk by this much
# A program that writes to a pipe declares about 2 GB, about 4 GB, or the largest 64-bit size.
PLACEHOLDER_SIZES = (
    range(0x7F000000, 0x80001000),
    range(0xFF000000, 1 << 32),
    range(1 << 62, 1 << 65),
)


class ContainerLayout(NamedTuple):
    """Where a file's audio is. The default describes a well-formed file."""

    has_exact_length: bool = True  # the header, once patched, declares all the audio
    length_mismatch: LengthMismatch | None = None
    part_offsets: tuple[int, ...] = ()  # where further files were concatenated to this one
    audio_end: int | None = None  # the offset at which decoding stops; None for the end of file
    header_patches: Mapping[int, bytes] = MappingProxyType({})  # corrected size fields, by offset


TRUNCATED = ContainerLayout(has_exact_length=False, length_mismatch="overstated")


def is_placeholder_size(size: int) -> bool:
    return any(size in sizes for sizes in PLACEHOLDER_SIZES)


def exceeds_file(offset: int, size: int, file_size: int) -> bool:
    """Return whether `size` bytes declared at `offset` would extend past the end of the file."""
    return offset + size > file_size + SIZE_TOLERANCE_BYTES and not is_placeholder_size(size)
