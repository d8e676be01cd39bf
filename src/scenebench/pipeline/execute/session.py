"""One run of the workflow, as the Snakefile's handlers see it."""

import os
import signal
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

from scenebench.base import machine
from scenebench.base.files import write_json
from scenebench.pipeline.execute import environment, forkserver, gpus
from scenebench.pipeline.execute.console import Console, print_message
from scenebench.pipeline.execute.fused_extraction import fuse_extractions
from scenebench.pipeline.execute.log_filter import ConsoleFilter
from scenebench.pipeline.execute.preparation import prepare_jobs
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan
from scenebench.pipeline.stages import STAGE_NAMES

# All other jobs wait for these, or have finished, so their brief parallel parts use every core.
SERIAL_PATH_RULES = ("fetch", "audit", "audit_report", "score", "report")
MAX_LOGIN_NODE_WORKERS = 4
LIGHTNING_MODULE = "lightning.pytorch"


def is_locked() -> bool:
    return any(Path(".snakemake/locks").glob("*.lock"))


def write_outcome(directories: list[str] | None = None, error: str = "") -> None:
    if path := os.environ.get(environment.OUTCOME):
        write_json(Path(path), {"directories": directories, "error": error})


class Session:
    # Lets `scenebench run` print the scores when Snakemake has nothing to do and calls no handler.
    current: ClassVar["Session | None"] = None

    def __init__(self, plan: WorkflowPlan, command: list[str]) -> None:
        self.plan, self.console = plan, Console(plan, command)
        self.console_filter = ConsoleFilter(is_quiet=environment.QUIET in os.environ)
        self.has_ended = self.is_interrupted = False
        Session.current = self
        self.console.print_corrupt_files()
        if is_locked() and "--unlock" not in command:
            self.console.print_unlock_hint()

    def start(
        self,
        jobs: list[Job],
        forced_names: Collection[str],
        parallelism: int,
        *,
        is_local: bool,
        uses_forkserver: bool,
    ) -> None:
        """`jobs` are those that Snakemake will run. `forced_names` are rules and files."""
        for job in jobs:
            job.is_forced = any(name in forced_names for name in (job.rule, *job.outputs))
            if job.rule in SERIAL_PATH_RULES:
                job.worker_count = (
                    parallelism if is_local else min(machine.count_cores(), MAX_LOGIN_NODE_WORKERS)
                )
        if is_local:
            gpus.RESERVATIONS.unlink(missing_ok=True)
            fuse_extractions(jobs, parallelism)
            if uses_forkserver:
                if len(jobs) > 1:
                    self._start_forkservers(jobs)
                forkserver.export_address()
        for archive in prepare_jobs(self.plan, jobs):
            print_message(f"The results that this run supersedes are now in {archive}")
        self._detect_interrupts()
        self.console.start(jobs, parallelism, allows_bar=self.console_filter.is_quiet)
        self.console_filter.has_started = True

    def _start_forkservers(self, jobs: list[Job]) -> None:
        """The slow imports for networks get a server of their own, so that they start at once."""
        worker_types: dict[bool, dict[str, list[str]]] = {False: {}, True: {}}
        for job in sorted(jobs, key=lambda job: STAGE_NAMES.index(job.rule)):
            is_separate = LIGHTNING_MODULE in job.preload_modules
            worker_types[is_separate][job.worker_type] = job.preload_modules
        for types in worker_types.values():
            forkserver.start_forkserver(types, self.plan.config.threads)

    def _detect_interrupts(self) -> None:
        def handle_signal(signal_number: int, frame: Any) -> None:
            self.is_interrupted = True
            handlers[signal_number](signal_number, frame)

        handlers: dict[int, Any] = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)}
        if threading.current_thread() is threading.main_thread():
            for signal_number, handler in handlers.items():
                if callable(handler):
                    signal.signal(signal_number, handle_signal)

    def report_success(self) -> None:
        self.has_ended = True
        self.console.stop()
        studies = self.console.print_scores()
        self.console.print_model_caveats()
        write_outcome([str(study.directory.path) for study in studies])

    def report_failure(self) -> None:
        self.has_ended = True
        self.console.stop()
        error = self.console.print_errors(self.is_interrupted, self.console_filter.first_error)
        write_outcome(error=error)
