"""Studies of precomputed features, with and without audio."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.array_files import (
    CLASSES,
    FRAME_RATE,
    FRAMES,
    VALUE_COUNT,
    VECTORS,
    generate_frames,
    write_array_dataset,
    write_arrays,
)
from support.helpers import (
    count_pending_jobs,
    create_config,
    load_audit,
    read_result,
    run_in_process,
    write_config,
    write_table,
)

import scenebench
from scenebench.base.errors import InputError
from scenebench.commands import init, predict
from scenebench.config.file import read_config_file
from scenebench.pipeline.plan.workflow_plan import AuditPlan, WorkflowPlan
from scenebench.report.contents import SCORES_FILE
from scenebench.scoring.scores import Scores

GMM = {"features": ["frames"], "model": "gmm", "params": {"components": 1}}
RIDGE = {"features": ["vectors"], "model": "ridge"}
MODELS = Path("results/data/s/models")


def create_array_config(systems=None, **settings):
    defaults = {"features": {"frames": FRAMES, "vectors": VECTORS}, "folds": 2}
    return create_config(systems or {"gmm": GMM}, **defaults | settings)


def predict_table(capsys, model, *paths, **options):
    defaults = dict.fromkeys(["window", "hop", "format", "output"])
    capsys.readouterr()
    status = predict.main(
        MODELS / model, list(map(Path, paths)), probabilities=False, trust=[], **defaults | options
    )
    output = capsys.readouterr()
    assert status == 0, output.err
    return [line.split(",")[:2] for line in output.out.splitlines()[1:]]


def test_study_runs_from_arrays_alone_and_reruns_when_one_is_replaced():
    table = write_array_dataset()
    settings = create_array_config()
    write_config(settings)
    run_in_process(settings)
    predictions = read_result("predictions").set_index("filename").predicted
    assert predictions.to_dict() == table.set_index("filename").label.to_dict()
    assert "could not check for edited" in Path("results/data/s/run.json").read_text()

    np.save("frames/unlisted.npy", np.zeros((40, VALUE_COUNT)))
    np.save("frames/clip0.npy", np.load("frames/clip0.npy").astype(float))
    plan = WorkflowPlan(settings)
    assert plan.is_complete(plan.studies[0].score)

    np.save("frames/clip0.npy", generate_frames("tram", np.random.default_rng(1), 40))
    assert count_pending_jobs()["train"] == 2
    run_in_process(settings)
    assert read_result("predictions").set_index("filename").predicted["clip0.wav"] == "tram"


def test_one_error_names_every_invalid_array():
    write_array_dataset()
    Path("frames/clip1.npy").unlink()
    np.save("frames/clip2.npy", np.load("frames/clip2.npy").T)
    np.save("frames/clip3.npy", np.zeros((40, VALUE_COUNT + 1)))
    np.save("frames/clip4.npy", np.full((40, VALUE_COUNT), np.inf))
    np.save("frames/clip5.npy", np.array([{}], object))
    np.save("frames/clip6.npy", np.zeros(VALUE_COUNT))
    with pytest.raises(InputError) as raised:
        WorkflowPlan(create_array_config())
    reasons = "1.wav: missing", "2.npy: transposed", "3.npy: ragged", "4.npy: non-finite"
    for reason in (*reasons, "5.npy: pickled", "6.npy: ragged"):
        assert f"clip{reason}" in str(raised.value)


def test_wholly_transposed_arrays_are_refused(clips):
    write_arrays(clips, frame_counts=(100, 101))
    features = {"frames": FRAMES | {"frame_rate": 200}}
    WorkflowPlan(create_array_config(features=features))
    for path in Path("frames").iterdir():
        np.save(path, np.zeros((700, 100)))
    with pytest.raises(InputError, match=r"r0x0_0.npy: transposed"):
        WorkflowPlan(create_array_config(features=features))
    shutil.rmtree("frames")
    write_array_dataset()
    for path in Path("frames").iterdir():
        np.save(path, np.load(path).T)
    with pytest.raises(InputError, match=r"clip0.npy: transposed"):
        WorkflowPlan(create_array_config())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clip_seconds": 1}, "cannot be cut in time"),
        ({"features": {"vectors": VECTORS | {"frame_rate": 5}}}, "Remove `frame_rate`"),
        ({"features": {"vectors": VECTORS | {"framerate": 5}}}, "frame_rate"),
        ({"features": {"vectors": VECTORS | {"path": "absent"}}}, "no directory or table"),
        ({"evaluation": "other/meta.csv"}, "both a training and an evaluation clip"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    write_array_dataset()
    shutil.copytree("data", "other")
    with pytest.raises(InputError, match=message):
        WorkflowPlan(create_array_config({"ridge": RIDGE}, **settings))


def test_indicator_columns_are_refused_as_features():
    write_array_dataset()
    write_table(pd.read_csv("vectors.csv").assign(tram=1), "vectors.csv")
    with pytest.raises(InputError, match="would leak the labels"):
        WorkflowPlan(create_array_config({"ridge": RIDGE}))


@pytest.mark.parametrize("system", [GMM, RIDGE | {"features": ["frames+vectors"]}])
def test_identical_arrays_stay_in_one_fold(system):
    write_array_dataset()
    for name in ("clip2", "clip4"):
        shutil.copy("frames/clip0.npy", f"frames/{name}.npy")
    settings = create_array_config({"system": system})
    audit = load_audit(run_in_process(settings, "audit"))
    (finding,) = (finding for finding in audit.findings if finding.kind == "exact copy")
    assert set(audit.clips.filename[finding.clips]) == {"clip0.wav", "clip2.wav", "clip4.wav"}
    assert len(set(audit.splits.groups[finding.clips])) == 1
    assert AuditPlan(settings).datasets[0].audio.arrays


def test_segments_evaluation_and_saved_models(capsys):
    write_array_dataset()
    evaluation = write_array_dataset("held/meta.csv", "new", (1, 2, 3), seed=1)
    run_in_process(create_array_config(clip_seconds=1, evaluation="held/meta.csv", final=True))
    assert len(read_result("predictions")) == 2 * 24
    evaluated = Scores.load(Path("results/data/s", SCORES_FILE)).evaluations["gmm"].predictions
    expected = evaluation.sort_values("filename").label.map(CLASSES.index)
    assert evaluated.decisions.tolist() == expected.tolist()

    rng = np.random.default_rng(2)
    Path("new").mkdir()
    # It has a training file's name, and must not get that file's array.
    np.save("new/clip0.npy", np.vstack([generate_frames(c, rng, 20) for c in ("tram", "park") * 2]))
    model = scenebench.load(MODELS / "gmm")
    windows = [(row.start, row.end, row.predicted) for row in model.timeline("new/clip0.npy", 1)]
    assert windows == [(0, 1, "tram"), (1, 2, "park"), (2, 3, "tram"), (3, 4, "park")]
    np.save("new/clip0.npy", generate_frames("park", rng, 70))
    assert predict_table(capsys, "gmm", "new") == [["new/clip0.npy", "park"]]
    np.save("new/clip0.npy", np.load("new/clip0.npy").T)
    with pytest.raises(InputError, match=r"clip0.npy: transposed"):
        model.predict("new/clip0.npy")


def test_init_writes_a_config_whose_model_predicts_from_a_table(capsys):
    table = write_array_dataset()
    features = pd.read_csv("vectors.csv").merge(table)
    write_table(features.assign(label=features.label.map(CLASSES.index)), "data/meta.csv")
    init.main("data/meta.csv")
    systems = {"ridge": RIDGE | {"features": ["features1"]}}
    run_in_process(read_config_file(Path("config.yaml")) | create_config(systems, folds=2))
    write_table(features.drop(columns="label").iloc[:, ::-1], "new.csv")
    expected = [[row.filename, str(CLASSES.index(row.label))] for row in features.itertuples()]
    assert predict_table(capsys, "ridge", "new.csv") == expected
    (member,) = scenebench.load(MODELS / "ridge").members
    assert member.front_end.feature.feature_dim == VALUE_COUNT


def test_arrays_join_a_built_in_feature_set(clips, capsys):
    write_arrays(clips, frame_counts=(10, 12))
    systems = {"joined": RIDGE | {"features": ["mfcc+frames"]}}
    plan = run_in_process(create_array_config(systems, final=True))
    assert "no audio" not in {finding.kind for finding in load_audit(plan).findings}
    path = "data/audio/r1x0_0.wav"
    assert predict_table(capsys, "joined", path, features=["frames"]) == [[path, "park"]]
    model = scenebench.load(MODELS / "joined")
    with pytest.raises(InputError, match=r"there is no data/audio/r1x0_0.npy"):
        model.predict(path)
    (member,) = model.members
    ((_, _, clip),) = model.with_features("frames").input_reader.read_windows(path, 1, None, False)
    mfcc, frames = scenebench.extract("mfcc", path), np.load("frames/r1x0_0.npy")
    expected = np.r_[mfcc.mean(0), mfcc.std(0), frames.mean(0), frames.std(0)]
    np.testing.assert_allclose(model.frames(member.front_end, clip)[0], expected, atol=1e-4)

    np.save("frames/r1x0_0.npy", frames + 1)
    changed_plan = WorkflowPlan(create_array_config(systems, final=True))
    trainings = (set(p.studies[0].list_trainings("joined")) for p in (plan, changed_plan))
    assert set.isdisjoint(*trainings)


def test_detectors_find_events_in_arrays():
    rng, rows = np.random.default_rng(0), []
    for index, directory in enumerate(["frames"] * 6 + ["held"]):
        frames = rng.standard_normal((rng.integers(390, 420), VALUE_COUNT))
        for start in np.arange(20, 380, 80) + rng.integers(30):
            frames[start : start + 20, :3] += 4
            rows.append((f"{index}.wav", start / FRAME_RATE, start / FRAME_RATE + 1, "owl"))
        Path(directory).mkdir(exist_ok=True)
        np.save(f"{directory}/{index}.npy", frames)
    events = pd.DataFrame(rows, columns=["filename", "onset", "offset", "event_label"])
    write_table(events[:-5], "events.csv")
    write_table(events[-5:], "held.csv")
    params = {"max_epochs": 8, "learning_rate": 0.01}
    settings = create_array_config(
        {"network": {"features": ["frames"], "model": "frame_head", "params": params}},
        features={"frames": FRAMES | {"evaluation_path": "held"}},
        dataset="frames",
        annotations="events.csv",
        evaluation="held",
        evaluation_annotations="held.csv",
        name="data",
        final=True,
    )
    run_in_process(settings)
    assert read_result("scores").event_f1[0] > 90
    detections = scenebench.load(MODELS / "network").detect("held/6.npy")
    actual = [(detection.start, detection.end) for detection in detections]
    np.testing.assert_allclose(actual, events[-5:][["onset", "offset"]], atol=0.11)
