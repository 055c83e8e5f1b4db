"""Which bucket each sample comes from, over a whole run."""

import numpy as np

from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.policy import draw_buckets

State = dict[str, np.ndarray]
# `probabilities` (buckets,) and, where factors are steered, `levels` (classes, factors, levels).
Tables = dict[str, np.ndarray]


class Sampler:
    """A timeline of probability tables, each in force from a fixed sample index.

    An update names the index at which it takes effect, beyond anything already requested. So samples can be
    drawn ahead of the trainer, and a sample's bucket does not depend on when it was asked for.
    """

    def __init__(self, first: Tables, seed: int, state: State | None = None) -> None:
        fresh = {"starts": np.zeros(1, np.int64)} | {name: table[None] for name, table in first.items()}
        self._seed, self._state = seed, {name: (state or fresh)[name] for name in fresh}

    def choose(self, start: int, count: int) -> np.ndarray:
        """(count, 1 + factors): the bucket of each sample from `start` on, then its level of each factor."""
        draws = uniforms(self._seed, Stream.BUCKETS, start, count, 1)[:, 0]
        probabilities = self._state["probabilities"]
        table = np.searchsorted(self._state["starts"], start + np.arange(count), side="right") - 1
        buckets = np.empty(count, np.int64)
        for index in np.unique(table):
            buckets[table == index] = draw_buckets(probabilities[index], draws[table == index])
        if "levels" not in self._state:
            return buckets[:, None]
        _, classes, factors, _ = self._state["levels"].shape
        edges = self._state["levels"][table, buckets * classes // probabilities.shape[1]].cumsum(axis=2)[..., :-1]
        dice = uniforms(self._seed, Stream.LEVELS, start, count, factors)
        return np.column_stack([buckets, (dice[..., None] >= edges).sum(axis=2)])

    def update(self, tables: Tables, consumed: int, effective: int) -> State:
        """After `consumed` samples, set the tables for sample `effective` on. Repeats are harmless."""
        starts = self._state["starts"]
        kept = slice(np.searchsorted(starts, consumed, side="right") - 1, np.searchsorted(starts, effective))
        added = {"starts": np.array(effective)} | tables
        self._state = {name: np.concatenate([self._state[name][kept], new[None]]) for name, new in added.items()}
        return self._state

    def state(self) -> State:
        """The current and pending tables."""
        return self._state
