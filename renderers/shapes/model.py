"""Collects coloured solids into surfaces, and the painted shells that vehicle bodies are made of."""

from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

from renderers.meshes.surface import Colour, Surface
from renderers.shapes.solids import Solid, mirror, points, quads

# The columns of a shell from `storeys`. Each end has three flat cells and three around the corner.
NOSE, SIDE, TAIL = slice(0, 3), slice(6, -6), slice(-3, None)
FIRST_GAPS, SECOND_GAPS = slice(6, -6, 2), slice(7, -6, 2)  # alternate cells between the posts


class Shell:
    """The left half of a body: a grid of points (R, C, 3) whose cells are painted one by one.

    Windows and lamps that are cells of the body follow any curve and cannot fight with it for depth.
    """

    def __init__(self, grid: np.ndarray, colour: Colour) -> None:
        self.grid = grid
        self.colours = [colour]
        self.cells = np.zeros((grid.shape[0] - 1, grid.shape[1] - 1), int)

    def paint(self, colour: Colour, rows: int | slice, columns: int | slice = slice(None)) -> None:
        self.cells[rows, columns] = len(self.colours)
        self.colours.append(colour)


def storeys(levels: ArrayLike, posts: ArrayLike = (), *, corner: float, bow: float = 0) -> np.ndarray:
    """A shell's grid from floor plans stacked upward, each a row of (z, half width, front y, back y).

    Columns run from the middle of the nose to the middle of the tail. `posts` are the y, in rising order, at
    which the side is divided; `corner` is the corners' radius as a share of the half width; and `bow` is how
    far the middle of the nose stands ahead of its sides.
    """
    z, half_width, front, back = np.transpose(levels)[..., None]
    angle = np.radians([0, 0, 0, 0, 30, 60, 90])
    across = (1 - corner) * np.array([0, 0.3, 0.62, 1, 1, 1, 1]) + corner * np.sin(angle)
    inset = corner * half_width * (1 - np.cos(angle))
    nose = front + inset + bow * across**2
    tail = (back - inset - min(bow, 0.1) * across**2)[:, ::-1]
    side = np.clip(np.asarray(posts, float), nose[:, -1:], tail[:, :1])
    across = np.concatenate([across, np.ones(side.shape[1]), across[::-1]])
    return points(half_width * across, np.hstack([nose, side, tail]), z)


def window_posts(front: float, back: float, count: int, pillar: float) -> np.ndarray:
    """Posts for `count` windows in a row, which become a shell's SECOND_GAPS."""
    edges = np.linspace(front, back, count + 1)
    return np.column_stack([edges[:-1] + pillar / 2, edges[1:] - pillar / 2]).ravel()


class Model:
    """A shape under construction."""

    def __init__(self) -> None:
        self._solids: dict[Colour, list[Solid]] = defaultdict(list)

    def add(self, colour: Colour, *solids: Solid) -> None:
        self._solids[colour].extend(solids)

    def pair(self, colour: Colour, *solids: Solid) -> None:
        """Add parts together with their mirror images."""
        self.add(colour, *solids, *map(mirror, solids))

    def wrap(self, shell: Shell) -> None:
        """Add both halves of a body."""
        cells = quads(shell.grid)
        for index in np.unique(shell.cells):
            self.pair(shell.colours[index], cells[shell.cells == index].reshape(-1, 3, 3))

    def surfaces(self, scale: ArrayLike = 1) -> list[Surface]:
        """Leaves out the triangles that collapse where a grid closes to a line or a point."""
        surfaces = []
        for colour, solids in self._solids.items():
            corners = np.concatenate(solids) * np.asarray(scale)
            normal = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
            vertices = corners[(normal**2).sum(axis=1) > 1e-18].reshape(-1, 3)
            if len(vertices):
                surfaces.append(Surface(vertices, np.arange(len(vertices)).reshape(-1, 3), colour))
        return surfaces
