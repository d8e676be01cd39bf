"""Install the result files that only some of a config's studies have, such as a paper's tables.

All jobs of a Snakemake rule have the same list of outputs. So `score` and `report` declare the
files that all studies share, and pass the others in a zip file to one of these rules per study.
A config with a single study needs none.
"""

import zipfile

from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job, ResourceEstimate
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.contract import Stage


class PublishParams(Settings):
    bundles: list[str]


def run_publish(params: PublishParams, context: JobContext) -> None:
    with context.stage_results() as staging:
        for path in params.bundles:
            with zipfile.ZipFile(path) as bundle:
                bundle.extractall(staging)


STAGE = Stage("publish", PublishParams, run_publish)


@unkeyed
def create_publish_job(planner: Planner, bundles: list[str], producers: list[Job]) -> Job:
    return planner.create_job(
        STAGE,
        PublishParams(bundles=bundles),
        ResourceEstimate(0.5, 100),
        settings={"study": [[job.key, job.deferred_files] for job in producers]},
        inputs={"bundles": bundles},
    )
