"""A data set's annotated events, as a stage parameter."""

from typing import TYPE_CHECKING

import numpy as np

from scenebench.base.files import read_json
from scenebench.base.settings import Settings
from scenebench.data.events import EventArrays, EventScales, Timeline, WindowArrays

if TYPE_CHECKING:
    from pandas import DataFrame


class AnnotationSource(Settings):
    events: str  # a JSON file with the columns `filename`, `start`, `end` and `label`
    scales: EventScales

    def load_timeline(self, clips: "DataFrame", classes: list[str]) -> Timeline:
        """Files are indexed by sorted name. Events of other classes are left out."""
        table = read_json(self.events)
        filenames, files = np.unique(clips.filename.tolist(), return_inverse=True)
        windows = WindowArrays(files, clips.start.to_numpy(float), clips.end.to_numpy(float))
        file_ends = np.zeros(len(filenames))
        np.maximum.at(file_ends, files, windows.ends)
        class_indices = {name: index for index, name in enumerate(classes)}
        event_files = filenames.searchsorted(table["filename"])
        starts = np.array(table["start"], float)
        events = EventArrays(
            event_files,
            np.array([class_indices.get(name, -1) for name in table["label"]], int),
            starts,
            np.maximum(np.minimum(table["end"], file_ends[event_files]), starts),
        )
        return Timeline(windows, events.select_events(events.labels >= 0), self.scales)
