# Finds the package, and turns the config into a plan: every job with its key and its paths.

import os
import shlex
import shutil
import sys
from pathlib import Path

ROOT = Path(str(workflow.current_basedir)).parents[1]
if (ROOT / "src" / "scenebench").is_dir():
    # A clone runs its own package, whichever one is installed.
    sys.path.insert(0, str(ROOT / "src"))
    python_path = os.pathsep.join(filter(None, [sys.path[0], os.getenv("PYTHONPATH")]))
    os.environ.update(PYTHONPATH=python_path)  # for the fork server

try:
    from scenebench.base import machine, paths
except ModuleNotFoundError:
    sys.exit("scenebench is not installed here. Run `make`, then `source .venv/bin/activate`.")

from scenebench.pipeline.execute import environment

# Snakemake reads the Snakefile again on cluster nodes. There, jobs come from their saved specs.
PLAN = SESSION = None
if workflow.is_main_process:
    from scenebench.base.errors import InputError
    from scenebench.config.file import merge_config_files
    from scenebench.pipeline.execute.session import Session, write_outcome
    from scenebench.pipeline.plan.workflow_plan import AuditPlan, WorkflowPlan

    try:
        plan_type = AuditPlan if environment.AUDIT_ONLY in os.environ else WorkflowPlan
        PLAN = plan_type(merge_config_files(workflow.overwrite_configfiles, config))
    except (InputError, OSError) as error:
        write_outcome(error=str(error))
        sys.exit(f"scenebench: {error}")
    if environment.COMMAND in os.environ:
        command = shlex.split(os.environ[environment.COMMAND])
    else:
        command = ["snakemake" if shutil.which("snakemake") else sys.argv[0], *sys.argv[1:]]
    SESSION = Session(PLAN, command)
