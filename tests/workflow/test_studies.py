"""Whole studies: the guarantees, imported systems, seeds, ensembles, failures and halving."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import helpers
from support.helpers import (
    CRNN,
    GMM,
    RATE,
    TINY,
    concatenate_probabilities,
    create_config,
    load_audit,
    load_fold_results,
    read_result,
    run_in_process,
    write_clips,
    write_table,
)

from scenebench import InputError, load
from scenebench.data.splits import TEST

DNN = {
    "features": ["mfcc"],
    "model": "dnn",
    "params": {"hidden": [16], "steps": 40, "batch_size": 64},
}
SVM = {"features": ["summary"], "model": "svm"}
HALVING = {
    "features": ["logmel"],
    "model": "cnn",
    "params": {"pools": [8], "depth": 1, "max_epochs": 48, "batch_size": 8, "width": 8},
    "grid": {"learning_rate": [1e-7, 0.02, 1e-6]},
    "search": "halving",
}


def test_test_clips_do_not_affect_training(clips):
    systems = {
        "gmm": GMM,
        "dnn": DNN,
        "svm": SVM,
        "halving": HALVING,
        "crnn": CRNN | {"params": TINY | {"mixup": 1}},
    }
    settings = {"name": "data", "class_weight": "none"}
    before = load_fold_results(run_in_process(create_config(systems, **settings)))
    # All but the first of fold 1's test clips get other audio, another length and another label.
    others = clips.index[clips.fold == "1"][1:]
    for index in others:
        soundfile.write(
            f"data/{clips.filename[index]}",
            np.random.default_rng(index).uniform(-1, 1, 9000),
            RATE,
        )
    clips.loc[others, "label"] = "park"
    write_table(clips)
    for name, after in load_fold_results(
        run_in_process(create_config(systems, **settings))
    ).items():
        assert after[0].record.history == before[name][0].record.history
        new, old = concatenate_probabilities(after), concatenate_probabilities(before[name])
        np.testing.assert_allclose(new[0], old[0], atol=1e-6)
        assert not np.allclose(new[-1], old[-1], rtol=1e-9, atol=0)


def test_labels_shuffled_by_group_score_at_chance():
    # Each recording has a pitch of its own, which data leakage would exploit.
    clips = write_clips([f"c{n}" for n in range(14)], recordings=1, takes=6)
    scores = []
    for seed in range(6):
        shuffled = np.random.default_rng(seed).permutation(["a", "b"] * 7)
        write_table(clips.assign(label=np.repeat(shuffled, 6)).drop(columns="fold"))
        run_in_process(create_config({"gmm": GMM, "svm": SVM}))
        scores.append(read_result("scores").accuracy)
    assert np.mean(scores) < 60
    write_table(clips.assign(label=np.repeat(shuffled, 6))[["filename", "label"]])
    run_in_process(create_config())
    assert read_result("scores").accuracy[0] < 70
    run_in_process(create_config(infer_recordings=False))
    assert read_result("scores").accuracy[0] > 90


def test_seeds_votes_and_fusion_agree_with_their_predictions():
    write_clips(level=0.008)
    systems = {
        "vote": {
            "features": ["mfcc", "lfcc"],
            "model": "gmm",
            "grid": {"components": [1, 2]},
            "vote": 3,
        },
        "dnn": DNN,
        "svm": SVM,
        "fused": {"model": "fusion", "params": {"systems": ["dnn", "svm"], "weights": [3, 1]}},
    }
    project = run_in_process(create_config(systems, seeds=[0, 1]))
    scores, rows = read_result("scores").set_index("system"), read_result("predictions")
    accuracies = 100 * (rows.label == rows.predicted).groupby(rows.system).mean()
    np.testing.assert_allclose(scores.as_selected, accuracies[scores.index], atol=1e-5)
    assert scores.as_selected.max() < 100 and len(read_result("candidates")) == 6
    assert (scores.accuracy <= scores.as_selected).all() and scores.accuracy[
        "dnn"
    ] == scores.as_selected["dnn"]
    by_seed = 100 * (rows.label == rows.predicted).groupby([rows.system, rows.seed]).mean()
    assert (
        scores.seed_sd["dnn"] == pytest.approx(by_seed["dnn"].std(), abs=1e-5)
        and scores.seed_sd["dnn"] > 0
    )
    results = load_fold_results(project)
    expected = (
        3 * concatenate_probabilities(results["dnn"][:3])
        + concatenate_probabilities(results["svm"][:3])
    ).argmax(1)
    assert rows.query("system == 'fused' and seed == 0").predicted.tolist() == [
        ["bus", "park", "tram"][n] for n in expected
    ]


def test_diverged_candidate_is_excluded_and_reported(clips):
    fnn = {"features": ["mfcc"], "model": "fnn", "params": {"max_epochs": 3}}
    systems = {
        "fnn": fnn | {"grid": {"learning_rate": [1e30, 0.01]}},
        "failing": fnn | {"grid": {"learning_rate": [1e30]}},
    }
    run_in_process(create_config(systems), until="report")
    assert read_result("scores")[["candidate", "status"]].to_numpy().tolist() == [
        ["mfcc learning_rate=0.01", "ok"],
        ["", "failed"],
    ]
    assert read_result("candidates").status[0].startswith("diverged: the loss was not finite")
    for name in ("report.html", ".closing.txt"):
        assert (
            "learning_rate=1e+30"
            in Path("results/data/s", name).read_text().partition("Failed,")[2][:200]
        )
    assert not [
        path
        for path in Path("results/data/s/tables").iterdir()
        if "nan" in path.read_text().lower().split()
    ]


def test_halving_matches_the_full_training_of_the_selected_point(clips):
    full = HALVING | {"grid": {"learning_rate": [0.02]}, "search": "grid"}
    results = load_fold_results(run_in_process(create_config({"halving": HALVING, "full": full})))
    assert [fold.record.candidate for fold in results["halving"]] == [1, 1, 1]
    np.testing.assert_array_equal(*map(concatenate_probabilities, results.values()))
    assert read_result("scores").accuracy[0] == read_result("scores").as_selected[0]


def make_imported_system(table="theirs.csv", **settings):
    return {"theirs": {"model": "imported", "params": {"table": table}, **settings}}


@pytest.mark.usefixtures("skip_figure_rendering")
def test_imported_predictions_need_no_audio_and_follow_rank_by(clips):
    shutil.rmtree("data/audio")
    clips = write_table(
        clips.assign(label=np.where(clips.label == "bus", "rare", "common")).drop(columns="fold")
    )
    majority = clips.assign(candidate="majority", predicted="common")
    sensitive = clips.assign(
        candidate="sensitive", predicted=np.where(clips.index < 26, "rare", "common")
    )
    pd.concat([majority, sensitive]).sample(frac=1, random_state=0).to_csv(
        "theirs.csv", sep=";", index=False
    )
    settings = create_config(make_imported_system())
    run_in_process(settings, until="report")
    assert read_result("scores")[["candidate", "as_selected"]].iloc[0].tolist() == [
        "majority",
        pytest.approx(100 * 24 / 36),
    ]
    settings["studies"]["s"]["rank_by"] = "balanced_accuracy"
    run_in_process(settings, until="report")
    assert read_result("scores")[["candidate", "as_selected"]].iloc[0].tolist() == [
        "sensitive",
        pytest.approx(100 * 22 / 36),
    ]


def test_dcase_files_join_votes_and_fusions(clips):
    clips[["filename", "label"]].to_csv("old.txt", sep="\t", header=False, index=False)
    newer = pd.DataFrame(
        {"filename": clips.filename.str.removeprefix("audio/"), "scene_label": "bus"}
    )
    newer.assign(bus=0.5, park=0.25, tram=0.25).to_csv("new.csv", sep="\t", index=False)
    systems = {
        "old": make_imported_system("old.txt")["theirs"],
        "new": make_imported_system("new.csv")["theirs"],
        "gmm": GMM,
        "vote": {"model": "vote", "params": {"systems": ["old", "new", "gmm"]}},
        "fused": {"model": "fusion", "params": {"systems": ["new", "gmm"]}},
    }
    run_in_process(create_config(systems))
    scores = read_result("scores").set_index("system")
    assert scores.accuracy.round().tolist() == [100, 33, 100, 100, 100]
    assert (
        float(scores.log_loss["new"]) == pytest.approx(5 / 3 * np.log(2), abs=1e-5)
        and scores.log_loss["old"] == ""
    )


def test_errors_in_imported_predictions_are_reported_before_training(clips):
    rows = clips.rename(columns={"label": "predicted"})
    rows.loc[5, "predicted"], rows.loc[6, "fold"] = "Bus", "3"
    pd.concat([rows[1:], rows[2:3], rows[3:4].assign(filename="x.wav")]).to_csv(
        "theirs.csv", index=False
    )
    with pytest.raises(InputError) as error:
        run_in_process(create_config({"gmm": GMM} | make_imported_system()))
    for message in (
        "unknown class 'Bus'; did you mean 'bus'",
        f"no prediction for {rows.filename[0]} (fold 1)",
        f"more than one prediction for {rows.filename[2]}",
        f"not test clips in that fold: {rows.filename[6]} (row 7), x.wav",
    ):
        assert message in str(error.value)
    assert not Path("results/cache/train").exists()


def test_training_seed_does_not_change_the_folds(clips):
    first, second = (
        load_audit(run_in_process(create_config(folds=3, seed=seed), until="audit")).splits
        for seed in (0, 1)
    )
    assert (first.roles == second.roles).all() and (first.roles[:-1] == TEST).sum() == 36


def test_estimators_that_fail_or_lack_probabilities(clips):
    write_clips(directory="other", recordings=1, seed=1)
    knn = {"features": ["summary"], "model": "sklearn.neighbors.KNeighborsClassifier"}
    systems = {
        "some": knn | {"grid": {"n_neighbors": [500, 1]}},
        "none": knn | {"params": {"n_neighbors": 500}},
        "svc": {"features": ["summary"], "model": "sklearn.svm.SVC"},
        "fused": {"model": "fusion", "params": {"systems": ["some", "none"]}},
    }
    run_in_process(create_config(systems, final=True, evaluation="other/meta.csv"), until="report")
    scores = read_result("scores")
    assert scores.status.tolist() == ["ok", "failed", "ok", "failed"] and scores.log_loss[2] == ""
    assert read_result("tables/evaluation").System.tolist() == ["some", "svc"]
    assert read_result("evaluation/fused").empty
    with pytest.raises(InputError, match="holds no model"):
        load("results/data/s/models/fused")
    systems["fused"]["params"]["systems"] = ["some", "svc"]
    with pytest.raises(InputError, match="no predict_proba"):
        run_in_process(create_config(systems))


def test_grid_axis_order_does_not_change_cache_keys(clips):
    def get_job_keys(grid):
        system = HALVING | {"grid": dict(grid)}
        return set(run_in_process(create_config({"a": system}, final=True), until="audit").jobs)

    axes = [("learning_rate", [0.1, 0.2]), ("dropout", [0, 0.1])]
    assert get_job_keys(axes) == get_job_keys(axes[::-1])


def test_probability_file_matches_the_confidence_and_can_be_imported():
    clips = write_clips(["size", "-x", "007"], level=0.008)
    run_in_process(create_config({"svm": SVM}, clip_seconds=0.25))
    rows, probabilities = read_result("predictions"), read_result("probabilities/svm")
    assert len(rows) == 2 * len(clips) and rows.confidence.between(0.34, 1).all()
    np.testing.assert_allclose(
        probabilities[["'-x", "007", "p(size)"]].max(axis=1), rows.confidence, 1e-5
    )
    before = read_result("scores")[["accuracy", "ci_low", "log_loss"]]
    shutil.copy("results/data/s/probabilities/svm.csv", "theirs.csv")
    run_in_process(create_config(make_imported_system(), clip_seconds=0.25))
    np.testing.assert_allclose(read_result("scores")[list(before)], before, atol=1e-5)


def test_vote_of_equal_models_has_their_log_loss():
    write_clips(level=0.008)
    vote = {"model": "vote", "params": {"systems": list("abc")}}
    run_in_process(create_config(dict.fromkeys("abc", GMM) | {"vote": vote}))
    assert read_result("scores").log_loss.nunique() == 1


def test_table_replaced_during_a_run_is_not_cached(clips, monkeypatch):
    correct = clips.rename(columns={"label": "predicted"})
    write_table(correct, "theirs.csv")
    prepare_jobs = helpers.prepare_jobs

    def prepare_and_replace_table(*args):
        prepared = prepare_jobs(*args)
        write_table(correct.assign(predicted="bus"), "theirs.csv")
        return prepared

    with monkeypatch.context() as patch, pytest.raises(InputError, match="changed after"):
        patch.setattr(helpers, "prepare_jobs", prepare_and_replace_table)
        run_in_process(create_config(make_imported_system()))
    write_table(correct, "theirs.csv")
    run_in_process(create_config(make_imported_system()))
    assert read_result("scores").accuracy[0] == 100


@pytest.mark.usefixtures("skip_figure_rendering")
def test_evaluation_set_is_scored_in_segments_and_keeps_file_names():
    write_clips(level=0.03)
    other = write_clips(directory="other", recordings=2, seed=1, seconds=2, level=0.03)
    # Each 0.5 s segment resembles a training clip except in level, but the whole file does not.
    for name in other.filename:
        samples = soundfile.read(f"other/{name}")[0]
        soundfile.write(f"other/{name}", samples * np.repeat([1, 0.8, 1.2, 1], RATE // 2), RATE)
    Path("other", other.filename[0]).rename(unusual_path := 'other/-0DLP "x".wav')
    other.loc[0, "filename"] = unusual_path[6:]
    write_table(other, "other/meta.csv")
    run_in_process(
        create_config({"svm": SVM}, evaluation="other/meta.csv", final=True), until="report"
    )
    model, predictions = (
        load("results/data/s/models/svm"),
        read_result("evaluation/svm").set_index("filename"),
    )
    parameters = model.decision_parameters._replace(temperature=1)
    uncalibrated = replace(model, decision_parameters=parameters)
    for name in other.filename[1:4]:
        windows = [
            list(w.probabilities.values()) for w in uncalibrated.timeline(f"other/{name}", 0.5)
        ]
        expected = pytest.approx(np.mean(windows, axis=0).max(), abs=1e-5)
        assert uncalibrated.predict(f"other/{name}").confidence == expected
        assert next(uncalibrated.timeline(f"other/{name}", 2)).confidence == expected
        assert predictions.confidence[name] == pytest.approx(
            model.predict(f"other/{name}").confidence, 1e-4
        )
    for suffix in ("txt", "csv"):
        lines = Path(f"results/data/s/evaluation/svm.output.{suffix}").read_text().splitlines()
        assert '-0DLP "x".wav\tbus' in [line[:17] for line in lines]
    summary = " ".join(Path("results/data/s/.closing.txt").read_text().split())
    score = read_result("tables/evaluation")["Accuracy (%)"][0]
    assert f"On the evaluation set, other, svm scores {score:.1f} % (95 % interval" in summary


@pytest.mark.usefixtures("skip_figure_rendering")
def test_methods_describe_the_run_and_caveats_accompany_every_score(clips):
    write_table(clips.assign(recording=["one"] * 2 + [""] * 34))
    failing = {"features": ["summary"], "model": "sklearn.neighbors.KNeighborsClassifier"}
    systems = {"gmm": GMM, "svm": SVM, "failing": failing | {"params": {"n_neighbors": 500}}}
    run_in_process(create_config(systems), until="report")
    text = Path("results/data/s/methods.md").read_text()
    assert "windows of 64 ms" in text and "0.5 divided by the number of inputs" in text
    assert "scikit-learn" in text and "librosa" in text
    assert not re.search("torch|lightning|35 recordings", text)
    for name in ("methods.md", "scores.csv", "tables/scores.tex", "tables/classes.md", "run.json"):
        assert "Failed, and left out" in Path("results/data/s", name).read_text()
