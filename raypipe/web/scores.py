"""Top-1 and top-5 accuracy, and the WebVision challenge's submission file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from renderers.errors import InputError
from renderers.storage import atomic_write


def top_classes(probabilities: np.ndarray, k: int = 5) -> np.ndarray:
    """(rows, classes) to (rows, min(k, classes)) class numbers, best first. Ties go to the lower number."""
    rows, classes = probabilities.shape
    top = np.empty((rows, min(k, classes)), np.int64)
    for first in range(0, rows, 1024):
        left = probabilities[first : first + 1024].astype(np.promote_types(probabilities.dtype, np.float32))
        for place in top[first : first + 1024].T:
            place[:] = left.argmax(axis=1)
            left[np.arange(len(left)), place] = -np.inf
    return top


def score_classes(classes: Sequence[str], labels: np.ndarray, top: np.ndarray) -> dict[str, Any]:
    """Accuracies from 0 to 1: over all rows, per class that occurs, and their mean (WebVision 2.0's score)."""
    if not len(labels):
        raise InputError("There are no images to score.")
    outside = labels[(labels < 0) | (labels >= len(classes))]
    if len(outside):
        raise InputError(f"Label {outside[0]} cannot be scored: the classes are numbered 0 to {len(classes) - 1}.")
    hits = {f"top{k}": (top[:, :k] == labels[:, None]).any(axis=1) for k in (1, 5)}
    present, groups, counts = np.unique(labels, return_inverse=True, return_counts=True)
    accuracies = {key: np.bincount(groups, weights=hit) / counts for key, hit in hits.items()}
    return {
        **{key: float(hit.mean()) for key, hit in hits.items()},
        "class_mean": {key: float(values.mean()) for key, values in accuracies.items()},
        "count": len(labels),
        "per_class": {
            classes[label]: {"count": int(counts[i]), **{key: float(values[i]) for key, values in accuracies.items()}}
            for i, label in enumerate(present)
        },
    }


def check_submission(path: Path, names: Iterable[str]) -> None:
    """Refuse what `write_submission` would, before any time goes into predictions."""
    if path.exists():
        raise InputError(f"{path}: already exists. Remove it, or name another file for the submission.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"{path}: cannot be written, because {folder} is not a folder.")
    seen: dict[str, str] = {}
    for name in names:
        bare = _bare(name)
        if bare.split() != [bare]:
            raise InputError(f"{name!r}: a submission needs file names without whitespace. Rename the file.")
        if bare in seen:
            raise InputError(
                f"{seen[bare]} and {name} would both be {bare} in the submission, which holds bare file names. "
                "Rename one, or leave it out."
            )
        seen[bare] = name


def write_submission(path: Path, names: Iterable[str], top: np.ndarray) -> None:
    """A line per image: its file name without folders, then its class numbers, best first."""
    names = list(names)
    check_submission(path, names)
    lines = [" ".join(map(str, [_bare(name), *row])) + "\n" for name, row in zip(names, top.tolist(), strict=True)]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as partial:
            partial.write_bytes("".join(lines).encode(errors="surrogateescape"))
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Name another file.") from error


def _bare(name: str) -> str:
    return name.rpartition("/")[2]
