"""Reading the precomputed features of new files, for a model that was trained on such features."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenebench.base.errors import InputError, format_truncated_list
from scenebench.data import audio
from scenebench.data.audio import Channel
from scenebench.data.precomputed.arrays import (
    ArrayError,
    ArraySource,
    hash_array,
    load_array_file,
)
from scenebench.data.precomputed.clip import ClipInput, PrecomputedClip, TimedFrames
from scenebench.data.precomputed.matching import match_arrays
from scenebench.data.readers.file_listing import (
    has_array_suffix,
    list_array_files,
    list_audio_files,
    strip_audio_suffix,
)
from scenebench.features.contract import Feature
from scenebench.features.precomputed import Precomputed, list_precomputed, reads_audio
from scenebench.serving.diagnostics import emit_warning

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")


class InputWindow(NamedTuple):
    start: float  # seconds
    end: float
    clip: ClipInput


class InputReader:
    """Reads what a model needs of a file: its audio, its precomputed features, or both.

    `paths` maps the `path` that a feature set was trained with to the directory or table of the new
    files. The training path is never searched, since a new file may have a training file's name.
    """

    def __init__(
        self, features: Sequence[Feature], channel: Channel, paths: Mapping[str, str]
    ) -> None:
        self.features, self.reads_audio = list_precomputed(*features), reads_audio(*features)
        self.channel, self.paths = channel, paths
        self.training_paths = list(dict.fromkeys(feature.path for feature in self.features))
        self.is_divisible = all(feature.frames_per_second for feature in self.features)
        self._array_names: dict[tuple[Precomputed, str], str | ArrayError] = {}

    def list_files(self, directory: Path) -> Iterator[str]:
        """Yield the relative paths of the files in `directory` that the model can be given."""
        return list_audio_files(directory) if self.reads_audio else list_array_files(directory)

    def is_table(self, path: str | Path) -> bool:
        """Whether `path` stands for the rows of a feature table."""
        is_sufficient = not self.reads_audio and len(self.training_paths) == 1
        return is_sufficient and Path(path).suffix.lower() in TABLE_SUFFIXES

    def list_array_names(self) -> list[str]:
        return self._sources[self.features[0]].names

    def match_files(self, filenames: Iterable[str], root: str = "") -> None:
        """Match files together, which detects those that would share an array.

        The file names are relative to `root`.
        """
        paths = {filename: os.path.join(root, filename) for filename in filenames}
        for feature, source in self._sources.items():
            pending = [name for name in paths if (feature, paths[name]) not in self._array_names]
            path = self.paths[feature.path]
            matches = match_arrays(pending, root, source.names, path)
            for filename in pending:
                self._array_names[feature, paths[filename]] = matches.names.get(
                    filename
                ) or ArrayError(filename, f"{matches.errors[filename]}, in {path}")

    def hash_arrays(self, path: str) -> list[str]:
        """Return a digest of each array that the model reads for the file `path`."""
        try:
            return [hash_array(self._load_array(feature, path)[1]) for feature in self.features]
        except ArrayError as error:
            return [error.reason]

    def read_windows(
        self, path: str, seconds: float, hop: float | None, is_requested: bool
    ) -> Iterator[InputWindow]:
        """Stream a file as `audio.read_windows` does. `is_requested` is false for segments."""
        if not self.features:
            windows = audio.read_windows(path, seconds, hop, self.channel, warn=emit_warning)
            return map(InputWindow._make, windows)
        duration = audio.probe_audio(path, warn=emit_warning).seconds if self.reads_audio else 0
        clip = PrecomputedClip(
            {f.array_key: self.read_frames(f, path, duration) for f in self.features}
        )
        if not self.is_divisible:
            if is_requested:
                raise InputError(
                    "This model's precomputed features have no `frame_rate`, so it labels whole"
                    " files only. Omit the window, the hop and the detection options."
                )
            seconds, hop = max(duration, clip.seconds), None
        if not self.reads_audio:
            spans = audio.iterate_spans(clip.seconds, seconds, hop)
            return (InputWindow(start, end, clip.cut(start, end)) for start, end in spans)
        return (
            InputWindow(start, end, PrecomputedClip(clip.cut(start, end).arrays, signal))
            for start, end, signal in audio.read_windows(
                path, seconds, hop, self.channel, warn=lambda message: None
            )
        )

    @cached_property
    def _sources(self) -> dict[Precomputed, ArraySource]:
        return {
            feature: feature.open_source(self.paths[feature.path])
            for feature in self.features
            if feature.path in self.paths
        }

    def read_frames(self, feature: Precomputed, path: str, duration: float = 0) -> TimedFrames:
        """Return the whole array for the file `path`. `duration` is that of its audio, or 0."""
        location, array = self._load_array(feature, path)
        if error := feature.find_shape_error(array.shape, duration):
            raise ArrayError(location, error)
        return feature.attach_frame_rate(array)

    def _load_array(self, feature: Precomputed, path: str) -> tuple[str, np.ndarray]:
        """Return the location and content of the array for the file `path`."""
        if source := self._sources.get(feature):
            if (feature, path) not in self._array_names:
                self.match_files([path])
            if isinstance(name := self._array_names[feature, path], ArrayError):
                raise name
            return source.format_location(name), source.load_array(name)
        if len(unmapped := [p for p in self.training_paths if p not in self.paths]) > 1:
            raise InputError(
                f"This model reads several precomputed feature sets: {_quote_paths(unmapped)}."
                " Give the new files of each, as --features TRAINING_PATH=NEW_PATH."
            )
        if has_array_suffix(path):
            return path, load_array_file(path)
        for sibling in (f"{path}.npy", f"{strip_audio_suffix(path)}.npy"):
            if os.path.exists(sibling):
                return sibling, load_array_file(sibling)
        raise ArrayError(
            path,
            f"missing: the model reads precomputed features, and there is no {sibling}; give their"
            " directory or table as --features",
        )


def resolve_feature_paths(
    training_paths: Sequence[str], paths: str | Path | Mapping[str, str | Path]
) -> dict[str, str]:
    """Return the new path for each training path. One path alone serves a model with one."""
    if not training_paths:
        raise InputError("This model reads no precomputed features. Omit --features.")
    mapping = paths if isinstance(paths, Mapping) else {"": paths}
    resolved = {}
    for key, path in mapping.items():
        matches = [p for p in training_paths if key in ("", p, Path(p).name)]
        if len(matches) != 1:
            raise InputError(
                f"This model was trained on the features in {_quote_paths(training_paths)}. Name"
                " one of them in each --features TRAINING_PATH=NEW_PATH."
            )
        resolved[matches[0]] = os.fspath(path)
    return resolved


def _quote_paths(paths: Iterable[str]) -> str:
    return format_truncated_list(map(repr, paths))
