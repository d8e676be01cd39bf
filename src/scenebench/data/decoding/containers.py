"""Comparing the sizes that a container declares with the size of the file.

Decoding libraries silently accept a truncated file, and stop early where a header understates the
length. Both cases are therefore detected here, before decoding.
"""

import re
from pathlib import Path

from scenebench.data.decoding.binary_file import BinaryFile
from scenebench.data.decoding.chunks import CHUNK_FORMATS, inspect_au, inspect_chunked
from scenebench.data.decoding.flac import inspect_flac
from scenebench.data.decoding.layout import TRUNCATED, ContainerLayout, exceeds_file

MAX_MP3_FRAME_BYTES = 2048
# A Xing, Info or VBRI frame, up to the field that holds the stream's size in bytes.
MP3_INFO_FRAME = re.compile(rb"\xff.{12,37}?(?:(Xing|Info)\0\0\0[\3\7\13\17].{4}|VBRI.{6})", re.S)
OGG_PAGE_HEADER_BYTES = 27
OGG_FIRST_PAGE_FLAG, OGG_LAST_PAGE_FLAG = 2, 4
SPHERE_HEADER_BYTES = 1024
MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"
ASF_FILE_PROPERTIES_ID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def inspect_container(path: str | Path) -> ContainerLayout:
    """Identify the container by its content, and validate its declared length."""
    with open(path, "rb", buffering=0) as stream:
        file = BinaryFile(stream)
        header = file.read_bytes(0, 12)
        magic = header[:4]
        if header[8:] == b"AVI ":
            return _check_range(file, 8, file.read_integer(4, "<I"))
        if magic in CHUNK_FORMATS:
            return inspect_chunked(file)
        if magic == b"fLaC":
            return inspect_flac(file, 0)
        if magic == b"OggS":
            return _inspect_ogg(file)
        if magic.startswith((b"ID3", b"\xff")):
            return _inspect_tagged_stream(file)
        if magic in (b".snd", b"dns."):
            return inspect_au(file)
        if magic == b"NIST":
            return _inspect_sphere(file)
        if header[4:8] in (b"ftyp", b"moov", b"wide", b"mdat"):
            return _inspect_mp4(file)
        if magic == b"\x1a\x45\xdf\xa3":
            return _inspect_matroska(file)
        if magic == b"\x30\x26\xb2\x75":
            return _inspect_asf(file)
        return ContainerLayout()


def _check_range(file: BinaryFile, offset: int, size: int) -> ContainerLayout:
    return TRUNCATED if exceeds_file(offset, size, file.size) else ContainerLayout()


def _inspect_ogg(file: BinaryFile) -> ContainerLayout:
    offset, flags = 0, OGG_FIRST_PAGE_FLAG
    part_offsets: list[int] = []
    while (page := file.read_bytes(offset, OGG_PAGE_HEADER_BYTES + 255)).startswith(b"OggS"):
        header, segment_table = page[:OGG_PAGE_HEADER_BYTES], page[OGG_PAGE_HEADER_BYTES:]
        size = len(header) + header[-1] + sum(segment_table[: header[-1]])
        if len(header) < OGG_PAGE_HEADER_BYTES or exceeds_file(offset, size, file.size):
            return TRUNCATED._replace(part_offsets=tuple(part_offsets))
        # Multiplexed streams all begin on the first pages. A later beginning is a chained file.
        if header[5] & OGG_FIRST_PAGE_FLAG and not flags & OGG_FIRST_PAGE_FLAG:
            part_offsets.append(offset)
        flags = header[5]
        offset += size
    is_complete = bool(flags & OGG_LAST_PAGE_FLAG) and offset == file.size
    return ContainerLayout(is_complete and not part_offsets, part_offsets=tuple(part_offsets))


def _skip_id3_tags(file: BinaryFile, offset: int) -> int:
    while (tag := file.read_bytes(offset, 10))[:3] in (b"ID3", b"TAG"):
        size = sum((byte & 127) << 7 * index for index, byte in enumerate(tag[:5:-1]))
        offset += 128 if tag[:3] == b"TAG" else 10 + size
    return offset


def _inspect_tagged_stream(file: BinaryFile) -> ContainerLayout:
    offset = _skip_id3_tags(file, 0)
    magic = file.read_bytes(offset, 4)
    if magic == b"fLaC":
        return inspect_flac(file, offset)
    return ContainerLayout() if magic == b"RIFF" else _inspect_mp3(file, offset)


def _inspect_mp3(file: BinaryFile, offset: int) -> ContainerLayout:
    """Only a Xing or VBRI frame declares a size. Each concatenated file has its own."""
    part_offsets: tuple[int, ...] = ()
    while info_frame := MP3_INFO_FRAME.match(file.read_bytes(offset, 64)):
        size = file.read_integer(offset + info_frame.end(), ">I")
        if size < info_frame.end():
            break
        # Measured from the start of the part, since some encoders count the leading tag too.
        if exceeds_file(max(part_offsets, default=0), size - MAX_MP3_FRAME_BYTES, file.size):
            return TRUNCATED._replace(part_offsets=part_offsets)
        offset = _skip_id3_tags(file, offset + size)
        if offset >= file.size:
            is_xing = bool(info_frame[1])
            return ContainerLayout(is_xing and not part_offsets, part_offsets=part_offsets)
        if not MP3_INFO_FRAME.match(file.read_bytes(offset, 64)):
            break
        part_offsets += (offset,)
    return ContainerLayout(has_exact_length=False, part_offsets=part_offsets)


def _inspect_sphere(file: BinaryFile) -> ContainerLayout:
    fields = dict(re.findall(rb"(\w+) -\w+ (\S+)", file.read_bytes(0, SPHERE_HEADER_BYTES)))
    sample_count, sample_bytes, channel_count = (
        fields.get(key, b"") for key in (b"sample_count", b"sample_n_bytes", b"channel_count")
    )
    is_compressed = b"," in fields.get(b"sample_coding", b"")
    if is_compressed or not (sample_count.isdigit() and sample_bytes.isdigit()):
        return ContainerLayout()
    frame_bytes = int(sample_bytes) * (int(channel_count) if channel_count.isdigit() else 1)
    return _check_range(file, SPHERE_HEADER_BYTES, int(sample_count) * frame_bytes)


def _inspect_mp4(file: BinaryFile) -> ContainerLayout:
    offset = 0
    while box_name := file.read_bytes(offset + 4, 4):
        size = file.read_integer(offset, ">I")
        if size == 1:  # a 64-bit size follows
            size = file.read_integer(offset + 8, ">Q")
        if size < 8:  # the box extends to the end of the file
            break
        if box_name in (b"mdat", b"moov") and exceeds_file(offset, size, file.size):
            return TRUNCATED
        offset += size
    return ContainerLayout()


def _inspect_matroska(file: BinaryFile) -> ContainerLayout:
    """Browsers write as they record, and so declare the segment's size as unknown (all ones)."""
    segment_offset = file.read_bytes(0, 256).find(MATROSKA_SEGMENT_ID)
    if segment_offset < 0:
        return ContainerLayout()
    size_offset = segment_offset + len(MATROSKA_SEGMENT_ID)
    width = min(8, 9 - file.read_integer(size_offset, "B").bit_length())
    all_ones = (1 << 7 * width) - 1
    size = int.from_bytes(file.read_bytes(size_offset, width)) & all_ones
    return ContainerLayout() if size == all_ones else _check_range(file, size_offset + width, size)


def _inspect_asf(file: BinaryFile) -> ContainerLayout:
    offset = file.read_bytes(0, 1 << 16).find(ASF_FILE_PROPERTIES_ID)
    is_broadcast = file.read_integer(offset + 88, "<I") & 1
    if offset < 0 or is_broadcast:
        return ContainerLayout()
    return _check_range(file, 0, file.read_integer(offset + 40, "<Q"))
