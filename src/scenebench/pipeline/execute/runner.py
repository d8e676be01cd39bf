"""Executing one job: `python -m scenebench.pipeline.execute.runner SPEC`."""

import errno
import gc
import logging
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from scenebench.base import imports, machine, parallel
from scenebench.base.errors import EncoderUnavailableError, InputError
from scenebench.base.files import read_json, write_json
from scenebench.pipeline.cache.artifacts import get_unavailable_reason
from scenebench.pipeline.execute import gpus
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job, JobError
from scenebench.pipeline.stages import load_stage

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PROGRESS_INTERVAL_SECONDS = 1
log = logging.getLogger("scenebench")


def run_stage(context: JobContext) -> None:
    job, stage = context.job, load_stage(context.job.rule)
    context.validate_code()
    context.unavailable_reason = get_unavailable_reason(job.input_paths)
    try:
        if context.unavailable_reason and stage.requires_encoders:
            raise EncoderUnavailableError(context.unavailable_reason)
        stage.run(stage.params_type.model_validate(job.params), context)
    except EncoderUnavailableError as error:
        # The job succeeds, so that the study is scored without this encoder.
        log.info("failed: %s", error)
        context.unavailable_reason = str(error)
        for output_index in range(len(job.outputs)):
            context.write_empty_output(output_index)


def run_job(spec_path: str) -> int:
    """Run a job in a process of its own, logging to stdout. Return its exit status."""
    context = JobContext(job := Job.load(spec_path))
    gc.set_threshold(50_000)  # importing torch creates a million objects
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    if job.error_path.exists():  # Snakemake retries every failure, but this one would recur
        log.error("%s", read_json(job.error_path)["log"])
        return 1
    try:
        log.info("%s: %s", job.rule, job.output)
        # The planned count applies even if Snakemake granted fewer cores: it can change results.
        machine.limit_threads(job.threads)
        parallel.set_worker_count(job.worker_count)
        job.progress_path.parent.mkdir(parents=True, exist_ok=True)
        threading.Thread(target=_write_progress, args=[context], daemon=True).start()
        gpus.acquire_device(job)
        run_stage(context)
        log.info("done in %.3f CPU s", time.process_time())
        return 0
    except (KeyboardInterrupt, SystemExit):  # Lightning turns SIGTERM into SystemExit
        log.info("interrupted")
    except Exception as error:
        details = str(error) if isinstance(error, InputError) else traceback.format_exc()
        log.error("%s", details)
        if not _is_out_of_memory(error):
            with suppress(OSError):  # the disk may be full
                write_json(job.error_path, {"error": describe_error(error, job), "log": details})
    return 1


def _is_out_of_memory(error: Exception) -> bool:
    phrases = ("out of memory", "allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def describe_error(error: Exception, job: Job) -> JobError:
    if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
        message = f"Cannot write: {error.strerror}. Free some disk space."
        return JobError(message, message, is_transient=True)
    if isinstance(error, InputError):
        return JobError(str(error), str(error))
    summary = "".join(traceback.format_exception_only(error)).strip()
    if user_frames := imports.get_user_frames(error):
        location = "".join(traceback.format_list(user_frames[-3:]))
        return JobError(location, f"Your code raised an error:\n{location}{summary}")
    return JobError(summary, f"{summary}\nThe full traceback is in {job.log_path}")


def _write_progress(context: JobContext) -> NoReturn:
    while True:
        with suppress(OSError):
            context.job.progress_path.write_text(f"{context.progress:.4f}")
        time.sleep(PROGRESS_INTERVAL_SECONDS)


if __name__ == "__main__":
    exit_status = run_job(sys.argv[1])
    sys.stdout.flush()
    os._exit(exit_status)  # a normal exit would spend a second unloading libraries
