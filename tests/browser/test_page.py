"""The report's page, used in real browsers at a phone's width."""

import contextlib
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import browsers
from support.helpers import (
    GMM,
    RATE,
    create_config,
    run_in_process,
    synthesize_tone,
    write_clips,
    write_table,
)
from support.reporting import (
    RESULTS_DIRECTORY,
    SPECIAL_LABELS,
    decode_data_url,
    run_report,
    simulate_predictions,
    write_clip_table,
)

import scenebench

PAGE, A4_TEXT_WIDTH = RESULTS_DIRECTORY / "report.html", 700  # pixels


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with {"chromium": browsers.open_chromium, "firefox": browsers.open_firefox}[
        request.param
    ]() as instance:
        yield instance


@pytest.fixture
def page(browser):
    browser.resize(browsers.PHONE["width"])
    yield browser
    browser.goto("about:blank")
    errors, browser.errors[:] = list(browser.errors), []
    assert errors == []


@pytest.fixture(scope="module")
def copy_outputs(tmp_path_factory):
    """Return a function that copies a builder's files, and runs each builder only once."""
    directories = {}

    def copy(builder):
        if builder not in directories:
            directories[builder] = tmp_path_factory.mktemp(builder.__name__)
            with contextlib.chdir(directories[builder]):
                builder()
        shutil.copytree(directories[builder], ".", dirs_exist_ok=True)

    return copy


def write_trained_report():
    clips = write_clips(SPECIAL_LABELS)
    Path("data", clips.filename[0]).rename("data/audio/a #1 100%?.wav")
    clips.loc[0, ["filename", "label"]] = "audio/a #1 100%?.wav", "$x$"  # a label error
    quiet = np.r_[synthesize_tone(0, np.random.default_rng(1), 0.4), np.zeros(RATE)]
    soundfile.write(Path("data", clips.filename[3]), quiet, RATE)
    write_table(clips.assign(**{"</script>": "@cmd"}))
    run_in_process(
        create_config({"gmm": GMM, "svm": {"features": ["summary"], "model": "svm"}}), "report"
    )


def write_embedded_report():
    clips = write_clips()
    run_report(clips, {"a": simulate_predictions(clips, 0.9)}, embed_audio=True)
    shutil.rmtree("data")


def write_segmented_report():
    """Six systems' imported predictions, for half-second clips of four files."""
    Path("data").mkdir()
    names = [f"Eurasian reed warbler, {kind} song in the reeds" for kind in ("dawn", "dusk")]
    rows = [(f"{n}.wav", k / 2, k / 2 + 0.5, names[n % 2]) for n in range(4) for k in range(15)]
    for number in range(4):
        soundfile.write(
            f"data/{number}.wav", synthesize_tone(number, np.random.default_rng(number), 9), RATE
        )
    clips = pd.DataFrame(rows, columns=["filename", "start", "end", "label"])
    clips.loc[50:, "label"] = np.repeat(["garden", "pond", "road", "wood", "yard"], 2)
    predictions = {name: clips.label.copy() for name in "abcdef"}
    for predicted, label in zip(
        predictions.values(), ["garden", "garden", "pond", "road", "wood", "yard"], strict=True
    ):
        predicted[0] = label
    predictions["f"][1:6] = "pond"
    run_report(write_table(clips), predictions)


def test_a_cell_is_reached_by_keyboard_and_labels_stay_text(copy_outputs, page):
    copy_outputs(write_trained_report)
    page.visit(PAGE)
    assert page.query_all("#matrix th[scope=row]", "title") == sorted(SPECIAL_LABELS)
    page.query_all("#system", "focus()")
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowDown", "ArrowUp", "Enter"):
        page.press(key)
    assert page.get_text("#chosen") == "$x$ predicted as <script>alert(1)</script>: 1 clip"
    assert page.get_text("#clips .file") == "audio/a #1 100%?.wav"
    page.wait_for_audio("#clips")
    assert page.query_all("#clips img", "naturalWidth")[0] > 0 and not page.query_all(".no-audio")


def test_a_copied_page_embeds_its_downloads_and_says_how_to_get_the_audio(copy_outputs, page):
    copy_outputs(write_trained_report)
    assert "data:audio" not in PAGE.read_text()
    page.visit(shutil.copy(PAGE, "copy.html"))
    links = zip(
        *(page.query_all("a[download]", part) for part in ("download", "href")), strict=True
    )
    files = {name: decode_data_url(url) for name, url in links}
    for name in ("tables/scores.tex", "tables/cost.tex", "figures/scores.pdf", "methods.md"):
        assert files[Path(name).name] == (RESULTS_DIRECTORY / name).read_bytes()
    page.click("#frequent-errors button")
    page.wait_until("document.querySelector('#clips .no-audio')")
    assert (
        "embed_audio: true" in page.get_text("#clips .no-audio") and page.find_overflowing() == []
    )
    if isinstance(page, browsers.Chromium):
        page.choose_directory("#clips .no-audio input", "data")
        page.wait_for_audio("#clips")
        assert not page.query_all(".no-audio")


def test_embedded_audio_plays_anywhere_and_clips_past_the_limit_say_so(
    copy_outputs, page, monkeypatch
):
    monkeypatch.setattr("scenebench.report.playlist.MAX_EMBEDDED_CLIPS", 20)
    copy_outputs(write_embedded_report)
    page.visit(PAGE)
    page.click("#hard summary")
    page.wait_for_audio("#hard")
    page.click("#matrix tr:last-child td:last-child button")
    page.wait_until("document.querySelector('#clips .no-audio')")
    assert "20 clips at most" in page.get_text("#clips .no-audio")


def test_going_back_restores_the_system_and_its_matrix(copy_outputs, page):
    copy_outputs(write_segmented_report)
    page.visit(PAGE)
    first = page.query_all("#matrix button")
    page.select_option("#system", "f")
    chosen = page.query_all("#matrix button")
    page.goto("about:blank")
    page.back()
    assert page.query_all("#system", "value") == ["f"]
    assert page.query_all("#matrix button") == chosen != first
    assert set(page.query_all("[data-system]:not([hidden])", "dataset.system")) == {"f"}


def test_a_segment_replays_within_its_bounds_and_pauses_other_players(copy_outputs, page):
    copy_outputs(write_segmented_report)
    page.visit(PAGE)
    page.click("#matrix tr:nth-child(2) td:nth-child(2) button")
    page.wait_for_audio("#clips .clip:first-child")
    start = float(page.query_all("#clips .file")[0].split()[1])
    audio = "document.querySelector('#clips audio')"
    page.evaluate(f"void setInterval(() => {audio}?.paused || times.push({audio}.currentTime), 5)")
    for _ in range(2):
        page.evaluate("window.times = []")
        page.click("#clips .clip:first-child .play")
        page.wait_until(f"times.length && {audio}.paused")
        times = page.evaluate("times")
        assert start - 0.01 <= min(times) < start + 0.25 < max(times) < start + 0.8
    page.query_all("#clips audio", "play().catch(() => {}) && null")
    time.sleep(0.1)
    assert page.query_all("#clips audio", "paused").count(False) <= 1


def test_a_cell_shows_all_its_clips_and_long_labels_stay_distinct(copy_outputs, page):
    copy_outputs(write_segmented_report)
    page.visit(PAGE)
    labels = page.query_all("#matrix th[scope=col]")
    assert len(set(labels)) == len(labels) == 7
    page.click("#matrix tr:nth-child(2) td:nth-child(2) button")
    for _ in range(2):
        page.click("#clips .more")
    assert len(set(page.query_all("#clips .file"))) == 29
    page.click("#hard summary")
    page.wait_until("document.querySelector('#hard .clip')")
    assert "Predicted as garden by 2 of 6." in page.get_text("#hard .clip")


def test_everything_fits_a_phone_and_a_printed_page(copy_outputs, page):
    copy_outputs(write_segmented_report)
    page.visit(PAGE)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert not page.query_all("details:not([open], .listen)")
    for width in (browsers.PHONE["width"], 320, A4_TEXT_WIDTH):
        page.resize(width)
        assert page.find_overflowing() == []
    assert len(page.query_all(".intervals .dot")) == len(page.query_all(".intervals .value")) == 6


def test_the_audit_lists_its_clips_and_their_severity(copy_outputs, page):
    copy_outputs(write_trained_report)
    page.visit(PAGE)
    assert "Mostly silence Good to know" in page.get_text("#audit h3")
    page.click("#audit summary")
    page.wait_for_audio("#audit")
    assert "audio/r0x1_1.wav" in page.query_all("#audit .file")


def write_detector_report():
    """Class n has 12 calls in 6 files at -50 dBFS. `keen` misses n % 12 of them, `deaf` all."""
    Path("night").mkdir()
    names = [SPECIAL_LABELS[0], "Rüppell's warbler", *(f"bird {n}" for n in range(2, 24))]
    calls, windows = [], []
    for number in range(6):
        noise = np.random.default_rng(number).uniform(-0.003, 0.003, 50 * RATE)
        soundfile.write(f"night/{number}.wav", noise, RATE)
        for second in range(50):
            index, repeat = divmod(second, 2)
            is_found = index < 24 and 2 * number + repeat >= index % 12
            if index < 24:
                calls.append((f"{number}.wav", second + 0.1, second + 0.9, names[index]))
            windows.append((f"{number}.wav", second, second + 1, names[index] if is_found else ""))
    calls = pd.DataFrame(calls, columns=["filename", "start", "end", "label"])
    clips = pd.DataFrame(windows, columns=["filename", "start", "end", "keen"])
    # Interleave the calls, so that adjacent windows of one class do not merge.
    for table in (calls, clips):
        second = table.start // 1
        shift = np.where(second < 48, second // 2 + 24 * (second % 2) - second, 0)
        table[["start", "end"]] = table[["start", "end"]].add(shift, axis=0).round(1)
    clips.loc[49, "keen"] = names[1]  # the only false alarm
    write_table(calls, "calls.csv")
    settings = {"annotations": "calls.csv", "clip_seconds": 1, "onset_tolerance": 0.2}
    predictions = {"keen": clips.keen, "deaf": np.where(clips.index == 49, names[2], "")}
    run_report(clips, predictions, dataset="night", name="data", **settings)


def list_visible_classes(page):
    return page.query_all("tbody:not([hidden]) [data-class]:not([hidden]) button")


def search_classes(page, text):
    page.select_option("#class-search", text)
    page.query_all("#class-search", "oninput()")


def test_a_detectors_first_screen_has_its_key_figures(copy_outputs, page):
    copy_outputs(write_detector_report)
    page.visit(PAGE)
    # 156 of 288 calls are found, with one false alarm in 5 minutes. F1 is below 50 % with 9 misses.
    assert page.query_all(".key-figures b") == ["54.2 %", "12 per hour", "keen"]
    text = page.get_text(".key-figures")
    assert "in 5 minutes of audio. This is the sum over 24 classes" in text
    assert "18 of 24 classes are usable, and 6 are too poor" in text
    (box,) = page.query_all(".key-figures", "getBoundingClientRect().toJSON()")
    assert box["bottom"] < browsers.PHONE["height"]


def test_classes_can_be_sorted_searched_and_filtered(copy_outputs, page):
    copy_outputs(write_detector_report)
    page.visit(PAGE)
    assert len(list_visible_classes(page)) == 20
    page.select_option("#class-status", "poor")
    page.select_option("#class-sort", "0 1")
    assert list_visible_classes(page) == [f"bird {n}" for n in (9, 10, 11, 21, 22, 23)]
    page.select_option("#class-status", "")
    page.resize(1000)
    page.click("#event-classes th:nth-child(4) button")
    assert set(list_visible_classes(page)[:2]) == {"bird 11", "bird 23"}
    page.click("#more-classes")
    assert set(list_visible_classes(page)[-2:]) == {SPECIAL_LABELS[0], "bird 12"}
    search_classes(page, "RUPP")
    cells = page.query_all("tbody:not([hidden]) [data-class]:not([hidden]) td")
    assert cells == ["Rüppell's warbler", "12", "11", "1", "1", "91.7", "91.7", "91.7", "12.0"]


def test_each_error_is_shown_once_and_plays_normalised_audio(copy_outputs, page):
    copy_outputs(write_detector_report)
    page.visit(PAGE)
    search_classes(page, "bird 3")
    page.click("tbody:not([hidden]) [data-class]:not([hidden]) button")
    assert page.query_all("#class-detail h4") == ["3 missed events", "0 false alarms"]
    expected = ["0.wav, 3.1 to 3.9 s", "0.wav, 27.1 to 27.9 s", "1.wav, 3.1 to 3.9 s"]
    assert page.query_all("#misses .file") == expected
    page.wait_until(
        "[...document.querySelectorAll('#misses img')].every((img) => img.naturalWidth)"
    )
    assert len(page.query_all("#misses img")) == len(page.query_all("#misses .event-span")) == 3
    page.click("#misses .event:first-child .play")
    page.wait_until("document.querySelector('#misses audio').played.length")
    assert page.query_all("#misses audio", "src")[0].endswith("/cache/excerpts/data/s.flac")
    assert not list(RESULTS_DIRECTORY.rglob("*.flac"))
    start = page.query_all("#misses audio", "played.length && node.played.start(0)")[0]
    samples, rate = soundfile.read("results/cache/excerpts/data/s.flac")
    original, _ = soundfile.read("night/0.wav", start=round(1.875 * RATE), frames=RATE)
    assert samples[round(start * rate) :][:RATE] == pytest.approx(300 * original, abs=0.03)

    errors = pd.read_csv(RESULTS_DIRECTORY / "errors/keen.selections.txt", sep="\t")
    assert errors["Detection Error"].value_counts().to_dict() == {"miss": 132, "false alarm": 1}
    page.select_option("#system", "deaf")
    assert page.query_all("#class-detail h4")[0] == "12 missed events"
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    for width in (320, A4_TEXT_WIDTH):
        page.resize(width)
        assert page.find_overflowing() == []


def download_corrected_table(page):
    page.evaluate("void (URL.createObjectURL = (file) => ((window.saved = file), 'about:blank'))")
    page.evaluate("void (HTMLAnchorElement.prototype.click = () => {})")
    page.click("#save-labels")
    page.wait_until("window.saved")
    Path("data/corrected.csv").write_text(page.evaluate("saved.text()"))
    return pd.read_csv("data/corrected.csv", keep_default_na=False)


def test_the_corrected_table_escapes_formulas_and_is_read_back(copy_outputs, page):
    copy_outputs(write_trained_report)
    page.visit(PAGE)
    page.evaluate("localStorage.clear()")
    assert page.query_all("#questions .file")[0] == "audio/a #1 100%?.wav"
    assert not [text for text in page.query_all("#labels button") if "all" in text.lower()]
    page.select_option("#questions select", "Change to =1+1")
    page.goto("about:blank")
    page.back()
    assert page.get_text("#tally").endswith("decided, 1 changed")
    table = download_corrected_table(page)
    assert table.loc[0, ["label", "previous_label"]].tolist() == ["'=1+1", "$x$"]
    assert not table.previous_label[1:].any() and set(table["</script>"]) == {"'@cmd"}
    expected = pd.read_csv("data/meta.csv").set_index("filename").label
    expected.iloc[0] = "=1+1"
    run_in_process(create_config(dataset="data/corrected.csv", name="corrected"), "report")
    results = scenebench.results("results/corrected/s")
    assert results.predictions.set_index("filename").label.to_dict() == expected.to_dict()
    assert "@cmd" in pd.read_csv("results/corrected/s/tables/breakdowns.csv").Value.str[1:].tolist()


def write_two_studies():
    """s.html lists clips 0 and 1 for review, and other.html lists clip 2."""
    clips = write_clip_table(np.resize(["bat", "cat", "owl"], 60))
    for path, rows in (("other.html", [2]), ("s.html", [0, 1])):
        predicted = clips.label.copy()
        predicted[rows] = clips.label.shift(-1)[rows]
        run_report(clips, {"a": predicted})
        shutil.copy(PAGE, path)


@pytest.mark.usefixtures("skip_figure_rendering")
def test_tabs_share_decisions_and_a_page_applies_only_those_that_it_lists(page):
    if not isinstance(page, browsers.Chromium):
        pytest.skip("Firefox gives each local file separate storage")
    write_two_studies()
    first = page
    second = browsers.Chromium(first.page.context.new_page())
    for tab in (first, second):
        tab.visit("s.html")
    first.select_option("#questions .clip:first-child select", "Leave the clip out")
    second.select_option("#questions .clip:last-child select", "Leave the clip out")
    first.wait_until("tally.textContent == '2 of 2 decided, 2 changed'")
    assert len(download_corrected_table(first)) == 58
    second.visit("other.html")
    assert second.get_text("#tally").startswith("0 of 1 decided, 0 changed. Not included: 2")
    assert len(download_corrected_table(second)) == 60
    assert second.errors == []
    second.page.close()


def test_a_page_without_scripts_says_so_and_shows_one_systems_rows(copy_outputs, page):
    copy_outputs(write_segmented_report)
    Path("stripped.html").write_text(re.sub(r"(?s)<script.*?</script>", "", PAGE.read_text()))
    page.visit("stripped.html")
    assert "does not run scripts" in page.get_text("#no-scripts")
    visible = set(page.query_all("[data-system]:not([hidden])", "dataset.system"))
    assert visible == {page.get_text(".selected-system")} and page.query_all(
        "#system", "disabled"
    ) == [True]
    page.visit(PAGE)
    assert not page.query_all("#no-scripts") and page.query_all("#system", "disabled") == [False]


def write_leaky_audit():
    clips = write_clips()
    shutil.copy(Path("data", clips.filename[0]), Path("data", clips.filename[2]))
    scenebench.audit("data/meta.csv")


def test_the_standalone_audit_page_plays_duplicates_side_by_side(copy_outputs, page):
    copy_outputs(write_leaky_audit)
    page.visit("results/data/audit.html")
    assert page.get_text(".lead") == "A run would stop on this data."
    page.wait_for_audio(".set")
    assert sorted(page.query_all(".stop-finding .file")) == ["audio/r0x0_0.wav", "audio/r0x1_0.wav"]
    left, right = page.query_all(".stop-finding .play", "getBoundingClientRect().toJSON()")
    assert left["top"] == right["top"] and left["right"] <= right["left"]


def test_50_classes_and_230_000_clips():
    clips = write_clip_table(np.resize([f"class number {n}" for n in range(50)], 230_000), 100)
    run_report(
        clips,
        {"a": simulate_predictions(clips, 0.6), "b": simulate_predictions(clips, 0.5, seed=1)},
    )
    assert PAGE.stat().st_size < 15e6
    with browsers.open_chromium() as page:
        page.goto(PAGE.resolve().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == browsers.PHONE["width"]
        assert "It is clearly better than b." in page.get_text("#answer")
        page.click("#matrix tr:last-child td:last-child button")
        assert page.get_text("#chosen").startswith("class number 9 classified correctly")
        page.resize(A4_TEXT_WIDTH)
        page.page.emulate_media(media="print")
        assert page.find_overflowing() == [] == page.errors
