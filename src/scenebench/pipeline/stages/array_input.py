"""The precomputed arrays of a data set, as a stage parameter."""

from collections import deque
from collections.abc import Iterator, Sequence

from scenebench.base.errors import InputError, raise_if_errors
from scenebench.base.files import read_json
from scenebench.base.settings import Settings
from scenebench.data.audio import Signal
from scenebench.data.clips import Clip
from scenebench.data.precomputed.arrays import hash_array, load_arrays
from scenebench.data.precomputed.clip import PrecomputedClip, TimedFrames
from scenebench.data.precomputed.matching import match_arrays
from scenebench.features.precomputed import Precomputed


class ArrayInput(Settings):
    feature: Precomputed
    path: str  # the feature set's `path` or `evaluation_path`
    root: str  # of the clips' file names
    digests: str  # a JSON file of array name -> digest, named by its content

    def list_digests(self, clips: Sequence[Clip]) -> list[str]:
        """Return the digest of each clip's whole array, as it was when the run was planned."""
        return [digest for _, digest in self._match_clips(clips)]

    def read_frames(self, clips: Sequence[Clip]) -> Iterator[TimedFrames]:
        entries, feature = self._match_clips(clips), self.feature
        source = feature.open_source(self.path)
        arrays, verified_name = load_arrays(source, [name for name, _ in entries]), None
        for clip, (name, digest), array in zip(clips, entries, arrays, strict=True):
            if name != verified_name and hash_array(array) != digest:
                location = source.format_location(name)
                raise InputError(
                    f"{location} changed after this run was planned. Start the run again."
                )
            verified_name = name
            yield feature.cut_clip(array, clip.start, clip.end)

    def check_unchanged(self, clips: Sequence[Clip]) -> None:
        deque(self.read_frames(clips), maxlen=0)

    def _match_clips(self, clips: Sequence[Clip]) -> list[tuple[str, str]]:
        """Planning has done this too, except for a data set that was not yet downloaded."""
        digests = read_json(self.digests)
        matches = match_arrays((clip.filename for clip in clips), self.root, digests, self.path)
        errors = [f"{filename}: {reason}" for filename, reason in matches.errors.items()]
        raise_if_errors(f"These clips have no features in {self.path}:", errors)
        names = (matches.names[clip.filename] for clip in clips)
        return [(name, digests[name]) for name in names]


def read_precomputed_clips(
    inputs: Sequence[ArrayInput], clips: Sequence[Clip], signals: Iterator[Signal] | None = None
) -> Iterator[PrecomputedClip]:
    """Yield each clip's arrays, with the next of `signals` if those are given."""
    keys = [array_input.feature.array_key for array_input in inputs]
    for arrays in zip(*(array_input.read_frames(clips) for array_input in inputs), strict=True):
        yield PrecomputedClip(
            dict(zip(keys, arrays, strict=True)), next(signals) if signals else None
        )
