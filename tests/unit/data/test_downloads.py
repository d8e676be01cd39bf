"""Downloading and recognising the named sets, against a loopback server."""

import errno
import logging
import zipfile
from collections import Counter
from pathlib import Path

import pytest
import soundfile
from support.miniatures import (
    build_archives,
    build_miniature_files,
    build_zip,
    download_set,
    is_unpacked,
    serve_archives,
    write_miniature,
)

from scenebench import InputError
from scenebench.data import demo, transfer
from scenebench.data.catalogue import (
    ESC_COMMIT,
    NAMED_SETS,
    find_unpacked_copy,
    identify_named_set,
    list_archives,
)
from scenebench.data.download import build_url, download_named_set
from scenebench.data.readers.named import read_named_set

META, FIRST, SECOND = (
    f"{NAMED_SETS['tut2016'].directory}.{part}.zip" for part in ("meta", "audio.1", "audio.2")
)


@pytest.fixture(autouse=True)
def disable_retry_delays(monkeypatch):
    monkeypatch.setattr(transfer, "MAX_RETRY_SECONDS", 0)


def test_the_shipped_checksums_cover_every_set():
    counts = {name: len(list_archives(name, None, with_audio=True)) for name in NAMED_SETS}
    assert list(counts.values()) == [0, 11, 5, 13, 6, 23, 18, 18, 1, 1, 1]


def test_an_interrupted_download_resumes(monkeypatch):
    monkeypatch.setattr(transfer, "MAX_ATTEMPTS", 2)  # attempts that make progress are not counted
    content, bytes_sent = build_archives("tut2016"), Counter()
    failures = {FIRST: ["cut", "cut"], SECOND: ["cut", 404]}
    with serve_archives({"tut2016": content}, failures, bytes_sent) as (source, _):
        with pytest.raises(InputError, match="404"):
            download_set("tut2016", source)
        download_set("tut2016", source)
    assert is_unpacked("tut2016") and not list(Path("store").glob("*.partial"))
    assert all(bytes_sent[file] < 1.05 * len(content[file]) for file in (FIRST, SECOND))


@pytest.mark.parametrize("response", ["no range", "wrong range", 416])
def test_a_server_that_does_not_resume_gives_the_right_file(response):
    content = build_archives("tut2016")
    with serve_archives({"tut2016": content}, {FIRST: ["cut", response]}) as (source, _):
        unchecked = [
            a._replace(md5="") for a in list_archives("tut2016", source["checksums"], True)
        ]
        download_named_set("tut2016", unchecked, Path("store"), source["mirror"])
    assert Path("store", FIRST).read_bytes() == content[FIRST]


def test_a_download_that_was_killed_at_its_very_end_is_reused():
    content, bytes_sent = build_archives("tut2016"), Counter()
    Path("store").mkdir()
    Path("store", f"{FIRST}.partial").write_bytes(content[FIRST])
    with serve_archives({"tut2016": content}, bytes_sent=bytes_sent) as (source, _):
        download_set("tut2016", source)
    assert is_unpacked("tut2016") and not bytes_sent[FIRST]


def test_the_disk_estimate_includes_the_unpacked_audio(caplog, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "extractall", raise_disk_full)
    caplog.set_level(logging.INFO, "scenebench")
    with (
        serve_archives({"tut2016": build_archives("tut2016")}) as (source, _),
        pytest.raises(InputError, match=r"No space.*17\.3 GB.*`data_dir`"),
    ):
        download_set("tut2016", source)
    stereo_24_bit = 1170 * 30 * 44100 * 2 * 3 / 1e9
    assert f"{8 + stereo_24_bit:.1f} GB of disk" in caplog.text


def test_esc50_comes_from_a_named_commit():
    (archive,) = list_archives("esc10", None, with_audio=True)
    assert build_url(archive, None).endswith(f"/ESC-50/archive/{ESC_COMMIT}.zip")
    assert len(bytes.fromhex(ESC_COMMIT)) == 20


@pytest.mark.parametrize("file", ["master.zip", "ESC-50-master.zip"])
def test_an_archive_of_esc50s_branch_is_used_without_a_download(file):
    Path("store").mkdir()
    Path("store", file).write_bytes(build_zip(build_miniature_files("esc50").items()))
    with serve_archives({"esc50": build_archives("esc50")}) as (source, requests):
        for _ in ("with the archive", "after it was deleted"):
            download_set("esc50", source | {"checksums": None})
            Path("store", file).unlink(missing_ok=True)
    assert is_unpacked("esc50") and not requests


@pytest.mark.parametrize("top", ["ESC-50-master", f"ESC-50-{ESC_COMMIT}"])
def test_a_copy_of_esc50_is_recognised_under_either_name(top):
    write_miniature("esc50", ".")
    Path("ESC-50-master").rename(top)
    assert identify_named_set(top) == "esc50" and find_unpacked_copy("esc10", Path()) == Path(top)
    assert len(read_named_set("esc10", Path(top))) == 10


def test_the_demo_matches_the_catalogue_and_is_reproducible():
    rows, spec = demo.generate_demo(Path()), NAMED_SETS["demo"]
    assert (len(rows), rows.label.nunique()) == (spec.clip_count, spec.class_count)
    assert rows.fold.value_counts().tolist() == spec.test_clip_counts
    last = soundfile.info(rows.filename.iloc[-1])
    assert (last.duration, last.samplerate) == (spec.clip_seconds, spec.sample_rate)
    # The last clip depends on every draw before it. Rounding may differ between machines.
    samples = soundfile.read(last.name, dtype="int16")[0]
    assert samples[:4].tolist() == pytest.approx([-860, -1756, -1247, -1005], abs=1)
