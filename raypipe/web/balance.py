"""Class-balanced resampling, as a plan of row numbers for one epoch."""

from collections.abc import Sequence

import numpy as np

from renderers.errors import InputError


def plan_epoch(labels: np.ndarray, *, count: int, strength: float, seed: Sequence[int]) -> np.ndarray:
    """`count` row numbers in random order. Rows with a negative label are never drawn.

    A class's share is proportional to size ** (1 - strength): 1 makes classes equally likely, and 0 is plain
    shuffling. A class fills its share with whole passes over its rows, then a random subset of them.
    """
    highest = int(labels.max()) if len(labels) else -1
    if highest < 0:
        raise InputError("No image has a label to train on. Check the labels, or keep more of them in cleaning.")
    rng = np.random.default_rng(list(seed))
    # Group 0 holds the unlabelled rows. On keys of up to 16 bits the stable sort is a radix sort, in linear time.
    groups = (labels.astype(np.min_scalar_type(highest + 1)) + 1) * (labels >= 0)
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])[1:]
    members = [rows for rows in members if len(rows)]
    shares = np.array([len(rows) for rows in members], np.float64) ** (1 - strength)

    plan = np.empty(count, np.int64)
    for rows, places in zip(members, np.split(plan, _boundaries(shares, count, rng)), strict=True):
        whole = len(places) - len(places) % len(rows)
        places[:whole].reshape(-1, len(rows))[:] = rows
        places[whole:] = rng.choice(rows, len(places) - whole, replace=False, shuffle=False)
    rng.shuffle(plan)
    return plan


def _boundaries(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Where each class but the last ends. One random offset rounds every quota up or down without bias."""
    totals = shares.cumsum()
    return np.floor(totals[:-1] * count / totals[-1] + rng.random()).astype(np.int64)
