"""What a sweep varies, and the points that it tries."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import yaml

from raypipe.settings import Overlay, Settings
from renderers.errors import InputError
from renderers.plain_yaml import parse_yaml

RANGE_TRIALS = 16
MOST_TRIALS = 10_000
FORMS = "KEY=A,B,C for a list, KEY=LOW..HIGH for a range, or KEY=log:LOW..HIGH for a log range"
_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    def at(self, share: float) -> Any:
        return self.values[int(share * len(self.values))]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool

    def at(self, share: float) -> float:
        low, high = self.low, self.high + self.whole
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return min(max(math.floor(value) if self.whole else float(f"{value:.4g}"), self.low), self.high)


Space = dict[str, Choice | Range]


def parse_space(specs: Sequence[str], kind: type[Settings]) -> Space:
    space: Space = {}
    for spec in specs:
        key, _, text = (part.strip() for part in spec.partition("="))
        if not (key and text):
            raise InputError(f"--vary {spec}: write {FORMS}.")
        if key in space:
            raise InputError(f"--vary names {key} twice. Give all its values at once.")
        space[key] = _dimension(spec, text, _is_whole(kind, key))
    return space


def _dimension(spec: str, text: str, whole: bool) -> Choice | Range:
    if found := re.fullmatch(rf"(log:)?{_NUMBER}\.\.{_NUMBER}", text):
        log, low, high = bool(found[1]), float(found[2]), float(found[3])
        if not (0 if log else -math.inf) < low < high < math.inf:
            raise InputError(f"--vary {spec}: LOW must be below HIGH{', and above 0' * log}.")
        if whole and not (low.is_integer() and high.is_integer()):
            raise InputError(f"--vary {spec}: this setting takes whole numbers.")
        return Range(int(low), int(high), log, whole) if whole else Range(low, high, log, whole)
    try:
        return Choice(tuple(parse_yaml(f"[{text}]")))
    except yaml.YAMLError as error:
        raise InputError(f"--vary {spec}: write {FORMS}. {error}") from error


def _is_whole(kind: Any, key: str) -> bool:
    """An unknown key is refused later, with the keys that there are."""
    for name in key.split("."):
        field = getattr(kind, "model_fields", {}).get(name)
        kind = field and field.annotation
    return int in (kind, *get_args(kind))


def points(space: Space, trials: int | None) -> list[Overlay]:
    """Lists alone give their grid; ranges give evenly spread points. Asking for more keeps the earlier ones."""
    lists = [dimension.values for dimension in space.values() if isinstance(dimension, Choice)]
    size = math.prod(map(len, lists)) if len(lists) == len(space) else None
    count = size or trials or RANGE_TRIALS
    if count > MOST_TRIALS:
        raise InputError(f"{count:,} trials are more than {MOST_TRIALS:,}. Give ranges, and a number of --trials.")
    if size:
        # Shuffled, so that a part of the grid is a fair part, and early stopping favours no corner.
        grid = list(itertools.product(*lists))
        rows = [grid[index] for index in np.random.default_rng(0).permutation(size)[:trials]]
    else:
        from scipy.stats import qmc

        shares = qmc.Halton(len(space), seed=0).random(count).tolist()
        rows = [tuple(axis.at(share) for axis, share in zip(space.values(), row, strict=True)) for row in shares]
    return [dict(zip(space, row, strict=True)) for row in {repr(row): row for row in rows}.values()]
