"""Random access to the bytes of a container file."""

import io
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO


class BinaryFile:
    """Reads at absolute offsets. A read past the end is short, and raises no error."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, os.fstat(file.fileno()).st_size

    def read_bytes(self, offset: int, count: int) -> bytes:
        self.file.seek(min(offset, self.size))
        return self.file.read(count)

    def read_integer(self, offset: int, struct_format: str) -> int:
        width = struct.calcsize(struct_format)
        return struct.unpack(struct_format, self.read_bytes(offset, width).ljust(width, b"\0"))[0]


class PatchedFile(io.RawIOBase):
    """A read-only view of a file's first `size` bytes, with `patches` applied at their offsets."""

    def __init__(self, path: str | Path, size: int, patches: Mapping[int, bytes]) -> None:
        self._file, self._size, self._patches = io.FileIO(path), size, patches

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._file.tell(), os.SEEK_END: self._size}
        return self._file.seek(max(0, origins[whence] + offset))

    def readinto(self, buffer: Any) -> int:
        position = self._file.tell()
        view = memoryview(buffer)[: max(0, self._size - position)]
        byte_count = self._file.readinto(view)
        for offset, patch in self._patches.items():
            for index, byte in enumerate(patch, offset - position):
                if 0 <= index < byte_count:
                    view[index] = byte
        return byte_count

    def close(self) -> None:
        self._file.close()
        super().close()
