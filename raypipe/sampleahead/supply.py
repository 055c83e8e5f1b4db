"""The seam between a generator, the sampler and a trainer. raypipe.cluster puts actors behind it."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from raypipe.randomness import Stream
from raypipe.sampleahead.sampler import Sampler, State, Tables

# Batches requested beyond the one in use. It sets when new bucket probabilities take effect, so changing it
# changes every run's samples.
AHEAD = 4

Batch = dict[str, np.ndarray]
Pending = Callable[[], Batch]  # waits for a batch that was asked for earlier


class Generator(Protocol):
    def draw(self, stream: Stream, start: int, buckets: np.ndarray, levels: np.ndarray) -> Batch:
        """Samples `start` onward of a stream, one in each bucket given; a pure function of its arguments.

        `levels` has a column for each factor that is steered. A generator that puts other samples in place of
        some returns `buckets` too, with -1 for those.
        """


def draw_cells(generator: Generator, stream: Stream, start: int, cells: np.ndarray) -> Batch:
    """A batch that also says where it came from. `cells` is as `Sampler.choose` returns it."""
    buckets, levels = cells[:, 0], cells[:, 1:]
    return {"buckets": buckets, "levels": levels} | generator.draw(stream, start, buckets, levels)


OpenGenerator = Callable[[int | None], Generator]  # takes a CUDA device number, or None for the CPU


class Supply(Protocol):
    def steered(self, start: int, count: int) -> Pending:
        """Training samples, from the buckets that the sampler chooses."""

    def fixed(self, stream: Stream, start: int, buckets: np.ndarray) -> Pending: ...

    def update(self, tables: Tables, consumed: int, effective: int) -> State:
        """See `Sampler.update`."""


OpenSupply = Callable[[OpenGenerator, Sampler], Supply]


class LocalSupply:
    """The sampler and the generator in this process."""

    def __init__(self, open_generator: OpenGenerator, sampler: Sampler, gpu: int | None = None) -> None:
        self._generator, self._sampler = open_generator(gpu), sampler
        # The first batches are drawn at once: a renderer that waited for the GPU would spoil the step's recording.
        self._at_once = 0 if gpu is None else AHEAD + 1

    def steered(self, start: int, count: int) -> Pending:
        pending = partial(draw_cells, self._generator, Stream.TRAINING, start, self._sampler.choose(start, count))
        if not self._at_once:
            return pending
        self._at_once -= 1
        return pending().copy

    def fixed(self, stream: Stream, start: int, buckets: np.ndarray) -> Pending:
        return partial(draw_cells, self._generator, stream, start, buckets[:, None])

    def update(self, tables: Tables, consumed: int, effective: int) -> State:
        return self._sampler.update(tables, consumed, effective)
