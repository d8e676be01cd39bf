"""Two results directories, joined on the test clips that they share."""

from pathlib import Path

import numpy as np
import pandas as pd

from scenebench.base import arrays
from scenebench.base.errors import InputError, format_truncated_list
from scenebench.base.legacy_formats import get_results_target
from scenebench.data.events import EventArrays, EventScales, Timeline, WindowArrays
from scenebench.data.readers.prediction_table import format_probability_header
from scenebench.report.contents import PREDICTION_METADATA_FILE
from scenebench.report.results import Results
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.splitting.groups import merge_keys
from scenebench.targets import TARGETS
from scenebench.targets.metrics.metric import PredictionArrays

CLIP_KEY = ["filename", "start", "end"]
UNKNOWN_GROUP, UNKNOWN_AUDIO = -1, 0


class StoredRun:
    """One results directory. `clips` has a row per prediction of one system and seed."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.results = directory, Results(directory)
        self.record = self.results.run
        if not self.record["best"]:
            raise InputError(f"Every system failed in {directory}, so there is nothing to compare.")
        self.best_system: str = self.record["best"]["system"]
        self.target = TARGETS[get_results_target(self.record)]
        self.predictions = dict(iter(self.results.predictions.groupby("system", sort=False)))
        rows = self.predictions[self.best_system]
        if "seed" in rows:
            rows = rows[rows.seed == rows.seed.iloc[0]]
        clips = rows.reindex(columns=[*CLIP_KEY, "fold", "label"]).reset_index(drop=True)
        path = directory / PREDICTION_METADATA_FILE
        metadata = arrays.load_npz(path) if path.is_file() else {}
        self.has_audio_hashes = "audio_hashes" in metadata
        self.annotations = pd.DataFrame(metadata["events"]) if "events" in metadata else None
        self.clips = clips.assign(
            row=clips.index,
            occurrence=clips.groupby(CLIP_KEY, dropna=False).cumcount(),  # test sets may overlap
            group=metadata["groups"] if metadata else self._infer_groups(clips),
            audio_hash=metadata.get("audio_hashes", UNKNOWN_AUDIO),
        )

    def _infer_groups(self, clips: pd.DataFrame) -> np.ndarray | int:
        """Without stored groups, files are the groups if their counts agree."""
        files = pd.factorize(clips.filename)[0]
        group_count = self.record["data"]["facts"]["Recordings"]
        return files if group_count == f"{files.max() + 1:,}" else UNKNOWN_GROUP

    def get_predicted_texts(self, system: str, rows: np.ndarray) -> np.ndarray:
        """Return (seeds, rows) label texts."""
        return self.predictions[system].predicted.to_numpy().reshape(-1, len(self.clips))[:, rows]

    def convert_to_cells(self, texts: np.ndarray) -> list[str]:
        return list(map(self.target.convert_text_to_cell, texts))

    def read_probabilities(self, system: str, rows: np.ndarray, classes: list[str]) -> np.ndarray:
        """Return (1, rows, classes), with 0 for a class that this run lacks."""
        columns = list(map(format_probability_header, classes))
        table = self.results.probabilities(system).reindex(columns=columns, fill_value=0)
        return table.to_numpy(np.float32)[None, rows]


class PairedRuns:
    """`clips` holds the shared rows; the first run's columns have the suffix `_first`.

    The ground truth is the second run's labels. Clips share a group if they do in either run.
    """

    def __init__(self, first: StoredRun, second: StoredRun) -> None:
        self.first, self.second = first, second
        self.clips = clips = first.clips.merge(
            second.clips, on=[*CLIP_KEY, "occurrence"], suffixes=("_first", "")
        )
        if clips.empty:
            raise InputError(
                f"{first.directory} and {second.directory} tested no clip in common. The first has"
                f" {format_truncated_list(first.clips.filename.unique(), 2)}, and the second"
                f" {format_truncated_list(second.clips.filename.unique(), 2)}, each with its"
                " `start` and `end`."
            )
        if first.target.label_type is not second.target.label_type:
            raise InputError(
                f"{first.directory} predicts {first.target.description} and {second.directory}"
                f" {second.target.description}, so they have no metric in common."
            )
        # Several labels per clip can represent one label per clip, but not the reverse.
        self.target = second.target if first.target.is_exclusive else first.target
        cells = []
        for run in (first, second):
            cells += run.convert_to_cells(run.results.predictions.predicted.unique())
            cells += run.convert_to_cells(run.clips.label.unique())
        self.classes = self.target.parse_labels(cells).classes
        self.known_groupings = [
            groups
            for groups in clips[["group_first", "group"]].to_numpy().T
            if UNKNOWN_GROUP not in groups
        ]
        groupings = self.known_groupings
        groups = merge_keys(groupings) if groupings else pd.factorize(clips.fold)[0]
        labels = self._encode_texts(second, clips.label.to_numpy())
        self.truth = GroundTruth(
            labels,
            groups,
            len(self.classes),
            resample_count=2,
            target=self.target,
            timeline=self._build_timeline(),
        )

    def _build_timeline(self) -> Timeline | None:
        """Return the second run's annotations and scales, if both runs detect timed events."""
        if self.first.annotations is None or self.second.annotations is None:
            return None
        clips = self.clips
        windows = WindowArrays(
            pd.factorize(clips.filename)[0], clips.start.to_numpy(float), clips.end.to_numpy(float)
        )
        scales = EventScales(**self.second.record["event_scales"])
        return Timeline(windows, self._encode_events(self.second.annotations), scales)

    def _encode_events(self, table: pd.DataFrame) -> EventArrays:
        """Leave out the events of files that the runs do not share."""
        files = pd.Index(self.clips.filename.unique()).get_indexer(table.filename)
        labels = pd.Index(self.classes).get_indexer(table.label)
        events = EventArrays(files, labels, table.start.to_numpy(float), table.end.to_numpy(float))
        return events.select_events((files >= 0) & (labels >= 0))

    def get_predictions(
        self, run: StoredRun, system: str, with_probabilities: bool
    ) -> PredictionArrays:
        """Only the first seed has events and probabilities, which restrict the decisions too."""
        rows = self.clips["row_first" if run is self.first else "row"].to_numpy()
        by_seed = run.get_predicted_texts(system, rows)
        decisions = np.stack([self._encode_texts(run, texts) for texts in by_seed])
        if not with_probabilities:
            table = run.results.detections if self.truth.event_truth else None
            events = None if table is None else [self._encode_events(table[table.system == system])]
            return PredictionArrays(decisions, events=events)
        return PredictionArrays(decisions[:1], run.read_probabilities(system, rows, self.classes))

    def _encode_texts(self, run: StoredRun, texts: np.ndarray) -> np.ndarray:
        return self.target.encode_labels(run.convert_to_cells(texts), self.classes)
