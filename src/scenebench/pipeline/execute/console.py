"""What a run prints: the data, its progress, and the scores or the errors."""

import os
import shlex
import sys
import textwrap
import threading
import time
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from scenebench.base.files import read_json
from scenebench.pipeline.execute import environment
from scenebench.pipeline.execute.context import get_results_directory
from scenebench.pipeline.job import Job, JobError
from scenebench.pipeline.plan.study_jobs import StudyJobs
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan
from scenebench.report.contents import CLOSING_MESSAGE_FILE

FIRST_REPORT_SECONDS, MAX_REPORT_INTERVAL_SECONDS = 20, 1800
MAX_AUDIT_NOTES, LINE_WIDTH = 3, 100


def format_duration(seconds: float) -> str:
    for unit_seconds, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 1.5 * unit_seconds:
            decimals = 1 if seconds < 10 * unit_seconds else 0
            return f"{seconds / unit_seconds:.{decimals}f} {unit}"
    return f"{seconds:.0f} s"


def print_message(text: str) -> None:
    if text:
        tqdm.write(text, file=sys.stderr)


class Progress:
    """The time left is the estimated work left, at the measured speed of the work so far."""

    def __init__(self, jobs: list[Job], core_count: int) -> None:
        self.jobs, self.unfinished_jobs = jobs, list(jobs)
        self.core_count, self.start_time = core_count, time.monotonic()
        self._initial_mtimes = {job.output: _get_output_mtime(job) for job in jobs}

    def measure(self) -> tuple[float, str]:
        """Return the completed fraction of the work, and a description."""
        self.unfinished_jobs = [
            job
            for job in self.unfinished_jobs
            if _get_output_mtime(job) in (None, self._initial_mtimes[job.output])
        ]
        total = sum(job.seconds for job in self.jobs) or 1
        remaining = sum(
            job.seconds * (1 - min(0.99, _read_progress(job))) for job in self.unfinished_jobs
        )
        completed, elapsed = total - remaining, time.monotonic() - self.start_time
        time_scale = elapsed / completed if completed > total / 10 else 1 / self.core_count
        count = f"{len(self.jobs) - len(self.unfinished_jobs)} of {len(self.jobs)} jobs"
        return completed / total, f"{count}, about {format_duration(remaining * time_scale)} left"


def _get_output_mtime(job: Job) -> int | None:
    with suppress(OSError):
        return os.stat(job.output).st_mtime_ns
    return None


def _read_progress(job: Job) -> float:
    with suppress(OSError, ValueError):
        return float(job.progress_path.read_text())
    return 0


class Console:
    def __init__(self, plan: WorkflowPlan, command: list[str]) -> None:
        self.plan, self.command = plan, command
        self._progress = Progress([], 1)
        self._stop_event, self._thread = threading.Event(), threading.Thread()
        self._unreported_audits = {study.audit.output: study for study in plan.studies}

    def print_corrupt_files(self) -> None:
        for path, reason in self.plan.invalid_outputs.items():
            if reason == "corrupt":
                print_message(f"{path} is damaged, and will be made again.")

    def print_unlock_hint(self) -> None:
        print_message(
            "Another run is in progress here, or was killed. If it was killed, type:\n"
            f"  {shlex.join([*self.command, '--unlock'])}\n  {shlex.join(self.command)}"
        )

    def start(self, jobs: list[Job], core_count: int, allows_bar: bool) -> None:
        self._progress = Progress(jobs, core_count)
        shows_bar = allows_bar and (sys.stderr.isatty() or environment.FORCE_BAR in os.environ)
        self._thread = threading.Thread(target=self._print_progress, args=[shows_bar], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join()

    def _print_progress(self, shows_bar: bool) -> None:
        """Without a bar, lines come at growing intervals, so that a long run prints few."""
        progress, next_report = self._progress, FIRST_REPORT_SECONDS
        bar_format = "{percentage:3.0f} % |{bar:30}| {desc}"
        with tqdm(total=1, bar_format=bar_format, leave=False, disable=not shows_bar) as bar:
            while True:
                is_last = self._stop_event.wait(0.25 + len(progress.unfinished_jobs) / 250)
                bar.n, description = progress.measure()
                bar.set_description_str(description)
                self._print_finished_audits()
                if is_last:
                    return
                if not shows_bar and time.monotonic() - progress.start_time >= next_report:
                    print_message(f"Progress: {bar.n:.0%} of the work, {description}.")
                    next_report += min(next_report, MAX_REPORT_INTERVAL_SECONDS)

    def _print_finished_audits(self) -> None:
        from scenebench.checks.findings import AuditResult

        unfinished = {job.output for job in self._progress.unfinished_jobs}
        for path in self._unreported_audits.keys() - unfinished:
            dataset = self._unreported_audits.pop(path).planner.dataset
            with suppress(OSError, ValueError):  # this run may not need the audit
                audit = AuditResult.load(path)
                facts = "; ".join(f"{name.lower()}: {fact}" for name, fact in audit.facts.items())
                notes = audit.get_messages("note")
                if len(notes) > MAX_AUDIT_NOTES:
                    notes[MAX_AUDIT_NOTES:] = [f"The report has all {len(notes)} notes."]
                paragraphs = (
                    f"Data: {dataset.audio.name}; {facts}.",
                    " ".join(dataset.notes + notes),
                )
                for text in paragraphs:
                    print_message(textwrap.fill(text, LINE_WIDTH, break_on_hyphens=False))

    def print_scores(self) -> list[StudyJobs]:
        """Print the summary of each study whose report is current, and return those studies."""
        finished = [study for study in self.plan.studies if _is_current(study.report)]
        for study in finished:
            summary = (study.directory.path / CLOSING_MESSAGE_FILE).read_text("utf-8")
            print(f"\n{summary}Report: {study.directory.path / 'report.html'}", flush=True)
        return finished

    def print_model_caveats(self) -> None:
        paths = [
            job.output
            for job in self.plan.requested_jobs
            if job.rule == "save" and _is_current(job)
        ]
        if paths:
            from scenebench.serving.serialization import read_caveats

            for path in paths:
                for caveat in read_caveats(path):
                    print_message(f"{path}: {caveat}")

    def print_errors(self, is_interrupted: bool, scheduler_error: str) -> str:
        """Print each cause of failure once, and return that text."""
        errors: dict[str, JobError] = {}
        killed_jobs = []
        for job in self._progress.unfinished_jobs:
            if job.error_path.exists():
                error = JobError(*read_json(job.error_path)["error"])
                errors.setdefault(error.signature, error)
            elif job.progress_path.exists() and not is_interrupted:
                killed_jobs.append(job)
        messages = [error.message for error in errors.values()]
        if killed_jobs:
            messages.append(
                f"{len(killed_jobs)} of the jobs exited without an error record (out of memory,"
                f" timeout or full disk). See {killed_jobs[0].log_path} and .snakemake/log/."
            )
        elif not (messages or is_interrupted):
            messages.append(f"Snakemake failed; see .snakemake/log/.\n{scheduler_error}".strip())
        for message in messages:
            print_message(f"\nscenebench: {message}")
        command = shlex.join(self.command)
        if not messages:
            print_message(f"\nFinished work is kept. To go on, run:\n  {command}")
        elif (errors or killed_jobs) and all(error.is_transient for error in errors.values()):
            print_message(f"\nFinished work is kept. Once that is fixed, resume with:\n  {command}")
        else:
            print_message("\nFinished work is kept.")
        return "\n\n".join(messages)


def _is_current(job: Job) -> bool:
    record = get_results_directory(job).read_record(job.record_name)
    return bool(record and record.key == job.key and all(Path(p).exists() for p in job.outputs))
