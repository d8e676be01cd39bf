"""Workflow runs on miniatures of the named sets, downloaded from a loopback server."""

import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from support.helpers import create_config, load_audit, read_result, require_program, run_in_process
from support.miniatures import (
    build_archives,
    build_zip,
    download_set,
    is_unpacked,
    serve_archives,
    write_miniature,
)

from scenebench import InputError
from scenebench.data import transfer
from scenebench.data.catalogue import NAMED_SETS
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan

TEST_CLIP_COUNTS = {
    "tut2016": 48,
    "tut2017": 48,
    "tau2019": 4,
    "tau2020": 8,
    "tau2022": 8,
    "esc50": 15,
    "esc10": 10,
    "urbansound8k": 20,
}
META, FIRST, SECOND = (
    f"{NAMED_SETS['tut2016'].directory}.{part}.zip" for part in ("meta", "audio.1", "audio.2")
)


@pytest.fixture(autouse=True)
def disable_retry_delays(monkeypatch):
    monkeypatch.setattr(transfer, "MAX_RETRY_SECONDS", 0)


@pytest.mark.parametrize("name", TEST_CLIP_COUNTS)
def test_each_set_downloads_and_runs_as_its_copy_on_disk_does(name):
    with serve_archives({name: build_archives(name)}) as (source, _):
        plan = run_in_process(create_config(dataset=name, sample_rate=44100, **source))
    downloaded = read_result("predictions", f"results/{name}/s")
    assert (
        len(downloaded) == TEST_CLIP_COUNTS[name]
        and (downloaded.label == downloaded.predicted).mean() > 0.7
    )
    notes = str(load_audit(plan).findings)
    assert ("known exception" in notes) == (name in ("esc50", "urbansound8k"))
    assert ("2 clips are tested more than once" in notes) == (name == "tut2017")
    write_miniature(name, "mine")
    run_in_process(create_config(dataset=name, data_dir="mine", sample_rate=44100))
    assert read_result("predictions", f"results/{name}/s").equals(downloaded)


@pytest.mark.parametrize("name", ["tut2016", "tut2017"])
@pytest.mark.usefixtures("skip_figure_rendering")
def test_official_evaluation_sets(name):
    with serve_archives({part: build_archives(part) for part in (name, f"{name}-eval")}) as (
        source,
        _,
    ):
        plan = run_in_process(
            create_config(dataset=name, evaluation="official", **source), until="report"
        )
    assert len(set(load_audit(plan).evaluation.group)) == 6
    assert (
        "audio/2.wav\tcafe/restaurant\n"
        in Path(f"results/{name}/s/evaluation/gmm.output.txt").read_text()
    )


def test_unseen_devices_and_cities_are_marked():
    write_miniature("tau2020", ".")
    run_in_process(create_config(dataset=NAMED_SETS["tau2020"].directory), until="report")
    seen = read_result("tables/breakdowns", "results/tau2020/s").set_index("Value")[
        "Seen in training"
    ]
    assert seen.to_dict() == {"a": "yes", "s4": "never", "lyon": "yes", "milan": "never"}


@pytest.mark.parametrize(
    "pair",
    [
        "tut2017 tut2016",
        "tut2017 tut2016-eval",
        "tut2016 tut2017",
        "tau2019 tau2020",
        "tau2022 tau2020",
        "esc10 esc50",
    ],
)
def test_overlapping_sets_are_refused_before_any_download(pair):
    dataset, evaluation = pair.split()
    with pytest.raises(InputError, match="cannot evaluate"):
        WorkflowPlan(create_config(dataset=dataset, evaluation=evaluation))


def test_downloads_survive_failures_and_are_shared_between_projects():
    failures = {META: [429, 503], FIRST: ["cut", "garbled"], SECOND: [404]}
    with serve_archives({"tut2016": build_archives("tut2016")}, failures) as (source, requests):
        with pytest.raises(InputError, match="404"):
            run_in_process(create_config(dataset="tut2016", **source), until="audit")
        for _ in range(2):
            run_in_process(create_config(dataset="tut2016", **source), until="audit")
            shutil.rmtree("results")
    assert requests == {META: 3, FIRST: 3, SECOND: 2}


def test_damaged_audio_is_unpacked_again_without_a_download():
    with serve_archives({"tut2016": build_archives("tut2016")}) as (source, requests):
        run_in_process(create_config(dataset="tut2016", **source), until="audit")
        content = (clip := min(Path("downloads").rglob("*.wav"))).read_bytes()
        for _ in ("this project", "a new one"):
            clip.write_bytes(content[:-999] + bytes(999))
            run_in_process(create_config(dataset="tut2016", **source))
            assert clip.read_bytes() == content
            shutil.rmtree("results")
    assert set(requests.values()) == {1}


def test_an_unpacked_copy_gets_the_papers_settings():
    write_miniature("tut2017", ".")
    plan = WorkflowPlan(
        {"dataset": NAMED_SETS["tut2017"].directory, "size": "full", "run": "jallet2017"}
    )
    assert plan.studies[0].study.systems[1].candidates[0].model.momentum == 0.01
    assert not plan.studies[0].score.params.dataset_info.comparable


def test_a_wrong_checksum_is_never_unpacked():
    with (
        serve_archives({"tut2016": build_archives("tut2016")}, {META: ["garbled"] * 9}) as (
            source,
            _,
        ),
        pytest.raises(InputError, match="MD5 hash"),
    ):
        run_in_process(create_config(dataset="tut2016", **source))
    assert not list(Path("downloads").rglob("TUT*"))


def test_an_archive_cannot_unpack_outside_its_directory():
    with (
        serve_archives({"tut2016": {META: build_zip([("../escaped", b"")])}}) as (source, _),
        pytest.raises(InputError, match="outside its directory"),
    ):
        run_in_process(create_config(dataset="tut2016", **source))
    assert not list(Path().rglob("escaped"))


def test_a_connection_error_names_the_directory_for_manual_downloads():
    with socket.socket() as local:
        local.bind(("127.0.0.1", 0))  # bound but not listening, so connections are refused
        with pytest.raises(
            InputError, match=r"(?s)no connection.*put the archives .* in .*downloads/tut2016"
        ):
            run_in_process(
                create_config(
                    dataset="tut2016", mirror=f"http://127.0.0.1:{local.getsockname()[1]}"
                )
            )


def test_a_certificate_error_is_named_and_its_remedy_works(monkeypatch):
    require_program(shutil.which("openssl"), "openssl")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out local.pem -subj /CN=local"
        " -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("local.pem", "key.pem")
    with serve_archives({"esc50": build_archives("esc50")}, tls=tls) as (source, _):
        with pytest.raises(InputError, match=r"certificate is not trusted.*REQUESTS_CA_BUNDLE"):
            download_set("esc50", source)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "local.pem")
        download_set("esc50", source)
    assert is_unpacked("esc50")
