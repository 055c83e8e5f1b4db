"""Polygons with values at their corners: what OBJ, OFF and PLY have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from renderers.limits import check_triangles
from renderers.meshes.polygons import triangulate
from renderers.meshes.surface import Colour, Surface

HEADER_ROOM = 1 << 16  # the start of a file, in which its counts are looked for before the rest is read


@dataclass(frozen=True)
class Polygons:
    """N polygons of K corners each."""

    points: np.ndarray  # (N, K, 3)
    uv: np.ndarray | None = None  # (N, K, 2)
    colours: np.ndarray | None = None  # (N, K, 3) uint8


def to_surface(blocks: Sequence[Polygons], colour: Colour | None = None, texture: np.ndarray | None = None) -> Surface:
    """One surface, coloured by the most detailed of a texture, corner colours and `colour`.

    Exporters fill the others with a default grey, black or the texture's mean, so a product is too dark.
    """
    faces, offset = [], 0
    for block in blocks:
        count, sides = block.points.shape[:2]
        first = offset + sides * np.arange(count)
        faces.append((triangulate(block.points) + first[:, None, None]).reshape(-1, 3))
        offset += count * sides
    geometry = np.concatenate([block.points.reshape(-1, 3) for block in blocks]), np.concatenate(faces)
    uv, colours = _joined([block.uv for block in blocks]), _joined([block.colours for block in blocks])
    if texture is not None and uv is not None:
        return Surface(*geometry, texture=texture, uv=uv)
    if colours is not None and (colour is None or varies(colours)):
        return Surface(*geometry, vertex_colours=colours)
    return Surface(*geometry, colour=colour)


def _joined(blocks: list[np.ndarray | None]) -> np.ndarray | None:
    rows = [block.reshape(-1, block.shape[2]) for block in blocks if block is not None]
    return np.concatenate(rows) if len(rows) == len(blocks) else None


def varies(colours: np.ndarray) -> bool:
    return bool((colours != colours[0]).any())


def to_bytes(colours: np.ndarray) -> np.ndarray:
    """uint8 colours from integers, or from floats that run to 1 or to 255."""
    if colours.dtype.kind == "u" and colours.max() > 255:
        colours = colours / 65535
    colours = np.nan_to_num(colours)
    scale = 255 if colours.dtype.kind == "f" and colours.max() < 2 else 1
    return np.rint(np.clip(colours * float(scale), 0, 255)).astype(np.uint8)


def indexed_polygons(
    vertices: np.ndarray,
    faces: Sequence[Sequence[int]] | np.ndarray,
    *,
    vertex_colours: np.ndarray | None = None,
    face_colours: np.ndarray | None = None,
    vertex_uv: np.ndarray | None = None,
    face_uv: np.ndarray | None = None,
) -> Iterator[Polygons]:
    """Faces of any sizes, a block per size. `face_uv` has a row of u, v, u, v, ... per face."""
    if face_colours is not None and vertex_colours is not None and varies(vertex_colours):
        face_colours = None
    sizes = np.fromiter(map(len, faces), np.int64)
    check_triangles(int((sizes - 2).clip(0).sum()))
    for sides in np.unique(sizes[sizes >= 3]):
        rows = np.flatnonzero(sizes == sides)
        corners = np.array([faces[row] for row in rows.tolist()], np.int64)
        if corners.min() < 0 or corners.max() >= len(vertices):
            raise ValueError("a face names a vertex that is not in the file")
        uv = None if vertex_uv is None else vertex_uv[corners]
        if face_uv is not None:
            uv = np.array(list(face_uv[rows]), np.float64).reshape(len(rows), sides, 2)
        colours = None if vertex_colours is None else vertex_colours[corners]
        if face_colours is not None:
            colours = face_colours[rows, None].repeat(sides, axis=1)
        yield Polygons(vertices[corners], uv, colours)
