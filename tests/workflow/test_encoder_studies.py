import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import tiny_encoders
from support.encoders import (
    require_hub_model,
    serve_mock_hub,
)
from support.helpers import (
    GMM,
    create_config,
    read_result,
    require_program,
    run_in_process,
    run_scenebench,
)
from support.tiny_encoders import BUILDERS, write_endpoint_graph, write_tiny_encoder

import scenebench as api
from scenebench.data.audio import Signal
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan

EMBEDDING = {"e": {"features": ["embedding"], "model": "logistic"}}
CLIP = "data/audio/r1x0_0.wav"


@pytest.fixture
def hub(monkeypatch):
    with serve_mock_hub(monkeypatch) as server:
        yield server


def test_saved_encoders_open_under_the_oldest_transformers_and_back():
    oldest = os.environ.get("OLDEST_TRANSFORMERS")
    require_program(oldest, "OLDEST_TRANSFORMERS, a directory that .ci/run installs,")
    for name in BUILDERS:
        write_tiny_encoder(name)
    tiny_encoders.save_all("new")
    tests_directory = str(Path(__file__).parents[1])
    path = os.pathsep.join(filter(None, [oldest, tests_directory, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, tiny_encoders.__file__, "new", "old"]
    process = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert process.stdout.strip() == "5.0.0", process.stderr[-3000:]
    tiny_encoders.check_all("old")


def test_jobs_and_saved_models_need_no_hub_once_the_weights_are_fetched(clips):
    settings = create_config(
        EMBEDDING, encoder=require_hub_model("openai/whisper-tiny"), final=True
    )
    Path("config.yaml").write_text(json.dumps(settings))
    run_scenebench("run", "--until", "weights")
    run_scenebench(
        "run", env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "no", "HF_HUB_CACHE": "no"}
    )
    assert read_result("scores").accuracy[0] > 90
    model = api.load("results/data/s/models/e")
    assert len(model.members[0].front_end.feature.revision) == 40
    assert model.predict(CLIP).predicted == "park"
    assert Path("results/data/s/models/e").stat().st_size < 35e6  # without the decoder


def test_saved_model_contains_its_onnx_graph(clips):
    write_endpoint_graph("birdnet.onnx", 96000)
    run_in_process(create_config(EMBEDDING, encoder="birdnet", final=True))
    before = api.load("results/data/s/models/e").predict(CLIP)
    os.remove("birdnet.onnx")
    shutil.rmtree("results/cache")
    assert api.load("results/data/s/models/e").predict(CLIP) == before


def test_several_encoders_are_compared_joined_and_saved(clips):
    write_tiny_encoder("whisper"), write_tiny_encoder("resnet")
    Path("mine.py").write_text("def peak(signal, rate):\n    return [[abs(signal).max()]]\n")
    joined = {"features": ["mfcc+embedding+mine:peak"], "model": "ridge"}
    settings = create_config(
        EMBEDDING | {"j": joined}, encoder=["whisper", "resnet"], final=True, precision="float32"
    )
    run_in_process(settings)
    assert list(read_result("candidates").candidate) == [
        "embedding:whisper logistic",
        "embedding:resnet logistic",
        "mfcc+embedding+mine:peak ridge",
    ]
    assert len(list(Path("results/cache/weights").rglob("weights.npz"))) == 2
    params = next(
        job.params
        for job in WorkflowPlan(settings).jobs.values()
        if job.rule == "final" and len(job.params.candidates) == 1
    )
    shutil.rmtree("whisper"), shutil.rmtree("resnet")
    with pytest.raises(api.InputError, match="--trust mine:peak"):
        api.load("results/data/s/models/j")
    model = api.load("results/data/s/models/j", ["mine:peak"])
    stored, (member,) = params.load_learners(params.candidates)[0].store[12], model.members
    np.testing.assert_allclose(
        model.frames(member.front_end, Signal(*soundfile.read(CLIP, dtype="float32"))),
        stored,
        atol=1e-4,
    )
    assert model.predict(CLIP).predicted == "park"


@pytest.mark.parametrize("filename", ["config.json", "model.safetensors"])
def test_unavailable_encoder_fails_only_its_candidates_and_is_retried(clips, hub, filename):
    write_tiny_encoder("resnet")
    systems = EMBEDDING | {
        "plain": {"features": ["summary"], "model": "ridge"},
        "joined": {"features": ["summary+embedding"], "model": "ridge"},
        "fusion": {"model": "fusion", "params": {"systems": ["plain", "joined"]}},
    }
    settings, hub.errors = (
        create_config(systems, encoder=["tiny/whisper", "resnet"], final=True),
        {filename: (403, None)},
    )
    for _ in range(2):
        run_in_process(settings)
    status = read_result("scores").set_index("system").status
    assert status.to_dict() == {"e": "ok", "plain": "ok", "joined": "failed", "fusion": "failed"}
    assert re.search("refused the encoder tiny/whisper .*403", read_result("candidates").status[0])
    assert api.load("results/data/s/models/e").predict(CLIP).predicted == "park"
    assert not Path("results/data/s/earlier").exists()
    hub.errors = {}
    run_in_process(settings)
    assert set(read_result("candidates").status) == set(read_result("scores").status) == {"ok"}
    assert api.load("results/data/s/models/fusion").predict(CLIP).predicted == "park"
    plan = WorkflowPlan(settings)
    jobs = plan.list_with_dependencies(plan.requested_jobs)
    pending_rules = {job.rule for job in jobs if not plan.is_complete(job)}
    assert not pending_rules & {"weights", "extract", "train", "final", "score", "save"}


@pytest.mark.usefixtures("skip_figure_rendering")
def test_report_is_written_when_the_only_encoder_is_unavailable(clips, hub):
    hub.errors = {"config.json": (403, None)}
    joined = {"features": ["mfcc+embedding"], "model": "ridge"}
    run_in_process(
        create_config({"joined": joined, "gmm": GMM}, encoder="tiny/whisper"), until="report"
    )
    assert "refused the encoder" in Path("results/data/s/report.html").read_text()


def test_encoder_without_safetensors_does_not_stop_the_study(clips, hub):
    hub.errors = {"model.safetensors": (404, "EntryNotFound")}
    run_in_process(create_config(EMBEDDING | {"gmm": GMM}, encoder="tiny/whisper"))
    assert read_result("scores").set_index("system").status.to_dict() == {
        "e": "failed",
        "gmm": "ok",
    }
    assert "has no model.safetensors" in read_result("candidates").status[0]


def test_mistyped_short_name_gets_a_suggestion(clips):
    with pytest.raises(api.InputError, match="did you mean 'whisper-tiny'"):
        run_in_process(create_config(EMBEDDING, encoder="wisper-tiny"))
