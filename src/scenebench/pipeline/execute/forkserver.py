"""Importing libraries once per local run, and forking each job's worker from that process.

Most jobs of a small study take less time than their imports. Each worker type has its own Unix
socket and server, so that a job waits only for the imports that it needs. The client is
workflow/scripts/run_job.py.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

import psutil

from scenebench.base import machine
from scenebench.base.parallel import CAN_FORK

ADDRESS_VARIABLE = "SCENEBENCH_FORKSERVER"
ADDRESS = f"scenebench-{uuid.uuid4().hex}"
_served_types: set[str] = set()


def start_forkserver(worker_types: Mapping[str, Sequence[str]], thread_count: int = 1) -> None:
    """Serve `worker_types`, importing in that order, until this process exits.

    Each type maps to the modules that it needs besides its stage's. Nothing is started outside
    Linux, where system libraries are not safe to use after a fork.
    """
    new_types = [name for name in worker_types if name not in _served_types]
    if not new_types or not CAN_FORK:
        return
    descriptors = {}
    for name in new_types:
        # An abstract address leaves no file behind. Clients queue until the imports are done.
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"\0{ADDRESS}-{name}")
        listener.listen(socket.SOMAXCONN)
        descriptors[name] = listener.detach()
    arguments = json.dumps([os.getpid(), descriptors, worker_types])
    subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=list(descriptors.values()),
        env=os.environ
        | machine.ALLOCATOR_ENVIRONMENT
        | machine.get_thread_environment(thread_count),
    )
    for descriptor in descriptors.values():
        os.close(descriptor)
    _served_types.update(new_types)


def export_address() -> None:
    """Let jobs find the server, if one was started."""
    if _served_types:
        os.environ[ADDRESS_VARIABLE] = ADDRESS


def _preload(worker_type: str, extra_modules: list[str]) -> None:
    from scenebench.base.arrays import SerializableRecord
    from scenebench.pipeline.cache.source_hash import analyze_source
    from scenebench.pipeline.execute import runner  # noqa: F401
    from scenebench.pipeline.stages import load_stage

    stage = load_stage(worker_type.partition("-")[0])
    stage_imports = analyze_source(str(sys.modules[stage.module].__file__)).all_imports
    for name in (*stage_imports, *stage.preload, *extra_modules):
        with suppress(ImportError):  # `stage_imports` also lists imported classes and functions
            importlib.import_module(name)
    stage.warm_up()
    machine.Machine.detect()
    # Every worker would otherwise build the pydantic schemas that it uses.
    for model in (stage.params_type, *SerializableRecord.__subclasses__()):
        model.model_rebuild(raise_errors=False)


def _run_worker(connection: socket.socket, origin: str) -> NoReturn:
    from scenebench.pipeline.execute.runner import run_job

    def exit_with_client() -> None:
        connection.recv(1)  # the client sends nothing more, so this returns when it dies
        os._exit(1)

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        client_pid, client_uid, _ = struct.unpack("iII", credentials)
        if client_uid == os.geteuid():  # any local user can connect to an abstract address
            spec_path, descriptors, *_ = socket.recv_fds(connection, 4096, 2)
            for target, descriptor in enumerate(descriptors, 1):
                os.dup2(descriptor, target)
            # The thread variables must still describe how the libraries were loaded.
            for name, value in psutil.Process(client_pid).environ().items():
                if not name.endswith("_NUM_THREADS"):
                    os.environ[name] = value
            threading.Thread(target=exit_with_client, daemon=True).start()
            print(origin, flush=True)
            exit_status = run_job(spec_path.decode())
            sys.stdout.flush()
            connection.sendall(b"%d" % exit_status)
    finally:
        os._exit(0)


def _serve(listener: socket.socket, parent_pid: int, start_time: float, origin: str) -> None:
    """Serve until the run ends or scenebench's code is edited: jobs must run the code on disk."""
    parent = psutil.Process(parent_pid)
    paths = [str(m.__file__) for name, m in sys.modules.items() if name.startswith("scenebench")]
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps the workers
    while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
        if select.select([listener], [], [], 0.5)[0]:
            if any(os.stat(path).st_ctime > start_time for path in paths):
                return
            with listener.accept()[0] as connection:
                if not os.fork():
                    listener.close()
                    _run_worker(connection, origin)


def _start_servers(
    parent_pid: int, descriptors: dict[str, int], extra_modules: dict[str, list[str]]
) -> None:
    start_time = time.time()
    gc.disable()
    while descriptors and os.getppid() == parent_pid:
        worker_type = next(iter(descriptors))
        _preload(worker_type, extra_modules[worker_type])
        origin = f"forked from {os.getpid()} after {time.process_time():.3f} CPU s of imports"
        gc.freeze()  # so that the workers' collections neither visit nor copy these objects
        with socket.socket(fileno=descriptors.pop(worker_type)) as listener:
            if not os.fork():
                try:
                    gc.enable()
                    for descriptor in descriptors.values():
                        os.close(descriptor)
                    _serve(listener, parent_pid, start_time, origin)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    _start_servers(*json.loads(sys.argv[1]))
    os._exit(0)
