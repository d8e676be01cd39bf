"""`scenebench audit`: the rule `audit_report` and its inputs, with no config file and no study."""

import os
import sys

from scenebench.commands.configured import parse_config_overrides
from scenebench.commands.run import preload_rules, run_snakemake, validate_writable
from scenebench.pipeline.cache.paths import CACHE
from scenebench.pipeline.execute import environment


def main(dataset: str, config: list[str]) -> int:
    validate_writable(CACHE)
    preload_rules(["screen", "audit", "audit_report"])
    from scenebench.pipeline.execute.driver import write_config
    from scenebench.pipeline.execute.session import Session

    config_path = write_config(parse_config_overrides(config) | {"dataset": dataset})
    os.environ[environment.AUDIT_ONLY] = "1"
    arguments = ["--cores=all", "--configfile", str(config_path)]
    if exit_status := run_snakemake(arguments, ["scenebench", *sys.argv[1:]]):
        return exit_status

    from scenebench.pipeline.plan.workflow_plan import AuditPlan

    assert Session.current and isinstance(Session.current.plan, AuditPlan)
    report = Session.current.plan.load_report()
    print(report)
    return int(report.stops_a_run)
