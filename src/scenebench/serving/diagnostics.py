"""Warnings about a model or an audio file that do not stop a prediction."""

import warnings


class PredictionWarning(UserWarning):
    """The prediction was made, but the user should know of a problem with it."""


def emit_warning(message: str) -> None:
    warnings.warn(message, PredictionWarning, stacklevel=2)
