"""An object's labels, against its mesh file's own coordinates and units; docs/conventions.md has the formulas."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from renderers.camera import to_object_frame
from renderers.meshes.library import MeshLibrary
from renderers.staging import Box, Pinhole, Placed

EDGES = ("xmin", "ymin", "xmax", "ymax")
CELLS = [f"{row}{column}" for row in range(3) for column in range(3)]
# Each label that has several numbers, and its columns in the table.
SPREAD = {
    "box": EDGES,
    "full_box": [f"full_{edge}" for edge in EDGES],
    "K": [f"k{cell}" for cell in CELLS],
    "R": [f"r{cell}" for cell in CELLS],
    "t": ["tx", "ty", "tz"],
    "scale": [f"scale_{axis}" for axis in "xyz"],
    "box_3d": [f"mesh_{axis}{end}" for end in ("min", "max") for axis in "xyz"],
}
VIEW = ("class", "azimuth", "elevation", "tilt", "mesh", "distance", "fx", "fy", "cx", "cy")
PLAIN = (*VIEW, "sample", "instance", "visible")
COLUMNS = ("image", *PLAIN, *(column for columns in SPREAD.values() for column in columns))

Labels = dict[str, Any]  # plain values, with matrices row by row

_turn = cache(to_object_frame)


@dataclass(frozen=True)
class Sighting:
    """How much of an object a frame shows."""

    box: Box | None  # of the visible pixels
    full_box: Box | None  # of the silhouette, hidden or not
    pixels: int
    full_pixels: int


def bounding_box(mask: np.ndarray, left: int = 0, top: int = 0) -> Box | None:
    columns, rows = (np.flatnonzero(mask.any(axis=axis)) for axis in (0, 1))
    if not len(rows):
        return None
    return left + int(columns[0]), top + int(rows[0]), left + int(columns[-1]) + 1, top + int(rows[-1]) + 1


def to_own_coordinates(meshes: MeshLibrary, index: int) -> np.ndarray:
    """(3, 4), from the packed mesh to the coordinates of its file."""
    back, placement = _turn(*meshes.axes(index)).T, meshes[index].placement
    return np.column_stack([back * placement[3], back @ placement[:3]])


def intrinsic_matrix(camera: Pinhole) -> list[float]:
    """OpenCV's K, in which the first pixel's centre is at (0, 0)."""
    (fx, fy), (cx, cy) = camera.focal.tolist(), camera.centre.tolist()
    return [fx, 0, cx - 0.5, 0, fy, cy - 0.5, 0, 0, 1]


def describe(meshes: MeshLibrary, camera: Pinhole, placed: Placed, sighting: Sighting) -> Labels:
    view, index = placed.view, int(placed.view["mesh"])
    turn, (middle, diagonal) = _turn(*meshes.axes(index)), np.split(placed.mesh.placement, [3])
    centre, reach = middle @ turn, np.abs(placed.mesh.hull.T).copy().max(axis=1) @ np.abs(turn) * diagonal
    return {
        "class": meshes.classes[meshes.class_of[index]],
        **dict(zip(("azimuth", "elevation", "tilt"), view["angles_deg"].tolist(), strict=True)),
        "mesh": meshes.names[index],
        "distance": float(view["distance"]),
        **dict(zip(("fx", "fy", "cx", "cy"), camera.focal.tolist() + camera.centre.tolist(), strict=True)),
        "visible": sighting.pixels / max(sighting.full_pixels, 1),
        "box": sighting.box,
        "full_box": sighting.full_box,
        "K": intrinsic_matrix(camera),
        "R": (placed.rotation @ turn).ravel().tolist(),
        "t": (placed.position - placed.pose[:, :3] @ middle).tolist(),
        "scale": (view["stretch"] @ np.abs(turn)).tolist(),
        "box_3d": [*(centre - reach).tolist(), *(centre + reach).tolist()],
    }


def cells(image: str, labels: Labels) -> Iterator[object]:
    """A row under COLUMNS."""
    yield image
    yield from (labels[name] for name in PLAIN)
    for name, columns in SPREAD.items():
        yield from labels[name] or [None] * len(columns)
