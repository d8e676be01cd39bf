"""Length validation for FLAC (RFC 9639), whose last frame header gives the true sample count."""

import mmap
import re

from scenebench.data.decoding.binary_file import BinaryFile
from scenebench.data.decoding.layout import ContainerLayout

SYNC_CODE = re.compile(rb"\xff[\xf8\xf9]")
STREAM_SIGNATURE = b"fLaC\0\0\0\x22"  # the magic number and the header of STREAMINFO
MAX_FRAME_HEADER_BYTES = 16
# The tail is searched in growing ranges, since a frame's size varies and tags may follow it.
TAIL_BYTES = (1 << 15, 1 << 22)
# A larger file is searched for appended streams only if its last frame contradicts its header.
MAX_SEARCHED_BYTES = 1 << 24


def inspect_flac(file: BinaryFile, start: int) -> ContainerLayout:
    """Inspect the stream at offset `start`. On a mismatch, the decoder counts the samples."""
    block_size = file.read_integer(start + 10, ">H")
    declared_count = file.read_integer(start + 18, ">Q") & (1 << 36) - 1
    is_exact = declared_count == _find_last_frame_end(file, block_size)
    if is_exact and file.size > MAX_SEARCHED_BYTES:
        return ContainerLayout()
    if part_offsets := _find_appended_streams(file, start):
        return ContainerLayout(False, "understated", part_offsets)
    return ContainerLayout(has_exact_length=is_exact)


def _find_appended_streams(file: BinaryFile, start: int) -> tuple[int, ...]:
    offsets = [start]
    with mmap.mmap(file.file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        while (offset := content.find(STREAM_SIGNATURE, offsets[-1] + 1)) >= 0:
            offsets.append(offset)
    return tuple(offsets[1:])


def _find_last_frame_end(file: BinaryFile, block_size: int) -> int | None:
    for byte_count in TAIL_BYTES:
        tail = file.read_bytes(max(0, file.size - byte_count), byte_count)
        for sync in reversed(list(SYNC_CODE.finditer(tail))):
            header = tail[sync.start() : sync.start() + MAX_FRAME_HEADER_BYTES]
            if end := _parse_frame_end(header.ljust(MAX_FRAME_HEADER_BYTES, b"\0"), block_size):
                return end
    return None


def _parse_frame_end(header: bytes, block_size: int) -> int | None:
    """Return the sample count up to the end of a frame, or None if `header` is not valid."""
    size_code, rate_code = divmod(header[2], 16)
    # The frame's number is coded like UTF-8: the leading ones of its first byte count its bytes.
    leading_ones = 8 - (header[4] ^ 0xFF).bit_length()
    if not size_code or header[3] & 1 or leading_ones in (1, 8):
        return None
    offset = 4 + max(1, leading_ones)
    number = header[4] & 0x7F >> leading_ones
    for byte in header[5:offset]:
        if byte >> 6 != 0b10:
            return None
        number = number << 6 | byte & 0x3F
    if size_code in (6, 7):  # an explicit size of one or two bytes
        width = size_code - 5
        sample_count = int.from_bytes(header[offset : offset + width]) + 1
        offset += width
    elif size_code == 1:
        sample_count = 192
    else:
        sample_count = (144 if size_code < 6 else 1) << size_code
    offset += {12: 1, 13: 2, 14: 2}.get(rate_code, 0)  # an explicit sample rate
    if _compute_crc8(header[:offset]) != header[offset]:
        return None
    is_sample_number = header[1] & 1
    return (number if is_sample_number else number * block_size) + sample_count


def _compute_crc8(content: bytes) -> int:
    crc = 0
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ 0x107 if crc & 0x80 else crc << 1
    return crc
