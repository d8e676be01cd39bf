"""Formatting of numbers, intervals and lists."""

from scenebench.data.event_scales import format_seconds
from scenebench.scoring.detection import Rate
from scenebench.scoring.selection import Estimate
from scenebench.targets.metrics.metric import Metric

MAX_NAME_LENGTH = 26
# Each completes "<metric title> is ...".
METRIC_DEFINITIONS = {
    "accuracy": "the percentage of clips that are classified correctly",
    "balanced_accuracy": (
        "the percentage of each class's clips that are classified correctly (recall), averaged"
        " over the classes so that a rare class counts as much as a common one"
    ),
    "macro_f1": "the harmonic mean of a class's precision and recall, averaged over the classes",
    "log_loss": "the mean negative log-probability of the true class: lower is better, 0 is best",
    "mae": "the mean absolute error, in the unit of the labels: lower is better",
    "rmse": "the root of the mean squared error, where large errors count more: lower is better",
    "pearson_r": "the correlation of predictions and labels, whatever their offset and scale",
    "ccc": "the concordance correlation, which is 1 only if the predictions equal the labels",
    "r2": "1 less the mean squared error over the labels' variance: the mean label scores 0",
    "map": (
        "the area under a class's precision-recall curve, averaged over the classes: 100 % if a"
        " threshold finds all of each class's clips with no false positive"
    ),
    "event_f1": "the harmonic mean of event precision and event recall",
    "event_precision": (
        "the percentage of detections that match an annotated event of their class, one to one and"
        " within the tolerance"
    ),
    "event_recall": "the percentage of annotated events that a detection matches in that way",
    "event_macro_f1": "each class's event F1, averaged over the classes",
    "segment_f1": "the harmonic mean of segment precision and segment recall",
    "segment_precision": "the percentage of the segments marked with a class that contain it",
    "segment_recall": "the percentage of the segments with a class that are marked with it",
    "segment_error_rate": (
        "the number of substitutions, deletions and insertions per annotated segment: lower is"
        " better, and marking nothing gives 1"
    ),
    "macro_auroc": (
        "how often a clip with a class is ranked above a clip without it, averaged over the classes"
    ),
}


def get_decimals(metric: Metric) -> int:
    return metric.decimals


def capitalise_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_heading(metric: Metric) -> str:
    title = capitalise_first(metric.title)
    return f"{title} (%)" if metric.is_percent else title


def join_names(names: list[str], conjunction: str = "and") -> str:
    """Return, for example, `a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def pluralise_noun(noun: str, count: int) -> str:
    if count == 1:
        return noun
    return f"{noun}es" if noun.endswith("s") else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {pluralise_noun(noun, count)}"


def format_number(value: float, metric: Metric) -> str:
    return f"{value:z.{get_decimals(metric)}f}"


def format_with_unit(value: float, metric: Metric) -> str:
    number = format_number(value, metric)
    return f"{number} %" if metric.is_percent else number


def format_estimate(estimate: Estimate, metric: Metric) -> str:
    value = format_with_unit(estimate.value, metric)
    if estimate.low is None or estimate.high is None:
        return f"{value} (one recording gives no interval)"
    low, high = (format_number(bound, metric) for bound in (estimate.low, estimate.high))
    return f"{value} (95 % interval {low} to {high})"


def format_rate(rate: Rate, unit: str = "") -> str:
    interval = "" if rate.low is None else f" ({rate.low:,.1f} to {rate.high:,.1f})"
    return f"{rate.value:,.1f}{unit}{interval}"


def format_duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:,.1f} hours"
    if seconds >= 120:
        return f"{seconds / 60:.3g} minutes"
    return format_seconds(seconds)


def truncate_name(name: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Replace the middle of a long name by an ellipsis."""
    if len(name) <= max_length:
        return name
    half = max_length // 2
    return f"{name[: half - 1]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"


def truncate_names(names: list[str]) -> list[str]:
    """Truncate long names, and number those that collide."""
    truncated = list(map(truncate_name, names))
    return [
        f"{name} ({truncated[: index + 1].count(name)})" if truncated.count(name) > 1 else name
        for index, name in enumerate(truncated)
    ]
