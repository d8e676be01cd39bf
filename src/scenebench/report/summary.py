"""A study's summary: the number to quote, the recommended system, and advice."""

import math
import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

from scenebench.report.context import ReportContext
from scenebench.report.formatting import (
    capitalise_first,
    format_estimate,
    format_with_unit,
    join_names,
)
from scenebench.scoring.selection import Estimate

GROUPING_KINDS = "recording column", "inferred recordings"  # of audit findings
TIE_TOLERANCE = 0.01  # one percentage point, or that fraction of the metric's magnitude
SECONDS_PER_MULTIPLY_ADD, DEFAULT_MULTIPLY_ADDS = 1e-10, 10**6


class Advice(NamedTuple):
    topic: str
    text: str
    command: str = ""
    is_essential: bool = True  # whether the console prints it even past its line limit


class Recommendation(NamedTuple):
    system: str
    estimate: Estimate  # the headline score
    is_quotable: bool  # False if it is at chance, or explained by a shortcut


class Summary(NamedTuple):
    headline: str
    is_warning: bool
    advice: tuple[Advice, ...] = ()  # by descending importance


def recommend_system(context: ReportContext) -> Recommendation | None:
    """Choose the cheapest system that ties with the best and that no other clearly beats.

    The headline score is the best score corrected over all systems, or the chosen system's if that
    is worse. Return None if every system failed.
    """
    if not context.ranking:
        return None
    metric = context.metric
    signed_scores = {
        name: metric.sign * system.estimates[metric.name].value / metric.scale / metric.magnitude
        for name, system in context.systems.items()
    }
    beaten = {pair.second for pair in context.scores.comparisons if pair.is_significant}
    min_score = max(signed_scores.values()) - TIE_TOLERANCE - 1e-9
    tied = [
        name for name, score in signed_scores.items() if name not in beaten and score >= min_score
    ]
    system = min(tied, key=lambda name: _estimate_prediction_seconds(context, name))
    estimate = min(
        context.systems[system].estimates[metric.name],
        context.scores.overall[metric.name],
        key=lambda estimate: metric.sign * estimate.value,
    )
    is_quotable = not (_is_at_chance(context) or _is_explained_by_shortcut(context, system))
    return Recommendation(system, estimate, is_quotable)


def build_summary(
    context: ReportContext,
    recommendation: Recommendation | None,
    saved_systems: Collection[str],
    section_advice: Sequence[Advice],
) -> Summary:
    if not recommendation:
        return Summary("Every system failed, so there is no score.", True)
    metric, system = context.metric, recommendation.system
    score = format_estimate(recommendation.estimate, metric)
    chance = format_with_unit(context.chance, metric)
    if _is_at_chance(context):
        headline = (
            f"No system clearly beats chance: {metric.title} is {score} at best, and ignoring the"
            f" audio gives {chance}."
        )
        remedy = (
            "Do not rely on these systems yet. Listen to some clips to check their labels, add"
            " more recordings, or try other features and models."
        )
        return Summary(headline, True, (Advice("What to do", remedy), *_describe_grouping(context)))
    advice = [
        *(item for item in section_advice if item.is_essential),
        *_describe_system_choice(context, system),
        *_describe_predict_command(context, system, saved_systems),
        *_describe_evaluation(context, system),
        *_describe_grouping(context),
        *(item for item in section_advice if not item.is_essential),
    ]
    if _is_explained_by_shortcut(context, system):
        headline = (
            f"A shortcut explains most of the score: {metric.title} is {score}, but the files'"
            " format, length and padding alone give a balanced accuracy of"
            f" {context.audit.shortcut_score:.1f} %."
        )
        remedy = (
            "Unless that cue belongs to the sound, save and cut the files of all classes alike,"
            " and run again before you quote a score."
        )
        return Summary(headline, True, (Advice("What to do", remedy), *advice))
    headline = f"{capitalise_first(metric.title)} is {score}, where chance is {chance}."
    return Summary(headline, False, (_describe_headline_score(context), *advice))


def _estimate_prediction_seconds(context: ReportContext, system: str) -> float:
    """Per clip. An estimate, unlike a measured time, gives the same choice in every run."""
    members = [context.system_configs[name] for name in context.system_configs[system].weights]
    if not all(member.candidates for member in members):
        return math.inf  # imported predictions have no model
    features = {
        repr(candidate.feature): candidate.feature
        for member in members
        for index in context.systems[member.name].selected_indices
        for candidate in member.trainings[index]
    }
    clip_seconds, sample_rate = context.audit.clips.seconds.mean(), context.dataset_info.rate
    extraction_seconds = sum(
        feature.estimate_cost(clip_seconds, sample_rate).seconds for feature in features.values()
    )
    footprints = [context.systems[member.name].footprint for member in members]
    multiply_adds = sum(
        footprint.multiply_adds or footprint.parameters or DEFAULT_MULTIPLY_ADDS
        for footprint in footprints
    )
    return extraction_seconds + SECONDS_PER_MULTIPLY_ADD * multiply_adds


def _is_at_chance(context: ReportContext) -> bool:
    return not context.scores.beats_chance and context.scores.group_count > 1


def _is_explained_by_shortcut(context: ReportContext, system: str) -> bool:
    """Return whether the shortcut achieves over half of the system's gain over chance."""
    if (shortcut_score := context.audit.shortcut_score) is None:
        return False
    score = context.systems[system].estimates["balanced_accuracy"].value
    return shortcut_score > (context.scores.chance["balanced_accuracy"] + score) / 2


def _describe_headline_score(context: ReportContext) -> Advice:
    sentences = [
        "Quote this number, with its caveats." if context.caveats else "Quote this number."
    ]
    if context.candidate_count > 1:
        sentences.append("It is corrected for the selection bias of picking the best of several.")
    if context.audit.grouping_margin and context.scores.group_count > 1:
        sentences.append("Its interval allows for recordings that the audit cannot detect.")
    return Advice("The score", " ".join(sentences))


def _describe_system_choice(context: ReportContext, system: str) -> list[Advice]:
    pairs = [pair for pair in context.scores.comparisons if system in (pair.first, pair.second)]
    if not pairs:
        return []
    if system == (best := context.ranking[0]):
        text = f"Use {system}, which no other system beats."
    else:
        text = f"Use {system}, which scores about as well as {best} and costs less."
    tied = [
        pair.second if pair.first == system else pair.first
        for pair in pairs
        if not pair.is_significant
    ]
    if tied:
        text += f" It does not differ significantly from {join_names(tied)}."
    if beaten := [pair.second for pair in pairs if pair.is_significant]:
        text += f" It is clearly better than {join_names(beaten)}."
    return [Advice("The system", text)]


def _describe_predict_command(
    context: ReportContext, system: str, saved_systems: Collection[str]
) -> list[Advice]:
    if math.isinf(_estimate_prediction_seconds(context, system)):
        return []
    command = f"scenebench predict {shlex.quote(str(context.directory / 'models' / system))} AUDIO"
    if context.is_timed:
        command += " --format raven --output detections"
    text = f"To {'search' if context.is_timed else 'label'} a file or a directory"
    if system not in saved_systems:
        text += ", save the model by a run with `final: true`, and then"
    return [Advice("New audio", f"{text}:", command)]


def _describe_evaluation(context: ReportContext, system: str) -> list[Advice]:
    evaluation = context.scores.evaluations.get(system)
    if not (evaluation and evaluation.estimates):
        return []
    metric = context.evaluation_metric
    score = format_estimate(evaluation.estimates[metric.name], metric)
    if metric is not context.metric:
        score += f" in {metric.title}"
    text = f"On the evaluation set, {context.dataset_info.evaluated_on}, {system} scores {score}."
    return [Advice("Evaluation", text)]


def _describe_grouping(context: ReportContext) -> list[Advice]:
    """Name the column that defines the groups. Less certain groupings are caveats already."""
    return [
        Advice("Recordings", finding.message)
        for finding in context.audit.findings
        if finding.severity == "note" and finding.kind in GROUPING_KINDS
    ]
