"""The SampleAhead rule (Chen, Qiu, Zhang, Xie and Yuille, BMVC 2018)."""

import numpy as np
from pydantic import Field

from raypipe.settings import Settings, Share


class SamplerSettings(Settings):
    alpha: Share = 0.9  # 1 keeps the prior
    beta: float = Field(default=1.0, ge=0, le=100)  # 0 keeps the prior
    probes: int = Field(default=2, ge=1)  # per bucket


def probe_set(bucket_count: int, probes: int) -> np.ndarray:
    """The bucket of each probe. The generator fixes the rest of a probe from its index."""
    return np.tile(np.arange(bucket_count), probes)


def bucket_difficulty(correct: np.ndarray, bucket_count: int) -> np.ndarray:
    """Mean of 1 - Pr[correct] in each bucket, from values in the order of `probe_set`."""
    return 1 - np.clip(correct, 0, 1).reshape(-1, bucket_count).mean(axis=0)


def steer(prior: np.ndarray, difficulty: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    """P_k in proportion to P0_k * (alpha + (1 - alpha) * exp(beta * d_k))."""
    weights = prior * (alpha + (1 - alpha) * np.exp(beta * difficulty))
    return weights / weights.sum()


def draw_buckets(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    cumulative = np.cumsum(probabilities)
    return np.searchsorted(cumulative, uniforms * cumulative[-1], side="right")
