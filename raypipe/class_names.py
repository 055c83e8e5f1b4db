"""Matching users' class names to a model's."""

from collections.abc import Sequence

import numpy as np


def class_indices(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Each name's place in `known`, or -1. Letter case counts only among known names that it alone parts."""
    exact = {name: index for index, name in enumerate(known)}
    folded: dict[str, int] = {}
    for name, index in exact.items():
        folded[name.casefold()] = -1 if name.casefold() in folded else index
    return np.array([exact.get(name, folded.get(name.casefold(), -1)) for name in names], np.int64)
