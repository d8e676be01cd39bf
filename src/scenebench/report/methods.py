"""The methods paragraph, generated from the study's settings and results."""

from collections import defaultdict

import numpy as np

from scenebench.config.study import Candidate, System
from scenebench.data.events import MIN_OVERLAP_SECONDS
from scenebench.data.splits import TEST, UNUSED
from scenebench.features.precomputed import reads_audio
from scenebench.report.context import ReportContext
from scenebench.report.formatting import (
    format_count,
    format_estimate,
    format_with_unit,
    join_names,
    pluralise_noun,
)
from scenebench.report.sections.detections import describe_matching
from scenebench.report.summary import Recommendation

AXIS_TITLES = {
    "features": "the feature set",
    "components": "the number of Gaussians",
    "hidden": "the sizes of the hidden layers",
    "steps": "the number of training steps",
    "decay": "a decaying learning rate",
    "pools": "the pooling of each layer",
    "trees": "the number of trees",
    "max_epochs": "the number of epochs",
}
MAX_LISTED_VALUES = 8
LIBRARY_TITLES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "torch": "PyTorch"}


def describe_methods(context: ReportContext, recommendation: Recommendation | None) -> list[str]:
    """Return the methods paragraph, followed by a paragraph of caveats if there are any."""
    sentences = [
        *_describe_data(context),
        *_describe_excluded_clips(context),
        *_describe_features(context),
        *(_describe_system(context, system) for system in context.study.systems),
        *_describe_training(context),
        *_describe_scoring(context),
        *_describe_statistics(context),
        *_describe_result(context, recommendation),
        *_describe_software(context),
    ]
    paragraphs = [" ".join(sentences)]
    if context.caveats:
        paragraphs.append(" ".join(["Caveats:", *context.caveats]))
    return paragraphs


def _describe_data(context: ReportContext) -> list[str]:
    audit, clips, system_count = context.audit, context.audit.clips, len(context.study.systems)
    classes = context.target.describe_classes(format_count(len(context.classes), "class"))
    size = f"{format_count(len(clips), context.clip_noun)} {classes}"
    action = f"compared {system_count} systems" if system_count > 1 else "tested one system"
    sentences = [f"We {action} on the data set {context.dataset_name}, which has {size}."]
    if context.is_timed:
        files = format_count(clips.filename.nunique(), "annotated file")
        sentences.append(
            f"The windows were cut from {files}, and last {clips.seconds.median():.3g} s. A window"
            f" was given a call's class if they overlapped by {MIN_OVERLAP_SECONDS:g} s, or by"
            " half of either, and time without a call was background."
        )
    group_count = clips.recording.nunique()
    if audit.facts["Recordings"] == f"{group_count:,} named":
        groups = format_count(group_count, "recording")
        sentences.append(f"The {context.clip_noun}s come from {groups}.")
    else:
        sentences.append(f"We treated {audit.grouping} as one recording.")
    return [*sentences, f"For testing we used {audit.splitting}."]


def _describe_excluded_clips(context: ReportContext) -> list[str]:
    """Report the clips that a fold does not use, and those that the target subsamples."""
    splits, noun, sentences = context.splits, context.clip_noun, []
    roles = splits.roles[:-1]
    if unused_count := int((roles == UNUSED).any(axis=0).sum()):
        sentences.append(
            f"At least one fold used {format_count(unused_count, noun)} for neither training nor"
            " testing."
        )
    sentences += [
        f"Duplicates of test clips ({len(finding.clips):,}) were left out of training."
        for finding in context.audit.findings
        if finding.kind == "copy left out"
    ]
    if untested_count := int((roles != TEST).all(axis=0).sum()):
        sentences.append(f"No fold tested {untested_count:,} of the {noun}s.")
    if _list_candidates(context):
        masks = [
            context.target.select_training_rows(splits.labels[splits.get_training_indices(fold)], 0)
            for fold in range(len(splits.folds))
        ]
        if not (is_kept := np.concatenate(masks)).all():
            sentences.append(
                f"The {noun}s without a label were subsampled at random for training, which left"
                f" out {100 * (1 - is_kept.mean()):.3g} % of the training {noun}s."
            )
    return sentences


def _list_candidates(context: ReportContext) -> list[Candidate]:
    return [candidate for system in context.study.systems for candidate in system.candidates]


def _get_representative(context: ReportContext, system: System) -> Candidate:
    """Return the system's winner, or else its first candidate."""
    winner = context.get_winner(system.name)
    return winner.candidate if winner and winner.candidate else system.candidates[0]


def _describe_features(context: ReportContext) -> list[str]:
    channel, sample_rate = context.dataset_info.channel, context.dataset_info.rate
    systems_by_feature, unstandardised, mixing = defaultdict(list), [], []
    for system in (system for system in context.study.systems if system.candidates):
        candidate = _get_representative(context, system)
        description = candidate.feature.describe(sample_rate)
        if reads_audio(candidate.feature):
            description += f", at {sample_rate:,} Hz"
            mixing = [
                "Audio was mixed to mono."
                if channel == "mix"
                else f"We used channel {channel} alone."
            ]
        systems_by_feature[description].append(system.name)
        if not candidate.model.standardises:
            unstandardised.append(system.name)
    if not systems_by_feature:
        return []
    return [
        *mixing,
        *(
            f"The {pluralise_noun('system', len(names))} {join_names(names)} read {feature}."
            for feature, names in systems_by_feature.items()
        ),
        "Features were standardised with the statistics of each fold's training clips"
        + (f", except for {join_names(unstandardised)}." if unstandardised else "."),
    ]


def _describe_system(context: ReportContext, system: System) -> str:
    subject = f"The system {system.name}"
    if system.members:
        rule = (
            "a vote" if system.rule == "vote" else f"the mean of the {context.target.output_name}"
        )
        text = f"{subject} was {rule} of {join_names(list(system.members))}"
        if len(set(weights := system.members.values())) > 1:
            text += f", weighted {join_names([f'{weight:g}' for weight in weights])}"
        return f"{text}."
    if not system.candidates:
        return f"The predictions of {system.name} were made by other software."
    model = _get_representative(context, system).model.describe_for_target(context.target.name)
    if len(system.candidates) == 1:
        return f"{subject} was {model}."
    grid = f"{len(system.candidates)} candidates{_describe_grid(system.candidates)}"
    if system.halving:
        return (
            f"{subject} was chosen within each fold, by successive halving on validation loss, from"
            f" {grid}. The first of them was {model}."
        )
    selection = f"a vote of the best {system.vote}" if system.vote > 1 else "the best"
    rank = "best" if context.get_winner(system.name) else "first"
    return f"{subject} was {selection} of {grid}. The {rank} was {model}."


def _describe_grid(candidates: list[Candidate]) -> str:
    values_by_axis: dict[str, list[str]] = defaultdict(list)
    for candidate in candidates:
        for axis, value in candidate.axes.items():
            if value not in values_by_axis[axis]:
                values_by_axis[axis].append(value)
    phrases = [
        _describe_axis(axis, values) for axis, values in values_by_axis.items() if len(values) > 1
    ]
    return f", which differed in {join_names(phrases)}" if phrases else ""


def _describe_axis(axis: str, values: list[str]) -> str:
    title = AXIS_TITLES.get(axis, f"the {axis.replace('_', ' ')}" if len(axis) > 1 else axis)
    if set(values) == {"True", "False"}:
        return f"whether they used {title.removeprefix('the ')}"
    if len(values) > MAX_LISTED_VALUES:
        return f"{title} ({len(values)} values)"
    if all(map(str.isdigit, values)):
        values = sorted(values, key=int)
    if axis == "hidden":
        values = list(map(_format_layer_sizes, values))
    return f"{title} ({join_names(values, 'or')})"


def _format_layer_sizes(value: str) -> str:
    """Abbreviate `500-500-500` to `3 x 500`."""
    first, *others = value.split("-")
    return f"{1 + len(others)} x {first}" if set(others) == {first} else value


def _describe_training(context: ReportContext) -> list[str]:
    if not _list_candidates(context):
        return []
    seeds = list(map(str, context.study.seeds))
    text = f"Training used the random {pluralise_noun('seed', len(seeds))} {join_names(seeds)}"
    if context.study.class_weight == "balanced":
        text += ", and gave every class the same weight"
    validated = [
        name
        for name, candidates in context.scores.candidates.items()
        if context.system_configs[name].halving
        or any(
            history and "validation_loss" in history[0]
            for candidate in candidates
            for history in candidate.histories
        )
    ]
    if not validated:
        return [f"{text}."]
    return [
        f"{text}.",
        f"For {join_names(validated)}, about a tenth of the training recordings were held out for"
        " validation.",
    ]


def _describe_scoring(context: ReportContext) -> list[str]:
    scored = "audio" if context.metric.needs_events else f"{context.clip_noun}s"
    sentences = [f"We report {context.metric.title}, pooled over all test {scored}."]
    if len(context.truth.policy.requirements) < len(context.classes):
        sentences += context.target.scoring_method
    sentences += _describe_operating_point(context)
    if column := context.study.aggregate_by:
        sentences.append(f"We also scored one prediction per {column}.")
        sentences.append(context.target.pooling_method.format(subject=column))
    if context.is_timed:
        sentences.append(
            "Event-based and segment-based metrics follow sed_eval (Mesaros, Heittola and Virtanen,"
            f" 2016). {describe_matching(context)}"
        )
    return sentences


def _describe_operating_point(context: ReportContext) -> list[str]:
    names_by_requirement = defaultdict(list)
    for index, requirement in context.truth.policy.requirements.items():
        names_by_requirement[requirement].append(context.classes[index])
    return [
        f"For {'every class' if len(names) == len(context.classes) else join_names(names)}, the"
        f" threshold was selected for a {rate} of at least {100 * minimum:g} %, on recordings other"
        " than those that it was scored on."
        for (rate, minimum), names in names_by_requirement.items()
    ]


def _describe_statistics(context: ReportContext) -> list[str]:
    if context.scores.group_count == 1:
        return [f"All test {context.clip_noun}s come from one recording, so no interval is given."]
    sentences = [
        "The 95 % intervals come from a cluster-robust variance over recordings, with Student's t"
        f"{context.metric.interval_method}."
    ]
    if margin := context.audit.grouping_margin:
        sentences.append(
            f"To allow for undetected recordings, they were widened by a margin of"
            f" {100 * margin:.0f} %, the loss of a probe classifier when clusters of similar"
            " clips are held out."
        )
    if context.candidate_count > 1:
        sentences.append(
            "Wherever the best of several was picked, its score was corrected by bootstrap"
            " bias-corrected cross-validation (Tsamardinos, Greasidou and Borboudakis, 2018)."
        )
    if pair_count := len(context.scores.comparisons):
        correction = f", with Bonferroni's correction for {pair_count} comparisons"
        sentences.append(
            f"Systems were compared by paired intervals{correction if pair_count > 1 else ''}."
        )
    return sentences


def _describe_result(context: ReportContext, recommendation: Recommendation | None) -> list[str]:
    if not recommendation:
        return []
    metric, system = context.metric, recommendation.system
    result = (
        f"{metric.title} was {format_estimate(recommendation.estimate, metric)}, where chance is"
        f" {format_with_unit(context.chance, metric)}."
    )
    if len(context.ranking) > 1:
        return [f"We chose {system}. Allowing for the choice between systems, {result}"]
    return [f"For {system}, {result}"]


def _describe_software(context: ReportContext) -> list[str]:
    libraries = {"scenebench", "python", "numpy", "scipy"}
    for candidate in _list_candidates(context):
        libraries.update(candidate.model.libraries)
        libraries.update(*(part.libraries for part in candidate.feature.parts))
    versions = dict.fromkeys(
        f"{LIBRARY_TITLES.get(name, name)} {version}"
        for hardware in context.scores.hardware
        for name, version in hardware.machine.versions.items()
        if name in libraries
    )
    return [f"We used {join_names(list(versions))}."] if versions else []
