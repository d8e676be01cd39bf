"""The audio files that the arguments of `predict` name."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from scenebench.data.readers.file_listing import list_audio_files


class InputFile(NamedTuple):
    path: Path
    relative_path: Path  # mirrored in the output directory


def find_audio_files(
    paths: Sequence[Path], list_files: Callable[[Path], Iterable[str]] = list_audio_files
) -> tuple[list[InputFile], list[Path]]:
    """Expand directories recursively. Returns the files, and the directories without audio."""
    relative_paths, empty_directories = {}, []
    for path in paths:
        if not path.is_dir():
            relative_paths[path] = Path(path.name)
        elif names := list(list_files(path)):
            prefix = Path(path.resolve().name if len(paths) > 1 else "")
            relative_paths |= {path / name: prefix / name for name in names}
        else:
            empty_directories.append(path)
    return [InputFile(*item) for item in relative_paths.items()], empty_directories
