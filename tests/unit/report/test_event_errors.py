"""The cards, excerpts and Raven table of a detector's misses and false alarms."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image
from support.reporting import decode_data_url

from scenebench.base.errors import InputError
from scenebench.data.readers.annotations.reader import read_annotations
from scenebench.data.readers.options import ReadingOptions
from scenebench.report.event_errors import EventCounts, MatchedEvents
from scenebench.report.exports.raven_errors import format_raven_errors
from scenebench.report.page import event_cards, excerpts
from scenebench.report.page.excerpts import AudioSettings, Excerpt, choose_excerpt, write_excerpts
from scenebench.report.page.spectrogram import FREQUENCY_WARP

COLUMNS = ["filename", "start", "end", "label", "confidence", "is_matched"]
CLASSES = ["owl", "wren\ttit"]
FILE_SECONDS = pd.Series({"a.wav": 30.0, "b.wav": 20.0, "c.wav": 40.0})
SETTINGS = AudioSettings(".", "mix", 16_000, embeds_audio=False)


@pytest.fixture
def events():
    annotated = [
        ("c.wav", 5.0, 5.1, 0, 0.4, False),
        ("a.wav", 1.0, 1.5, 0, 0.9, True),
        ("c.wav", 5.2, 5.3, 0, 0.1, False),
        ("a.wav", 9.0, 9.5, 1, np.nan, False),
    ]
    detected = [
        ("a.wav", 9.1, 9.4, 0, 0.6, False),
        ("a.wav", 1.01, 1.4, 0, 0.9, True),
        ("c.wav", 5.045, 5.15, 0, 0.8, False),
    ]
    return MatchedEvents(
        *(pd.DataFrame(rows, columns=COLUMNS) for rows in (annotated, detected)), 2
    )


def test_class_counts_give_rates_and_a_status(events):
    owl, wren = events.class_counts
    assert owl == (3, 1, 2) and wren == (1, 0, 0) and wren.precision is None
    counts = EventCounts(annotated=20, matched=15, false_alarms=10)
    assert (counts.recall, counts.precision, counts.f1) == pytest.approx((75, 60, 200 / 3))
    statuses = [EventCounts(*row).status for row in (counts, (20, 15, 26), (9, 9, 0), (0, 0, 0))]
    assert statuses == ["usable", "poor", "uncertain", "uncertain"]


def test_each_error_has_one_card_with_its_times_and_neighbours(events):
    cards = event_cards.build_event_cards({"a": events}, CLASSES, FILE_SECONDS)
    owl, wren = cards.systems["a"]
    misses, false_alarms = owl["misses"]["events"], owl["falseAlarms"]["events"]
    assert [(card["start"], card["confidence"]) for card in misses] == [(5.2, 0.1), (5.0, 0.4)]
    assert [card["remark"] for card in (*misses, *false_alarms)] == [
        "Nothing is detected here.",
        "A detection of this class overlaps it, and starts 45 ms later.",
        "An annotation of this class overlaps it, and starts 45 ms earlier.",
        "Annotated as wren\ttit.",
    ]
    assert sorted(misses[0]["annotated"]) == [(0, 5.0, 5.1), (0, 5.2, 5.3)]
    assert misses[0]["detected"] == [(0, 5.045, 5.15)]
    assert wren["misses"]["events"][0]["confidence"] is None


def test_every_class_gets_cards_within_the_limit(monkeypatch):
    monkeypatch.setattr(event_cards, "MAX_EXCERPTS", 300)
    labels = np.r_[np.zeros(1000, int), np.arange(1, 87).repeat(2)]
    starts = 10.0 * np.random.default_rng(0).permutation(len(labels))
    missed = pd.DataFrame(
        dict(zip(COLUMNS, ("a", starts, starts + 1, labels, 0.1, False), strict=True))
    )
    systems = {"a": MatchedEvents(missed, missed[:0], 87)}
    cards = event_cards.build_event_cards(systems, ["x"] * 87, pd.Series({"a": 1e5}))
    card_counts = [len(view["misses"]["events"]) for view in cards.systems["a"]]
    assert card_counts[1:] == [2] * 86 and card_counts[0] > 50 and len(cards.excerpts) <= 300


@pytest.mark.parametrize("seconds", [0, 0.02, 0.3, 1, 7, 200])
def test_an_excerpt_holds_its_event_with_context(seconds):
    for start in np.r_[0, 1000 - seconds, np.random.default_rng(0).uniform(0, 1000 - seconds, 200)]:
        _, first, last = choose_excerpt("a", start, start + seconds, 1000)
        assert (
            0 <= first <= max(start - 0.5, 0) and min(start + seconds + 0.5, 1000) <= last <= 1000
        )
        assert last - first <= 2.25 * seconds + 2.25
    assert choose_excerpt("a", 0.1, 0.2, 0.5) == ("a", 0, 0.5)
    assert 0 < 500 - choose_excerpt("a", 500, 5000, 6000).start < 100


@pytest.fixture
def quiet_excerpts():
    """A 3 kHz tone from 4 to 4.1 s at -50 dBFS, and a 1 kHz tone from 30 to 32 s at -30 dBFS."""
    time = np.arange(60 * 16_000) / 16_000
    samples = 0.01 + np.random.default_rng(0).normal(0, 1e-4, len(time))
    for start, end, hertz, level in ((4, 4.1, 3000, 0.003), (30, 32, 1000, 0.03)):
        samples += level * np.sin(2 * np.pi * hertz * time) * ((start <= time) & (time < end))
    soundfile.write("a.wav", samples, 16_000)
    return [Excerpt("a.wav", 10, 52), Excerpt("deleted.wav", 0, 2), Excerpt("a.wav", 3.5, 5.5)]


def test_playback_is_normalised_and_bounded(quiet_excerpts, monkeypatch):
    monkeypatch.setattr(excerpts, "TOTAL_PLAYBACK_SECONDS", 10)
    long, deleted, short = write_excerpts(quiet_excerpts, SETTINGS, Path("out.flac"))
    assert short["played"] == [3.5, 5.5] and long["played"] == [28, 34] and "offset" not in deleted
    samples, rate = soundfile.read("out.flac")
    for data, onset in ((short, 4), (long, 30)):
        start, end = data["played"]
        played = samples[round(data["offset"] * rate) :][: round((end - start) * rate)]
        assert np.abs(played).max() == pytest.approx(0.9, abs=0.02)
        assert start + np.argmax(np.abs(played) > 0.5) / rate == pytest.approx(onset, abs=0.002)


def test_embedded_playback_is_normalised(quiet_excerpts):
    (data,) = write_excerpts(quiet_excerpts[2:], SETTINGS._replace(embeds_audio=True), Path("x"))
    samples, _ = soundfile.read(io.BytesIO(decode_data_url(data["audio"])))
    assert np.abs(samples).max() > 0.7 and not soundfile.read("x")[0].any()


def test_a_spectrogram_shows_a_tone_where_the_axes_put_it(quiet_excerpts):
    (data,) = write_excerpts(quiet_excerpts[2:], SETTINGS, Path("out.flac"))
    pixels = np.array(Image.open(io.BytesIO(decode_data_url(data["spectrogram"]))).convert("L"))
    rows, columns = np.nonzero(pixels[::-1] < 60)
    times = 3.5 + 2 * (columns + 0.5) / pixels.shape[1]
    assert [times.min(), times.max()] == pytest.approx([4, 4.1], abs=0.015)
    expected_height = np.log1p(FREQUENCY_WARP * 3000 / 8000) / np.log1p(FREQUENCY_WARP)
    assert (np.median(rows) + 0.5) / len(pixels) == pytest.approx(expected_height, abs=0.02)


def test_the_raven_table_is_a_file_sequence(events):
    text = format_raven_errors(events.errors, CLASSES, FILE_SECONDS, SETTINGS, "night")
    table = pd.read_csv(io.StringIO(text), sep="\t")
    assert table["File Offset (s)"].tolist() == [9, 9.1, 5, 5.045, 5.2]
    assert table["Begin Time (s)"].tolist() == [9, 9.1, 35, 35.045, 35.2]  # b.wav is not listed
    assert table["End Time (s)"].tolist() == [9.5, 9.4, 35.1, 35.15, 35.3]
    assert table["Detection Error"].tolist() == ["miss", "false alarm"] * 2 + ["miss"]
    assert table.Annotation[0] == "wren tit" and table["Begin Path"][2] == str(Path.cwd() / "c.wav")


@pytest.mark.parametrize("use_detector_output", [False, True])
def test_the_raven_table_is_never_ground_truth(events, use_detector_output):
    Path("tables").mkdir()
    text = format_raven_errors(events.errors, CLASSES, FILE_SECONDS, SETTINGS, "night")
    Path("tables/a.selections.txt").write_text(text)
    options = ReadingOptions(use_detector_output=use_detector_output)
    with pytest.raises(InputError, match="misses and false alarms, which are not ground truth"):
        read_annotations(Path("tables/a.selections.txt"), FILE_SECONDS.index, options)
    Path("tables/b.txt").write_text("1\t2\towl\n")
    annotations = read_annotations(Path("tables"), FILE_SECONDS.index, options)
    assert annotations.events.to_numpy().tolist() == [["b.wav", 1, 2, "owl"]]
