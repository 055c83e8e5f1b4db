"""Random numbers that belong to a sample's index, whoever draws them and in whatever batches."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Independent sequences of samples. The numbers are part of what a seed means."""

    TRAINING = 0
    PROBE = 1
    TEST = 2
    BUCKETS = 3
    WINDOWS = 4
    REAL = 5
    REAL_ORDER = 6
    TEST_BUCKETS = 7
    LENS = 8
    AUGMENT = 9
    LEVELS = 10
    DAMAGE = 11


def uniforms(seed: int, stream: Stream, start: int, count: int, width: int) -> np.ndarray:
    """(count, width) values in [0, 1); row i depends only on the seed, the stream and start + i."""
    blocks = -(-width // 4)  # Philox yields four values per step of its counter
    bits = np.random.Philox(key=np.array([seed, stream], np.uint64), counter=start * blocks)
    return np.random.Generator(bits).random((count, 4 * blocks))[:, :width]
