"""Length validation for uncompressed containers: WAV, RF64, W64, AIFF, CAF and AU.

A recorder that loses power leaves the size field at zero, at its last update, or at the size that
it planned to write. The true end of the audio is therefore found from the file's content.
"""

import re
import struct
from typing import NamedTuple

from scenebench.data.decoding.binary_file import BinaryFile
from scenebench.data.decoding.decoder import DecodeError, LengthMismatch
from scenebench.data.decoding.layout import (
    SIZE_TOLERANCE_BYTES,
    ContainerLayout,
    exceeds_file,
    is_placeholder_size,
)

SCAN_BYTES = 1 << 20
MAX_JUNK_BYTES = 4096
MAX_JUNK_FRACTION = 0.05  # of the declared audio size
METADATA_NAMES = re.compile(
    rb"LIST|list|id3 |ID3 |cue |smpl|bext|iXML|axml|_PMX|guan|wamd|JUNK|junk|levl"
    rb"|MARK|INST|COMT|ANNO|NAME|AUTH|APPL|COMM|info|pakt|free"
)
TAG_SIGNATURES = re.compile(rb"\0?(ID3|TAG|APETAGEX|<\?xml)")


class ChunkFormat(NamedTuple):
    """How a container is divided into named chunks."""

    first_offset: int
    size_format: str  # the `struct` format of a chunk's size
    alignment: int
    audio_name: bytes
    name_bytes: int = 4
    counted_header_bytes: int = 0  # how much of its own header a chunk's size includes

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + struct.calcsize(self.size_format)

    def read_size(self, file: BinaryFile, offset: int) -> int:
        """Return the payload size of the chunk whose header is at `offset`."""
        size = file.read_integer(offset + self.name_bytes, self.size_format)
        return max(0, size - self.counted_header_bytes)

    def find_next_chunk(self, file: BinaryFile, offset: int) -> int:
        size = self.read_size(file, offset)
        return offset + self.header_bytes + size + -size % self.alignment


RIFF = ChunkFormat(12, "<I", 2, b"data")
CHUNK_FORMATS = {
    b"RIFF": RIFF,
    b"RF64": RIFF,
    b"BW64": RIFF,
    b"RIFX": ChunkFormat(12, ">I", 2, b"data"),
    b"FORM": ChunkFormat(12, ">I", 2, b"SSND"),
    b"caff": ChunkFormat(8, ">Q", 1, b"data"),
    b"riff": ChunkFormat(40, "<Q", 8, b"data", name_bytes=16, counted_header_bytes=24),
}
RF64_SIZE_OFFSET = 28  # of the audio size in the `ds64` chunk


class SizeField(NamedTuple):
    """The header field that declares the audio's size in bytes."""

    offset: int
    struct_format: str
    extra_bytes: int = 0  # counted in addition to the audio

    def read(self, file: BinaryFile) -> int:
        return max(0, file.read_integer(self.offset, self.struct_format) - self.extra_bytes)


def inspect_chunked(file: BinaryFile) -> ContainerLayout:
    magic = file.read_bytes(0, 4)
    chunks = CHUNK_FORMATS[magic]
    if part_offsets := _find_concatenated_parts(file, magic, chunks):
        if magic == b"RIFX":  # FFmpeg would decode the parts with the wrong byte order
            raise DecodeError("several big-endian WAV files in one")
        return ContainerLayout(False, "understated", part_offsets)
    offset = chunks.first_offset
    while (name := file.read_bytes(offset, 4)) != chunks.audio_name:
        if not name:
            return ContainerLayout()
        offset = chunks.find_next_chunk(file, offset)
    if magic in (b"RF64", b"BW64") and chunks.read_size(file, offset) == 0xFFFFFFFF:
        field = SizeField(RF64_SIZE_OFFSET, "<Q")
    else:
        field = SizeField(
            offset + chunks.name_bytes, chunks.size_format, chunks.counted_header_bytes
        )
    return _compare_size(file, offset + chunks.header_bytes, field, chunks)


def inspect_au(file: BinaryFile) -> ContainerLayout:
    integer_format = ">I" if file.read_bytes(0, 4) == b".snd" else "<I"
    audio_start = file.read_integer(4, integer_format)
    return _compare_size(file, audio_start, SizeField(8, integer_format), None)


def _find_concatenated_parts(
    file: BinaryFile, magic: bytes, chunks: ChunkFormat
) -> tuple[int, ...]:
    """In WAV and AIFF, the whole file is one chunk, so an appended file is the next chunk."""
    offsets = [0]
    if magic in (b"RIFF", b"RIFX", b"FORM"):
        while file.read_bytes(offset := chunks.find_next_chunk(file, offsets[-1]), 4) == magic:
            offsets.append(offset)
    return tuple(offsets[1:])


def _compare_size(
    file: BinaryFile, audio_start: int, field: SizeField, chunks: ChunkFormat | None
) -> ContainerLayout:
    size = field.read(file)
    declared_end = audio_start + size
    if exceeds_file(audio_start, size, file.size):
        audio_end = _find_audio_end(file, audio_start, chunks)
        return _correct_size(field, audio_start, audio_end, "overstated")
    if declared_end >= file.size or _is_metadata(file, declared_end, chunks):
        return ContainerLayout()
    audio_end = _find_audio_end(file, declared_end, chunks)
    junk_bytes = min(MAX_JUNK_BYTES, max(SIZE_TOLERANCE_BYTES, MAX_JUNK_FRACTION * size))
    if audio_end - declared_end <= junk_bytes or (size and _is_zero(file, declared_end, audio_end)):
        return ContainerLayout()
    mismatch: LengthMismatch | None = None if is_placeholder_size(size) else "understated"
    return _correct_size(field, audio_start, audio_end, mismatch)


def _correct_size(
    field: SizeField, audio_start: int, audio_end: int, mismatch: LengthMismatch | None
) -> ContainerLayout:
    """A size that overflows the field is written as all ones, which FFmpeg reads as unknown."""
    value = max(0, audio_end - audio_start) + field.extra_bytes
    max_value = 256 ** struct.calcsize(field.struct_format) - 1
    return ContainerLayout(
        has_exact_length=value < max_value,
        length_mismatch=mismatch,
        audio_end=audio_end,
        header_patches={field.offset: struct.pack(field.struct_format, min(value, max_value))},
    )


def _is_metadata(file: BinaryFile, offset: int, chunks: ChunkFormat | None) -> bool:
    """Return whether a tag or a chunk starts at `offset`, possibly after padding."""
    content = file.read_bytes(offset, SIZE_TOLERANCE_BYTES + 4)
    if TAG_SIGNATURES.match(content):
        return True
    if not chunks:
        return False
    if METADATA_NAMES.search(content):
        return True
    name = re.match(rb"\0{0,7}([\w ]{4})", content)
    return bool(name and _ends_within_file(file, offset + name.start(1), chunks))


def _ends_within_file(file: BinaryFile, offset: int, chunks: ChunkFormat) -> bool:
    return chunks.find_next_chunk(file, offset) < file.size + chunks.alignment


def _find_audio_end(file: BinaryFile, min_offset: int, chunks: ChunkFormat | None) -> int:
    """Return the offset of the metadata chunks that end the file, or else the file's size."""
    if not chunks:
        return file.size
    tail_offset = max(min_offset, file.size - SCAN_BYTES)
    for name in METADATA_NAMES.finditer(file.read_bytes(tail_offset, SCAN_BYTES)):
        offset = tail_offset + name.start()
        while re.fullmatch(rb"[\w ]{4}", file.read_bytes(offset, 4)):
            offset = chunks.find_next_chunk(file, offset)
        if abs(offset - file.size) < chunks.alignment:
            return tail_offset + name.start()
    return file.size


def _is_zero(file: BinaryFile, start: int, end: int) -> bool:
    """Return whether a byte range is all zeros, as space that a recorder preallocated is."""
    return not any(
        file.read_bytes(offset, min(SCAN_BYTES, end - offset)).strip(b"\0")
        for offset in range(start, end, SCAN_BYTES)
    )
