"""Running `python -m MODULE` in a fork of a server that has imported the third-party libraries.

Those imports take most of a small run. The server imports nothing of scenebench, so each command
loads the package that is on its own PYTHONPATH. Tests of start-up, imports, signals or the process
tree must start a new interpreter instead.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

PRELOADED_MODULES = (
    "fontTools.subset",
    "jinja2",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "matplotlib.figure",
    "pandas",
    "pydantic.main",
    "scipy.signal",
    "sklearn.cluster",
    "sklearn.linear_model",
    "snakemake.cli",
)
JOB_SERVER_MODULE = "scenebench.pipeline.execute.forkserver"


def run_module(module, *arguments):
    """Return a CompletedProcess with text output. It gets this process's cwd and environment."""
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    if sys.platform != "linux":  # system libraries are not safe to use after a fork
        return subprocess.run(command, capture_output=True, text=True)
    server = _start_server()
    with tempfile.TemporaryDirectory() as directory:
        paths = [f"{directory}/stdout", f"{directory}/stderr"]
        try:
            print(json.dumps([command, os.getcwd(), dict(os.environ), paths]), file=server.stdin)
            exit_status = int(server.stdout.readline())
        except BaseException:
            _start_server.cache_clear()  # its reply would be read as the next command's
            raise
        outputs = [Path(path).read_text() for path in paths]
    return subprocess.CompletedProcess(command, exit_status, *outputs)


@cache
def _start_server():
    server = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
        cwd="/",
        env=os.environ | {"PYTHONPATH": ""},
    )
    atexit.register(server.kill)
    return server


def _redirect_streams(stdout_path, stderr_path):
    for target, path in enumerate([os.devnull, stdout_path, stderr_path]):
        os.dup2(descriptor := os.open(path, os.O_RDWR | os.O_CREAT), target)
        os.close(descriptor)


def _run_as_main(command):
    _, _, _, module, *arguments = command
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


class _ForkingPopen(subprocess.Popen):
    """Forks scenebench's own fork server, so that it too inherits the libraries."""

    def __init__(self, args, *positional, **options):
        if not (isinstance(args, list) and args[1:4] == ["-P", "-m", JOB_SERVER_MODULE]):
            super().__init__(args, *positional, **options)
        elif not os.fork():
            try:
                _redirect_streams(os.devnull, os.devnull)
                signal.signal(signal.SIGINT, signal.default_int_handler)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                os.environ.update(options["env"])
                _run_as_main(args)
            finally:
                os._exit(1)


def _serve():
    """Return a request in each forked child, and None in the server once stdin is closed."""
    gc.disable()
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    sys.modules["snakemake.cli"].get_argument_parser()  # imports the plugins
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        if not (pid := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    return None


def _run_request(command, working_directory, environment, output_paths):
    _redirect_streams(*output_paths)
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    subprocess.Popen = _ForkingPopen
    _run_as_main(command)


if __name__ == "__main__" and (request := _serve()):
    _run_request(*request)
