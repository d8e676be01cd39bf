"""Exceptions for invalid user input, and helpers that format their messages."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from scenebench.base.markers import unkeyed

MAX_LISTED_ERRORS = 12


class InputError(ValueError):
    """Invalid input. The message names the cause and the remedy, so no traceback is shown."""


class EncoderUnavailableError(InputError):
    """An encoder's files could not be obtained. Only the jobs that depend on it fail."""


@unkeyed
def raise_if_errors(heading: str, errors: Sequence[str], remedy: str = "") -> None:
    """Raise one InputError with examples of each category in `errors`, unless that is empty."""
    if errors:
        examples = _select_examples(errors)
        lines = [heading, *(f"  - {error}" for error in examples)]
        if len(errors) > len(examples):
            lines.append(f"  ... and {len(errors) - len(examples):,} more")
        raise InputError("\n".join([*lines, remedy]).rstrip())


@unkeyed
def _select_examples(errors: Sequence[str]) -> list[str]:
    """Select messages round-robin across categories, and return them in their original order.

    A message's category is its first five words, ignoring its location and any quoted values.
    """
    category_counts: Counter[tuple[str, ...]] = Counter()
    ranks = []
    for error in errors:
        words = re.sub(r"'.*?'|\(.*?\)", "", error.split(": ", 1)[-1]).split()
        category = tuple(word for word in words if word.isalpha())[:5]
        ranks.append(category_counts[category])
        category_counts[category] += 1
    count = min(max(MAX_LISTED_ERRORS, len(category_counts)), 2 * MAX_LISTED_ERRORS)
    selected = sorted(range(len(errors)), key=ranks.__getitem__)[:count]
    return [errors[index] for index in sorted(selected)]


@unkeyed
def format_unknown_name(category: str, value: object, valid_names: Iterable[str]) -> str:
    """Format a message that `value` is not in `valid_names`, suggesting the closest match."""
    names = sorted(valid_names)
    closest = difflib.get_close_matches(str(value).lower(), names, n=1, cutoff=0)
    hint = (
        f"; did you mean {closest[0]!r}? (valid: {format_truncated_list(names, 30)})"
        if closest
        else ""
    )
    return f"unknown {category} {value!r}{hint}"


@unkeyed
def format_truncated_list(items: Iterable[object], max_items: int = 5) -> str:
    """Join the first `max_items` items with commas, followed by the number omitted."""
    texts = [str(item) for item in items]
    suffix = f" and {len(texts) - max_items:,} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + suffix
