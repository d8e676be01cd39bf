"""The command of every rule: `python -S run_job.py WORKER_TYPE SPEC`.

It has the fork server run the job with this process's stdout and stderr, and exits with the
worker's status. Without a server it runs the job itself. It starts once per job, so it imports
only a few standard modules.
"""

import os
import socket
import struct
import sys


def run_in_forkserver(address: str, spec_path: str) -> int | None:
    """Return the worker's exit status, or None if no server took the job."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(f"\0{address}")
            credentials = server.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", credentials)[1] != os.geteuid():
                return None
            socket.send_fds(server, [spec_path.encode()], [1, 2])
            return int(server.recv(16) or 1)  # a killed worker sends nothing
        except OSError:
            return None


def main(worker_type: str, spec_path: str) -> None:
    if address := os.environ.get("SCENEBENCH_FORKSERVER"):
        exit_status = run_in_forkserver(f"{address}-{worker_type}", spec_path)
        if exit_status is not None:
            os._exit(exit_status)
    runner = "scenebench.pipeline.execute.runner"
    os.execv(sys.executable, [sys.executable, "-P", "-m", runner, spec_path])


if __name__ == "__main__":
    main(*sys.argv[1:])
