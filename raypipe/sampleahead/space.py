"""A generator's parameter space, as the sampler sees it."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

LEVELS = 6  # equal parts of each factor's range


@dataclass(frozen=True)
class Space:
    """Buckets form a grid whose first axis is the class, and are numbered as `ravel` orders it.

    A factor is a further parameter, such as blur, whose levels are steered within each class but apart from the
    buckets. So factors add to the cells that have to be judged, where more axes would multiply them.
    """

    prior: np.ndarray  # a probability per bucket, in the grid's shape: where accuracy is wanted
    chance: float  # Pr[correct] of a guess
    even: np.ndarray | None = None  # what the policy `uniform` draws from, if not equal shares
    neighbours: dict[int, Literal["wrap", "reflect"]] = field(default_factory=dict)  # axes whose bins are in order
    factors: tuple[str, ...] = ()
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # class names and bin edges, for reports

    def uniform(self) -> np.ndarray:
        return np.full(self.prior.shape, 1 / self.prior.size) if self.even is None else self.even
