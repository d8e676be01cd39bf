"""Expanding the config's studies into systems and candidates."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import Field

from scenebench.base import limits
from scenebench.base.errors import InputError, format_unknown_name, raise_if_errors
from scenebench.base.files import hash_values
from scenebench.base.paths import STUDIES_DIRECTORY
from scenebench.base.settings import Positive, Settings, validate_settings
from scenebench.config.feature_resolver import FeatureResolver
from scenebench.config.file import merge_mappings, read_config_file
from scenebench.config.schema import Config, Names, StudyConfig, SystemConfig
from scenebench.config.study import Candidate, Paper, Study, System
from scenebench.data.readers.options import UserPath
from scenebench.features import FEATURE_KINDS
from scenebench.features.contract import Feature
from scenebench.models import resolve_model
from scenebench.targets.decisions.operating_point import OperatingPoint

DEFAULT_STUDIES = ["patiyal2016", "jallet2017"]
ENSEMBLE_MODELS = ("fusion", "vote")
LEADING_AXES = ("width", "pools", "depth")


class ImportParams(Settings):
    table: UserPath


class EnsembleParams(Settings):
    systems: Names = Field(min_length=2)
    weights: list[Positive] | None = None


def expand_studies(
    config: Config,
    named_set: str | None = None,
    pin_feature: Callable[[Feature], Feature] = lambda feature: feature,
) -> list[Study]:
    """Return the studies that `config` runs, or raise one error that lists all problems.

    `named_set` is the named set that the data set was recognised as, if any. `pin_feature` fixes
    the revision of a feature set's pretrained weights, or the shape of its precomputed arrays.
    """
    valid_names = [*config.studies, *(path.stem for path in STUDIES_DIRECTORY.glob("*.yaml"))]
    names = list(dict.fromkeys(config.run or config.studies or DEFAULT_STUDIES))
    errors = [
        f"run: {format_unknown_name('study', name, valid_names)}"
        for name in names
        if name not in valid_names
    ]
    raise_if_errors("The config is not valid:", errors)
    studies = [_expand_study(name, config, named_set, pin_feature, errors) for name in names]
    raise_if_errors("The config is not valid:", list(dict.fromkeys(errors)))
    return studies


def _expand_study(
    name: str,
    config: Config,
    named_set: str | None,
    pin_feature: Callable[[Feature], Feature],
    errors: list[str],
) -> Study:
    """Append the messages for invalid systems to `errors`."""
    shipped = {} if name in config.studies else read_config_file(STUDIES_DIRECTORY / f"{name}.yaml")
    paper, dataset = shipped.get("paper"), config.dataset
    paper = paper and paper | {"name": name}
    if dataset == "paper":
        if not paper:
            raise InputError(f"dataset: `paper` is for the papers' studies, and {name} is not one.")
        dataset = paper["dataset"]
    if shipped:
        is_paper_data = paper and paper["dataset"] == (named_set or dataset)
        section = "on_paper_data" if is_paper_data and config.size == "full" else config.size
        settings = merge_mappings(shipped["study"], shipped.get(section, {}))
        extension = "with_annotations" if config.annotations else "with_long_clips"
        settings = merge_mappings(settings, shipped.get(extension, {}))
        study = validate_settings(StudyConfig, settings, name)
    else:
        study = config.studies[name]
        if study.paper:
            paper = _read_paper_section(name, study, errors)
    study = study.model_copy(update={"rank_by": study.rank_by or config.rank_by})
    variants, systems = config.features | study.features, []
    if reserved := sorted(set(variants) & set(FEATURE_KINDS)):
        errors.append(f"features.{reserved[0]}: that is a built-in name; rename the variant")
    encoders = config.encoder or shipped.get("encoder", {}).get(config.size, ["ast"])
    resolver = FeatureResolver(
        variants, list(dict.fromkeys(encoders)), config.precision, pin_feature
    )
    for system_name, system in study.systems.items():
        key_path = f"studies.{name}.systems.{system_name}"
        try:
            features = {
                label: feature
                for feature_name in system.features
                for label, feature in resolver.resolve(feature_name, f"{key_path}.features").items()
            }
            systems.append(_expand_system(system_name, study, features, key_path))
        except InputError as error:
            heading, *items = str(error).splitlines()
            errors += [item.removeprefix("  - ") for item in items] or [heading]
    return Study(
        name=name,
        title=study.title or name,
        dataset=dataset,
        systems=systems,
        rank_by=str(study.rank_by),
        class_weight=config.class_weight,
        seeds=list(dict.fromkeys(study.seeds or config.seeds or [config.seed])),
        operating_point=OperatingPoint(
            min_recall=config.min_recall, min_precision=config.min_precision
        ),
        aggregate_by="recording"
        if config.aggregate_by and config.aggregate_by == config.columns.recording
        else config.aggregate_by,
        paper=Paper.model_validate(paper) if paper else None,
        is_reduced=config.size == "quick" and "quick" in shipped,
        long_clip_systems=list(shipped.get("with_long_clips", {}).get("systems", {})),
    )


def _read_paper_section(name: str, study: StudyConfig, errors: list[str]) -> dict[str, Any]:
    """A paper's tables find their rows by system name, and read the settings of its model."""
    shipped = read_config_file(STUDIES_DIRECTORY / f"{study.paper}.yaml")
    for system_name, system in shipped["study"]["systems"].items():
        if system_name in study.systems and study.systems[system_name].model != system["model"]:
            errors.append(
                f"studies.{name}.systems.{system_name}.model: the tables of {study.paper} need"
                f" {system['model']} under this name"
            )
    return shipped["paper"] | {"name": study.paper}


def _expand_system(
    name: str, study: StudyConfig, features: dict[str, Feature], key_path: str
) -> System:
    config = study.systems[name]
    system = System(name=name, model=config.model, vote=config.vote)
    if config.model in (*ENSEMBLE_MODELS, "imported"):
        allowed = {"model", "params", "vote"} if config.model == "imported" else {"model", "params"}
        if extra := sorted(config.model_fields_set - allowed):
            raise InputError(f"{key_path}: `model: {config.model}` takes no `{extra[0]}`")
    if config.model in ENSEMBLE_MODELS:
        members = _resolve_members(config, study, f"{key_path}.params")
        return system.model_copy(update={"members": members})
    if config.model == "imported":
        table = validate_settings(ImportParams, config.params, f"{key_path}.params").table
        if not Path(table).is_file():
            raise InputError(f"{key_path}.params.table: there is no file {table!r}")
        return system.model_copy(update={"table": table})
    if not features:
        raise InputError(f"{key_path}.features: name at least one feature set, such as [mfcc]")
    candidates = _expand_candidates(config, features, key_path)
    if config.vote > len(candidates):
        raise InputError(f"{key_path}.vote: {config.vote} voters, but {len(candidates)} candidates")
    is_fused = any(
        other.model == "fusion" and name in other.params.get("systems", [])
        for other in study.systems.values()
    )
    has_probabilities = all(candidate.model.gives_probabilities() for candidate in candidates)
    if not has_probabilities and (is_fused or study.rank_by in ("log_loss", "macro_auroc")):
        raise InputError(
            f"{key_path}: {config.model} has no predict_proba, which a fusion or"
            " `rank_by: log_loss` or `macro_auroc` needs"
        )
    is_halving = config.search == "halving"
    if is_halving and len({getattr(candidate.model, "loss", None) for candidate in candidates}) > 1:
        raise InputError(f"{key_path}.search: halving compares losses, so `loss` cannot vary")
    if is_halving and config.vote > 1:
        raise InputError(f"{key_path}.search: halving keeps one candidate, so it takes no `vote`")
    return system.model_copy(update={"candidates": candidates, "halving": is_halving})


def _resolve_members(config: SystemConfig, study: StudyConfig, key_path: str) -> dict[str, float]:
    """Return an ensemble's weights by system name."""
    params = validate_settings(EnsembleParams, config.params, key_path)
    eligible = [name for name, other in study.systems.items() if other.model not in ENSEMBLE_MODELS]
    for name in params.systems:
        if name not in eligible:
            raise InputError(
                f"{key_path}.systems:"
                f" {format_unknown_name('trained or imported system', name, eligible)}"
            )
        if config.model == "vote" and study.systems[name].vote > 1:
            raise InputError(
                f"{key_path}.systems: {name} is a vote itself, and would outvote the others"
            )
    weights = params.weights or [1.0] * len(params.systems)
    if not len(weights) == len(params.systems) == len(set(params.systems)):
        raise InputError(f"{key_path}: name each system once, with one weight for each or none")
    if params.weights and config.model == "vote":
        raise InputError(f"{key_path}.weights: votes are equal; `model: fusion` takes weights")
    return dict(zip(params.systems, weights, strict=True))


def _expand_candidates(
    config: SystemConfig, features: dict[str, Feature], key_path: str
) -> list[Candidate]:
    """Return the distinct combinations of feature set, point and grid values."""
    points = config.points or [{}]
    count = math.prod(map(len, [features, points, *config.grid.values()]))
    limits.enforce_limit(count, limits.MAX_JOBS, f"candidates in {key_path}", "Use a smaller grid.")
    if conflicts := sorted(config.grid.keys() & {*config.params, *itertools.chain(*points)}):
        raise InputError(f"{key_path}: `{conflicts[0]}` is a grid axis, so it cannot also be fixed")
    # A fixed axis order makes tie-breaking and cache keys independent of the config's key order.
    axis_order = *LEADING_AXES, *sorted(config.grid)
    grid = {axis: config.grid[axis] for axis in axis_order if axis in config.grid}
    candidates: dict[str, Candidate] = {}
    for (label, requested_feature), point, *values in itertools.product(
        features.items(), points, *grid.values()
    ):
        varied = point | dict(zip(grid, values, strict=True))
        model = resolve_model(config.model, config.params | varied, key_path)
        try:
            model, feature = model.adapt_to_feature(requested_feature)
            model = model.adapt_to_halving() if config.search == "halving" else model
            if feature.feature_dim:
                model.check_feature_dim(feature.feature_dim)
        except InputError as error:
            raise InputError(f"{key_path}, on {label}: {error}") from None
        resolved = model.model_dump() | getattr(model, "params", {})
        axes = {
            key: _format_value(value, varied[key])
            for key, value in resolved.items()
            if key in varied
        }
        description = " ".join(f"{key}={text}" for key, text in axes.items()) or config.model
        candidate = Candidate(
            name=f"{label} {description}",
            feature=feature,
            model=model,
            axes={"features": label} | axes,
        )
        candidates.setdefault(hash_values(feature.serialize(), model.serialize()), candidate)
    return list(candidates.values())


def _format_value(value: Any, configured: Any = None) -> str:
    """Format a resolved setting. A keyword in the config that resolved to a number is kept."""
    if isinstance(value, list):
        return "-".join(map(_format_value, value))
    if isinstance(value, float):
        is_keyword = isinstance(configured, str) and configured.isalpha()
        return configured if is_keyword else f"{value:.10g}"
    return str(value)
