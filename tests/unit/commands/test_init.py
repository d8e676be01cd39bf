"""`scenebench init`: layout detection and the config that it writes."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml
from support.helpers import SHARED, needs_shared, write_table
from support.reading import (
    create_empty_files,
    read_configured_dataset,
    read_dataset,
    run_init,
)
from support.soundscapes import FORMATS, write_annotations

from scenebench import InputError
from scenebench.commands import init
from scenebench.data.readers.patterns import apply_pattern, propose_patterns

WORDS, PEOPLE = ["dog", "cat", "owl"], ["ann", "bob", "cy", "dee", "eve", "flo"]


def build_crossed_names(template, labels, recordings):
    """Return (name, label, recording) for most combinations of label, recording and take."""
    rows = list(product(labels, recordings, range(12)))
    is_included = np.random.default_rng(0).random(len(rows)) < 0.8
    return [
        (template.format(label=c, recording=r, take=t, serial=n) + ".wav", str(c), str(r))
        for n, (c, r, t) in enumerate(rows)
        if is_included[n]
    ]


def build_nested_names(template, labels):
    """Return (name, label, recording), with one class and a few takes per recording."""
    rng = np.random.default_rng(0)
    return [
        (
            template.format(
                label=c, recording=r, take=t, letter="ABCD"[t], fold=n % 5 + 1, city=PEOPLE[n % 4]
            )
            + ".ogg",
            str(c),
            str(r),
        )
        for c in labels
        for n, r in enumerate(rng.integers(1000, 900_000, 20))
        for t in range(rng.choice([1, 1, 1, 2, 4]))
    ]


NAMES = {
    "digits": build_crossed_names("{label}_{recording}_{take}", range(10), PEOPLE),
    "words": build_crossed_names("{label}-{recording}-{take:02}", WORDS, PEOPLE),
    "speaker first": build_crossed_names("spk{recording}_{label}_{take}", WORDS, range(8)),
    "numbered speakers": build_crossed_names(
        "{recording:02}_{label}_take{take}", WORDS, range(1, 9)
    ),
    "class numbers": build_crossed_names(
        "data {recording} class{label} ({take})", range(4), PEOPLE
    ),
    "long labels": build_crossed_names(
        "{label}_{recording}_{take}", ["dog_bark", "dog_low_growl", "cat"], PEOPLE
    ),
    "label last": build_crossed_names(
        "P{recording}_{take}_{label}", ["sea_waves", "rain"], range(100, 109)
    ),
    "phones": build_crossed_names(
        "{recording}-1.{take}-m-{label}", ["hu", "ti"], ["0a3f", "77c1", "9000", "e2e2"]
    ),
    "sources": build_nested_names("{fold}-{recording}-{letter}-{label}", [0, 1, 10, 11, 20, 38]),
    "slices": build_nested_names("{recording}-{label}-0-{take}", range(10)),
    "scenes": build_nested_names(
        "{label}-{city}-{recording}-{take}-a", ["metro", "metro_station", "bus"]
    ),
}
NO_RECORDINGS = {
    template: build_crossed_names(template, labels, [""])
    for template, labels in [
        ("{label}.{take:05}", WORDS),
        ("{label}{take}", WORDS),
        ("{label}{take}", ["dog_bark", "cat", "owl"]),
        ("{serial:04}_{label}", WORDS),
        ("clip{serial}_{label}", [0, 1]),
        ("{label} {serial}", ["Grünfink", "Großer Brachvogel"]),
    ]
}


@pytest.mark.parametrize("kind", [*NAMES, *NO_RECORDINGS])
def test_proposed_patterns_recover_the_generating_fields(kind):
    names, *expected_fields = zip(*(NAMES | NO_RECORDINGS)[kind], strict=True)
    for field, expected in zip(propose_patterns(list(names)), expected_fields, strict=False):
        actual = apply_pattern(field.pattern, names) if field else [""] * len(names)
        assert all(value.endswith(suffix) for value, suffix in zip(actual, expected, strict=True))
        assert len(set(actual)) == len(set(expected))


@pytest.mark.parametrize(
    "rows",
    [
        build_nested_names("{fold}-{recording}-{letter}", WORDS),
        build_crossed_names("{serial}", WORDS, PEOPLE),
        build_crossed_names("REC_{serial:04}", WORDS, PEOPLE),
    ],
)
def test_names_without_a_label_get_none(rows, capsys):
    create_empty_files(*(f"d/{name}" for name, *_ in rows))
    init.main("d")
    assert "label_pattern" not in yaml.safe_load(Path("config.yaml").read_text())
    assert "no clear label" in (stdout := capsys.readouterr().out) and stdout.count("\n") < 15


@pytest.mark.parametrize("dataset", ["data", "data/audio", "table"])
@pytest.mark.parametrize(
    "table, prefix", [("meta.csv", "audio/"), ("meta.csv", ""), ("lists/all.csv", "")]
)
def test_the_table_beside_the_audio_is_found(clips, table, prefix, dataset):
    Path("data/meta.csv").write_text("author,year\nme,2020")
    Path("data/lists").mkdir()
    write_table(clips.assign(filename=prefix + clips.filename.str[6:]), f"data/{table}")
    config, actual = run_init(f"data/{table}" if dataset == "table" else dataset)
    assert config["dataset"] == f"data/{table}" and actual.label.tolist() == clips.label.tolist()
    assert read_dataset("data").clips.recording.tolist() == clips.recording.tolist()


def test_unusual_columns_are_proposed(clips):
    write_table(
        pd.DataFrame({"Aufnahme": clips.filename, "site": "s" + clips.fold, "Art": clips.label})
    )
    config, actual = run_init("data")
    assert config["columns"] == {"filename": "Aufnahme", "label": "Art"}
    assert actual.label.tolist() == clips.label.tolist()


def test_a_table_that_cannot_be_read_is_named(clips, capsys):
    Path("data/meta.csv").write_bytes(clips.replace("bus", "café").to_csv().encode("cp1252"))
    init.main("data")
    assert "encoding: cp1252" in capsys.readouterr().out


def test_class_directories_named_sets_and_missing_paths():
    create_empty_files(*(f"d: #1/all/{label}/{n}.wav" for label in WORDS for n in range(5)))
    assert run_init("d: #1")[1].label.unique().tolist() == sorted(WORDS)
    Path("config.yaml").unlink()
    with pytest.raises(InputError, match=r"no file or directory 'esc5'.*did you mean 'esc50'"):
        init.main("esc5")
    init.main("esc50")
    assert yaml.safe_load(Path("config.yaml").read_text())["dataset"] == "esc50"


@needs_shared
def test_real_names():
    clips = run_init(SHARED / "fsdd")[1]
    assert (clips.filename.str.rpartition("_")[0] == clips.label + "_" + clips.recording).all()
    assert run_init(SHARED / "esc10")[1].label.value_counts().tolist() == [40] * 10


@pytest.mark.parametrize("dataset", ["d", "d/audio"])
@pytest.mark.parametrize("annotation_path", FORMATS.values())
def test_init_finds_annotations(annotation_path, dataset, capsys):
    names = ["x/1.wav", "y/1.wav", "y/2.wav"]
    create_empty_files(*(f"d/audio/{name}" for name in [*names, "y/3.wav"]))
    events = pd.DataFrame({"filename": names[:2], "start": 1, "end": 2, "label": ["owl", "wren"]})
    write_annotations("all", names, events)
    Path("all", annotation_path).rename(f"d/{annotation_path}")
    config, clips = run_init(dataset)
    assert config["annotations"] == f"d/{annotation_path}" and len(clips) == 3
    assert "3 checked files, with 2 events in 2 classes" in (stdout := capsys.readouterr().out)
    assert "y/3.wav" in stdout


def write_silence(names, seconds):
    create_empty_files(*names)
    for name in names:
        soundfile.write(name, np.zeros(seconds * 1000), 1000)


def read_alternative_config():
    """Return the keys in the comment that `init` writes for the other reading of the data."""
    lines = Path("config.yaml").read_text().splitlines()
    return yaml.safe_load("\n".join(line[4:] for line in lines if line.startswith("#   ")))


@pytest.mark.parametrize("dataset", ["d", "d/meta.csv"])
@pytest.mark.parametrize(
    "rows",
    [
        "a.wav,1,2,owl\na.wav,5,6,wren\nb,3,4,owl",
        "a.wav,1,2,owl\na.wav,5,6,owl\nb,3,4,owl",
        "a.wav,0,2,owl\na.wav,2,4,wren\nb,0,4,owl",  # the only gaps are at the ends of the files
    ],
)
def test_rows_that_leave_gaps_become_annotations(dataset, rows, capsys):
    write_silence(["d/a.wav", "d/b.wav"], 10)
    Path("d/meta.csv").write_text(f"filename,start,end,label\n{rows}")
    config, _ = run_init(dataset)
    assert (config["dataset"], config["annotations"]) == ("d", "d/meta.csv")
    assert len(read_configured_dataset(config).events) == 3
    assert "\n  dataset: d/meta.csv\n" in capsys.readouterr().out
    assert read_alternative_config() == {"dataset": "d/meta.csv"}


@pytest.mark.parametrize(
    "rows",
    [
        "a.wav,0,4,owl\na.wav,4,10,wren\nb.wav,0,9.9,owl",
        "a.wav,50,60,owl\nb.wav,31,41,wren",  # times in the source from which the files were cut
        "a.wav,1,2,owl\nb.wav,,,wren",
    ],
)
def test_rows_that_cover_their_files_remain_clips(rows):
    write_silence(["d/a.wav", "d/b.wav"], 10)
    Path("d/meta.csv").write_text(f"filename,start,end,label\n{rows}")
    config, _ = run_init("d")
    assert config["dataset"] == "d/meta.csv" and "annotations" not in config


def test_a_clip_table_with_gaps_gets_a_note():
    create_empty_files("d/a.wav")
    Path("d/meta.csv").write_text("file,start,end,label\na,1,2,owl\na,5,6,wren")
    assert "as `annotations`" in read_dataset("d/meta.csv").notes[0]
    Path("d/meta.csv").write_text("file,start,end,label\na,1,2,owl\na,2,6,wren")
    assert not read_dataset("d/meta.csv").notes


def test_a_table_of_files_is_combined_with_annotations():
    create_empty_files("d/a.wav", "d/b.wav")
    Path("d/meta.csv").write_text("file,site\na.wav,p\nb.wav,q")
    Path("d/a.txt").write_text("1\t2\towl")
    assert run_init("d")[0].items() >= {"dataset": "d/meta.csv", "annotations": "d"}.items()
    assert run_init("d/a.wav")[0]["annotations"] == "d/a.txt"


def test_detector_output_is_not_proposed_as_labels(capsys):
    create_empty_files("d/owl/a.wav", "d/wren/b.wav")
    Path("d/owl/a.BirdNET.results.txt").write_text("0.0\t3.0\tcrow\t0.9123")
    Path("d/all.csv").write_text(
        "filename,start,end,label,confidence\nowl/a.wav,0,3,x,0.9123\nwren/b.wav,3,6,y,0.5512"
    )
    config, clips = run_init("d")
    assert "annotations" not in config and clips.label.tolist() == ["owl", "wren"]
    assert "Left out as detector output" in capsys.readouterr().out


@pytest.mark.parametrize("prefix, are_speakers", [("Actor_", True), ("kind", False)])
def test_both_readings_are_offered_where_directories_may_be_speakers(prefix, are_speakers, capsys):
    create_empty_files(
        *(
            f"d/{prefix}{actor:02}/03-01-{emotion:02}-{intensity:02}-{take:02}-{actor:02}.wav"
            for actor, emotion, intensity, take in product(range(1, 7), range(1, 9), (1, 2), (1, 2))
        )
    )
    _, chosen = run_init("d")
    alternative = read_configured_dataset(read_alternative_config()).clips
    by_emotion, by_directory = (chosen, alternative) if are_speakers else (alternative, chosen)
    directories = chosen.filename.str.partition("/")[0].tolist()
    assert by_emotion.label.tolist() == chosen.filename.str.split("-").str[2].tolist()
    assert by_emotion.recording.tolist() == directories == by_directory.label.tolist()
    assert "label_pattern: " in capsys.readouterr().out


def test_no_label_pattern_is_offered_for_ordinary_class_directories(capsys):
    create_empty_files(*(f"d/{label}/{label}_{n}.wav" for label in WORDS for n in range(9)))
    assert (
        "label_pattern" not in run_init("d")[0] and "label_pattern" not in capsys.readouterr().out
    )


def test_all_per_file_event_tables_are_used():
    write_silence(["d/a.wav", "d/b.wav"], 10)
    for name in "ab":
        Path(f"d/{name}.csv").write_text(f"Audiofilename,Starttime,Endtime,label\n{name}.wav,1,2,x")
    assert read_configured_dataset(run_init("d")[0]).events.filename.tolist() == ["a.wav", "b.wav"]


def test_an_event_table_may_have_absolute_paths():
    write_silence(["sounds/x/a.wav", "sounds/y/a.wav"], 10)
    rows = "".join(f"\n{Path.cwd()}/sounds/{site}/a.wav,1,2,{site}" for site in "xy")
    create_empty_files("tables/t.csv")
    Path("tables/t.csv").write_text(f"filename,start,end,label{rows}")
    events = read_configured_dataset(run_init("tables/t.csv")[0]).events
    assert events[["filename", "label"]].to_numpy().tolist() == [["x/a.wav", "x"], ["y/a.wav", "y"]]
