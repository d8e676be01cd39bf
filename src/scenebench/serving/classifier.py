"""A trained system, as `scenebench.load` returns it: from audio to labels and detections."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from scenebench.base.arguments import validate_path
from scenebench.base.errors import InputError
from scenebench.base.files import hash_values
from scenebench.data.audio import AudioError, Channel
from scenebench.data.precomputed.clip import ClipInput
from scenebench.features.chunks import CHUNK_SECONDS
from scenebench.features.contract import Extractor
from scenebench.features.frontend import FrontEnd
from scenebench.serving.detection import Detection, decode_file
from scenebench.serving.detection_formats import FormatName
from scenebench.serving.detection_output import DetectionDirectory, TableRenderer
from scenebench.serving.inference import InferenceEngine, raise_audio_errors
from scenebench.serving.input_reader import InputReader, resolve_feature_paths
from scenebench.serving.inputs import find_audio_files
from scenebench.serving.member import Member
from scenebench.serving.ood_detection import OodDetector
from scenebench.serving.operating_point import (
    ClassValues,
    ThresholdOverrides,
    validate_label_thresholds,
)
from scenebench.serving.options import PredictionOptions
from scenebench.serving.prediction import PooledResult, Prediction
from scenebench.serving.provenance import Provenance
from scenebench.serving.segments import Segment, split_signal
from scenebench.serving.subjects import SubjectPrediction, assign_subjects, predict_subjects
from scenebench.targets.contract import Target
from scenebench.targets.decisions.combination import EnsembleRule
from scenebench.targets.decisions.parameters import DecisionParameters


@dataclass
class Classifier:
    classes: list[str]
    members: list[Member]
    clip_seconds: float  # the segment length in training and in prediction
    rule: EnsembleRule = "mean"
    channel: Channel = "mix"
    decision_parameters: DecisionParameters = field(default_factory=DecisionParameters)
    provenance: Provenance = field(default_factory=Provenance)
    ood_detector: OodDetector | None = None  # fitted to the first member's features
    caveats: list[str] = field(default_factory=list)
    checksum: str = ""  # of the file that it was loaded from, and of any changed thresholds
    subject_parameters: DecisionParameters | None = None  # for outputs pooled by `aggregate_by`
    subject_caveats: list[str] = field(default_factory=list)  # on changed `subject_parameters`
    feature_paths: dict[str, str] = field(default_factory=dict)  # see `with_features`

    @property
    def target(self) -> Target:
        return self.members[0].model.target

    @property
    def probability_classes(self) -> list[str]:
        """The classes that `Prediction.probabilities` has."""
        return self.classes if self.target.has_probabilities else []

    @property
    def member_weights(self) -> list[float]:
        return [member.weight for member in self.members]

    @property
    def is_frame_level(self) -> bool:
        """Whether any member has an output per frame, and so needs the audio around a window."""
        return any(member.model.settings.is_frame_level for member in self.members)

    @property
    def thresholds(self) -> dict[str, float]:
        """The threshold of each class that one decides."""
        parameters = self.decision_parameters
        if (positive := parameters.positive_class) is not None:
            return {self.classes[positive]: (parameters.thresholds or [0.5, 0.5])[positive]}
        return dict(zip(self.classes, parameters.thresholds or [], strict=False))

    def with_operating_point(
        self,
        threshold: ClassValues = None,
        min_recall: ClassValues = None,
        min_precision: ClassValues = None,
    ) -> "Classifier":
        """Return a copy with other thresholds. Each argument is a fraction, or a dict by class.

        A minimum selects the threshold from the stored out-of-fold curve.
        """
        if threshold is None and min_recall is None and min_precision is None:
            return self
        overrides = ThresholdOverrides(
            self.target, self.classes, threshold, min_recall, min_precision
        )
        model = copy.copy(self)
        model.decision_parameters = overrides.apply(self.decision_parameters, "predictions")
        if self.subject_parameters:
            model.subject_caveats = []
            model.subject_parameters = overrides.apply(
                self.subject_parameters, "subjects", model.subject_caveats.append
            )
        parameters = model.decision_parameters
        model.checksum = hash_values(
            self.checksum, parameters.thresholds, parameters.positive_class
        )
        return model

    @cached_property
    def input_reader(self) -> InputReader:
        features = [member.front_end.feature for member in self.members]
        return InputReader(features, self.channel, self.feature_paths)

    def with_features(self, paths: str | Path | Mapping[str, str | Path]) -> "Classifier":
        """Return a copy that finds each file's precomputed features in a directory or table.

        For several precomputed feature sets, map the `path` of each in training to the new one.
        """
        resolved = resolve_feature_paths(self.input_reader.training_paths, paths)
        return replace(self, feature_paths=self.feature_paths | resolved)

    def bind_inputs(self, filenames: list[str]) -> tuple["Classifier", list[str]]:
        """Match files to their precomputed features. One feature table stands for all its rows."""
        model = self
        if len(filenames) == 1 and self.input_reader.is_table(filenames[0]):
            model = self.with_features(filenames[0])
            filenames = model.input_reader.list_array_names()
        model.input_reader.match_files(filenames)
        return model, filenames

    def predict(self, path: str | Path) -> Prediction:
        """Label a whole file."""
        validate_path("path", path)
        return next(raise_audio_errors(self.label([path])))

    def timeline(
        self, path: str | Path, window: float | None = None, hop: float | None = None
    ) -> Iterator[Prediction]:
        """Label each `window` seconds of a file. Without `hop`, the last takes the remainder."""
        validate_path("path", path)
        options = PredictionOptions(window, hop)
        window = options.resolve_window(self.clip_seconds)
        return raise_audio_errors(self._label_files([os.fspath(path)], window, options.hop))

    def label(
        self,
        paths: str | Path | Iterable[str | Path],
        window: float | None = None,
        hop: float | None = None,
    ) -> Iterator[Prediction | AudioError]:
        """Label files in order, in shared batches. A file that cannot be read yields its error."""
        options = PredictionOptions(window, hop)
        window = options.resolve_window(self.clip_seconds) if options.is_windowed else None
        model, filenames = self.bind_inputs(_list_filenames(paths))
        return model._label_files(filenames, window, options.hop)

    def label_subjects(
        self, paths: str | Path | Iterable[str | Path], aggregate_by: str
    ) -> list[SubjectPrediction | AudioError]:
        """Pool files or directories into one prediction per subject, after any read errors.

        The first group of the regular expression `aggregate_by` finds the subject in a file name.
        """
        validate_label_thresholds(self.target, self.classes, self.decision_parameters)
        model, filenames = self.bind_inputs(_list_filenames(paths))
        subjects = assign_subjects(
            list(map(Path, filenames)), aggregate_by, model.input_reader.list_files
        )
        return list(predict_subjects(model, subjects))

    def score_clips(self, paths: Iterable[Path]) -> Iterator[PooledResult | AudioError]:
        """Yield a result for each clip of the files, cut as in training."""
        window = self.clip_seconds if self.input_reader.is_divisible else None
        return self._build_engine().score_files(map(os.fspath, paths), window, None)

    def detect(
        self,
        path: str | Path,
        window: float | None = None,
        hop: float | None = None,
        threshold: ClassValues = None,
    ) -> list[Detection]:
        """Return the events in a file. `window` and `hop` apply to window models only.

        `threshold` replaces the saved thresholds, as in `with_operating_point`.
        """
        validate_path("path", path)
        options = PredictionOptions(window, hop)
        _ = self._extractors  # built before the copy, so that the next call reuses them
        return self.with_operating_point(threshold).detect_events(os.fspath(path), options)

    def detect_all(
        self,
        audio: str | Path,
        output: str | Path,
        format: FormatName = "csv",
        window: float | None = None,
        hop: float | None = None,
        threshold: ClassValues = None,
    ) -> list[Path | AudioError]:
        """Write a table for each file in `audio` to the directory `output`. A rerun resumes."""
        from tqdm.auto import tqdm

        model = self.with_operating_point(threshold)
        renderer = TableRenderer(model, PredictionOptions(window, hop), format)
        audio, output = validate_path("audio", audio), validate_path("output", output)
        files, empty_directories = find_audio_files([audio], self.input_reader.list_files)
        if empty_directories or not audio.exists():
            raise InputError(f"There are no audio files at {audio}.")
        tables = DetectionDirectory(output, renderer).write_tables(files)
        return list(tqdm(tables, total=len(files), unit="file", leave=False, disable=None))

    def detect_events(self, filename: str, options: PredictionOptions) -> list[Detection]:
        """`detect`, for options that are already validated."""
        self.target.validate_detection()
        parameters, class_count = self.decision_parameters, len(self.classes)
        with self._build_engine().open_track(filename, options) as stream:
            decoded = decode_file(stream, parameters, class_count, self.is_frame_level)
        has_flag = self.ood_detector is not None
        return decoded.list_detections(self.classes, self.provenance.is_timed, has_flag)

    def classify(self, signals: Iterable[ClipInput]) -> tuple[np.ndarray, np.ndarray]:
        """Return (clips, classes) probabilities, and the decisions as the target's label array."""
        has_windows = not all(member.model.settings.is_frame_level for member in self.members)
        seconds = self.clip_seconds if has_windows else CHUNK_SECONDS
        segments = (
            Segment((clip_index, 0), segment_signal)
            for clip_index, signal in enumerate(signals)
            for segment_signal in split_signal(signal, seconds)
        )
        results = list(raise_audio_errors(self._build_engine().pool_segments(segments)))
        return (
            np.concatenate([result.outputs for result in results], dtype=np.float32),
            np.concatenate([result.decisions for result in results]),
        )

    def frames(self, front_end: FrontEnd, signal: ClipInput) -> np.ndarray:
        """Return a member's (frames, values) features, computed with the saved weights."""
        return front_end(signal, self._extractors[repr(front_end)])

    @cached_property
    def _extractors(self) -> dict[str, Extractor]:
        """One function for each distinct front end, by its `repr`."""
        distinct = {repr(member.front_end): member for member in self.members}
        return {
            key: member.front_end.feature.build_extractor(member.front_end_weights)
            for key, member in distinct.items()
        }

    def _build_engine(self) -> InferenceEngine:
        return InferenceEngine(
            self.members,
            self.rule,
            len(self.classes),
            self.clip_seconds,
            self.decision_parameters,
            self.ood_detector,
            self.input_reader,
            self._extractors,
        )

    def _label_files(
        self, filenames: Iterable[str], window: float | None, hop: float | None
    ) -> Iterator[Prediction | AudioError]:
        validate_label_thresholds(self.target, self.classes, self.decision_parameters)
        for result in self._build_engine().score_files(filenames, window, hop):
            if isinstance(result, AudioError):
                yield result
            else:
                yield result.build_prediction(
                    self.target, self.classes, self.decision_parameters, bool(self.ood_detector)
                )


def _list_filenames(paths: str | Path | Iterable[str | Path]) -> list[str]:
    if isinstance(paths, str | bytes) or not isinstance(paths, Iterable):
        paths = [paths]
    filenames = list(paths)
    for filename in filenames:
        validate_path("paths", filename)
    return [os.fspath(filename) for filename in filenames]
