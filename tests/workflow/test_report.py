"""The report's text and files."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.helpers import (
    SHARED,
    create_config,
    find_files_without_stamp,
    needs_shared,
    read_result,
    run_in_process,
    write_clips,
    write_table,
)
from support.reporting import (
    RESULTS_DIRECTORY,
    SPECIAL_LABELS,
    find_latex_overflows,
    read_closing_message,
    run_detection_report,
    run_report,
    simulate_predictions,
    write_clip_table,
)

import scenebench
from scenebench.report.contents import list_report_files, list_score_files
from scenebench.report.tables.latex import render_latex
from scenebench.report.tables.table import Table
from scenebench.targets import TARGETS

SUMMARY = {"features": ["summary"]}


def test_users_text_stays_text_in_csv_latex_and_plots():
    clips = write_clip_table(np.resize(SPECIAL_LABELS, 60), **{"</script>": "@cmd"})
    run_report(clips, {"a": simulate_predictions(clips, 0.7)})
    cells = {
        cell
        for path in RESULTS_DIRECTORY.rglob("*.csv")
        for row in csv.reader(path.open())
        for cell in row
    }
    assert {"'=1+1", "'@cmd", "$x$", "50%_a&b", SPECIAL_LABELS[0]} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    assert "50\\%\\_a\\&b &" in (RESULTS_DIRECTORY / "tables/classes.tex").read_text()
    # As mathematics, the last label could not be drawn at all.
    assert (RESULTS_DIRECTORY / "figures/confusion.pdf").stat().st_size
    assert find_latex_overflows(RESULTS_DIRECTORY.glob("tables/*.tex")) == []
    scores = (RESULTS_DIRECTORY / "tables/scores.tex").read_text()
    assert "``as selected''" in scores and "quick" not in scores


def test_everything_from_the_demo_says_that_it_is_synthetic():
    run_in_process(create_config(dataset="demo"), until="report")
    assert find_files_without_stamp(b"synthetic", "results/demo/s") == []
    assert 30 < pd.read_csv("results/demo/s/scores.csv").accuracy[0] < 98


@pytest.mark.usefixtures("skip_figure_rendering")
def test_predicting_the_majority_class_does_not_beat_chance():
    labels = np.random.default_rng(0).choice(["hungry", "pain", "tired"], 300, p=[0.84, 0.1, 0.06])
    clips = write_clip_table(labels, 1, site=np.resize(["north", "south"], 300))
    run_report(clips, {"a": ["hungry"] * 300}, rank_by="accuracy")
    majority_percent = 100 * np.mean(labels == "hungry")
    assert (
        f"No system clearly beats chance: accuracy is {majority_percent:.1f} % (95"
        in read_closing_message()
    )
    assert (
        "Quote" not in read_closing_message()
        and "No system clearly beats" in (RESULTS_DIRECTORY / "report.html").read_text()
    )
    for name in ("scores", "folds", "cost"):
        assert read_result(f"tables/{name}").Chance[0] == pytest.approx(majority_percent, abs=1e-3)
    by_site = 100 * (clips.label == "hungry").groupby(clips.site).mean()
    assert read_result("tables/breakdowns").Chance.tolist() == pytest.approx(
        by_site.tolist(), abs=1e-3
    )
    chance = read_result("tables/measures").iloc[-1]
    assert chance["Balanced accuracy (%)"] == pytest.approx(100 / 3, abs=1e-3)


def test_two_classes_get_curves_and_recall_at_few_false_alarms():
    rng = np.random.default_rng(0)
    is_frog = rng.random(900) < 0.2
    frog_probability = 1 / (1 + np.exp(1 - 2 * is_frog + rng.normal(size=900)))
    clips = write_clip_table(np.where(is_frog, "frog", "other"))
    run_report(
        clips, {"a": pd.DataFrame({"frog": frog_probability, "other": 1 - frog_probability})}
    )
    false_alarms, recall, _ = metrics.roc_curve(is_frog, frog_probability, drop_intermediate=False)
    expected = [recall[false_alarms <= max_rate].max() for max_rate in (0.01, 0.05)]
    expected += [
        metrics.roc_auc_score(is_frog, frog_probability),
        metrics.average_precision_score(is_frog, frog_probability),
    ]
    actual = read_result("tables/false_alarms").iloc[0, 1:5].tolist()
    assert actual == pytest.approx(100 * np.array(expected), abs=0.01)
    expected = metrics.precision_recall_fscore_support(~is_frog, frog_probability < 0.5)[:3]
    actual = read_result("tables/precision_recall")[["Precision (%)", "Recall (%)", "F1 (%)"]]
    assert pytest.approx(100 * np.array(expected), abs=0.01) == actual.to_numpy().T
    assert 'alt="Detecting frog"' in (RESULTS_DIRECTORY / "report.html").read_text()


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_summary_has_one_number_the_cheapest_equal_system_and_its_command(clips):
    systems = {name: SUMMARY | {"model": name} for name in ("svm", "logistic")}
    systems = {"fusion": {"model": "fusion", "params": {"systems": list(systems)}}} | systems
    run_in_process(create_config(systems, final=True), until="report")
    assert read_result("scores").accuracy.tolist() == [100] * 3
    assert (
        read_closing_message().count("interval") == 1
        and "Quote this number" in read_closing_message()
    )
    assert (
        "Use logistic, which scores about as well as fusion and costs less."
        in read_closing_message()
    )
    assert (
        "directory: scenebench predict results/data/s/models/logistic AUDIO"
        in read_closing_message()
    )
    assert len((RESULTS_DIRECTORY / ".closing.txt").read_text().splitlines()) <= 18


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_most_confused_pair_counts_both_directions():
    clips = write_clip_table(np.repeat(["bat", "cat", "owl"], 40))
    predicted = clips.label.copy()
    predicted[:5], predicted[40:43], predicted[80:84] = "cat", "owl", "cat"
    run_report(clips, {"a": predicted})
    assert (
        "pair is owl and cat: 4 clips of owl are predicted as cat, and 3 the other way"
        in read_closing_message()
    )
    assert "scenebench predict" not in read_closing_message()


@pytest.mark.usefixtures("skip_figure_rendering")
def test_label_issues_are_ranked_and_accepting_them_adds_a_caveat():
    clips = write_clip_table(np.resize(["bat", "cat", "owl"], 60))
    probabilities = 0.1 + 0.7 * pd.get_dummies(clips.label)
    probabilities.iloc[:4] = [[0.3, 0.6, 0.1], [0.01, 0.04, 0.95], [0.5, 0.1, 0.4], [0.4, 0.3, 0.3]]
    run_report(clips, {"a": probabilities})
    review = read_result("tables/label_review")[["filename", "label", "suggested"]]
    assert review.to_numpy().tolist() == [
        ["audio/1.wav", "cat", "owl"],
        ["audio/0.wav", "bat", "cat"],
        ["audio/2.wav", "owl", "bat"],
    ]
    clips.loc[57, "label"] = "cat"  # against the predictions
    run_report(write_table(clips), {"a": probabilities})
    assert "optimistic" not in read_closing_message()
    clips.loc[:1, "label"] = "cat", "owl"
    for settings in ({}, {"rank_by": "macro_f1"}):  # the caveat persists in later runs
        run_report(write_table(clips.drop(index=2)), {"a": probabilities.drop(index=2)}, **settings)
        caveat = read_result("scores").caveats[0]
        assert caveat.startswith("These scores are optimistic: 2 of the labels changed to what")
        assert "and 1 of the clips that an earlier run misclassified were removed" in caveat
    (RESULTS_DIRECTORY / "earlier").rename(
        RESULTS_DIRECTORY / ".history"
    )  # what `clean` keeps of deleted results
    run_report(clips.drop(index=2), {"a": probabilities.drop(index=2)}, rank_by="log_loss")
    assert read_result("scores").caveats[0] == caveat


@needs_shared
@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_review_finds_labels_of_esc10_that_were_changed_at_random():
    clips, rng = pd.read_csv(SHARED / "esc10/meta.csv"), np.random.default_rng(0)
    changed, names = rng.choice(len(clips), 20, replace=False), clips.label.unique()
    clips.loc[changed, "label"] = [
        rng.choice(names[names != label]) for label in clips.label[changed]
    ]
    write_table(clips, "changed.csv")
    systems = {name: SUMMARY | {"model": name} for name in ("logistic", "svm", "ridge")}
    settings = {"dataset": "changed.csv", "audio_dir": str(SHARED / "esc10"), "name": "data"}
    run_in_process(create_config(systems, **settings), until="report")
    assert (
        read_result("tables/label_review").filename[:20].isin(clips.filename[changed]).sum() >= 15
    )
    assert "More recordings would probably help" in (RESULTS_DIRECTORY / "report.html").read_text()


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_methods_name_what_was_varied_in_prose(clips):
    estimator = {"model": "sklearn.linear_model.RidgeClassifier"}
    grid = {"fit_intercept": [False, True], "alpha": [1, 10]}
    run_in_process(create_config({"a": SUMMARY | estimator | {"grid": grid}}), until="report")
    text = (RESULTS_DIRECTORY / "methods.md").read_text()
    assert "4 candidates, which differed in the alpha (1 or 10) and whether they used fit" in text


@pytest.mark.usefixtures("skip_figure_rendering")
def test_a_shortcut_that_explains_the_score_is_the_headline():
    short, long = (
        write_clips([label], 12, 1, f"data/{label}", seed, seconds=seconds)
        for seed, (label, seconds) in enumerate({"tick": 0.5, "tock": 1}.items())
    )
    clips = pd.concat([short, long], ignore_index=True)
    write_table(clips.assign(filename=clips.label + "/" + clips.filename))
    run_in_process(create_config({"svm": SUMMARY | {"model": "svm"}}), until="report")
    assert (
        "A shortcut explains most of the score" in read_closing_message()
        and "Quote" not in read_closing_message()
    )


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_files_of_format_1_keep_their_columns(clips):
    write_table(clips.assign(site=clips.index % 2))
    run_in_process(create_config({"svm": SUMMARY | {"model": "svm"}}), until="report")
    format1_directory = Path(__file__).parents[1] / "fixtures/format1"
    systems = {*pd.read_csv(format1_directory / "scores.csv").system, "Kept in each fold", "Status"}
    for path in (*format1_directory.glob("tables/*"), *format1_directory.glob("figures/*")):
        assert (new_path := RESULTS_DIRECTORY / path.relative_to(format1_directory)).is_file()
        if path.suffix == ".csv":
            assert set(pd.read_csv(path)) - systems <= set(pd.read_csv(new_path)), path.name


def test_a_detection_report_gives_calls_found_and_false_alarms_per_hour():
    run_detection_report()
    directory = Path("results/night/s")
    # The windows of 1 s give the 6 owls at 5.2 s an onset just outside the tolerance.
    message = read_closing_message(directory)
    matched = read_result("detections", directory).query("system == 'keen'").matched
    assert matched.sum() in (10, 11)  # the decoder may join a false alarm to a call
    assert (
        f"Of 18 annotated events, keen finds {matched.sum() / 0.18:.1f} % within 200 ms" in message
    )
    assert f"with {(~matched).sum() * 3600 / 72:.1f} (" in message
    assert "where 20.8 % is annotated" in message
    owl = read_result("tables/detections_by_class", directory).iloc[0]
    assert owl.iloc[:6].tolist() == pytest.approx(
        ["keen", "owl", 12, 91.667, 84.615, 100], abs=1e-3
    )
    assert "whose onset is within 200 ms" in (directory / "methods.md").read_text()
    assert find_latex_overflows(directory.glob("tables/*.tex")) == []


def test_several_labels_are_broken_down_by_the_studys_metric():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((200, 3)) < [0.4, 0.2, 0.1], columns=["bat", "cat", "owl"])
    cells = [";".join(truth.columns[row]) for row in truth.to_numpy()]
    clips = write_clip_table(cells, site=rng.choice(["north", "south"], 200))
    probabilities = (0.4 * truth + 0.6 * rng.random(truth.shape)).round(4)
    run_report(write_table(clips.rename(columns={"label": "labels"})), {"a": probabilities})
    by_class = 100 * metrics.average_precision_score(truth, probabilities, average=None)
    assert read_result("tables/classes").a.tolist() == pytest.approx(by_class, abs=1e-3)
    assert read_result("tables/classes").Chance.tolist() == pytest.approx(
        100 * truth.mean().to_numpy()
    )
    north = clips.site == "north"
    expected = 100 * metrics.average_precision_score(truth[north], probabilities[north])
    assert read_result("tables/breakdowns").a[0] == pytest.approx(expected, abs=1e-3)
    assert (
        "The hardest class is" in read_closing_message()
        and (RESULTS_DIRECTORY / "figures/curves.pdf").is_file()
    )


def test_the_tables_of_baselines_and_modern_fit_an_article(clips):
    encoder = str(Path(__file__).parents[1] / "fixtures/encoders/ast")
    run_in_process(
        {"dataset": "data/meta.csv", "run": "baselines,modern", "encoder": encoder}, "report"
    )
    assert find_latex_overflows(Path("results/data").glob("*/tables/*.tex")) == []
    assert "continued" not in Path("results/data/modern/tables/scores.tex").read_text()
    assert len(Path("results/data/baselines/.closing.txt").read_text().splitlines()) <= 18


def test_a_study_in_which_every_system_fails_still_gets_its_report(clips):
    failing = SUMMARY | {"model": "sklearn.neighbors.KNeighborsClassifier"}
    run_in_process(
        create_config({"knn": failing | {"params": {"n_neighbors": 500}}}), until="report"
    )
    assert (
        "Every system failed" in read_closing_message() and read_result("tables/label_review").empty
    )


@pytest.mark.parametrize("size", ["10pt", "11pt", "12pt"])
def test_a_wide_and_long_latex_table_keeps_every_cell_and_fits(size):
    rng = np.random.default_rng(0)
    texts = {
        "File": [f"site/{'WM' * (n % 40)}_{n}.wav" for n in range(90)],
        "Remark": "a word " * 9,
    }
    numbers = {f"MEASURE-NUMBER-{n} (%)": 1000 * rng.random(90) for n in range(14)}
    table = Table("wide", "Wide", pd.DataFrame(texts | numbers), ["A note. " * 40])
    Path("wide.tex").write_text(text := render_latex(table, "Data: " + "x" * 120))
    assert all(f" {cell} " in text for row in table.rows for cell in row[2:])
    assert find_latex_overflows(["wide.tex"], f"a4paper,{size}") == []


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_headline_score_has_a_row_in_every_output():
    clips = write_clip_table(np.resize(["bat", "cat", "owl"], 240))
    run_report(clips, {f"s{seed}": simulate_predictions(clips, 0.7, seed) for seed in range(6)})
    value, low, high = re.search(
        r"is (\S+) % \(95 % interval (\S+) to (\S+)\)", read_closing_message()
    ).groups()
    # Six systems that are each 70 % right: picking the best per resample scores lower.
    assert float(value) < read_result("scores").score.min()
    row = read_result("tables/scores").iloc[-1]
    assert [row.System, *(f"{cell:.1f}" for cell in row.iloc[1:4])] == [
        "(to quote)",
        value,
        low,
        high,
    ]
    assert (
        f"(to quote) & {value} & {low} & {high}"
        in (RESULTS_DIRECTORY / "tables/scores.tex").read_text()
    )
    assert (
        f"{value} % (95 % interval {low} to {high})"
        in (RESULTS_DIRECTORY / "methods.md").read_text()
    )
    assert re.search(rf"\(to quote\) +{value}", repr(scenebench.results(RESULTS_DIRECTORY)))


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_methods_count_the_untested_clips():
    clips = write_clips(recordings=9)
    write_table(clips.assign(fold=np.where(clips.fold == "1", "test", "train")))
    run_in_process(create_config({"svm": SUMMARY | {"model": "svm"}}), until="report")
    assert "No fold tested 36 of the clips" in (RESULTS_DIRECTORY / "methods.md").read_text()


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_methods_report_subsampled_background(monkeypatch):
    monkeypatch.setattr("scenebench.targets.multiple.BACKGROUND_CLIPS", 0)
    clips = write_clips(recordings=60, takes=1, seconds=0.2).drop(columns="fold")
    clips["labels"] = clips.pop("label").where(clips.index % 60 < 5, "")
    write_table(clips)
    run_in_process(create_config({"a": SUMMARY | {"model": "logistic"}}), until="report")
    methods = (RESULTS_DIRECTORY / "methods.md").read_text()
    # 15 of 180 clips have a label, and three times as many without one are kept.
    assert "for training, which left out 66.7 % of the training clips" in methods


@pytest.mark.parametrize("labels", [["bat", "owl"], ["bat", "cat", "owl"]])
def test_exactly_the_declared_files_are_written(labels):
    write_clips(labels)
    failing = SUMMARY | {"model": "sklearn.neighbors.KNeighborsClassifier"}
    systems = {"svm": SUMMARY | {"model": "svm"}, "knn": failing | {"params": {"n_neighbors": 500}}}
    plan = run_in_process(create_config(systems), until="report")
    study = plan.studies[0].study
    expected = {*list_score_files(study), *list_report_files(study, TARGETS["single"], [])}
    written = {
        str(path.relative_to(RESULTS_DIRECTORY))
        for path in RESULTS_DIRECTORY.rglob("*")
        if path.is_file()
    }
    assert expected <= written and all(name.startswith(".") for name in written - expected)
    with pytest.raises(scenebench.InputError, match=r"has probabilities of: svm\."):
        scenebench.results(RESULTS_DIRECTORY).probabilities("knn")
