"""From a config's `dataset` or `evaluation` to a DatasetPlan."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scenebench.base.errors import InputError, format_truncated_list, format_unknown_name
from scenebench.base.files import hash_values, read_json, write_json
from scenebench.checks.shortcuts import find_common_rate
from scenebench.config.schema import Config
from scenebench.data import catalogue, manifest
from scenebench.data.catalogue import NAMED_SETS
from scenebench.data.event_scales import choose_scales, describe_scales, measure_events
from scenebench.data.readers.dataset import ClipListing, read_clips
from scenebench.data.readers.evaluation import read_evaluation_set
from scenebench.data.readers.file_listing import has_array_suffix
from scenebench.data.readers.named import read_named_set
from scenebench.data.readers.options import DatasetForm
from scenebench.data.readers.validation import is_recording_column, validate_clips
from scenebench.features.precomputed import Precomputed
from scenebench.pipeline.cache.paths import MANIFESTS
from scenebench.pipeline.cache.results_directory import AudioIdentity
from scenebench.pipeline.cache.source_hash import SourceHasher
from scenebench.pipeline.plan import array_manifest, precomputed
from scenebench.pipeline.plan.audio_metadata import read_audio_metadata
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.pipeline.stages.annotation_source import AnnotationSource
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.pipeline.stages.fetch import FetchParams, plan_fetch
from scenebench.targets import TARGETS
from scenebench.targets.events import EVENTS

DEFAULT_FOLD_COUNT = 5
IMBALANCE_RATIO = 2  # of the largest class to the smallest


class DataNeeds(NamedTuple):
    """What a study reads. One that only imports predictions reads neither."""

    audio: bool = True
    arrays: tuple[Precomputed, ...] = ()  # its feature sets, if all of them are precomputed


@dataclass(frozen=True)
class DatasetInspector:
    config: Config
    hasher: SourceHasher
    arrays: precomputed.ArrayInspector
    needs: DataNeeds
    is_evaluation: bool = False
    training: DatasetPlan | None = None  # the data set that an evaluation set is for
    audits_arrays: bool = False  # even if the audio exists

    def inspect_with_evaluation_set(
        self, name: str, dataset: DatasetPlan | None = None
    ) -> tuple[DatasetPlan, DatasetPlan | None]:
        """The audit compares the two, so it reads the audio of both or the arrays of both."""
        dataset = dataset or self.inspect(name)
        evaluation = self._inspect_evaluation_set(dataset)
        if evaluation and evaluation.audio.arrays and not dataset.audio.arrays:
            dataset = replace(self, audits_arrays=True).inspect(name)
        return dataset, evaluation

    def inspect(self, dataset: str) -> DatasetPlan:
        if dataset in NAMED_SETS:
            if dataset.endswith("-eval") and not self.is_evaluation:
                raise InputError(f"dataset: {dataset} has no folds. Give it as `evaluation`.")
            local_copy = catalogue.find_unpacked_copy(dataset, Path(self.config.data_dir))
            if local_copy:
                return self._inspect_local(local_copy, dataset)
            return self._inspect_remote(dataset)
        if not Path(dataset).exists():
            config_key = "evaluation" if self.is_evaluation else "dataset"
            raise InputError(
                f"{config_key}: there is no file or directory {dataset!r} in {Path.cwd()}, and it"
                f" is an {format_unknown_name('data set', dataset, [*NAMED_SETS, 'paper'])}"
            )
        return self._inspect_local(Path(dataset), catalogue.identify_named_set(dataset))

    def _inspect_evaluation_set(self, dataset: DatasetPlan) -> DatasetPlan | None:
        requested, name = self.config.evaluation, dataset.audio.name
        if not requested or not any(self.needs):
            return None
        if (
            requested == "official"
            and (requested := f"{dataset.catalogue_name}-eval") not in NAMED_SETS
        ):
            raise InputError(
                f"evaluation: {name} has no official evaluation set; tut2016 and tut2017 do."
            )
        evaluation = replace(
            self, is_evaluation=True, training=dataset, audits_arrays=bool(dataset.audio.arrays)
        ).inspect(requested)
        if reason := catalogue.find_overlap_reason(
            dataset.catalogue_name, evaluation.catalogue_name
        ):
            raise InputError(
                f"{evaluation.audio.name} cannot evaluate what is trained on {name}: {reason}."
            )
        return evaluation

    @property
    def _clip_seconds(self) -> float | None:
        """An evaluation set is not cut, since a submission has one row per file."""
        return None if self.is_evaluation else self.config.clip_seconds

    @property
    def _needs_durations(self) -> bool:
        return bool(self._clip_seconds or self.config.annotations)

    @property
    def _requires_audio(self) -> bool:
        return self.needs.audio or (self._needs_durations and not self.needs.arrays)

    def _uses_audio(self, listing: ClipListing) -> bool:
        """A study of precomputed features has the full audit if all its audio files exist."""
        if not self.needs.arrays:
            return self._requires_audio
        return not self.audits_arrays and all(
            not has_array_suffix(name) and os.path.isfile(os.path.join(listing.root, name))
            for name in listing.clips.filename.unique()
        )

    @property
    def _is_unmodified(self) -> bool:
        config = self.config
        return not (config.folds or config.clip_seconds or config.sample_rate or config.checksums)

    def _predict_fold_count(self, predefined_count: int, group_count: int) -> int:
        if isinstance(self.config.folds, int):
            return self.config.folds
        if self.config.folds:  # "each"
            return max(DEFAULT_FOLD_COUNT, group_count)
        return predefined_count or DEFAULT_FOLD_COUNT

    def _inspect_local(self, path: Path, catalogue_name: str | None) -> DatasetPlan:
        config = self.config
        if catalogue_name:
            rows = read_named_set(catalogue_name, path)
            listing = ClipListing(path, validate_clips(rows, str(path), config, self.is_evaluation))
        elif self.training:
            listing = read_evaluation_set(
                path,
                config.evaluation_annotations,
                config,
                self.training.form,
                self._requires_audio,
            )
        else:
            listing = read_clips(path, config, self.is_evaluation, self._requires_audio)
        listing = array_manifest.drop_feature_columns(listing, path, self.needs.arrays)
        files, events, has_audio = None, listing.events, self._uses_audio(listing)
        matched = []
        if self.needs.arrays and not has_audio:
            matched = [
                self.arrays.match_clips(
                    feature, str(listing.root), listing.clips, self.is_evaluation
                )
                for feature in self.needs.arrays
            ]
            files = array_manifest.build_file_metadata(matched)
        if self._needs_durations and not self.is_evaluation:
            for feature in self.needs.arrays:
                precomputed.reject_segments(feature, "`clip_seconds` or `annotations`")
        if has_audio:
            files = read_audio_metadata(listing.root, listing.clips.filename, self.hasher)
            if not files.bytes.any():
                raise InputError(
                    f"No file of {path} is readable audio: {format_truncated_list(files.index, 3)}."
                )
        shard_count = get_shard_count(0 if files is None else _count_uncompressed_bytes(files))
        clip_seconds, annotations = self._clip_seconds, None
        if events is not None and files is not None:
            annotations = self._inspect_annotations(events, files.length.sum(), listing.notes)
            clip_seconds = annotations.scales.window_seconds
        clips = manifest.build_manifest(listing.clips, files, clip_seconds, events)
        clips = manifest.assign_shards(clips, shard_count)
        columns = manifest.to_column_lists(clips)
        hashes = {name: hash_values(values) for name, values in columns.items()}
        test_counts = [
            int((clips[role] == "test").sum()) for role in manifest.get_role_columns(clips)
        ]
        target = EVENTS if annotations else TARGETS[listing.target]
        class_sizes = clips.label.value_counts()
        classes = target.parse_labels(class_sizes.index.drop("", errors="ignore")).classes
        file_digests = [] if files is None else files.digest.tolist()
        seconds = clips.seconds
        if matched and not seconds.any():
            seconds = array_manifest.estimate_seconds(matched)
        return DatasetPlan(
            AudioSource(
                name=catalogue_name or (path if path.is_dir() else path.parent).resolve().name,
                root=str(listing.root),
                manifest=_write_columns(columns, hash_values(hashes)),
                channel=config.channel,
                arrays=[source.input for source in matched],
            ),
            AudioIdentity(
                [catalogue_name] if catalogue_name else [] if matched else file_digests,
                (clips.filename + "\n" + clips.label).tolist(),
            ),
            label_key=hash_values(
                {name: hashes[name] for name in _list_split_columns(clips, config)}
                | ({"events": annotations.events} if annotations else {})
            ),
            audio_key=hash_values(
                [hashes[name] for name in (*manifest.CLIP_KEY_COLUMNS, "digest")]
            ),
            shard_keys=[_hash_audio(clips[clips.shard == shard]) for shard in range(shard_count)],
            has_audio=has_audio,
            fold_count=self._predict_fold_count(len(test_counts), clips.recording.nunique()),
            sample_rate=config.sample_rate
            or int(max(clips.rate[clips.rate > 0].mode(), default=0)),
            clip_count=len(clips),
            class_count=max(1, len(classes)),  # it may be unlabelled
            mean_seconds=float(seconds.mean()),
            max_seconds=float(seconds.max()),
            max_clips_per_file=int(clips.filename.value_counts().max()),
            notes=listing.notes,
            unlabelled_count=int(class_sizes.get("", 0)),
            target=target,
            clip_seconds=clip_seconds,
            annotations=annotations,
            form=DatasetForm(listing.target, bool(annotations), listing.clips.start.notna().any()),
            common_rate=None
            if config.sample_rate or self.is_evaluation
            else find_common_rate(clips, target),
            is_imbalanced=not catalogue_name
            and class_sizes.max() > IMBALANCE_RATIO * class_sizes.min(),
            catalogue_name=catalogue_name,
            is_official=bool(
                catalogue_name
                and self._is_unmodified
                and test_counts == NAMED_SETS[catalogue_name].test_clip_counts
            ),
        )

    def _inspect_annotations(
        self, events: pd.DataFrame, audio_seconds: float, notes: list[str]
    ) -> AnnotationSource:
        """Append to `notes`. An evaluation set takes the scales of the training data."""
        config, path = self.config, _write_columns(events.to_dict("list"))
        if self.training and (trained := self.training.annotations):
            labels = set(events.label)
            unknown = labels - set(read_json(trained.events)["label"])
            names = format_truncated_list(map(repr, sorted(unknown)))
            if unknown == labels:
                raise InputError(f"No label of the evaluation set is a training class: {names}.")
            if unknown:
                notes.append(f"Evaluation events of untrained classes are background: {names}.")
            return AnnotationSource(events=path, scales=trained.scales)
        statistics = measure_events(events)
        scales = choose_scales(
            statistics,
            audio_seconds,
            config.clip_seconds,
            config.frame_rate,
            config.onset_tolerance,
            config.segment_seconds,
            config.offset_tolerance,
        )
        notes.append(describe_scales(statistics, scales))
        return AnnotationSource(events=path, scales=scales)

    def _inspect_remote(self, name: str) -> DatasetPlan:
        """The demo is identified by its generator, and a download by its checksums."""
        config, entry = self.config, NAMED_SETS[name]
        is_generated = name == "demo" and bool(self.needs.arrays) and not self.audits_arrays
        has_audio = self.needs.audio or self._needs_durations or is_generated
        params = FetchParams(
            name=name,
            archives=catalogue.list_archives(name, config.checksums, has_audio),
            has_audio=has_audio,
            shard_count=get_shard_count(entry.archive_gigabytes * 1e9),
            clip_seconds=self._clip_seconds,
            is_evaluation=self.is_evaluation,
        )
        job = plan_fetch(params, config, self.hasher)
        seconds = min(entry.clip_seconds, self._clip_seconds or entry.clip_seconds)
        root = str(Path(job.params.directory, entry.directory))
        arrays = [
            self.arrays.plan_unmatched_input(feature, root, self.is_evaluation)
            for feature in self.needs.arrays
            if self.audits_arrays or not has_audio
        ]
        return DatasetPlan(
            AudioSource(
                name=name, root=root, manifest=job.output, channel=config.channel, arrays=arrays
            ),
            AudioIdentity([name], []),
            label_key=hash_values(job.key, [a.digests for a in arrays]) if arrays else job.key,
            audio_key=job.key,
            shard_keys=[hash_values(job.key, shard) for shard in range(params.shard_count)],
            has_audio=has_audio,
            fold_count=self._predict_fold_count(len(entry.test_clip_counts), 0),
            sample_rate=config.sample_rate or entry.sample_rate,
            clip_count=round(entry.clip_count * entry.clip_seconds / seconds),
            class_count=entry.class_count,
            mean_seconds=seconds,
            max_seconds=seconds,
            max_clips_per_file=round(entry.clip_seconds / seconds),
            clip_seconds=self._clip_seconds,
            fetch_job=job,
            catalogue_name=name,
            is_official=self._is_unmodified,
        )


def _count_uncompressed_bytes(files: pd.DataFrame) -> float:
    """The cost of a shard depends on its samples, however well they are compressed."""
    return np.maximum(files.bytes, 2 * files.length * files.rate * files.channels).sum()


def get_shard_count(byte_count: float) -> int:
    """The steps are wide, so that adding clips rarely moves the others to new shards."""
    return 2 if byte_count < 2**28 else 8 if byte_count < 2**34 else 32


def _list_split_columns(clips: pd.DataFrame, config: Config) -> list[str]:
    """Return the manifest's columns that the labels, groups and folds can depend on."""
    has_given_folds = bool(manifest.get_role_columns(clips)) and not config.folds
    # Within given folds, a column such as `speaker` merges even the named recordings.
    may_group_by_column = (clips.recording == "").any() or (
        has_given_folds and any(map(is_recording_column, clips))
    )
    return [
        name
        for name in clips
        if name not in ("row", "shard") and (may_group_by_column or not name.startswith("by:"))
    ]


def _write_columns(columns: dict[Any, Any], key: str | None = None) -> str:
    path = MANIFESTS / f"{key or hash_values(columns)}.json"
    write_json(path, columns)
    return str(path)


def _hash_audio(clips: pd.DataFrame) -> str:
    return hash_values(manifest.to_column_lists(clips[[*manifest.CLIP_KEY_COLUMNS, "digest"]]))
