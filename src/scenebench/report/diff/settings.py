"""The differences between the settings in two `run.json` files."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from scenebench.base.errors import format_truncated_list

COMPARED_FACTS = ["Duration", "Sample rates", "Channels"]  # identical text in every results format


def list_setting_changes(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    changes = list(_iterate_differences(_get_study_settings(first), _get_study_settings(second)))
    before, after = (
        {system["name"]: system for system in run["systems"]} for run in (first, second)
    )
    for action, names in (("added", after.keys() - before), ("removed", before.keys() - after)):
        if names:
            changes.append(f"systems {action}: {format_truncated_list(sorted(names))}")
    systems = defaultdict(list)
    for name in (name for name in after if name in before):
        for change in _iterate_differences(
            _get_system_settings(before[name]), _get_system_settings(after[name])
        ):
            systems[change].append(name)
    return changes + [
        f"{format_truncated_list(names)}: {change}" for change, names in systems.items()
    ]


def _iterate_differences(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    """Skip settings that one side lacks, except `params`: they follow the model or version."""
    for name in before | after:
        is_comparable = (name in before and name in after) or name.startswith("params")
        if is_comparable and before.get(name) != after.get(name):
            yield f"{name}: {before.get(name, 'not set')} -> {after.get(name, 'not set')}"


def _get_study_settings(run: dict[str, Any]) -> dict[str, str]:
    data = run["data"]
    values = {
        "data set": data["name"],
        "rank_by": run["rank_by"],
        **{key: run.get(key) or "none" for key in ("min_recall", "min_precision", "aggregate_by")},
        **(run.get("event_scales") or {}),
        "seeds": run["seeds"],
        "class_weight": "balanced" if run["balanced"] else "none",
        "size": data["size"],
        "sample_rate": data["rate"],
        "channel": data.get("channel", "mix"),
    }
    values |= {name.lower(): fact for name, fact in data["facts"].items() if name in COMPARED_FACTS}
    return {name: str(value) for name, value in (values | run["scored_on"]["versions"]).items()}


def _get_system_settings(system: dict[str, Any]) -> dict[str, str]:
    """Return each setting's distinct values over the system's candidates."""
    pairs = [(name, system[name]) for name in ("model", "vote", "halving")]
    pairs += [
        ("members", f"{member} x {weight:g}".removesuffix(" x 1"))
        for member, weight in system["members"].items()
    ]
    for candidate in system["candidates"]:
        pairs += [
            ("features", candidate["feature"]["kind"]),
            *_flatten_settings(candidate["model"]["settings"], ""),
        ]
        pairs += _flatten_settings(candidate["feature"]["settings"], "features ")
    values = defaultdict(set)
    for name, value in pairs:
        values[name].add(f"{value:g}" if isinstance(value, float) else str(value))
    return {
        name: ", ".join(sorted(texts, key=lambda text: (len(text), text)))
        for name, texts in values.items()
    }


def _flatten_settings(settings: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{prefix}{name} ")
        else:
            yield prefix + name, value
