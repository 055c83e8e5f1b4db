"""Which bucket each sample comes from, over a whole run."""

import numpy as np

from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.policy import SamplerSettings, draw_buckets, steer

State = dict[str, np.ndarray]


class Sampler:
    """A timeline of bucket probabilities, each in force from a fixed sample index.

    An update names the index at which it takes effect, beyond anything already requested. So samples can be
    drawn ahead of the trainer, and a sample's bucket does not depend on when it was asked for.
    """

    def __init__(self, prior: np.ndarray, settings: SamplerSettings, seed: int, state: State | None = None) -> None:
        self._prior, self._settings, self._seed = prior, settings, seed
        self._state = state or {
            "starts": np.zeros(1, np.int64),
            "probabilities": prior[None],
            "difficulty": np.full(len(prior), np.nan),
        }

    def choose(self, start: int, count: int) -> np.ndarray:
        """The buckets of samples `start` to `start + count`."""
        draws = uniforms(self._seed, Stream.BUCKETS, start, count, 1)[:, 0]
        table = np.searchsorted(self._state["starts"], start + np.arange(count), side="right") - 1
        buckets = np.empty(count, np.int64)
        for index in np.unique(table):
            buckets[table == index] = draw_buckets(self._state["probabilities"][index], draws[table == index])
        return buckets

    def update(self, difficulty: np.ndarray, consumed: int, effective: int) -> State:
        """Steer by a probe taken after `consumed` samples, from sample `effective` on. Repeats are harmless."""
        starts, tables = self._state["starts"], self._state["probabilities"]
        kept = slice(np.searchsorted(starts, consumed, side="right") - 1, np.searchsorted(starts, effective))
        steered = steer(self._prior, difficulty, self._settings.alpha, self._settings.beta)
        self._state = {
            "starts": np.append(starts[kept], effective),
            "probabilities": np.vstack([tables[kept], steered]),
            "difficulty": difficulty,
        }
        return self._state

    def state(self) -> State:
        """The current and pending probabilities, and the last difficulty."""
        return self._state
