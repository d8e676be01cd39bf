"""A data set's audio and manifest, as a stage parameter."""

from scenebench.base.files import read_json
from scenebench.base.settings import Settings
from scenebench.data.audio import Channel
from scenebench.data.clips import Clip
from scenebench.pipeline.stages.array_input import ArrayInput


class AudioSource(Settings):
    name: str
    root: str  # the manifest's file names are relative to this directory
    manifest: str
    channel: Channel
    arrays: list[ArrayInput] = []  # what the audit reads if there is no audio

    def load_clips(self, shard: int | None = None) -> list[Clip]:
        """Return the clips of one shard, or all of them."""
        columns = read_json(self.manifest)
        rows = zip(columns["shard"], *(columns[name] for name in Clip._fields), strict=True)
        return [Clip(*row) for clip_shard, *row in rows if shard in (None, clip_shard)]
