"""Real runs that are killed, short of resources, concurrent, or sent to a cluster."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.helpers import (
    CRNN,
    GMM,
    TINY,
    create_config,
    read_result,
    require_program,
    run_in_process,
    run_preloaded,
    run_scenebench,
    write_config,
)
from support.projects import (
    CACHE,
    list_fold_files,
    read_probabilities,
    read_snakemake_log,
    start_run,
    wait_until,
    write_program,
)

from scenebench.base import machine
from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.pipeline.execute import forkserver
from scenebench.pipeline.execute.console import Progress
from scenebench.pipeline.execute.preparation import prepare_jobs

SCRIPT = WORKFLOW_ROOT / "workflow/scripts/run_job.py"
THREE_FEATURE_SETS = {"a": GMM | {"features": ["mfcc", "lfcc", "apgd"]}}
SLURM_POLLING = ["--slurm-status-command=squeue", "--slurm-init-seconds-before-status-checks=2"]
SLURM_POLLING += ["--seconds-between-status-checks=2"]


def prepare_rule(settings, rule):
    """Return the rule's jobs, ready to start by hand, after running those that they depend on."""
    plan = run_in_process(settings, until="audit")
    jobs = [job for job in plan.jobs.values() if job.rule == rule]
    prepare_jobs(plan, all_jobs := plan.list_with_dependencies(jobs))
    for job in all_jobs:
        if job.rule != rule and not plan.is_complete(job):
            subprocess.run(get_job_command(job), check=True)
    return jobs


def get_job_command(job):
    return [sys.executable, "-S", SCRIPT, job.worker_type, job.spec_path]


def compute_expected_results(settings):
    """Run in this process, and then delete the results."""
    write_config(settings)
    run_in_process(settings)
    expected = read_probabilities(), read_result("predictions")
    shutil.rmtree("results")
    return expected


def read_crnn_logs():
    return "".join(path.read_text() for path in Path("results/logs/train").glob("*/crnn/**/*.log"))


def stat_finished_outputs():
    paths = [*list_fold_files(), *CACHE.glob("extract/**/*.f32")]
    return {path: path.stat().st_ino for path in paths}


@pytest.mark.slow
def test_five_kills_and_an_interrupt_lose_nothing(clips, monkeypatch):
    monkeypatch.setenv("SCENEBENCH_CHECKPOINT_SECONDS", "0")
    crnn = CRNN | {"params": TINY | {"max_epochs": 120, "patience": 100}}
    settings = create_config({"gmm": GMM | {"features": ["mfcc", "lfcc"]}, "crnn": crnn})
    expected, _ = compute_expected_results(settings)
    rng, finished, resume_count = np.random.default_rng(0), {}, 0
    for attempt in range(6):
        shutil.rmtree("results/logs", ignore_errors=True)
        with start_run() as run:
            if attempt < 2:
                wait_until(lambda: any(Path("results/logs").rglob("*.log")), run)
                time.sleep(rng.uniform(0.3, 2))
            else:
                epoch_count = rng.integers(10, 50)
                wait_until(lambda: read_crnn_logs().count("epoch") > epoch_count, run)  # noqa: B023
            if attempt == 5:
                os.killpg(run.pid, signal.SIGINT)
                assert run.wait(60) == 130
                output = Path("run.log").read_text()
                assert "To go on, run:\n  scenebench run" in output and "Traceback" not in output
        resume_count += "resuming after epoch" in read_crnn_logs()
        assert finished.items() <= (finished := stat_finished_outputs()).items()
        if attempt == 0:
            assert "scenebench run --unlock" in run_scenebench("run", ok=False).text
        if attempt < 5:
            run_scenebench("run", "--unlock")
    run_scenebench("run", "--until", "score")
    assert resume_count >= 2 and finished.items() <= stat_finished_outputs().items()
    assert read_probabilities() == expected
    assert not [*CACHE.rglob("*.part"), *CACHE.glob("checkpoints/*")]


def test_progress_counts_the_epochs_of_a_running_training(clips):
    settings = create_config(
        {"crnn": CRNN | {"params": TINY | {"max_epochs": 1000, "patience": 1000}}}
    )
    job = prepare_rule(settings, "train")[0]
    progress = Progress([job], 1)
    assert progress.measure()[0] == 0
    with subprocess.Popen(get_job_command(job), stdout=subprocess.DEVNULL) as training:
        while not (fraction := progress.measure()[0]) and training.poll() is None:
            time.sleep(0.1)
        training.kill()
    assert 0 < fraction < 0.99


def test_progress_is_complete_when_the_job_ends(clips):
    job = prepare_rule(create_config(), "extract")[0]
    progress = Progress([job], 1)
    subprocess.run(get_job_command(job), check=True, stdout=subprocess.DEVNULL)
    assert progress.measure() == (1, "1 of 1 jobs, about 0 s left")


def limit_file_size(max_bytes):
    """Return subprocess options under which larger writes fail."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
        # Python 3.11 would cache truncated bytecode, which breaks every later import of a module.
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def test_a_full_disk_is_named_and_leaves_no_output(clips):
    job, _ = prepare_rule(create_config(), "extract")
    process = subprocess.run(get_job_command(job), capture_output=True, **limit_file_size(20_000))
    assert process.returncode == 1 and "Free some disk space" in job.error_path.read_text()
    assert not list(Path(job.output).parent.iterdir())


@pytest.mark.parametrize("arguments", [["run"], ["audit", "data/meta.csv"]])
@pytest.mark.parametrize("cause", ["no space", "not writable"])
def test_a_project_that_cannot_be_written_gives_no_traceback(clips, arguments, cause):
    write_config(create_config())
    options = {}
    if cause == "no space":
        options = limit_file_size(10)
    else:
        Path("results").touch()  # permissions would not stop root
    output = run_scenebench(*arguments, ok=False, **options).text
    assert "scenebench: " in output and "Traceback" not in output and "To go on" not in output


@pytest.mark.slow
def test_eight_jobs_at_once_with_an_empty_numba_cache(clips, tmp_path):
    settings = create_config({"a": CRNN | {"grid": {"dropout": [0, 0.1, 0.2]}}})
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")}
    jobs = prepare_rule(settings, "train")[:8]
    processes = [subprocess.Popen(get_job_command(job), env=environment) for job in jobs]
    assert [process.wait() for process in processes] == [0] * 8
    assert len(list_fold_files()) == 8 and list(Path("numba").rglob("*.nbc"))


def test_a_terminated_training_can_be_retried(clips):
    settings = create_config(
        {"crnn": CRNN | {"params": TINY | {"max_epochs": 9999, "patience": 9999}}}
    )
    job = prepare_rule(settings, "train")[0]
    with subprocess.Popen(get_job_command(job), stdout=subprocess.PIPE, text=True) as training:
        next(line for line in training.stdout if "epoch 2" in line)
        training.terminate()
        training.communicate()
    assert training.returncode and not job.error_path.exists()


@pytest.mark.parametrize("job_options", [[], ["--jobs", "32"]])
def test_a_run_uses_at_most_the_machines_cores(clips, job_options):
    expected, _ = compute_expected_results(create_config(THREE_FEATURE_SETS))
    max_job_count = 0
    with start_run("--cores", "32", *job_options, "--until", "train") as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                commands = [" ".join(p.cmdline()) for p in psutil.Process(run.pid).children()]
                max_job_count = max(max_job_count, sum(SCRIPT.name in line for line in commands))
            time.sleep(0.02)
    assert 0 < max_job_count <= machine.count_cores() and read_probabilities() == expected


def test_the_scheduler_sleeps_until_a_job_ends(clips):
    write_config(create_config(THREE_FEATURE_SETS))
    output = run_preloaded("run", "--cores", "1", "--verbose", "--until", "train").text
    assert 0 < output.count("Resources before job selection") <= output.count("Finished jobid") + 1


USER_NETWORK = """
import os, pathlib, sys, time, torch

class Net(torch.nn.Linear):
    def __init__(self, feature_dim, class_count, failure):
        super().__init__(feature_dim, class_count)
        print("started with", "sklearn.cluster" in sys.modules, torch.get_num_threads(), flush=True)
        try:
            os.symlink(str(os.getpid()), failure)  # only the first job fails
        except FileExistsError:
            return
        if failure == "dies":
            os.kill(os.getpid(), 9)
        time.sleep(600)

    def forward(self, clips):
        return super().forward(clips.mean(1))
"""


def test_forked_workers_exit_with_their_jobs(clips):
    Path("own.py").write_text(USER_NETWORK)
    failures = [Path("dies"), Path("hangs")]
    system = {"features": ["logmel"], "model": "own:Net", "params": {"max_epochs": 1}}
    for path in failures:
        path.touch()
    settings = create_config({"own": system | {"grid": {"failure": ["dies", "hangs"]}}})
    expected, _ = compute_expected_results(settings)
    for path in failures:
        path.unlink()
    with start_run("--until", "train") as run:
        wait_until(Path("hangs").is_symlink, run)
        worker = psutil.Process(int(os.readlink("hangs")))
        server, log_path = worker.parent(), os.readlink(f"/proc/{worker.pid}/fd/1")
        assert forkserver.__name__ in server.cmdline()
        for process in psutil.Process(run.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error, OSError):
                is_client = str(SCRIPT) in process.cmdline()
                if is_client and os.readlink(f"/proc/{process.pid}/fd/1") == log_path:
                    process.kill()
        worker.wait(30)
        assert run.wait(120) == 0
        wait_for_exit(server)
    assert read_snakemake_log().count("Trying to restart") == 2
    assert "started with True 1" in Path(log_path).read_text()
    assert read_probabilities() == expected


def wait_for_exit(process):
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_job_runs_by_itself_if_the_fork_server_is_gone(clips):
    job, _ = prepare_rule(create_config(), "extract")
    environment = os.environ | {forkserver.ADDRESS_VARIABLE: "scenebench-gone"}
    subprocess.run(get_job_command(job), env=environment, check=True)
    assert Path(job.output).exists()


SIMULATED_MACOS = """
import sys
from scenebench.commands import cli
from scenebench.pipeline.execute import forkserver

forkserver.CAN_FORK = False
try:
    cli.main()
finally:
    import os
    print("exported:", forkserver.ADDRESS_VARIABLE in os.environ)
"""


def test_without_linux_no_fork_server_is_started_or_announced(clips):
    write_config(create_config())
    command = [sys.executable, "-c", SIMULATED_MACOS, "run", "--until", "audit"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0 and "exported: False" in process.stdout, process.stderr
    assert len(list(CACHE.glob("audit/*/audit.npz"))) == 1


FRAGILE_MODEL = """
import os, signal
from sklearn.naive_bayes import GaussianNB

class Fragile(GaussianNB):
    def fit(self, *data):
        try:
            os.mkdir("killed")
        except FileExistsError:
            return super().fit(*data)
        os.kill(TARGET, signal.SIGKILL)
"""


def write_fragile_model(kill_target):
    Path("fragile.py").write_text(FRAGILE_MODEL.replace("TARGET", kill_target))
    write_config(create_config({"gmm": {"features": ["mfcc"], "model": "fragile:Fragile"}}))


def test_retries_can_be_turned_off(clips):
    write_fragile_model("os.getpid()")
    output = run_preloaded("run", "--retries", 0, ok=False).text
    assert "1 of the jobs exited without an error record" in output
    assert "Trying to restart" not in read_snakemake_log()


def test_a_job_that_pbs_kills_is_retried_with_twice_the_resources(clips, monkeypatch):
    write_fragile_model("0")  # its whole process group, as a scheduler does
    run_in_process(create_config(), until="score")
    submit = 'for job; do :; done; setsid sh "$job" >/dev/null 2>&1 & echo $!'
    write_program("qsub", f'echo "$@" >> requests; {submit}')
    write_program("qstat", 'ps -o stat= -p $2 | grep -qv Z || { echo "Unknown Job Id"; exit 1; }')
    monkeypatch.setenv("PATH", f"{os.getcwd()}:{os.environ['PATH']}")
    options = ["--seconds-between-status-checks", 1, "--latency-wait", 3, "--until", "score"]
    run_scenebench("run", "--profile", "cluster", *options, timeout=400)
    assert "Trying to restart" in read_snakemake_log() and read_result("scores").accuracy[0] == 100
    first_mb, second_mb = map(int, re.findall(r"mem=(\d+)mb ", Path("requests").read_text()))
    assert first_mb > 350 and second_mb == pytest.approx(2 * first_mb, abs=5)


def test_the_pbs_status_command_fails_on_another_scheduler(clips):
    write_config(create_config())
    write_program("submit", "echo 1")
    options = ["--cluster-generic-submit-cmd=./submit", "--seconds-between-status-checks=1"]
    output = run_scenebench("run", "--profile", "cluster", *options, ok=False, timeout=120).text
    assert "--cluster-generic-status-cmd" in output


@pytest.mark.parametrize("option", ["--default-resources", "--set-resources"])
def test_only_gpu_jobs_get_the_gpu_model(clips, option):
    dnn = {"features": ["mfcc"], "model": "dnn", "params": {"steps": 10**6}}
    write_config(create_config({"gmm": GMM, "dnn": dnn}, gpu=True))
    value = "gpu_model=a100" if option == "--default-resources" else "train:gpu_model=a100"
    output = run_preloaded("run", "-n", "--profile", "slurm", option, value).text
    requests = re.findall(r"resources: .*\bgpu=\d.*", output)
    actual = {("gpu=1" in line, "gpu_model=a100" in line) for line in requests}
    assert actual == {(True, True), (False, False)}


def run_slurm_command(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=60).stdout.strip()


def test_slurm_gives_the_local_predictions_despite_a_cancelled_job(clips, tmp_path):
    slurm_config = Path("/etc/slurm/slurm.conf")
    # Never a developer's real cluster.
    require_program(
        slurm_config.exists() and "ClusterName=scenebench-test" in slurm_config.read_text(),
        "the test SLURM (.ci/slurm start)",
    )
    expected, predictions = compute_expected_results(create_config({"gmm": GMM, "crnn": CRNN}))
    with start_run("--profile", "profiles/slurm", *SLURM_POLLING) as run:
        wait_until(lambda: re.search(r"fold \d of", read_crnn_logs()), run)
        queue = run_slurm_command("squeue", "--noheader", "--states=running", "--format=%i %Z")
        job_ids = [line.split()[0] for line in queue.splitlines() if line.endswith(str(tmp_path))]
        assert job_ids
        run_slurm_command("scancel", *job_ids)
        assert run.wait(400) == 0, Path("run.log").read_text()[-4000:]
    assert "Trying to restart" in read_snakemake_log()
    assert read_probabilities() == expected and read_result("predictions").equals(predictions)


def test_a_wheel_runs_outside_the_checkout(clips, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", "site", WORKFLOW_ROOT], check=True, capture_output=True)
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    run_scenebench("init", "data/meta.csv", **options)
    output = run_scenebench("run", "--printshellcmds", **options).text
    assert "site/scenebench/bundle/workflow/scripts" in output
    model, clip = "results/data/baselines/models/fusion", "data/audio/r1x0_0.wav"
    rows = run_scenebench("predict", model, clip, **options).stdout.splitlines()
    assert rows[1].startswith(f"{clip},park,")
    run_scenebench("run", "--report", "all.html", **options)
    assert "confusion.png" in Path("all.html").read_text()
