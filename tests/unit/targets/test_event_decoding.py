"""Tracks to events: the decoder against a plain loop, and its fit on simulated detectors."""

import tracemalloc

import numpy as np
import pytest

from scenebench.data.events import EventArrays, EventScales, Timeline, WindowArrays
from scenebench.targets.decisions import event_decoding
from scenebench.targets.decisions.event_decoding import EventDecoder, decode_stream
from scenebench.targets.decisions.event_fitting import TimedRows
from scenebench.targets.decisions.operating_curve import Requirement
from scenebench.targets.decisions.track import Track, average_tracks, pool_track

FRAME_SECONDS, FILE_FRAMES = 0.01, (3000, 1730, 2210, 2600, 1990, 2450)


def decode_plainly(column, radius, edge, min_gap, min_length, threshold):
    padded = np.pad(column.astype(float), radius)
    smoothed = [padded[n : n + 2 * radius + 1].mean() for n in range(len(column))]
    runs = []
    for frame, value in enumerate(smoothed):
        if value < min(edge, threshold):
            continue
        if runs and frame - runs[-1][1] < max(1, min_gap):
            runs[-1] = runs[-1][0], frame + 1, max(value, runs[-1][2])
        else:
            runs.append((frame, frame + 1, value))
    return [run for run in runs if run[1] - run[0] >= min_length and run[2] >= threshold]


def test_streaming_decoder_matches_a_plain_loop(monkeypatch):
    monkeypatch.setattr(event_decoding, "BLOCK_FRAMES", 37)
    rng = np.random.default_rng(0)
    track = rng.random((300, 4), np.float32).repeat(rng.integers(1, 6, 300), axis=0)
    settings = [(0, 1, 0, 0, 0.6), (2, 0.4, 0, 5, 0.7), (0, 0.8, 9, 3, 0.9), (45, 0.5, 50, 0, 0.45)]
    decoders = [
        EventDecoder(0.2 * radius, edge, gap / 10, length / 10)
        for radius, edge, gap, length, _ in settings
    ]
    blocks = np.split(track, np.sort(rng.integers(len(track), size=40)))
    actual, frame_count = decode_stream(blocks, 0.1, decoders, [row[-1] for row in settings])
    assert frame_count == len(track)
    for runs, column, row in zip(actual, track.T, settings, strict=True):
        expected = decode_plainly(column, *row)
        assert expected
        np.testing.assert_allclose(np.transpose(runs), expected, atol=1e-6)


def test_decoder_memory_does_not_grow_with_the_stream():
    def measure_peak_bytes(block_count):
        blocks = (np.full((1000, 8), 0.9, np.float32) for _ in range(block_count))
        tracemalloc.start()
        runs, _ = decode_stream(blocks, 0.01, [EventDecoder(0.1)] * 8, [0.5] * 8)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert [len(class_runs.starts) for class_runs in runs] == [1] * 8
        return peak_bytes

    assert measure_peak_bytes(300) < 1.2 * measure_peak_bytes(30)


def create_windows(seconds):
    rows = [
        (file, start, start + seconds if start + 1.5 * seconds < duration else duration)
        for file, duration in enumerate(np.array(FILE_FRAMES) * FRAME_SECONDS)
        for start in np.arange(0, duration - seconds / 2, seconds)
    ]
    return WindowArrays(*map(np.array, zip(*rows, strict=True)))


def simulate_detector():
    """Class 0 has calls 30 ms apart. Class 1 has long, faint events in noise, and false blips."""
    rng, events, tracks = np.random.default_rng(1), [], []
    for file, frame_count in enumerate(FILE_FRAMES):
        track = rng.uniform(0, [0.2, 0.12], (frame_count, 2))
        for start in range(20, frame_count - 400, 400):
            for onset in start + rng.integers(50) + np.arange(4) * 11:
                track[onset : onset + 8, 0] = rng.uniform(0.6, 1)
                events.append((file, 0, onset, onset + 8))
            length = rng.integers(120, 250)
            track[start : start + length, 1] = rng.uniform(0.05, 0.6, length)
            track[start + 330 : start + 333, 1] = 0.9
            events.append((file, 1, start, start + length))
        tracks.append(track)
    files, labels, starts, ends = np.array(events).T
    annotated = EventArrays(files, labels, starts * FRAME_SECONDS, ends * FRAME_SECONDS)
    timeline = Timeline(create_windows(1.0), annotated, EventScales(1.0, 100, 0.05, 1))
    return timeline, Track(np.concatenate(tracks).astype(np.float16), FRAME_SECONDS)


def compute_onset_f1(annotated, detected, label):
    first, second = (
        1000 * events.files[events.labels == label] + events.starts[events.labels == label]
        for events in (annotated, detected)
    )
    return 2 * (np.abs(first[:, None] - second).min(axis=1) <= 0.051).sum() / len([*first, *second])


def test_fit_separates_repeated_calls_and_joins_a_noisy_event():
    timeline, track = simulate_detector()
    rows = TimedRows(timeline, timeline.windows.files % 3, 2)
    events, onset_rows, decisions = rows.cross_fit(track)
    assert compute_onset_f1(timeline.events, events, 0) == 1
    assert compute_onset_f1(timeline.events, events, 1) > 0.9
    np.testing.assert_array_equal(onset_rows, timeline.locate_onsets(events))
    assert decisions[onset_rows, events.labels][events.labels == 0].all()


def test_held_out_annotations_do_not_affect_their_events():
    timeline, track = simulate_detector()
    partitions, annotated = timeline.windows.files % 2, timeline.events
    shifts = 0.3 * (annotated.files % 2)
    moved = annotated._replace(starts=annotated.starts + shifts, ends=annotated.ends + 9 * shifts)
    before, after = (
        TimedRows(Timeline(timeline.windows, events, timeline.scales), partitions, 2)
        .cross_fit(track, {1: Requirement("recall", 0.5)})
        .events
        for events in (annotated, moved)
    )
    assert np.array_equal(*(e.ends[e.files % 2 == 1] for e in (before, after)))
    assert not np.array_equal(*(e.ends[e.files % 2 == 0] for e in (before, after)))


def test_event_curve_counts_what_the_decoder_finds():
    timeline, track = simulate_detector()
    rows = TimedRows(timeline, timeline.windows.files, 2)
    decoders, _ = rows.fit([track])
    curve = rows.compute_curves([track], decoders)[0]
    assert curve.positive_count == (timeline.events.labels == 0).sum()
    assert curve.hours == pytest.approx(sum(FILE_FRAMES) * FRAME_SECONDS / 3600)
    threshold = curve.select_threshold(Requirement("recall", 0.5))
    files = np.split(track.probabilities.astype(np.float32), np.cumsum(FILE_FRAMES)[:-1])
    count = sum(
        len(decode_stream([file], FRAME_SECONDS, decoders, [threshold, 1])[0][0].starts)
        for file in files
    )
    assert count == curve.true_positives[curve.thresholds == threshold]
    assert count / curve.positive_count >= 0.5


def test_tracks_of_different_rates_are_averaged_by_time():
    windows = WindowArrays(np.array([0, 0, 1]), np.array([0, 0.4, 2.0]), np.array([0.4, 0.6, 2.4]))
    fine = Track(np.arange(10, dtype=np.float16)[:, None], 0.1)
    coarse = Track(np.arange(5, dtype=np.float16)[:, None] * 10, 0.2)
    by_window = Track(np.float32([[100], [200], [300]]))
    mean = average_tracks([coarse, fine, by_window], [1, 2, 1], windows)
    sums = [100, 102, 114, 116, 228, 230, 342, 344, 356, 358]
    assert (mean.frame_seconds, (4 * mean.probabilities[:, 0]).tolist()) == (0.1, sums)
    assert pool_track(fine, windows)[:, 0].tolist() == [3, 5, 9]
