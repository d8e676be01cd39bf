"""Migrations from the stored formats of earlier releases.

Every string here is a stored name. None may follow a rename in the code.
"""

from typing import Any

JsonObject = dict[str, Any]


# Saved models


def upgrade_model_description(header: JsonObject) -> JsonObject:
    """Return the description in a saved model's header, converted to the current format."""
    version = header["format"]
    description = _upgrade_model_format_1(header) if version == 1 else header["description"]
    return _upgrade_model_format_2(description) if version <= 2 else description


def _upgrade_model_format_1(header: JsonObject) -> JsonObject:
    """Format 1 has a flat header and no checksum, and calls an import path `target`."""

    def upgrade_component(component: JsonObject) -> JsonObject:
        settings = dict(component["settings"])
        if "target" in settings:
            settings["import_path"] = settings.pop("target")
        return component | {"settings": settings}

    about = header["about"]
    return {
        "classes": header["classes"],
        "members": [
            {
                "front_end": {
                    "feature": upgrade_component(member["feature"]),
                    "rate": member["rate"],
                },
                "packed_under": member["front_end"],
                "model": upgrade_component(member["model"]),
                "target": "single",
                "weight": member["weight"],
            }
            for member in header["members"]
        ],
        "clip_seconds": header["longest"],
        "rule": header["rule"],
        "channel": "mix",
        "temperature": 1,
        "thresholds": None,
        "provenance": {
            "system": about["system"],
            "study": about["study"],
            "dataset": about["data"]["name"],
            "is_synthetic": about["data"]["synthetic"],
            "is_leaky": about["leaky_split"],
        },
    }


def _upgrade_model_format_2(description: JsonObject) -> JsonObject:
    """Format 3 adds `caveats`, and two settings of ONNX encoders."""
    members = []
    for member in description["members"]:
        feature = _pin_onnx_encoder_settings(member["front_end"]["feature"])
        members.append(member | {"front_end": member["front_end"] | {"feature": feature}})
    return description | {"members": members, "caveats": []}


def _pin_onnx_encoder_settings(feature: JsonObject) -> JsonObject:
    """Before format 3, ONNX encoders had no peak normalisation and always pooled the deviation."""
    kind, settings = feature["kind"], dict(feature["settings"])
    if kind == "joined":
        settings["sets"] = [_pin_onnx_encoder_settings(part) for part in settings["sets"]]
    elif kind == "embedding" and settings["model"].endswith(".onnx"):
        settings |= {"peak_level": None, "window_deviation": True}
    return feature | {"settings": settings}


# Results directories


def get_results_target(run: JsonObject) -> str:
    """Return the target's name. An older run.json lacks it, but its best scores imply it."""
    return run.get("target") or (
        "single" if "accuracy" in (run["best"] or ["accuracy"]) else "multiple"
    )
