"""Annotation inputs that could be misread silently: label columns, pairing, quoting and merging."""

import numpy as np
import pytest
from support.helpers import SHARED, needs_shared
from support.reading import (
    create_empty_files,
    format_raven_table,
    read_annotation_tables,
    read_dataset,
)

from scenebench import InputError

TABLE_A, TABLE_B = "a.Table.1.selections.txt", "b.Table.1.selections.txt"


def read_events(tables, **options):
    return read_annotation_tables(tables, **options).events.to_numpy().tolist()


@pytest.mark.parametrize("label_header", ["Species", "Vogel"])
def test_a_blank_label_is_not_replaced_by_another_column(label_header):
    headers = [label_header, "Annotator"]
    tables = {
        TABLE_A: format_raven_table(headers, (2, 3, "owl", "AB")),
        TABLE_B: format_raven_table(headers, (4, 5, "", "AB")),
    }
    with pytest.raises(InputError, match=rf"b\.Table.*no label in the column '{label_header}'"):
        read_annotation_tables(tables)


@pytest.mark.parametrize(
    "header, values",
    [
        ("Peak Time Relative", ["0.53", "0.21"]),
        ("PFC Num Inf Pts", ["3", "4"]),
        ("Peak Freq Contour (Hz)", ["100.0;120.0;", "90.0;"]),
        ("Inband Power (dB FS)", ["-Infinity", "-30"]),
        ("Slope", ["0.5", "1"]),
        ("Quality", ["good", "poor"]),
        ("Call Quality", ["1", "2"]),
        ("Annotator", ["AB", "CD"]),
    ],
)
def test_measurements_and_metadata_are_not_labels(header, values):
    table = format_raven_table(["Annotation", header], (2, 3, "", values[0]), (8, 9, "", values[1]))
    assert [event[3] for event in read_events({TABLE_A: table})] == ["event", "event"]


def test_the_label_column_is_reported():
    table = format_raven_table(["Annotation", "Quality", "Type (call)"], (2, 3, "", "good", "song"))
    listing = read_annotation_tables({TABLE_A: table})
    assert listing.events.label.tolist() == ["song"] and "'Type (call)'" in listing.notes[0]


def test_formats_with_different_standard_headers_can_be_mixed():
    tables = {
        TABLE_A: format_raven_table(["Species"], (2, 3, "owl")),
        "b.csv": "start,end,label\n1,2,x",
    }
    listing = read_annotation_tables(tables)
    assert listing.events.label.tolist() == ["owl", "x"]
    assert "'label' or 'Species'" in listing.notes[0]


@pytest.mark.parametrize(
    "first, second, columns, message",
    [
        ({"Annotation": "", "Species": "owl"}, {"Annotation": "song"}, {}, "could each be"),
        ({"Vogel": "owl"}, {"Wer": "AB"}, {}, "'Vogel', 'Wer' could each be"),
        ({"Species": "", "Wer": "AB"}, {"Species": "", "Wer": "CD"}, {}, "could each be"),
        ({"Species": "owl"}, {"Wer": "AB"}, {}, "no label in the column 'Species'"),
        ({"Typ": "1"}, {"Typ": "2"}, {}, "classes or a measurement"),
        ({"Species": "x"}, {"Species": "y"}, {"label": "Speceis"}, "did you mean 'Species'"),
        ({"Typ": "x"}, {"Species": "y"}, {"label": "Typ"}, r"no column 'Typ':\n  - n/b\.Table"),
        ({"Typ": "", "Species": "x"}, {"Typ": ""}, {"label": "Typ"}, "empty in every table"),
    ],
)
def test_an_uncertain_label_column_is_rejected(first, second, columns, message):
    tables = {
        name: format_raven_table(cells, (2, 3, *cells.values()))
        for name, cells in {TABLE_A: first, TABLE_B: second}.items()
    }
    with pytest.raises(InputError, match=message):
        read_annotation_tables(tables, columns=columns)


def test_a_configured_label_column_may_hold_integers():
    table = format_raven_table(["Typ"], (2, 3, 1), (4, 5, 2))
    assert [e[3] for e in read_events({TABLE_A: table}, columns={"label": "typ"})] == ["1", "2"]


SEQUENCE_HEADERS = ["Begin File", "File Offset (s)", "Annotation"]


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.part2.Table.1.selections.txt", "1\t2\towl", r"a\.part2.*no audio file"),
        ("a.night.txt", "1\t2\towl", r"a\.night.*no audio file"),
        ("a.csv", "file,start,end,label\nz.wav,1,2,owl", "no audio file 'z.wav'"),
        (TABLE_A, format_raven_table(SEQUENCE_HEADERS, (1, 2, "z.wav", 1, "owl")), "'z.wav'"),
        ("a.csv", "file,start,end,label\nb.wav,1,2,owl\n,3,4,owl", r"row 3\): no file name"),
        (
            TABLE_A,
            format_raven_table(SEQUENCE_HEADERS[1:], (10, 11, 10, "owl"), (50, 51, 20, "owl")),
            "does not name the file of these events:\n  - row 3",
        ),
        (TABLE_A, format_raven_table(["Begin File"], (12, 13, "b.wav")), "File Offset"),
        ("night.txt", format_raven_table(["Begin File"], (12, 13, "b.wav")), "File Offset"),
    ],
    ids=range(8),
)
def test_events_are_never_assigned_to_another_file(name, content, message):
    with pytest.raises(InputError, match=message):
        read_annotation_tables({name: content})


@pytest.mark.parametrize(
    "name, content",
    [
        ("b_AB.txt", format_raven_table(["Begin File", "Annotation"], (1, 2, "b.wav", "owl"))),
        (TABLE_B, format_raven_table(SEQUENCE_HEADERS[1:], (1, 2, "1.0000", "owl"))),
        (TABLE_B, format_raven_table(SEQUENCE_HEADERS, (1, 2, "", "", "owl"))),
        (TABLE_A, format_raven_table(SEQUENCE_HEADERS, (31, 32, "b.wav", 1, "owl"))),
        ("b.Table.1.selections (AB).txt", format_raven_table(["Annotation"], (1, 2, "owl"))),
        ("a.csv", "Audiofilename,Starttime,Endtime,label\nb.wav,1,2,owl"),
        ("a.csv", "Aufnahme,start,end,label\nb.WAV,1,2,owl"),
        ("a.csv", "recording,start,end,label\nb,1,2,owl"),
    ],
    ids=range(8),
)
def test_events_are_assigned_to_the_file_that_they_name(name, content):
    assert read_events({name: content}) == [["b.wav", 1, 2, "owl"]]


def test_quotes_in_raven_tables_are_ordinary_characters():
    labels = [
        "owl",
        "wren",
        "owl",
        '"peent" call',
        '"""peent"" call"',
    ]  # the last was saved by Excel
    notes = ["far", '"', '"', '5" away', '"open']
    rows = [(n, n + 0.5, *cells) for n, cells in enumerate(zip(labels, notes, strict=True))]
    events = read_events({TABLE_A: format_raven_table(["Annotation", "Notes"], *rows)})
    assert [event[3] for event in events] == [*labels[:4], '"peent" call']


def test_a_line_break_in_a_raven_cell_does_not_shift_the_columns():
    table = format_raven_table(
        ["Notes", "Annotation"], (1, 2, '"far\r\naway"', "owl"), (3, 4, '"', "x")
    )
    assert read_events({TABLE_A: table}) == [["a.wav", 1, 2, "owl"], ["a.wav", 3, 4, "x"]]
    with pytest.raises(InputError, match="Selection is 'gram 1'"):
        read_events({TABLE_A: table.replace("Spectro", "Spectro\n", 1)})


def test_a_ditto_mark_is_not_a_class():
    with pytest.raises(InputError, match="ditto mark"):
        read_events({TABLE_A: format_raven_table(["Annotation"], (1, 2, "owl"), (3, 4, '"'))})


@pytest.mark.parametrize("duration, gap", [(0, 0.5), (0.03, 0.02), (0.08, 0.01), (1, 0.05), (9, 1)])
def test_annotators_who_mark_the_same_calls_give_each_call_once(duration, gap):
    rng = np.random.default_rng(0)
    starts = 1 + np.arange(24) * (duration + gap)
    tables = {}
    for annotator, shift in enumerate([0, 0.025, -0.02], 1):
        shifted = starts + shift + rng.uniform(-0.003, 0.003, len(starts))
        rows = [(start, start + duration, "owl") for start in shifted]
        tables[f"a.Table.{annotator}.selections.txt"] = format_raven_table(["Annotation"], *rows)
    listing = read_annotation_tables(tables)
    np.testing.assert_allclose(listing.events.start, starts, atol=0.004)
    assert "48 events duplicate" in listing.notes[1]


def test_distinct_events_are_not_merged():
    tables = {
        "a.txt": "1\t2\towl\n1.02\t2.02\towl\n5\t6\towl\n10\t20\towl",
        "a_labels.txt": "1.01\t2\towl\n5\t6\twren\n5.9\t7\towl\n11\t12\towl",
    }
    starts = [event[1] for event in read_events(tables)]
    assert starts == [1, 1.02, 5, 5, 5.9, 10, 11]


@needs_shared
@pytest.mark.parametrize(
    "case, expected",
    [
        ("blank_species", r"b\.Table.*no label"),
        ("measurement_column", [("a.wav", 2, "event"), ("a.wav", 8, "event")]),
        ("detector_output", [("a.wav", 2, "owl")]),
        ("audacity_confidence", "detector output"),
        ("missing_audio", r"a\.part2.*no audio"),
        ("offset_without_file", "does not name the file"),
        ("few_shot_header", [("a.wav", 2, "owl"), ("b.wav", 8, "owl")]),
        (
            "ditto_marks",
            [("a.wav", 2 + 6 * n, x) for n, x in enumerate(["owl", "wren", "owl", '"peent" call'])],
        ),
        ("two_annotators", [("a.wav", 2, "owl"), ("a.wav", 3.05, "owl")]),
    ],
)
def test_shared_annotation_cases(case, expected):
    create_empty_files("d/a.wav", "d/b.wav")
    annotations = str(SHARED / "annotation_cases" / case)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_dataset(annotations=annotations)
    else:
        events = read_dataset(annotations=annotations).events
        assert list(zip(events.filename, events.start, events.label, strict=True)) == expected
