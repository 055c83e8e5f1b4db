"""From (seed, sample index, bucket) to a view's row. It depends on nothing else, so any actor can draw it."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raypipe.pose.buckets import BucketGrid
from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.space import LEVELS
from raypipe.settings import Settings, Share
from renderers.views import LIGHTS, PALETTE, plain_views

VALUES_PER_VIEW = 128
TRUNCATION = (0.1, 0.45)  # the least and most that is cut off, as a share of the box


class Randomisation(Settings):
    """What varies from view to view. The defaults keep a mesh's own shape and colours."""

    distance: tuple[float, float] = (1.2, 6.0)  # in diagonals, drawn evenly in 1 / distance
    tilt_deg: float = Field(default=4.0, ge=0, le=180)  # mean absolute tilt, with long tails
    any_tilt: bool = False  # draw the tilt evenly from the whole circle instead
    jitter: float = Field(default=0.02, ge=0, le=0.2)  # mean absolute shift of each edge of the crop
    cut: bool = False  # whether an edge may also move inward, cutting the object
    truncate: Share = 0.0  # views in which one side of the object is cut off, as by a photo's border
    crop: Literal["stretch", "square"] = "stretch"
    stretch: float = Field(default=0.0, ge=0, le=1)  # each axis is scaled by up to exp(+-stretch)
    repaint: Share = 0.0  # views in which a mesh with its own colours is painted like a plain one
    patterns: Share = 0.3  # painted parts that take a photo as their texture
    window_meshes: int = Field(default=1024, ge=1)  # meshes in use at a time, where there are more
    window_samples: int = Field(default=65536, ge=1)  # samples before the next meshes take over

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not 0 < self.distance[0] <= self.distance[1] <= 100:
            raise ValueError("distance should be [nearest, farthest], above 0 and at most 100")
        return self


class Dice:
    """Hands out each sample's random numbers, a few columns at a time."""

    def __init__(self, values: np.ndarray, levels: Mapping[str, np.ndarray]) -> None:
        self._values, self._levels, self._used = values, levels, 0

    def factor(self, name: str) -> np.ndarray:
        """From 0 to 1; within each sample's level, if this factor is steered."""
        return (self._levels[name] + self.uniform()) / LEVELS if name in self._levels else self.uniform()

    def uniform(self, low: float = 0.0, high: float = 1.0, *shape: int) -> np.ndarray:
        start, self._used = self._used, self._used + int(np.prod(shape))
        return low + (high - low) * self._values[:, start : self._used].reshape(len(self._values), *shape)

    def index(self, count: int | np.ndarray, *shape: int) -> np.ndarray:
        return (self.uniform(0, 1, *shape) * count).astype(np.int64)

    def laplace(self, mean_size: float, *shape: int) -> np.ndarray:
        signed = self.uniform(-1, 1, *shape) * 0.999
        return -mean_size * np.sign(signed) * np.log1p(-np.abs(signed))


class ViewPlanner:
    """`class_of` and `plain` have an entry per mesh, and every class has a mesh."""

    def __init__(
        self,
        grid: BucketGrid,
        randomisation: Randomisation,
        *,
        class_of: np.ndarray,
        plain: np.ndarray,
        backgrounds: int,
        seed: int,
    ) -> None:
        self._grid, self._settings, self._seed = grid, randomisation, seed
        self._class_of, self._plain, self._backgrounds = class_of, plain, backgrounds
        self._counts = np.bincount(class_of)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._in_window = _share_out(randomisation.window_meshes, self._counts)
        shuffled = uniforms(seed, Stream.WINDOWS, 0, len(class_of), 1)[:, 0]
        self._by_class = np.lexsort((shuffled, class_of))

    def plan(
        self, stream: Stream, start: int, buckets: np.ndarray, levels: Mapping[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """Rows of VIEW for samples `start` onward, one per bucket number given. `levels` is by factor."""
        dice = Dice(uniforms(self._seed, stream, start, len(buckets), VALUES_PER_VIEW), levels or {})
        settings, views = self._settings, plain_views(len(buckets))
        classes, azimuth, elevation = self._grid.locate(buckets, dice.uniform(0, 1, 2))
        window = (start + np.arange(len(buckets))) // settings.window_samples
        in_window = self._in_window[classes]
        turn = (window * in_window + (dice.factor("mesh") * in_window).astype(np.int64)) % self._counts[classes]
        views["mesh"] = self._by_class[self._firsts[classes] + turn]

        tilt = dice.uniform(-180, 180) if settings.any_tilt else (dice.laplace(settings.tilt_deg) + 180) % 360 - 180
        views["angles_deg"] = np.column_stack([azimuth, elevation, tilt])
        nearest, farthest = settings.distance
        views["distance"] = 1 / (1 / farthest + (1 / nearest - 1 / farthest) * dice.factor("distance"))
        views["stretch"] = np.exp(dice.uniform(-settings.stretch, settings.stretch, 3))
        margins = np.clip(dice.laplace(settings.jitter, 4), -0.35, 0.35)
        views["margins"] = margins if settings.cut else np.abs(margins)
        views["square"] = settings.crop == "square"
        _light(views, dice)
        views["painted"] = self._plain[views["mesh"]] | (dice.uniform() < settings.repaint)
        self._paint(views, dice)
        self._backdrop(views, dice)
        cut, side, depth = dice.uniform() < settings.truncate, dice.index(4), dice.uniform(*TRUNCATION)
        views["margins"][cut, side[cut]] = -depth[cut]
        return views

    def _paint(self, views: np.ndarray, dice: Dice) -> None:
        """Made things are mostly dull or dark, and often one colour all over."""
        value = dice.uniform(0.05, 1, PALETTE, 1)
        saturation = dice.uniform(0, 1, PALETTE, 1) ** 2
        hue = np.clip(np.abs((dice.uniform(0, 6, PALETTE, 1) + (0, 4, 2)) % 6 - 3) - 1, 0, 1)
        colours = value * (1 - saturation * (1 - hue))
        patterned = dice.uniform(0, 1, PALETTE) < self._settings.patterns
        colours[patterned] += 0.6 * (1 - colours[patterned])
        patterns = np.where(patterned, dice.index(self._backgrounds, PALETTE), -1)
        as_first = dice.uniform(0, 1, PALETTE) < dice.uniform(0, 0.7, 1)
        views["palette"] = np.where(as_first[..., None], colours[:, :1], colours)
        views["pattern"] = np.where(as_first, patterns[:, :1], patterns)

    def _backdrop(self, views: np.ndarray, dice: Dice) -> None:
        views["background"] = dice.index(self._backgrounds)
        sides = dice.uniform(0.35, 1, 2)
        window = np.hstack([dice.uniform(0, 1, 2) * (1 - sides), sides])
        mirrored = dice.uniform() < 0.5
        window[mirrored, 0] += window[mirrored, 2]
        window[mirrored, 2] *= -1
        views["window"] = window


def _light(views: np.ndarray, dice: Dice) -> None:
    """Lights lean towards the top of the picture and the camera's side, as they do in photos."""
    height, around = dice.uniform(-0.3, 1, LIGHTS), dice.uniform(-2, 2, LIGHTS)
    ring = np.sqrt(1 - height**2)
    views["light_direction"] = np.stack([ring * np.sin(around), height, ring * np.cos(around)], axis=2)
    views["light_colour"] = dice.uniform(0.05, 0.9, LIGHTS, 1) * dice.uniform(0.8, 1.2, LIGHTS, 3)
    views["ambient"] = (0.05 + 0.4 * dice.factor("light")[:, None]) * dice.uniform(0.85, 1.15, 3)
    views["roughness"] = dice.uniform(0.3, 0.9)


def _share_out(total: int, counts: np.ndarray) -> np.ndarray:
    """Each class's meshes in a window: the same number for all, but no more than a class has."""
    caps = np.arange(1, min(total, counts.max()) + 1)
    fitting = np.minimum(counts, caps[:, None]).sum(axis=1) <= total
    return np.minimum(counts, max(1, fitting.sum()))
