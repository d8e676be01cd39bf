"""Choose the label column once for all annotation tables of a data set."""

import re
from collections.abc import Sequence
from itertools import combinations

from scenebench.base.errors import (
    InputError,
    format_truncated_list,
    format_unknown_name,
    raise_if_errors,
)
from scenebench.data.readers import cells
from scenebench.data.readers.annotations.event_table import EVENT_HEADERS, EventTable
from scenebench.data.readers.sheets import normalize_header

# The headers in one group are synonyms, in order of preference.
LABEL_HEADER_GROUPS = [
    ["label", "labels", "event_label", "event_labels", "class", "class_name", "category", "event"],
    ["Annotation"],
    ["Species", "Common Name", "Species Code", "Scientific Name"],
]
GROUP_BY_HEADER = {
    normalize_header(header): group_index
    for group_index, group in enumerate(LABEL_HEADER_GROUPS)
    for header in group
}
ROLE_HEADERS = {normalize_header(name) for names in EVENT_HEADERS.values() for name in names}
# Normalised headers of Raven's bookkeeping columns, and of notes about an annotation.
METADATA_HEADER = re.compile(
    "view|(begin|end)(file|path|date|clocktime|datetime|hour).*|date|time|id|index|unfamiliar"
    "|.*(annotator|observer|analyst|reviewer|labell?er|author|initials|quality|certainty|rating)"
    "(s|id|name)?|.*(annotated|labell?ed|checked|reviewed|verified)(by)?"
    "|.*(note|comment|remark)s?|valid|snr|distance"
)
# Raven's measurements. Most end in a unit, but some, such as `Peak Time Relative`, have none.
MEASUREMENT_HEADER = re.compile(
    r"(?i).*\)|.*\b(time|freq|frequency|power|amp|amplitude|entropy|energy|pfc|dur|bw|samples?"
    r"|frames?|length|occupancy|leq|sel|snr)\b.*"
)
MEASUREMENT_VALUE = re.compile(r"-?(\d|NaN|Infinity|\u221e)")


def choose_label_columns(tables: Sequence[EventTable], configured: str | None) -> dict[str, str]:
    """Return the label headers (normalised -> as written); {} if no table has labels.

    There is more than one only for tables of different formats, with no label header in common.
    """
    tables = [table for table in tables if table.header]
    headers: dict[str, str] = {}
    for table in tables:
        for key, index in table.column_indices.items():
            headers.setdefault(key, table.header[index])
    if configured:
        keys = [_validate_configured_header(tables, headers, configured)]
    else:
        values = {key: _collect_values(tables, key) for key in headers}
        keys = _choose_standard_headers(tables, headers, values)
        keys = keys or _choose_custom_header(tables, headers, values)
    for key in keys:
        _reject_repeated_header(tables, key)
    return {key: headers[key] for key in keys}


def assign_label_column(table: EventTable, label_headers: dict[str, str]) -> EventTable:
    """Give the chosen column the role `label`, or `labels` if its cells are lists."""
    for key in label_headers:
        if key in table.column_indices:
            role = "labels" if key.endswith("labels") else "label"
            return table.assign_role(role, table.column_indices[key])
    return table


def _collect_values(tables: list[EventTable], key: str) -> set[str]:
    """Return the non-empty cells under the header `key`, across all tables."""
    return {
        value
        for table in tables
        if key in table.column_indices
        for value in table.get_values(table.column_indices[key])
    } - {""}


def _validate_configured_header(
    tables: list[EventTable], headers: dict[str, str], configured: str
) -> str:
    key = normalize_header(configured)
    if key not in headers:
        description = format_unknown_name("column", configured, headers.values())
        raise InputError(f"columns.label: the annotations have an {description}")
    raise_if_errors(
        f"columns.label: these annotation tables have no column {configured!r}:",
        [str(table.path) for table in tables if table.rows and key not in table.column_indices],
        "Use the same header in every table.",
    )
    if any(table.rows for table in tables) and not _collect_values(tables, key):
        raise InputError(f"columns.label: the column {configured!r} is empty in every table.")
    return key


def _choose_standard_headers(
    tables: list[EventTable], headers: dict[str, str], values: dict[str, set[str]]
) -> list[str]:
    tables_by_key = {
        key: {table for table in tables if key in table.column_indices}
        for key in GROUP_BY_HEADER
        if values.get(key)
    }
    for first, second in combinations(tables_by_key, 2):
        if GROUP_BY_HEADER[first] != GROUP_BY_HEADER[second] and any(
            table.get_values(table.column_indices[first])
            != table.get_values(table.column_indices[second])
            for table in tables_by_key[first] & tables_by_key[second]
        ):
            raise _build_ambiguity_error([headers[first], headers[second]])
    keys, covered_tables = [], set[EventTable]()
    for key in sorted(tables_by_key, key=lambda key: -len(tables_by_key[key])):
        if covered_tables.isdisjoint(tables_by_key[key]):
            keys.append(key)
            covered_tables |= tables_by_key[key]
    return keys


def _choose_custom_header(
    tables: list[EventTable], headers: dict[str, str], values: dict[str, set[str]]
) -> list[str]:
    """Accept a non-standard column only if it is the sole candidate, and contains text."""
    role_keys = {
        normalize_header(table.header[index]) for table in tables for index in table.roles.values()
    }
    keys = [
        key
        for key, header in headers.items()
        if values[key]
        and key not in ROLE_HEADERS | role_keys
        and not METADATA_HEADER.fullmatch(key)
        and not _is_measurement(header, values[key])
    ]
    if not keys:
        return []
    # Raven adds `Annotation` to every table, but another empty label column was meant to be filled.
    empty_keys = [key for key in headers if key in GROUP_BY_HEADER and key != "annotation"]
    if keys[1:] or empty_keys:
        raise _build_ambiguity_error([headers[key] for key in keys + empty_keys])
    if all(map(cells.NUMBER.fullmatch, values[keys[0]])):
        raise InputError(
            f"The annotations' column {headers[keys[0]]!r} contains integers, which could be"
            f" classes or a measurement. Set columns: {{label: {headers[keys[0]]}}}, or"
            " remove the column."
        )
    return keys


def _is_measurement(header: str, values: set[str]) -> bool:
    """Whether the column is numeric, with fractions or with the header of a Raven measurement."""
    if MEASUREMENT_HEADER.fullmatch(header):
        return any(MEASUREMENT_VALUE.match(value) for value in values)
    is_integer = all(cells.normalize_identifier(value).lstrip("-").isdigit() for value in values)
    return not is_integer and all(map(cells.NUMBER.fullmatch, values))


def _reject_repeated_header(tables: list[EventTable], key: str) -> None:
    for table in tables:
        indices = [i for i, header in enumerate(table.header) if normalize_header(header) == key]
        if len({tuple(table.get_values(index)) for index in indices}) > 1:
            header = table.header[indices[0]]
            raise InputError(f"{table.path} has several columns named {header!r}. Keep one.")


def _build_ambiguity_error(headers: list[str]) -> InputError:
    return InputError(
        f"The annotations' columns {format_truncated_list(map(repr, headers))} could each be the"
        f" label. Name one in the config: columns: {{label: {headers[0]}}}."
    )
