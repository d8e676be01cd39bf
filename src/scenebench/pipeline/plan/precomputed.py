"""Validating precomputed arrays and identifying their content, before any job runs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.base.files import hash_values, read_json, write_json
from scenebench.data.labels import collect_classes
from scenebench.data.precomputed.clip import get_duration_tolerance
from scenebench.data.precomputed.matching import match_arrays
from scenebench.data.readers.options import ReadingOptions
from scenebench.features.contract import Feature
from scenebench.features.precomputed import Precomputed
from scenebench.pipeline.cache.paths import MANIFESTS
from scenebench.pipeline.cache.source_hash import SourceHasher
from scenebench.pipeline.plan.array_listing import (
    ArrayInfo,
    ArrayListing,
    get_listing_key,
    list_arrays,
)
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.pipeline.stages.array_input import ArrayInput

REMEDY = (
    "Each clip needs <stem>.npy, as (frames, values) or one vector, or one row of a table. All"
    " must have the same number of values."
)


class MatchedArrays(NamedTuple):
    input: ArrayInput
    infos: dict[str, ArrayInfo]  # by clip file name


class ArrayInspector:
    """Reads each source at most once per plan, and each file only after it has changed."""

    def __init__(self, hasher: SourceHasher, options: ReadingOptions) -> None:
        self._hasher, self._options = hasher, options
        self._listings: dict[str, ArrayListing] = {}
        self._inputs: dict[str, ArrayInput] = {}
        self.digest_files: set[str] = set()  # written for the jobs

    def pin_shape(self, feature: Feature) -> Feature:
        """Fill in the layout that most of a precomputed feature set's arrays have."""
        if not isinstance(feature, Precomputed):
            return feature
        feature = feature.model_copy(
            update={"encoding": feature.encoding or self._options.encoding}
        )
        ignore = (*feature.ignore, *self._options.columns.model_dump(exclude_none=True).values())
        columns, infos = self._list_arrays(
            feature.model_copy(update={"ignore": ignore}), feature.path
        )
        shapes = [tuple(info.shape) for info in infos.values() if not info.error]
        if not shapes:
            _raise_array_errors(feature.path, [f"{i.location}: {i.error}" for i in infos.values()])
        framed = [shape for shape in shapes if len(shape) == 2]
        is_framed = len(framed) > len(shapes) / 2 and (
            bool(feature.frames_per_second) or any(shape[0] > 1 for shape in framed)
        )
        if feature.frames_per_second and not is_framed:
            raise InputError(f"{feature.path} has one vector per clip. Remove `frame_rate`.")
        pinned = {
            "columns": columns and tuple(columns),
            "values": feature.values or _infer_value_count(framed if is_framed else shapes),
            "is_framed": is_framed,
        }
        feature = feature.model_copy(update=pinned)
        if feature.column_groups and sum(feature.column_groups) != feature.values:
            raise InputError(
                f"column_groups must add up to the {feature.values} values in {feature.path}."
            )
        self._listings[get_listing_key(feature, feature.path)] = ArrayListing(columns, infos)
        return feature

    def match_clips(
        self, feature: Precomputed, root: str, clips: pd.DataFrame, is_evaluation: bool
    ) -> MatchedArrays:
        """Raise one error for all unusable arrays. `clips` may have each file's `length`."""
        path, infos = self._get_listing(feature, is_evaluation)
        matches = match_arrays(clips.filename, root, infos, path)
        errors = [f"{filename}: {reason}" for filename, reason in matches.errors.items()]
        matched = {filename: infos[name] for filename, name in matches.names.items()}
        lengths = dict(zip(clips.filename, clips.length, strict=True)) if "length" in clips else {}
        for filename, info in matched.items():
            seconds = lengths.get(filename, 0)
            if error := info.error or feature.find_shape_error(tuple(info.shape), seconds):
                errors.append(f"{info.location}: {error}")
        _raise_array_errors(path, errors)
        _validate_segments(feature, clips, matched)
        _reject_label_columns(feature, clips.label)
        digests = {name: infos[name].digest for name in matches.names.values()}
        return MatchedArrays(self._create_input(feature, path, root, digests), matched)

    def plan_input(
        self, feature: Precomputed, dataset: DatasetPlan, is_evaluation: bool = False
    ) -> ArrayInput:
        """Return the validated arrays of the clips of `dataset`."""
        key = repr((feature, dataset.audio.manifest, dataset.audio.root, is_evaluation))
        if key not in self._inputs:
            root = dataset.audio.root
            if dataset.fetch_job:
                reject_segments(feature, "`clip_seconds`" if dataset.clip_seconds else "")
                self._inputs[key] = self.plan_unmatched_input(feature, root, is_evaluation)
            else:
                clips = pd.DataFrame(read_json(dataset.audio.manifest))
                self._inputs[key] = self.match_clips(feature, root, clips, is_evaluation).input
        return self._inputs[key]

    def plan_unmatched_input(
        self, feature: Precomputed, root: str, is_evaluation: bool
    ) -> ArrayInput:
        """Return all arrays, for a data set whose clips are known only after its download."""
        path, infos = self._get_listing(feature, is_evaluation)
        errors = [
            f"{info.location}: {error}"
            for info in infos.values()
            if (error := info.error or feature.find_shape_error(tuple(info.shape)))
        ]
        _raise_array_errors(path, errors)
        digests = {name: info.digest for name, info in infos.items()}
        return self._create_input(feature, path, root, digests)

    def plan_evaluation_input(
        self, feature: Precomputed, dataset: DatasetPlan, evaluation: DatasetPlan
    ) -> ArrayInput:
        """An evaluation clip must not get the array of a training clip with the same name."""
        training, result = (
            self.plan_input(feature, dataset),
            self.plan_input(feature, evaluation, True),
        )
        is_same_source = Path(training.path).resolve() == Path(result.path).resolve()
        is_same_root = Path(training.root).resolve() == Path(result.root).resolve()
        if is_same_source and not (is_same_root or dataset.fetch_job or evaluation.fetch_job):
            raise_if_errors(
                f"These arrays in {training.path} match both a training and an evaluation clip:",
                sorted(read_json(training.digests).keys() & read_json(result.digests).keys()),
                "Give the evaluation set's own directory or table as `evaluation_path`.",
            )
        return result

    def _create_input(
        self, feature: Precomputed, path: str, root: str, digests: dict[str, str]
    ) -> ArrayInput:
        digest_file = MANIFESTS / f"{hash_values(digests)}.json"
        write_json(digest_file, dict(sorted(digests.items())))
        self.digest_files.add(str(digest_file))
        return ArrayInput(feature=feature, path=path, root=root, digests=str(digest_file))

    def _get_listing(
        self, feature: Precomputed, is_evaluation: bool
    ) -> tuple[str, dict[str, ArrayInfo]]:
        path = (is_evaluation and feature.evaluation_path) or feature.path
        return path, self._list_arrays(feature, path).infos

    def _list_arrays(self, feature: Precomputed, path: str) -> ArrayListing:
        if (key := get_listing_key(feature, path)) not in self._listings:
            self._listings[key] = list_arrays(feature, path, self._hasher)
        return self._listings[key]


def _infer_value_count(shapes: Sequence[tuple[int, ...]]) -> int:
    """Return the size that most arrays share. It is on the first axis if they are transposed."""
    (last, last_count), (first, first_count) = (
        Counter(shape[axis] for shape in shapes).most_common(1)[0] for axis in (-1, 0)
    )
    is_transposed = first > 1 and first_count > len(shapes) / 2 >= last_count
    return first if is_transposed else last


def _raise_array_errors(path: str, errors: list[str]) -> None:
    raise_if_errors(f"The precomputed features in {path} cannot be used:", errors, REMEDY)


def reject_segments(feature: Precomputed, cause: str) -> None:
    if cause and not feature.frames_per_second:
        remedy = "Set its `frame_rate`" if feature.is_framed else "Give frames and a `frame_rate`"
        raise InputError(
            f"The precomputed features in {feature.path} cannot be cut in time for {cause}."
            f" {remedy}, or give one array per clip."
        )


def _validate_segments(
    feature: Precomputed, clips: pd.DataFrame, infos: dict[str, ArrayInfo]
) -> None:
    """Without a frame rate an array describes one clip. With one, it must cover all its clips."""
    if repeated := clips.filename[clips.filename.duplicated()].unique().tolist():
        reject_segments(feature, f"the several clips of {format_truncated_list(repeated, 3)}")
    if rate := feature.frames_per_second:
        last_times = np.fmax(clips.start, clips.end).groupby(clips.filename).max().dropna()
        errors = [
            f"{info.location}: too short: it lasts {seconds:.2f} s, and a clip reaches {time:g} s"
            for filename, time in last_times.items()
            if time - (seconds := (info := infos[filename]).shape[0] / rate)
            > get_duration_tolerance(time, rate)
        ]
        _raise_array_errors(feature.path, errors)


def _reject_label_columns(feature: Precomputed, labels: pd.Series) -> None:
    """A table may have an indicator column per class. Numbered columns are not such."""
    classes = {name for name in collect_classes(labels.unique()) if not name.isdigit()}
    raise_if_errors(
        f"These columns of {feature.path} are named as classes, and would leak the labels:",
        [repr(header) for header in feature.columns or () if header in classes],
        "List them under the feature set's `ignore`. If they are features, rename them.",
    )
