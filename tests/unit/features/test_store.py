from pathlib import Path

import numpy as np
import pytest

from scenebench.features import store
from scenebench.features.store import FeatureStore, write_shard


def test_store_round_trip():
    clips = [np.random.default_rng(n).random((n + 1, 3), np.float32) for n in range(4)]
    clip_shards = np.array([2, 0, 2, 0])
    for shard in range(3):
        shard_clips = [clips[n] for n in np.flatnonzero(clip_shards == shard)]
        write_shard(
            Path(str(shard)), lambda start, clips=shard_clips: clips[start:], Path(f"work{shard}")
        )
    for actual in (
        FeatureStore.open(["0", "1", "2"], clip_shards),
        FeatureStore.from_arrays(clips),
    ):
        assert all(np.array_equal(actual[n], clips[n]) for n in range(4))
        np.testing.assert_array_equal(
            actual.gather_frames(np.array([3, 2]), np.array([[3], [1]]))[:, 0],
            [clips[3][3], clips[2][1]],
        )


def test_interrupted_shard_resumes_from_its_checkpoint(monkeypatch):
    clips, start_indices = [np.full((n + 1, 3), n, np.float32) for n in range(6)], []

    def extract_from(start):
        start_indices.append(start)
        yield from clips[start:4]
        if len(start_indices) == 1:
            monkeypatch.setattr(store, "CHECKPOINT_SECONDS", 99)
            yield clips[4]  # written, but in no checkpoint
            raise MemoryError
        yield from clips[4:]

    monkeypatch.setattr(store, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(MemoryError):
        write_shard(Path("shard"), extract_from, Path("work"))
    write_shard(Path("shard"), extract_from, Path("work"))
    actual = FeatureStore.open(["shard"], np.zeros(6, int))
    assert start_indices == [0, 4] and all(np.array_equal(actual[n], clips[n]) for n in range(6))
