"""Matching users' class names to a model's."""

import unicodedata
from collections.abc import Sequence

import numpy as np


def class_indices(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Each name's place in `known`, or -1. Letter case counts only among known names that it alone parts."""
    exact = {name: index for index, name in enumerate(known)}
    folded: dict[str, int] = {}
    for name, index in exact.items():
        folded[_fold(name)] = -1 if _fold(name) in folded else index
    return np.array([exact.get(name, folded.get(_fold(name), -1)) for name in names], np.int64)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores an accent apart from its letter
