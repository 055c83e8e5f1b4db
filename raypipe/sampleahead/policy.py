"""From difficulty to probabilities: the SampleAhead rule (Chen, Qiu, Zhang, Xie and Yuille, BMVC 2018), and ours."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from raypipe.sampleahead.progress import Reading
from raypipe.settings import Settings, Share

ADAPTIVE = {"alpha": 0.3, "beta": 2.0}
LEAST_DIFFICULTY = 0.05  # as a share of the mean error: where all that is learnable is less, little is steered


class SamplerSettings(Settings):
    policy: Literal["published", "uniform", "prior", "adaptive"] = "published"
    alpha: Share = 0.9  # 1 keeps the prior
    beta: float = Field(default=1.0, ge=0, le=100)  # 0 keeps the prior
    probes: int = Field(default=2, ge=1)  # per bucket, for the policy `published`

    @model_validator(mode="before")
    @classmethod
    def _defaults_by_policy(cls, given: Any) -> Any:
        """Each rule has its own, so that changing the policy alone compares both at their defaults."""
        adaptive = isinstance(given, dict) and given.get("policy") == "adaptive"
        return ADAPTIVE | given if adaptive else given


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


def adapt(prior: np.ndarray, reading: Reading, alpha: float, beta: float) -> np.ndarray:
    """Along the last axis: a share alpha of the prior, and the rest in proportion to P0_k * learnable_k ** beta.

    A cell in which the model only guesses gets no more than the prior gives it.
    """

    def mean(values: np.ndarray) -> np.ndarray:
        return (prior * values).sum(axis=-1, keepdims=True)

    learnable, error, skilled = (x.reshape(prior.shape) for x in (reading.learnable, reading.error, reading.skilled))
    difficulty = learnable + LEAST_DIFFICULTY * mean(error) + 1e-6
    weights = (difficulty / difficulty.max(axis=-1, keepdims=True)) ** beta + 1e-100
    ratio = weights / mean(weights)
    unearned, lacking = np.maximum(ratio - 1, 0) * ~skilled, np.maximum(1 - ratio, 0)
    ratio += lacking * mean(unearned) / np.maximum(mean(lacking), 1e-12) - unearned
    return prior * (alpha + (1 - alpha) * ratio)


def entropy_bits(probabilities: np.ndarray) -> float:
    drawn = probabilities[probabilities > 0]
    return float(-drawn @ np.log2(drawn))


def draw_buckets(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    cumulative = np.cumsum(probabilities)
    return np.searchsorted(cumulative, uniforms * cumulative[-1], side="right")
