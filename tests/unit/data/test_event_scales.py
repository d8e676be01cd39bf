"""The window, frame rate and tolerance that follow from the annotations."""

import numpy as np
import pandas as pd
import pytest

from scenebench.data.event_scales import MAX_WINDOWS, choose_scales, measure_events


def create_events(duration, gap, label="call"):
    rng = np.random.default_rng(0)
    durations, gaps = (value * rng.uniform(0.8, 1.2, 200) for value in (duration, gap))
    ends = (durations + gaps).cumsum()
    events = pd.DataFrame({"filename": "a", "start": ends - durations, "end": ends, "label": label})
    return events.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "duration, gap, expected",
    [
        (0.02, 0.02, (0.02, 250, 0.01, 0.05)),  # clicks
        (0.08, 0.05, (0.05, 250, 0.02, 0.1)),  # syllables
        (0.3, 20, (0.2, 50, 0.2, 1)),  # isolated calls
        (1, 10, (1, 50, 0.2, 1)),
        (4, 0.6, (2, 10, 1, 1)),  # sung phrases
        (120, 300, (3, 10, 10, 1)),
        (0, 10, (0.5, 50, 0.2, 1)),  # point labels
    ],
)
def test_scales_follow_durations_and_gaps(duration, gap, expected):
    assert choose_scales(measure_events(create_events(duration, gap)), 600)[:4] == expected


def test_a_rare_short_class_sets_the_frame_rate():
    events = pd.concat([create_events(2, 10), create_events(0.03, 50, "click")[:5]])
    scales = choose_scales(measure_events(events), 600)
    assert (scales.frame_rate, scales.onset_tolerance) == (250, 0.5)


def test_configured_values_are_kept_and_long_audio_limits_the_window_count():
    statistics = measure_events(create_events(1, 10))
    assert choose_scales(statistics, 600, 5, 30, 0.3, 2, 0.2) == (5, 30, 0.3, 2, 0.2)
    assert choose_scales(statistics, 600, onset_tolerance=0.02)[1:4] == (100, 0.02, 0.1)
    assert choose_scales(statistics, 2 * MAX_WINDOWS).window_seconds == 2
