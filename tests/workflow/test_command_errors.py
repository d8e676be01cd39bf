"""File system errors and Ctrl-C end a command with one line, not a traceback."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.every_kind import FIXTURES
from support.helpers import build_command, create_config, write_config

MODEL = FIXTURES / "format2/models/gmm"
COMMANDS = {
    "run": ["run"],
    "audit": ["audit", "data/meta.csv"],
    "predict-directory": ["predict", MODEL, "data", "--output", "out"],
    "predict-file": ["predict", MODEL, "data", "--output", "labels.csv"],
}


def assert_fails_cleanly(arguments, message, **options):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    process = subprocess.run(arguments, capture_output=True, text=True, env=environment, **options)
    assert process.returncode == 1 and "Traceback" not in process.stdout + process.stderr
    last_line = process.stderr.splitlines()[-1]
    assert last_line.startswith("scenebench: ") and message in last_line


@pytest.mark.parametrize("name", COMMANDS)
def test_a_read_only_project(clips, name):
    write_config(create_config())
    prefix = []
    if os.geteuid() == 0:  # root ignores permissions unless it drops this capability
        prefix = ["setpriv", "--bounding-set=-dac_override"]
        if not shutil.which("setpriv") or subprocess.call([*prefix, "true"]):
            pytest.skip("root cannot drop CAP_DAC_OVERRIDE here")
    Path().chmod(0o555)
    try:
        assert_fails_cleanly([*prefix, *build_command(*COMMANDS[name])], "Permission denied")
    finally:
        Path().chmod(0o755)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_disk_that_is_full_from_the_start(clips, name):
    """A file size limit of 0 fails every write, as a full disk does."""
    write_config(create_config())
    assert_fails_cleanly(
        build_command(*COMMANDS[name]),
        "File too large",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert not Path("labels.csv").exists() and not list(Path().rglob("*.part"))


def test_ctrl_c_while_the_config_is_read(clips):
    """The user's module sends the signal while it is imported, so the timing is exact."""
    Path("slow.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    write_config(create_config({"a": {"features": ["slow:compute"], "model": "logistic"}}))
    for name in ("plan", "run"):
        process = subprocess.run(
            build_command(name),
            capture_output=True,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert process.returncode == 130 and "Traceback" not in process.stderr, process.stderr
