"""One vector per segment of a clip, for a vector model that trains on segments."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field

from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Positive
from scenebench.features import AnyFeature
from scenebench.features.contract import Feature
from scenebench.features.joined import JoinedFeature
from scenebench.features.per_segment import PerSegmentFeature, count_segments
from scenebench.features.precomputed import Precomputed


class SegmentedFeature(JoinedFeature):
    """Audio is cut before its features are extracted, and precomputed frames when they are read."""

    kind = "segmented"

    sets: list[AnyFeature] = Field(min_length=1)
    seconds: Positive

    @classmethod
    def from_feature(cls, feature: Feature, seconds: float) -> Self:
        arrays = [part for part in feature.parts if isinstance(part, Precomputed)]
        untimed = [part for part in arrays if not part.frames_per_second]
        if len(untimed) == len(feature.parts) or any(part.is_framed for part in untimed):
            path = max(untimed, key=lambda part: part.is_framed).path
            raise InputError(f"`example_seconds` needs frames with a `frame_rate` in {path}")
        sets: list[Feature] = [
            part if part in arrays else PerSegmentFeature(source=part, seconds=seconds)
            for part in feature.parts
        ]
        return cls(sets=sets, seconds=seconds)

    def count_rows(self, frame_counts: Sequence[int]) -> int:
        """The audio's duration decides, or else that of the longest precomputed array."""
        pairs = list(zip(self.sets, frame_counts, strict=True))
        for part, row_count in pairs:
            if isinstance(part, PerSegmentFeature):
                return row_count
        seconds = max(count / part.frame_rate for part, count in pairs if part.frame_rate)
        return min(count_segments(seconds, self.seconds), max(frame_counts))

    def estimate_example_count(self, seconds: float) -> int:
        return count_segments(seconds, self.seconds)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        first, *others = self.sets
        vector = super().describe(sample_rate) if others else first.describe_vector(sample_rate)
        return (
            f"{vector}, computed on equal segments of about {self.seconds:g} s, which are separate"
            " examples in training and are averaged for prediction"
        )
