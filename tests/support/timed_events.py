"""Simulated annotations and detections. An event is a tuple (file, label, start, end)."""

import numpy as np

from scenebench.data.events import EventArrays, EventScales, Timeline, WindowArrays
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.targets.events import EVENTS
from scenebench.targets.metrics.metric import PredictionArrays

SCALES = EventScales(window_seconds=1, frame_rate=50, onset_tolerance=0.2, segment_seconds=1)


def create_windows(file_count, window_count, length=3, hop=3):
    starts = np.tile(np.arange(window_count) * float(hop), file_count)
    return WindowArrays(np.repeat(np.arange(file_count), window_count), starts, starts + length)


def convert_to_arrays(events):
    files, labels, starts, ends = np.array(events, float).reshape(-1, 4).T
    return EventArrays(files.astype(int), labels.astype(int), starts, ends)


def create_truth(windows, annotated, class_count, scales=SCALES, groups=None):
    """Each file is a group by default. Without window labels, only event metrics are defined."""
    return GroundTruth(
        np.zeros((len(windows.files), class_count), bool),
        windows.files if groups is None else groups,
        class_count,
        200,
        target=EVENTS,
        timeline=Timeline(windows, convert_to_arrays(annotated), scales),
    )


def create_predictions(truth, *detections_by_seed):
    decisions = np.zeros((len(detections_by_seed), *truth.labels.shape), bool)
    return PredictionArrays(decisions, events=list(map(convert_to_arrays, detections_by_seed)))


def simulate_events(rng, file_count, seconds, events_per_file, class_count):
    """Unequal files and classes, with overlaps. Times are multiples of 10 ms, which makes ties."""
    count, weights = file_count * events_per_file, 0.5 ** np.arange(class_count)
    files = rng.choice(file_count, count, p=rng.dirichlet(np.full(file_count, 4)))
    labels = rng.choice(class_count, count, p=weights / weights.sum())
    starts = rng.uniform(0, seconds - 0.1, count).round(2)
    ends = np.minimum(starts + 0.02 + rng.exponential(0.6, count), seconds).round(2)
    return list(zip(files.tolist(), labels.tolist(), starts.tolist(), ends.tolist(), strict=True))


def simulate_detections(rng, annotated, seconds, class_count, skills):
    """Miss, relabel, shift and duplicate `annotated`, more so in a file of low skill (0 to 1)."""
    detected = []
    for file, label, start, end in annotated:
        for probability in (skills[file], (1 - skills[file]) / 2):
            if rng.random() < probability:
                onset = round(min(max(start + rng.normal(0, 0.12), 0), seconds - 0.05), 2)
                offset = round(min(max(end + rng.normal(0, 0.2), onset + 0.02), seconds), 2)
                predicted = label if rng.random() < 0.9 else int(rng.integers(class_count))
                detected.append((file, predicted, onset, offset))
    return detected
