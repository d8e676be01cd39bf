"""Running a system's members on audio, and pooling their outputs over time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Self, TypeVar

import numpy as np

from scenebench.base.errors import InputError
from scenebench.data.audio import AudioError, AudioReader
from scenebench.data.precomputed.clip import get_signal
from scenebench.features.contract import Extractor
from scenebench.features.precomputed import Precomputed
from scenebench.serving import tracks
from scenebench.serving.detection import build_window_row
from scenebench.serving.diagnostics import emit_warning
from scenebench.serving.input_reader import InputReader
from scenebench.serving.member import Member
from scenebench.serving.ood_detection import OodDetector
from scenebench.serving.options import PredictionOptions
from scenebench.serving.prediction import PooledResult, Span
from scenebench.serving.segments import Segment, batch_segments, read_segments
from scenebench.targets.contract import Target
from scenebench.targets.decisions.combination import EnsembleRule, resolve_weights
from scenebench.targets.decisions.parameters import DecisionParameters

Result = TypeVar("Result")


class _ScoredSegment(NamedTuple):
    segment: Segment
    outputs: np.ndarray  # (members, classes)
    is_unfamiliar: bool


@dataclass(frozen=True)
class InferenceEngine:
    members: list[Member]
    rule: EnsembleRule
    class_count: int
    clip_seconds: float  # the segment length
    parameters: DecisionParameters
    ood_detector: OodDetector | None  # fitted to the first member's features
    input_reader: InputReader
    extractors: Mapping[str, Extractor]  # by the `repr` of a member's front end

    @property
    def target(self) -> Target:
        return self.members[0].model.target

    @property
    def weights(self) -> list[float]:
        return [member.weight for member in self.members]

    @property
    def is_frame_level(self) -> bool:
        return any(member.model.settings.is_frame_level for member in self.members)

    def score_files(
        self, filenames: Iterable[str], window: float | None, hop: float | None
    ) -> Iterator[PooledResult | AudioError]:
        """Yield one result per window, or per file if `window` is None."""
        if not self.is_frame_level:
            segments = read_segments(filenames, self.clip_seconds, self.input_reader, window, hop)
            yield from self.pool_segments(segments)
            return
        for filename in filenames:
            try:
                with self.open_track(filename, PredictionOptions()) as stream:
                    for start, end, maxima, fraction in tracks.pool_stream(stream, window, hop):
                        span = Span(filename, start, end, end - start, fraction * (end - start))
                        outputs, decisions = self.target.pool_segments(
                            [(span.seconds, maxima[None])], [1], "mean", self.parameters
                        )
                        yield PooledResult(span, outputs, decisions)
            except AudioError as error:
                yield error

    @contextmanager
    def open_track(self, filename: str, options: PredictionOptions) -> Iterator[tracks.TrackStream]:
        """Yield the mean of the members' tracks."""
        if not self.is_frame_level:
            yield self._stream_windows(filename, options)
            return
        weights = resolve_weights(self.weights, self.rule)
        weighted = []
        with ExitStack() as stack:
            for index, (member, weight) in enumerate(zip(self.members, weights, strict=True)):
                if not member.model.settings.is_frame_level:
                    continue
                ood_detector = None if index else self.ood_detector
                if isinstance(feature := member.front_end.feature, Precomputed):
                    array = self.input_reader.read_frames(feature, filename)
                    stream = tracks.stream_precomputed_frames(
                        array, member, ood_detector, self.clip_seconds
                    )
                else:
                    reader = AudioReader(filename, self.input_reader.channel, warn=emit_warning)
                    stream = tracks.stream_frames(
                        stack.enter_context(closing(reader)),
                        member,
                        self.extractors[repr(member.front_end)],
                        ood_detector,
                        self.clip_seconds,
                    )
                weighted.append((stream, weight))
            weighted.sort(key=lambda pair: pair[0].frame_seconds)
            if len(weighted) < len(self.members):
                stream = self._select_window_members()._stream_windows(filename, options)
                weighted.append((stream, sum(weights) - sum(weight for _, weight in weighted)))
            yield tracks.average_streams(*zip(*weighted, strict=True))

    def _select_window_members(self) -> Self:
        members = [m for m in self.members if not m.model.settings.is_frame_level]
        ood_detector = self.ood_detector if members[0] is self.members[0] else None
        return replace(self, members=members, ood_detector=ood_detector)

    def _stream_windows(self, filename: str, options: PredictionOptions) -> tracks.TrackStream:
        window = options.resolve_window(self.clip_seconds)
        results = raise_audio_errors(self.score_files([filename], window, options.hop))
        target, parameters = self.target, self.parameters
        rows = (
            (span.end, build_window_row(target, parameters, outputs, decisions, span.is_unfamiliar))
            for span, outputs, decisions in results
        )
        return tracks.stream_windows(rows, window, options.hop)

    def pool_segments(self, segments: Iterable[Segment]) -> Iterator[PooledResult | AudioError]:
        """Yield one result per prediction id."""
        scored = (row for batch in batch_segments(segments) for row in self._score_batch(batch))
        for _, rows in groupby(scored, lambda row: row.segment.prediction_id):
            span = Span()
            try:
                outputs, decisions = self.target.pool_segments(
                    _accumulate_segments(span, rows),
                    self.weights,
                    self.rule,
                    self.parameters,
                )
            except AudioError as error:
                yield error
            else:
                yield PooledResult(span, outputs, decisions)

    def _score_batch(self, batch: list[Segment]) -> Iterator[_ScoredSegment]:
        signals = {
            index: segment.signal
            for index, segment in enumerate(batch)
            if not isinstance(segment.signal, AudioError)
        }
        outputs = np.zeros((len(batch), len(self.members), self.class_count))
        is_unfamiliar = np.zeros(len(batch), bool)
        features: dict[str, list[np.ndarray]] = {}
        for member_index, member in enumerate(self.members):
            if (key := repr(member.front_end)) not in features:
                features[key] = list(
                    member.front_end.extract_many(signals.values(), self.extractors[key])
                )
            outputs[list(signals), member_index] = member.model.predict_probabilities(features[key])
        if not np.isfinite(outputs).all():
            raise InputError("The model's outputs are not finite for this audio.")
        if self.ood_detector and signals:
            is_unfamiliar[list(signals)] = self.ood_detector.flag_unfamiliar(
                [
                    signal.samples if signal else None
                    for signal in map(get_signal, signals.values())
                ],
                features[repr(self.members[0].front_end)],
            )
        return map(_ScoredSegment, batch, outputs, is_unfamiliar.tolist())


def _accumulate_segments(
    span: Span, scored: Iterable[_ScoredSegment]
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each segment's (seconds, outputs) and extend `span`. Raises decoding errors."""
    for segment, outputs, is_unfamiliar in scored:
        if isinstance(segment.signal, AudioError):
            raise segment.signal
        span.filename = segment.filename
        span.start, span.end = min(span.start, segment.start), segment.end
        span.seconds += segment.seconds
        if is_unfamiliar:
            span.unfamiliar_seconds += segment.seconds
        yield segment.seconds, outputs


def raise_audio_errors(results: Iterable[Result | AudioError]) -> Iterator[Result]:
    for result in results:
        if isinstance(result, AudioError):
            raise result
        yield result
