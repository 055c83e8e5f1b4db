"""A paired bootstrap over seeds and objects. In every array of draws, the first is the data as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

DRAWS = 2000
Reduce = Callable[..., np.ndarray]  # np.mean or np.median


class Bootstrap:
    """Every arm and budget gets the same draws. Objects are drawn within their class, so no class goes missing."""

    def __init__(self, classes: np.ndarray, seeds: int, draws: int = DRAWS) -> None:
        rng = np.random.default_rng(0)
        members = [np.flatnonzero(classes == name).astype(np.int32) for name in np.unique(classes)]
        self._objects = [np.vstack([rows, rng.choice(rows, (draws, len(rows)))]) for rows in members]
        self._seeds = np.vstack([np.arange(seeds), rng.integers(seeds, size=(draws, seeds))])

    def scores(self, values: np.ndarray, reduce: Reduce, by_class: bool) -> tuple[np.ndarray, np.ndarray]:
        """From (seeds, objects): each seed's score, and the draws of their mean."""
        groups = self._objects if by_class else [np.hstack(self._objects)]
        each = np.array([np.mean([reduce(row[rows], axis=1) for rows in groups], axis=0) for row in values], float)
        return each[:, 0], np.take_along_axis(each.T, self._seeds, axis=1).mean(axis=1)


def estimate(draws: np.ndarray) -> dict[str, Any]:
    """The value and its 95% percentile interval. Infinity becomes None."""
    values = draws[0], *np.quantile(draws[1:], [0.025, 0.975], method="nearest")
    return {key: float(x) if np.isfinite(x) else None for key, x in zip(("value", "low", "high"), values, strict=True)}


def bootstrap_p(differences: np.ndarray) -> float:
    """Two-sided: twice the share of the draws on the rarer side of zero."""
    draws = differences[1:].round(9)
    return min(1.0, 2 * (1 + int(min(np.sum(draws <= 0), np.sum(draws >= 0)))) / (1 + len(draws)))


def paired_t_p(differences: np.ndarray) -> float | None:
    """Two-sided, over seeds, with the objects taken as fixed. None where the seeds show no spread."""
    from scipy.special import stdtr

    if np.ptp(differences) < 1e-9:
        return None
    t = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return float(2 * stdtr(len(differences) - 1, -abs(t)))


def cost_to_reach(costs: np.ndarray, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where scores (budgets, draws) first get up to levels (draws,), on straight lines over the log of the cost.

    Nothing is extrapolated: a level that the first budget reaches costs that budget, and one that none does, inf.
    """
    reached, draws = scores >= levels - 1e-9, np.arange(scores.shape[1])
    after = reached.argmax(axis=0)
    before = np.maximum(after - 1, 0)
    low, high = scores[before, draws], scores[after, draws]
    share = np.divide(levels - low, high - low, out=np.ones_like(low), where=after > 0).clip(0, 1)
    return np.where(reached.any(axis=0), costs[before] * (costs[after] / costs[before]) ** share, np.inf)
