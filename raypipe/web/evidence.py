"""What cleaning needs to know of each image's predicted probabilities, in 44 bytes however many classes there are."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from renderers.errors import InputError

TOP = 4
BLOCK_VALUES = 1 << 18  # a block and its scratch copies stay in the processor's cache

Evidence: TypeAlias = dict[str, np.ndarray]
"""Arrays with one row per image.

- `given_probability` (rows,): the probability of the image's given label.
- `given_rank` (rows,): how many other classes are at least as likely as the given label.
- `top_classes`, `top_probabilities` (rows, TOP): the likeliest classes, best first, the lower index first in a tie.
  With fewer than TOP classes, the spare places hold class 0 with probability 0.
- `entropy` (rows,): of the whole prediction, in nats.
"""


def summarise(probabilities: np.ndarray, given: np.ndarray) -> Evidence:
    """Reduce (rows, classes) probabilities and the (rows,) given labels to their evidence."""
    if probabilities.ndim != 2 or given.shape != probabilities.shape[:1]:
        raise ValueError(f"probabilities of shape {probabilities.shape} do not go with labels of shape {given.shape}")
    count, class_count = probabilities.shape
    check_labels(given, class_count)
    evidence = _blank(count)
    step = max(1, BLOCK_VALUES // max(class_count, 1))
    for start in range(0, count, step):
        span = slice(start, start + step)
        block = probabilities[span].astype(np.float32, order="C")
        rows = np.arange(len(block))
        own = block[rows, given[span]]
        evidence["given_probability"][span] = own
        evidence["given_rank"][span] = (block >= own[:, None]).sum(axis=1, dtype=np.int32) - 1
        logs = np.log(np.maximum(block, np.finfo(np.float32).tiny))
        evidence["entropy"][span] = -np.einsum("ij,ij->i", block, logs)
        # A few passes of argmax take a fraction of the time of one argpartition.
        for place in range(min(TOP, class_count)):
            best = block.argmax(axis=1)
            evidence["top_classes"][span, place] = best
            evidence["top_probabilities"][span, place] = block[rows, best]
            block[rows, best] = -1
    if not np.isfinite(evidence["entropy"]).all():
        raise InputError("Some predicted probabilities are not finite. If training diverged, lower the learning rate.")
    return evidence


def collect(count: int, chunks: Iterable[tuple[np.ndarray, Evidence]]) -> Evidence:
    """Join (row numbers, evidence) chunks, in any order, that cover each of `count` rows exactly once."""
    evidence = _blank(count)
    arrivals = np.zeros(count, np.int32)
    for rows, chunk in chunks:
        if len(rows) == 0:
            continue
        if rows.min() < 0 or rows.max() >= count:
            raise ValueError(f"got predictions for rows {rows.min()} to {rows.max()} of only {count}")
        np.add.at(arrivals, rows, np.int32(1))
        for name, whole in evidence.items():
            if len(chunk[name]) != len(rows):
                raise ValueError(f"got {len(chunk[name])} values of {name} for {len(rows)} rows")
            whole[rows] = chunk[name]
    for fault, faulty in (("no prediction", arrivals == 0), ("more than one prediction", arrivals > 1)):
        if faulty.any():
            raise ValueError(f"{faulty.sum()} of {count} rows got {fault}; the first is row {faulty.argmax()}")
    return evidence


def select(evidence: Evidence, rows: np.ndarray | slice) -> Evidence:
    """The evidence of some rows."""
    return {name: values[rows] for name, values in evidence.items()}


def check_labels(given: np.ndarray, class_count: int) -> None:
    """Refuse labels outside the classes, which NumPy would otherwise count from the end."""
    outside = (given < 0) | (given >= class_count)
    if outside.any():
        raise InputError(
            f"The label {given[outside.argmax()]} is outside the {class_count} predicted classes. "
            f"Labels must run from 0 to {class_count - 1}."
        )


def _blank(count: int) -> Evidence:
    return {
        "given_probability": np.zeros(count, np.float32),
        "given_rank": np.zeros(count, np.int32),
        "top_classes": np.zeros((count, TOP), np.int32),
        "top_probabilities": np.zeros((count, TOP), np.float32),
        "entropy": np.zeros(count, np.float32),
    }
