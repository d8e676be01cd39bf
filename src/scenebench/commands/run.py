"""`scenebench run`: Snakemake with the packaged Snakefile."""

import argparse
import gc
import io
import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path

from scenebench.base import machine
from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.config.file import read_config_file
from scenebench.pipeline.cache.paths import CACHE
from scenebench.pipeline.execute import environment, forkserver

# The rules of most runs, in order. Lightning is imported only once a job is known to need it.
COMMON_RULES = ("screen", "audit", "split", "extract", "train", "learning_curve", "score", "report")
INTERRUPTED_STATUS = 130
HELP = """\
usage: scenebench run [FILE ...] [--config KEY=VALUE ...] [OPTION ...]

Run the studies of config.yaml, skipping the work that is cached. With result files or cached
files as arguments, make only those.

what to run:
  --config KEY=VALUE ...   override the config, such as dataset=birds run=baselines final=true
  --configfile FILE ...    read these in place of config.yaml
  -n, --dry-run            list the pending jobs, and run none
  --summary                list every output file with its status
  --until RULE             stop after audit, extract, train or score
  -R RULE                  repeat a rule's jobs, and what depends on them
  -f FILE                  make one file again

where to run it:
  -c, --cores N            by default all of this machine's
  --profile slurm|cluster  submit the jobs to a cluster
  -d, --directory PATH     use this working directory

when something goes wrong:
  --verbose                show Snakemake's own output, which otherwise goes to .snakemake/log/
  --retries N              of a job that is killed; 2 by default
  --unlock                 remove the lock that a killed run left

Every other option goes to Snakemake too: `snakemake --help` lists them."""


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("scenebench run", add_help=False, allow_abbrev=False)
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--cores", "-c", "--jobs", "-j", "--executor", "-e", nargs="?", const="all")
    parser.add_argument("--profile")
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument("--configfile", "--configfiles", nargs="+", type=Path, default=[])
    no_jobs = "--dry-run", "--dryrun", "-n", "--unlock", "--summary", "--dag", "--rulegraph"
    parser.add_argument(*no_jobs, action="store_true")
    options, _ = parser.parse_known_args(arguments)
    if options.help:
        print(HELP)
        return 0
    for path in options.configfile:
        read_config_file(path)  # Snakemake would give worse messages, and run a template engine
    if not options.dry_run:
        validate_writable(options.directory / CACHE)
    if not (options.profile or options.dry_run or options.directory.parts):
        preload_rules(COMMON_RULES)
    command = ["scenebench", "run", *arguments]
    if not (options.cores or options.profile):
        arguments = ["--cores=all", *arguments]
    if options.profile and not Path(options.profile).exists():
        packaged_profile = WORKFLOW_ROOT / "profiles" / options.profile.removeprefix("profiles/")
        if packaged_profile.is_dir():
            arguments = _replace_profile(arguments, packaged_profile)
    exit_status = run_snakemake(arguments, command)
    gc.freeze()  # a collection at exit would only add waiting
    sys.exit(exit_status)


def validate_writable(directory: Path) -> None:
    """Raise OSError for a read-only or full disk, where Snakemake would print tracebacks."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=directory) as file:
        file.write(bytes(1 << 16))
        file.flush()


def preload_rules(rules: Sequence[str]) -> None:
    """Start the fork server's imports on a core that planning leaves idle."""
    if machine.count_cores() > 1:
        forkserver.start_forkserver(dict.fromkeys(rules, ()))


def run_snakemake(arguments: list[str], command: list[str]) -> int:
    """Return the exit status. `command` is what the user typed."""
    gc.set_threshold(50_000)  # imports create many objects and little garbage
    from snakemake import cli
    from snakemake.exceptions import print_exception
    from snakemake.logging import logger

    from scenebench.pipeline.execute.session import Session

    try:
        # It announces the default profile, and prints its whole usage with an error.
        with redirect_stderr(stderr := io.StringIO()):
            parser, options = cli.parse_args(
                [f"--snakefile={WORKFLOW_ROOT / 'Snakefile'}", *arguments]
            )
    except SystemExit as error:
        print(*stderr.getvalue().splitlines()[-1:], file=sys.stderr)
        return int(error.code or 0)
    os.environ[environment.COMMAND] = shlex.join(command)
    is_verbose = options.verbose or options.printshellcmds or options.logger
    if not (is_verbose or options.dryrun):
        os.environ[environment.QUIET] = "1"
        # The Snakefile installs the console's filter, but some records precede it.
        logger.addFilter(lambda record: bool(Session.current) or record.levelno >= logging.ERROR)
    try:
        is_successful = cli.args_to_api(options, parser)
    except Exception as error:
        print_exception(error)
        is_successful = False
    if (session := Session.current) and not (options.dryrun or session.has_ended):
        if is_successful and session.console_filter.is_execution:
            session.report_success()  # with nothing to do, Snakemake calls no handler
        elif session.console_filter.has_started:
            session.report_failure()
    if session and session.is_interrupted:
        return INTERRUPTED_STATUS
    return 0 if is_successful else 1


def _replace_profile(arguments: list[str], profile: Path) -> list[str]:
    replaced, remaining = [], iter(arguments)
    for argument in remaining:
        if argument == "--profile":
            next(remaining)
        is_profile = argument.partition("=")[0] == "--profile"
        replaced.append(f"--profile={profile}" if is_profile else argument)
    return replaced
