"""Held-out parts and folds that are stratified by label and never part the copies of an image."""

from collections.abc import Sequence

import numpy as np

from renderers.errors import InputError


def assign_parts(
    labels: np.ndarray, fingerprints: np.ndarray, *, held_out: Sequence[int], folds: int, seed: int
) -> np.ndarray:
    """(N,) int8: a training row's fold from 0, or -1 - i for a row of the part of about held_out[i] rows.

    Every class keeps a training row, so the parts come out smaller where classes are tiny.
    """
    if not 1 <= folds <= 127 or len(held_out) > 128 or min(held_out, default=0) < 0:
        raise InputError(f"{folds} folds and {list(held_out)} held-out rows: give 1 to 127 folds and counts from 0.")
    if not len(labels):
        return np.empty(0, np.int8)
    if sum(held_out) >= len(labels):
        raise InputError(f"{sum(held_out)} of {len(labels)} images cannot be held out. Hold out fewer, or give --val.")
    rng = np.random.default_rng([seed, *b"parts"])
    labels = labels - labels.min()
    labels = labels.astype(np.min_scalar_type(labels.max()))  # NumPy sorts 16-bit keys in linear time.
    group_of_row, group_labels = _shuffled_groups(labels, fingerprints, rng)
    class_sizes = np.bincount(labels)

    # A group that some class relies on for its training row counts as empty, and so is never held out.
    last_groups = np.full(len(class_sizes), -1, group_of_row.dtype)
    np.maximum.at(last_groups, labels, group_of_row)
    sizes = np.bincount(group_of_row)
    sizes[last_groups[class_sizes > 0]] = 0
    free = np.bincount(group_labels, sizes, len(class_sizes)).astype(np.int64)
    middles = sizes.cumsum() - (sizes + 1) // 2 - (free.cumsum() - free)[group_labels]  # in rows, within the class

    parts = np.zeros(len(sizes), np.int8)
    quotas = np.minimum(_share(class_sizes, sum(held_out), len(labels), rng), free)
    held = np.flatnonzero(sizes > 0)
    for part in reversed(range(len(held_out))):
        held = held[middles[held] < quotas[group_labels[held]]]
        parts[held] = -1 - part
        quotas = _share(quotas, sum(held_out[:part]), sum(held_out[: part + 1]), rng)
    training = parts == 0
    parts[training] = np.arange(np.count_nonzero(training)) % folds
    return parts[group_of_row]


def _shuffled_groups(
    labels: np.ndarray, fingerprints: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group of copies and each group's label. Groups are numbered by class, at random within it."""
    by_fingerprint = np.argsort(fingerprints)
    ordered = fingerprints[by_fingerprint]
    is_first = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    # Copies may disagree; the first row's label is as good as any, and does not depend on the sort.
    group_labels = labels[np.minimum.reduceat(by_fingerprint, np.flatnonzero(is_first))]
    order = rng.permutation(len(group_labels))
    order = order[np.argsort(group_labels[order], kind="stable")]
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order), dtype=np.int32)
    group_of_row = np.empty(len(labels), np.int32)
    group_of_row[by_fingerprint] = numbers[is_first.cumsum() - 1]
    return group_of_row, group_labels[order]


def _share(counts: np.ndarray, wanted: int, among: int, rng: np.random.Generator) -> np.ndarray:
    """counts * wanted / among, each rounded up or down so that the total is kept too."""
    among = max(among, 1)
    return np.diff((counts.cumsum() * wanted + rng.integers(among)) // among, prepend=0)
