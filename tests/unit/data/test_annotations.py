"""Annotation formats, their pairing with audio files, and window labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support.helpers import SHARED, needs_shared
from support.reading import (
    RAVEN_HEADER,
    build_windows,
    build_workbook,
    create_empty_files,
    read_annotation_tables,
    read_dataset,
)
from support.soundscapes import FORMATS, write_annotations, write_soundscapes

from scenebench import InputError
from scenebench.data.readers.validation import find_recording_columns

EVENTS = [["a.wav", 1.5, 2.25, "owl"], ["a.wav", 1234.5, 1240, "café, wren"]]


@pytest.mark.parametrize(
    "name, content",
    [
        (
            "a.Table.1.selections.txt",
            f"{RAVEN_HEADER}\tAnnotation\r\n1\tWaveform 1\t1\t1.5\t2.25\t0\t9\r\n"
            "1\tSpectrogram 1\t1\t1.5\t2.25\t0\t9\towl\r\n"
            "2\tWaveform 1\t1\t1234,5\t1240,000\t0\t9\tcafé, wren\r\n",
        ),
        (
            "A.selections.txt",
            f"{RAVEN_HEADER}\tCommon Name\tSpecies Code\tCount\n"
            "1\tS\t1\t1.5\t2.25\t0\t9\towl\to\t1\n2\tS\t1\t1234.5\t1240\t0\t9\tcafé, wren\tw\t1\n"
            "3\tS\t1\t0\t3\t0\t9\tnocall\tnocall\t1",
        ),
        (
            "a.txt",
            f"{RAVEN_HEADER}\tPeak Power (dB)\tVogel\tNotes\n"
            "7\tS\t1\t1234.5\t1240\t0\t9\t-3\tcafé, wren\tfar\n"
            "7\tS\t1\t1.5\t2.25\t0\t9\t-4\towl",
        ),
        (
            "a_labels.txt",
            "1234,500000\t1240,000000\tcafé, wren\n\\\t-1,0\t-1,0\n1,5\t2,25\towl\n\n",
        ),
        ("a.lab", '1.5e+00\t2.25e+00\towl\t\n"1234.5"\t"1240"\t"café, wren"'),
        ("a.wav.ann", "1.5 2.25 owl\r1234.5 1240 cafe\u0301, wren".encode("utf-16")),
        (
            "meta.txt",
            "audio/a.wav\tpark\t1.5\t2.25\towl\tm\naudio/a.wav\tpark\t1234.5\t1240\tcafé, wren\tm",
        ),
        ("list.txt", "a.wav\t1.5\t2.25\towl\na.wav\t1234.5\t1240\tcafé, wren"),
        (
            "all.csv",
            "Birds\n\nFile;Start (s);Duration;Species\nA;1,5;0,75;owl\n"
            "C:\\x\\a.wav;20:34,5;5,5;café, wren",
        ),
        ("a.csv", 'start,end,label\n1.5,2.25,owl\n1234.5,1240,"café, wren"'),
        (
            "all.xlsx",
            build_workbook(["filename", "start", "end", "label"], *EVENTS, merged=["A2:A3"]),
        ),
    ],
    ids=lambda value: value if len(value) < 35 and isinstance(value, str) else "",
)
def test_every_format_gives_the_same_events(name, content):
    listing = read_annotation_tables(
        {name: content, "README.txt": "Aufnahmen für 2027".encode("cp1252")}
    )
    assert listing.events.to_numpy().tolist() == EVENTS and listing.target == "multiple"
    assert listing.clips.filename.tolist() == ["a.wav"] and listing.unannotated_files == ["b.wav"]
    assert "unchecked" in listing.notes[-1] and "b.wav" in listing.notes[-1]


def test_raven_file_sequence_uses_file_offsets():
    header = f"{RAVEN_HEADER}\tBegin Path\tFile Offset (s)\tSpecies\n"
    rows = [
        "1\tS\t1\t5\t6\t0\t9\tD:\\me\\x\\1.wav\t5\t7",
        "2\tS\t1\t62\t64.5\t0\t9\tD:\\me\\y\\1.wav\t2\t8",
    ]
    listing = read_annotation_tables({"all.txt": header + "\n".join(rows)}, ["x/1.wav", "y/1.wav"])
    assert listing.events.to_numpy().tolist() == [["x/1.wav", 5, 6, "7"], ["y/1.wav", 2, 4.5, "8"]]
    with pytest.raises(InputError, match="File Offset"):
        read_annotation_tables(
            {"all.txt": header.replace("File Offset", "Peak Time") + "\n".join(rows)}
        )


def test_equal_names_at_two_sites_are_paired_by_directory():
    audio = ["x/wav/1.wav", "y/wav/1.wav", "z/wav/2.wav"]
    listing = read_annotation_tables({"x/1.txt": "1\t2\towl", "y/labels/1.txt": ""}, audio)
    assert (
        listing.events.filename.tolist() == audio[:1]
        and listing.clips.filename.tolist() == audio[:2]
    )
    for table_name, message in {
        "1.txt": "could be for",
        "z/1.txt": "no audio",
        "x/2.txt": "no audio",
    }.items():
        with pytest.raises(InputError, match=f"{table_name}.*{message}"):
            read_annotation_tables({table_name: "1\t2\towl"}, audio)
        Path("n", table_name).unlink()
    with pytest.raises(InputError, match=r"gone/2\.txt: there is no audio"):
        read_annotation_tables({"z/2.txt": "1\t2\towl", "gone/2.txt": "1\t2\towl"}, audio)


@pytest.mark.parametrize(
    "tables, message",
    [
        ({"a.txt": "1\t2\towl\n3\t4\n"}, r"a.txt \(row 2\): no label"),
        ({"a.txt": "1\t2\towl\n4\t3\towl"}, "row 2: it runs from '4' to '3'"),
        ({"a.txt": "1\t2\towl\nsoon"}, "row 2: start is 'soon'"),
        ({"a.txt": "1\t2\towl", "b.txt": "1\t2\tOwl"}, "differ only in case"),
        ({"a.txt": "1\t2\tcafé".encode("cp1252")}, "not Unicode"),
        ({"a.txt": "an owl, I think"}, "not a Raven table"),
        ({"c.txt": "1\t2\towl"}, "c.txt: there is no audio"),
        ({"a.1.txt": "1\t2\towl"}, "a.1.txt: there is no audio"),
        ({"a.txt": "1\t2\towl\n1 234\t1 240\towl"}, "start is '1 234'"),
        ({"a.csv": 'start,end,label\n1,2,"owl\n3,4,owl"'}, "several lines"),
        ({"a.txt": ""}, "no annotated events"),
        ({"a.csv": "start,end,label\n1,2,#N/A"}, "label is '#N/A'"),
        ({"a.csv": "start,end,label\n1,,owl"}, "row 2: it runs"),
        ({"a.csv": "start,end,label\n1,2,owl,wren"}, "beyond its last column"),
        ({"a.csv": 'start,end,label\n1.5,"1,234",owl'}, "thousands or decimals"),
        ({"a.csv": "start,end,Annotation,Species\n1,2,song,owl"}, "'Annotation', 'Species' could"),
        ({"e.csv": "file,start,end,label,fold\na,1,2,owl,1\na,3,4,owl,2"}, "its fold is given as"),
        ({"e.csv": "file,start,end,label\na,1,2,owl\nz,3,4,owl"}, r"row 3\): there is no audio"),
    ],
)
def test_invalid_input_raises_a_specific_error(tables, message):
    with pytest.raises(InputError, match=message):
        read_annotation_tables(tables)


def test_events_without_labels_are_one_class():
    assert read_annotation_tables({"a.txt": "1\t2\t\n3\t3\n"}).events.label.tolist() == [
        "event",
        "event",
    ]


def test_folds_and_sites_come_from_the_events_or_from_a_table_of_files():
    events = "file,onset,offset,Annotation,Species,site,fold\na,1,2,song,owl,p,1\nb,,,,,q,2"
    listing = read_annotation_tables({"e.csv": events}, columns={"label": "species"})
    assert (
        listing.clips["role:1"].tolist() == ["test", "train"] and listing.events.label[0] == "owl"
    )
    assert find_recording_columns(listing.clips) == ["by:site"]
    Path("d/files.csv").write_text("file,recording\na,r1\nb,r2")
    listing = read_dataset("d/files.csv", annotations="n/e.csv", columns={"label": "species"})
    assert listing.clips.recording.tolist() == ["r1", "r2"]


def test_window_labels_follow_the_overlap_rules():
    track = "2.9\t3.3\tshort\n5.6\t9.49\tlong\n2.5\t3.5\teven\n10\t10\tpoint\n12.9\t99\tcut"
    listing = read_annotation_tables({"a.txt": track, "b.txt": ""})
    windows = build_windows(listing, {"a.wav": 13.0, "b.wav": 4.0})
    assert windows.end.tolist() == [3, 6, 9, 13, 4]
    assert windows.label.tolist() == ["even", "even\nshort", "long", "cut\npoint", ""]
    with pytest.raises(InputError, match=r"a.wav: 'cut' at 12.9 s, of 11.0 s"):
        build_windows(listing, {"a.wav": 11.0, "b.wav": 4.0})


@pytest.mark.parametrize("seconds", [0.2, 1, 3])
def test_window_labels_match_a_brute_force_overlap_count(seconds):
    rng, durations = np.random.default_rng(0), {"a.wav": 31.4, "b.wav": 17.0, "c.wav": 8.0}
    start = rng.integers(0, 12_000, 40)
    end = start + rng.choice([31, 301, 901, 4001], 40)
    events = pd.DataFrame(
        {"filename": rng.choice(["a.wav", "c.wav"], 40), "start": start, "end": end}
    )
    events = events[(events.filename == "a.wav") | (end < 8000)].assign(
        label=lambda e: "c" + e.index.astype(str)
    )
    write_annotations(
        "n", list(durations), events.assign(start=events.start / 1000, end=events.end / 1000)
    )
    create_empty_files(*(f"d/{name}" for name in durations))
    for path in FORMATS.values():
        windows = build_windows(read_dataset(annotations=f"n/{path}"), durations, seconds)
        for window in windows.itertuples():
            span = set(range(round(window.start * 1000), round(window.end * 1000)))
            expected = [
                e.label
                for e in events[events.filename == window.filename].itertuples()
                if len(span & set(range(e.start, e.end)))
                >= min(500, len(span) / 2, (e.end - e.start) / 2)
            ]
            assert window.label == "\n".join(sorted(expected))
        assert set("\n".join(windows.label).split()) == set(events.label)
        assert set(windows.filename) == set(durations)


@needs_shared
def test_real_annotation_files():
    stems = [
        "405_marron1_June_14_2016_69640887",
        "Recording_1_Segment_01",
        "Recording_1_Segment_02",
        "spinetail",
    ]
    create_empty_files(*(f"d/{stem}.wav" for stem in stems))
    listing = read_dataset(annotations=str(SHARED / "annotations"))
    assert len(listing.clips) == 4 and listing.events.groupby("filename").size().tolist() == [
        61,
        6,
        18,
    ]
    assert listing.events.iloc[61].tolist() == [f"{stems[2]}.wav", 154.387793, 154.911598, "EATO"]


@needs_shared
def test_a_soundscape_gives_the_same_windows_in_every_format():
    events = write_soundscapes(
        folds=[1, 2], file_count=3, seconds=31, calls_per_minute=20, rate=8000
    )
    durations = {
        path.name: soundfile.info(path).duration for path in Path("scapes/audio").iterdir()
    }
    listings = [
        read_dataset("scapes/audio", annotations=f"scapes/{path}") for path in FORMATS.values()
    ]
    first, *others = (build_windows(listing, durations) for listing in listings)
    assert all(
        listing.events.to_numpy().tolist() == events.to_numpy().tolist() for listing in listings
    )
    assert all(first.equals(other) for other in others) and len(first) == 30
    assert first.label.str.contains("\n").any() and (first.label == "").any()
