"""Extract labels and recordings from file names, and propose regular expressions for them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import NamedTuple

from scenebench.data.readers.cells import normalize_text

SEPARATORS = "_. -"
MAX_FIELDS = 16
MIN_MEDIAN_CLASS_SIZE = 3
MIN_RECORDINGS_PER_CLASS = 3  # a field with fewer values is more likely a sex, device or version
COUNTER_START = re.compile(r"\(?0*[012]\)?|[aA]")
# Field values whose prefix states their meaning, such as `class3`, `take2` or `speakerA`.
LABEL_VALUE = re.compile(r"(?i)(class|label|cls|digit|species)\d+")
COUNTER_VALUE = re.compile(r"(?i)(take|t|rep|seg|segment|chunk|clip|part|slice|trial|fold|v)\d+")
RECORDING_VALUE = re.compile(r"(?i:site|speaker|spk|subject|patient|actor|rec|user)[A-Z\d]+")


def apply_pattern(pattern: str, filenames: Iterable[str]) -> list[str]:
    """Return the first group of `pattern` in each name, or '' where it does not match.

    A pattern that contains `/` is applied to the relative path, and any other to the base name.
    """
    search, uses_path = re.compile(normalize_text(pattern)).search, "/" in pattern
    names = (name if uses_path else name.rpartition("/")[2] for name in filenames)
    matches = (search(normalize_text(name)) for name in names)
    return [(match[1 if match.re.groups else 0] or "") if match else "" for match in matches]


@dataclass(frozen=True, eq=False)
class NameField:
    """A component that every file name has."""

    pattern: str
    values: list[str]  # one per file

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.values)

    def has_format(self, pattern: str | re.Pattern[str]) -> bool:
        return all(re.fullmatch(pattern, value) for value in self.counts)

    def is_determined_by(self, other: "NameField") -> bool:
        """Whether files with equal values of `other` almost always agree on this field."""
        conflict_count = len(set(zip(self.values, other.values, strict=True))) - len(other.counts)
        return conflict_count < 0.1 * (len(other.values) - len(other.counts))


class PatternProposal(NamedTuple):
    label: NameField | None
    recording: NameField | None
    alternative_labels: list[NameField]


def propose_patterns(filenames: list[str]) -> PatternProposal:
    """Guess which field of the file names is the class, and which is the recording."""
    fields = _split_into_fields(filenames)
    counter = _find_counter(fields)
    fields = [f for f in fields if len(f.counts) > 1 and not f.has_format(COUNTER_VALUE)]
    id_fields = [field for field in fields if field is not counter and _is_id(field)]
    fold_fields = [field for field in fields if _is_fold(field, id_fields)]
    categorical = [
        variant
        for field in fields
        for variant in (_strip_number_suffix(field, filenames), field)
        if variant
        and len(variant.counts) > 1
        and median(variant.counts.values()) >= MIN_MEDIAN_CLASS_SIZE
    ]
    candidates = [f for f in categorical if f not in (counter, *id_fields, *fold_fields)]
    text_candidates = [field for field in candidates if not field.has_format(r"\d+|.")]
    if text_candidates and fields[0] in id_fields:
        # Names that start with a source ID usually end with the class.
        candidates = text_candidates[::-1]
    label = min(candidates, key=_rank_as_label, default=None)
    group_fields = [
        field
        for field in fields
        if field not in (label, counter, *fold_fields) and _can_be_recording(field, label)
    ]
    # The coarsest ID leaks least: a site rather than a take at that site.
    recording = min(
        group_fields, key=lambda f: len(f.counts) if f in id_fields else math.inf, default=None
    )
    return PatternProposal(label, recording, [f for f in categorical if f not in (label, counter)])


def _split_into_fields(filenames: list[str]) -> list[NameField]:
    """Split the stems at separators. One variable-length field absorbs any surplus tokens."""
    stems = [normalize_text(name.rpartition("/")[2].rpartition(".")[0]) for name in filenames]
    separators = "".join(s for s in SEPARATORS if any(s in stem for stem in stems)) or "_"
    separator, token = f"[{separators}]+", f"[^{separators}]+"
    tokenized = [re.findall(token, stem) for stem in stems]
    field_count = min(MAX_FIELDS, *map(len, tokenized))
    if any(re.search(f"^{separator}|{separator}$", stem) for stem in stems) or not field_count:
        return []
    if len(separators) == 1 and not any(separators * 2 in stem for stem in stems):
        separator = separators.replace(".", r"\.")

    def count_vocabulary(variable_index: int) -> int:
        """Count distinct tokens and token types per field; the right alignment has the fewest."""
        pairs = {
            (min(index, max(variable_index, index - len(tokens) + field_count)), value)
            for tokens in tokenized[:: len(tokenized) // 2000 + 1]
            for index, value in enumerate(tokens)
        }
        return len(pairs) + len({(field, value.isdigit()) for field, value in pairs})

    if all(len(tokens) == field_count for tokens in tokenized):
        variable_index = field_count
    else:
        variable_index = min(range(field_count), key=count_vocabulary)

    def build_pattern(index: int) -> str:
        prefix = "^" + _repeat_pattern(token + separator, min(index, variable_index))
        suffix = _repeat_pattern(separator + token, field_count - 1 - index) + r"\.\w+$"
        if index == variable_index:
            return f"{prefix}(.+?){suffix}"
        if index > variable_index or 0 < index == field_count - 1:
            return f"({token}){suffix}"
        return f"{prefix}({token}){separator if field_count > 1 else suffix}"

    patterns = map(build_pattern, range(field_count))
    return [NameField(pattern, apply_pattern(pattern, filenames)) for pattern in patterns]


def _repeat_pattern(pattern: str, count: int) -> str:
    return pattern * count if count < 2 else f"(?:{pattern}){{{count}}}"


def _strip_number_suffix(field: NameField, filenames: list[str]) -> NameField | None:
    """Return a field for the `dog` in `dog12`."""
    if not field.has_format(r"\D+\d+"):
        return None
    pattern = re.sub(r"\((\[\^[^]]+)\]\+\)", r"(\1]+?)\\d+", field.pattern)
    pattern = pattern.replace("(.+?)", r"(.+?)[_. -]*\d+")
    return NameField(pattern, apply_pattern(pattern, filenames))


def _find_counter(fields: list[NameField]) -> NameField | None:
    """Return the last sequential field that is required to make the names unique."""
    for field in reversed(fields):
        remainders = set(zip(*(f.values for f in fields if f is not field), strict=True))
        is_required = len(remainders) < 0.98 * len(field.values)
        is_sequential = field.has_format(r"\(?\d+\)?|[a-zA-Z]") and any(
            map(COUNTER_START.fullmatch, field.counts)
        )
        if is_required and (is_sequential or field.has_format(COUNTER_VALUE)):
            return field
    return None


def _is_id(field: NameField) -> bool:
    if field.has_format(LABEL_VALUE):
        return False
    is_long_number = field.has_format(r"\d+") and median(map(len, field.counts)) >= 3
    is_hash = field.has_format(r"[\da-fA-F]{4,}") and not field.has_format(r"\D+")
    is_code = is_hash or field.has_format(r"\D+\d+")
    is_rare = median(field.counts.values()) < MIN_MEDIAN_CLASS_SIZE
    return is_long_number or is_code or is_rare or field.has_format(RECORDING_VALUE)


def _is_fold(field: NameField, id_fields: list[NameField]) -> bool:
    """True for split names, and for the numbers 1 to 5 or 1 to 10 if an ID determines them."""
    if field.has_format(r"(?i)train|test|val|valid|dev|eval"):
        return True
    is_numbered = set(field.counts) in ({str(n + 1) for n in range(last)} for last in (5, 10))
    return is_numbered and any(map(field.is_determined_by, id_fields))


def _rank_as_label(field: NameField) -> int:
    """Return a rank that is lower for a field that is more likely the class."""
    if field.has_format(LABEL_VALUE):
        return 0
    is_class_index = field.has_format(r"\d") or "0" in field.counts
    return 1 if is_class_index or not field.has_format(r"\d+|.") else 2


def _can_be_recording(field: NameField, label: NameField | None) -> bool:
    values_by_class = defaultdict(set)
    for index, value in enumerate(field.values):
        values_by_class[label.values[index] if label else ""].add(value)
    counts = list(map(len, values_by_class.values()))
    return sum(counts) < len(field.values) and min(counts) >= MIN_RECORDINGS_PER_CLASS
