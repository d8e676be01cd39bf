"""The manifest's `label` cell: a clip's labels, sorted and newline-separated, or '' for none."""

from collections.abc import Iterable, Sequence

import numpy as np


def join_labels(labels: Iterable[str]) -> str:
    return "\n".join(sorted(set(labels) - {""}))


def split_labels(cell: str) -> list[str]:
    return cell.split("\n") if cell else []


def collect_classes(cells: Iterable[str]) -> list[str]:
    return sorted({label for cell in set(cells) for label in split_labels(cell)})


def encode_multi_hot(cells: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """Return a (clips, classes) bool matrix. Labels that are not in `classes` are ignored."""
    unique_cells: dict[str, int] = {}
    inverse = [unique_cells.setdefault(cell, len(unique_cells)) for cell in cells]
    class_indices = {name: index for index, name in enumerate(classes)}
    matrix = np.zeros((len(unique_cells), len(classes)), bool)
    for cell, row in unique_cells.items():
        columns = [class_indices[label] for label in split_labels(cell) if label in class_indices]
        matrix[row, columns] = True
    return matrix[inverse]
