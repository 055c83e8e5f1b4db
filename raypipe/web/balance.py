"""Class-balanced resampling. An epoch is never written out: any draw is computed from its position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from renderers.errors import InputError

BLOCK = 1 << 16  # labels grouped at a time, so that the sort stays in the processor's cache
ROUNDS = 6


class Balance:
    """The rows of each class. Rows with a negative label are never drawn.

    A class's share is proportional to size ** (1 - strength): 1 makes classes equally likely, and 0 is plain
    shuffling.
    """

    def __init__(self, labels: np.ndarray, strength: float) -> None:
        highest = int(labels.max()) if len(labels) else -1
        if highest < 0:
            raise InputError("No image has a label to train on. Check the labels, or keep more of them in cleaning.")
        self.rows, sizes = _grouped(labels, highest)
        present = np.flatnonzero(sizes[1:]) + 1
        self.starts, self.sizes = (sizes.cumsum() - sizes)[present], sizes[present]
        self._totals = (self.sizes.astype(np.float64) ** (1 - strength)).cumsum()

    def plan_epoch(self, count: int, seed: Sequence[int]) -> "Epoch":
        rng = np.random.default_rng(list(seed))
        # One random offset rounds every quota up or down without bias.
        ends = np.floor(self._totals[:-1] * count / self._totals[-1] + rng.random()).astype(np.int64)
        keys = rng.integers(1 << 32, size=len(self.sizes) + 1, dtype=np.uint32)
        return Epoch(self, count, np.append(0, ends), keys, rng.integers(self.sizes))


@dataclass(frozen=True)
class Epoch:
    """`count` draws in random order. A class fills its share with whole passes, then a random subset of its rows."""

    balance: Balance
    count: int
    firsts: np.ndarray  # where each class's share starts, before shuffling
    keys: np.ndarray  # of each class's shuffle, then of the epoch's
    turns: np.ndarray  # rotations, with which every row of a class is exactly as likely

    def rows(self, positions: np.ndarray) -> np.ndarray:
        slots = _shuffled(positions, np.array([self.count]), self.keys[-1:])
        classes = np.searchsorted(self.firsts, slots, side="right") - 1
        sizes = self.balance.sizes[classes]
        places = _shuffled((slots - self.firsts[classes]) % sizes, sizes, self.keys[classes])
        return self.balance.rows[self.balance.starts[classes] + (places + self.turns[classes]) % sizes].astype(np.int64)


@dataclass(frozen=True)
class Draws:
    """One worker's rows for a range of steps: its shard of every batch, through epoch after epoch."""

    balance: Balance
    seed: int
    epoch_samples: int  # in whole batches
    batch: int
    shard: range
    steps: range

    def __len__(self) -> int:
        return len(self.steps) * len(self.shard)

    def __getitem__(self, span: slice, /) -> np.ndarray:
        steps, places = np.divmod(np.arange(*span.indices(len(self))), len(self.shard))
        samples = (self.steps.start + steps) * self.batch + self.shard.start + places
        epochs, positions = np.divmod(samples, self.epoch_samples)
        rows = np.empty_like(positions)
        for number in np.unique(epochs).tolist():
            epoch = self.balance.plan_epoch(self.epoch_samples, [self.seed, number])
            rows[epochs == number] = epoch.rows(positions[epochs == number])
        return rows


def _grouped(labels: np.ndarray, highest: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers by group, and the groups' sizes. Group 0 holds the unlabelled rows."""

    def groups(start: int) -> np.ndarray:
        block = labels[start : start + BLOCK]
        return (block.astype(np.min_scalar_type(highest + 1)) + 1) * (block >= 0)

    starts, sizes = range(0, len(labels), BLOCK), np.zeros(highest + 2, np.int64)
    for start in starts:
        sizes += np.bincount(groups(start), minlength=len(sizes))
    rows, free = np.empty(len(labels), np.min_scalar_type(len(labels))), sizes.cumsum() - sizes
    for start in starts:
        block = groups(start)
        counts = np.bincount(block, minlength=len(sizes))
        free += counts
        # On keys of up to 16 bits the stable sort is a radix sort, in linear time.
        rows[np.repeat(free - counts.cumsum(), counts) + np.arange(len(block))] = start + block.argsort(kind="stable")
    return rows, sizes


def _shuffled(places: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each place goes in its key's permutation of range(size).

    A Feistel network permutes the smallest square that holds the range, and is applied again to whatever lands
    outside it (Black and Rogaway, "Ciphers with Arbitrary Finite Domains").
    """
    sides = np.ceil(np.sqrt(sizes)).astype(np.uint32)
    high, low = (part.astype(np.uint32) for part in np.divmod(places, sides))
    for number in range(ROUNDS):
        mixed = (low * ROUNDS + number) * 0x9E3779B1 ^ keys
        for factor in (0x85EBCA6B, 0xC2B2AE35):
            mixed = (mixed ^ mixed >> 16) * factor
        high, low = low, (high + (mixed >> 8)) % sides
    places = high.astype(np.int64) * sides + low
    if (outside := places >= sizes).any():
        places[outside] = _shuffled(*(array[outside] for array in np.broadcast_arrays(places, sizes, keys)))
    return places
