"""The feature store: shards of float32 frames, which jobs memory-map and share.

A shard file holds its clips' frames contiguously, followed by an .npz index of their shapes.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self

import numpy as np

from scenebench.base import arrays
from scenebench.base.errors import InputError
from scenebench.base.files import CHECKPOINT_SECONDS, has_valid_checksum, write_atomically


class ShardWriter:
    """Appends clips to a shard, resuming from any checkpoint in `workspace`."""

    def __init__(self, workspace: Path) -> None:
        self._frames_path, self._index_path = workspace / "frames.f32", workspace / "shapes.npz"
        can_resume = has_valid_checksum(self._index_path) and self._frames_path.exists()
        self._shapes = arrays.load_npz(self._index_path)["shapes"] if can_resume else []
        byte_count = 4 * sum(frame_count * feature_dim for frame_count, feature_dim in self._shapes)
        if byte_count and self._frames_path.stat().st_size < byte_count:
            self._shapes, byte_count = [], 0
        workspace.mkdir(parents=True, exist_ok=True)
        self._frames_path.touch()
        self._file, self._checkpoint_time = self._frames_path.open("r+b"), time.monotonic()
        self._file.truncate(self._file.seek(byte_count))

    def __len__(self) -> int:
        return len(self._shapes)

    def add(self, frames: np.ndarray) -> None:
        self._file.write(frames.data)
        self._shapes.append(frames.shape)
        if time.monotonic() - self._checkpoint_time >= CHECKPOINT_SECONDS:
            self.save_checkpoint()

    def save_checkpoint(self) -> None:
        self._file.flush()
        with write_atomically(self._index_path, with_checksum=True) as temp_path:
            arrays.save_npz(temp_path, shapes=self._shapes)
        self._checkpoint_time = time.monotonic()

    def close(self) -> None:
        self._file.close()

    def finish(self, path: Path) -> None:
        """Append the index, and move the completed shard to `path`."""
        arrays.save_npz(self._file, shapes=np.array(self._shapes, int).reshape(-1, 2))
        self._file.close()
        self._frames_path.replace(path)


def write_shard(
    path: Path, extract_from: Callable[[int], Iterable[np.ndarray]], workspace: Path
) -> None:
    """Write a shard. `extract_from(index)` yields the frames of each clip from `index` onwards."""
    with closing(ShardWriter(workspace)) as writer:
        for frames in extract_from(len(writer)):
            writer.add(frames)
        writer.finish(path)


def _validate_feature_dim(shapes: np.ndarray) -> int:
    """Return the feature dimension that all rows of (frame_count, feature_dim) share."""
    dims = np.unique(shapes[:, 1])
    if len(dims) > 1:
        raise InputError(
            f"A feature function gave frames of {dims[0]} and of {dims[-1]} values. "
            "It must return (frames, values), with the same number of values for every clip."
        )
    return int(dims[0])


class FeatureStore:
    """The frames of one feature set for every clip, indexed by the clip's row in the manifest."""

    def __init__(
        self, shards: dict[int, np.ndarray], clip_shards: np.ndarray, lengths: np.ndarray
    ) -> None:
        self.shards, self.clip_shards = shards, clip_shards
        self.lengths = lengths  # frames per clip
        self.feature_dim: int = next(iter(shards.values())).shape[1]
        self.part_dims = [self.feature_dim]  # the dimension of each joined feature set
        self.group_dims = self.part_dims  # subdivides `part_dims` into column groups
        self.starts = np.zeros_like(lengths)  # each clip's first row within its shard
        for shard in shards:
            shard_lengths = lengths[clip_shards == shard]
            self.starts[clip_shards == shard] = np.cumsum(shard_lengths) - shard_lengths

    @classmethod
    def from_arrays(cls, clips: Sequence[np.ndarray]) -> Self:
        """Build a store from (frames, feature_dim) arrays in memory."""
        shapes = np.array([clip.shape for clip in clips])
        _validate_feature_dim(shapes)
        frames = np.concatenate(clips, dtype=np.float32)
        return cls({0: frames}, np.zeros(len(clips), int), shapes[:, 0])

    @classmethod
    def open(cls, paths: Sequence[str | Path], clip_shards: np.ndarray) -> Self:
        """Memory-map shard files. `clip_shards` gives each clip's index into `paths`."""
        shard_shapes = [arrays.load_npz(path)["shapes"] for path in paths]
        feature_dim = _validate_feature_dim(np.concatenate(shard_shapes))
        lengths, shards = np.zeros(len(clip_shards), int), {}
        for shard, (path, shapes) in enumerate(zip(paths, shard_shapes, strict=True)):
            if len(shapes):
                lengths[clip_shards == shard] = shapes[:, 0]
                shape = int(shapes[:, 0].sum()), feature_dim
                shards[shard] = np.asarray(np.memmap(path, np.float32, "r", shape=shape))
        return cls(shards, clip_shards, lengths)

    def __getitem__(self, clip_index: int) -> np.ndarray:
        start = self.starts[clip_index]
        return self.shards[self.clip_shards[clip_index]][start : start + self.lengths[clip_index]]

    def gather_frames(self, clip_indices: np.ndarray, frame_indices: np.ndarray) -> np.ndarray:
        """Gather (n, context, feature_dim), for n clips and `frame_indices` of (n, context)."""
        rows = self.starts[clip_indices, None] + frame_indices
        clip_shards = self.clip_shards[clip_indices]
        result = np.empty((*rows.shape, self.feature_dim), np.float32)
        for shard, shard_frames in self.shards.items():
            selected = np.flatnonzero(clip_shards == shard)
            result[selected] = shard_frames.take(rows[selected], axis=0)
        return result
