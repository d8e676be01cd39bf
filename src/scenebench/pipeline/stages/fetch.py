"""Generate the demo or download a named set, and write its manifest."""

import json
import logging
from pathlib import Path

from scenebench.base.files import hash_values
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.config.schema import Config
from scenebench.data import catalogue
from scenebench.data.catalogue import NAMED_SETS, Archive
from scenebench.pipeline.cache.paths import CACHE
from scenebench.pipeline.cache.source_hash import SourceHasher
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job, ResourceEstimate
from scenebench.pipeline.plan.planner import create_job
from scenebench.pipeline.stages.contract import Stage


class FetchParams(Settings):
    name: str
    archives: list[Archive]
    has_audio: bool
    shard_count: int
    clip_seconds: float | None
    is_evaluation: bool
    directory: str = ""
    mirror: str | None = None


def run_fetch(params: FetchParams, context: JobContext) -> None:
    from scenebench.data import manifest
    from scenebench.data.readers.options import ReadingOptions
    from scenebench.data.readers.validation import validate_clips
    from scenebench.pipeline.plan.audio_metadata import read_audio_metadata

    root = Path(params.directory, NAMED_SETS[params.name].directory)
    if params.name == "demo":
        from scenebench.data.demo import generate_demo

        rows = generate_demo(root)
    else:
        from scenebench.data.download import download_named_set
        from scenebench.data.readers.named import read_named_set

        # stderr is the user's terminal in this rule.
        logging.getLogger("scenebench.data").addHandler(logging.StreamHandler())
        download_named_set(params.name, params.archives, Path(params.directory), params.mirror)
        rows = read_named_set(params.name, root)
    clips = validate_clips(rows, params.name, ReadingOptions(), params.is_evaluation)
    files = read_audio_metadata(root, clips.filename, SourceHasher()) if params.has_audio else None
    clips = manifest.build_manifest(clips, files, params.clip_seconds)
    columns = manifest.to_column_lists(manifest.assign_shards(clips, params.shard_count))
    context.write_output(hash_values(columns), lambda path, _: path.write_text(json.dumps(columns)))


STAGE = Stage("fetch", FetchParams, run_fetch, ("{dataset}/{key}/manifest.json",))


@unkeyed
def plan_fetch(params: FetchParams, config: Config, hasher: SourceHasher) -> Job:
    entry, modules = NAMED_SETS[params.name], []
    sizes = (
        entry.clip_count,
        entry.class_count,
        entry.clip_seconds,
        entry.sample_rate,
        entry.test_clip_counts,
    )
    if params.name == "demo":
        from scenebench.data import demo

        directory = CACHE / "demo" / hash_values(sizes, hasher.hash_modules([demo.__name__]).key)
    else:
        from scenebench.data.readers import named

        directory = catalogue.get_download_directory(params.name, config.data_dir, config.checksums)
        modules = [f"{named.__name__}.{entry.layout}"]  # imported by name
    return create_job(
        hasher,
        STAGE,
        params.model_copy(update={"directory": str(directory), "mirror": config.mirror}),
        ResourceEstimate(5, 600),
        settings={"data": [params.model_dump(), sizes]},
        modules=modules,
        wildcards={"dataset": params.name},
    )
