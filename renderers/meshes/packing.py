"""Surfaces to a packed mesh: normalise, weld, pair twin faces, smooth normals, build mip chains."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import sparse, spatial

from renderers.errors import InputError
from renderers.meshes import packed
from renderers.meshes.packed import PackedMesh
from renderers.meshes.surface import Surface
from renderers.textures import log_sides, mip_chain

WELD_BITS = 20  # vertices closer than about a millionth of the diagonal are one
CREASE_DEG = 35  # sharper edges stay sharp
PLAIN_COLOUR = (0.7, 0.7, 0.7)
PLAIN_PARTS = 8  # a mesh with no materials is split into this many, for random paint
WHITE = 0xFFFFFF


def pack(surfaces: Sequence[Surface]) -> PackedMesh:
    """Raises InputError if no triangle has finite corners and an area."""
    corners = np.concatenate([np.empty((0, 3, 3)), *(s.vertices[s.faces] for s in surfaces)])
    usable = np.flatnonzero(np.isfinite(corners).all(axis=(1, 2)))
    usable = usable[_cross(corners[usable]).any(axis=1)]
    if not len(usable):
        raise InputError("it has no triangles with an area")
    vertices, faces, placement = _weld(corners[usable])
    area = np.linalg.norm(_cross(vertices[faces].astype(np.float64)), axis=1)
    usable, faces, area = usable[area > 0], faces[area > 0], area[area > 0]
    if not len(usable):
        raise InputError("its triangles are too small for the space that they are spread over")

    front, back = _pair_twins(faces)
    faces, area = faces[front], area[front]
    sides = usable[np.stack([front, back], axis=1)]  # (F, 2) rows of `corners`
    surface_of = np.repeat(np.arange(len(surfaces)), [len(s.faces) for s in surfaces])
    materials, texels = _materials(surfaces)
    material = surface_of[sides]
    plain = all(s.colour is None and s.texture is None and s.vertex_colours is None for s in surfaces)
    if plain and len(materials) == 1:
        material = np.repeat(_parts(faces, area)[:, None], 2, axis=1)
        materials = np.repeat(materials, material.max() + 1, axis=0)
    by_area = np.argsort(-np.bincount(material.ravel(), area.repeat(2), len(materials)), kind="stable")

    details, detail = _details(surfaces, surface_of, sides, corners)
    looks = np.column_stack([_corner_normals(vertices, faces), np.argsort(by_area)[material], detail])
    sections = {
        packed.VERTICES: vertices,
        packed.FACES: faces.astype(np.int32),
        packed.LOOKS: looks.astype(np.int32),
        packed.DETAILS: details,
        packed.MATERIALS: materials[by_area],
        packed.HULL: _hull(vertices[np.unique(faces)]),
        packed.TEXELS: texels,
    }
    return PackedMesh.join(sections, plain=plain, placement=placement)


def _cross(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def _weld(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Normalised vertices, faces, and the centre and diagonal that were taken out."""
    points = corners.reshape(-1, 3)
    low, high = points.min(axis=0), points.max(axis=0)
    centre, diagonal = (low + high) / 2, np.linalg.norm(high - low)
    points = (points - centre) / diagonal
    cells = np.rint((points + 0.5) * (1 << WELD_BITS)).astype(np.int64)
    keys = cells @ (1 << (WELD_BITS + 1) * np.arange(3))
    _, first, faces = np.unique(keys, return_index=True, return_inverse=True)
    by_use = np.argsort(first)  # so that drawing reads the vertices almost in order
    return (
        points[first[by_use]].astype(np.float32),
        np.argsort(by_use)[faces].reshape(-1, 3),
        np.append(centre, diagonal),
    )


def _pair_twins(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct triangle, its first face and the face that shows on its back (itself if none)."""
    ordered = np.sort(faces, axis=1)
    order = np.lexsort(ordered.T)
    starts = np.append(True, (np.diff(ordered[order], axis=0) != 0).any(axis=1))
    triangle = np.cumsum(starts) - 1
    front = order[starts]
    winding = (faces < np.roll(faces, -1, axis=1)).sum(axis=1)
    reversed_ = winding[order] != winding[front][triangle]
    back = front.copy()
    back[triangle[reversed_]] = order[reversed_]
    in_file_order = np.argsort(front)  # neighbours in a file are neighbours on screen
    return front[in_file_order], back[in_file_order]


def _materials(surfaces: Sequence[Surface]) -> tuple[np.ndarray, np.ndarray]:
    """A row of MATERIALS per surface, and the texels. Surfaces that share a picture share a chain."""
    chains: list[np.ndarray] = [np.empty(0, np.int32)]
    textures: dict[int, tuple[int, int, int]] = {id(None): (-1, 0, 0)}
    rows = []
    for surface in surfaces:
        if surface.texture is not None and id(surface.texture) not in textures:
            log_width, log_height = log_sides(surface.texture.shape[1], surface.texture.shape[0])
            textures[id(surface.texture)] = (sum(map(len, chains)), log_width, log_height)
            chains.append(mip_chain(Image.fromarray(surface.texture), log_width, log_height))
        coloured = surface.texture is not None or surface.vertex_colours is not None
        colour = surface.colour or ((1.0, 1.0, 1.0) if coloured else PLAIN_COLOUR)
        rows.append((_pack_colours(np.rint(np.clip(colour, 0, 1) * 255)), *textures[id(surface.texture)]))
    return np.array(rows, np.int32), np.concatenate(chains)


def _pack_colours(rgb: np.ndarray) -> np.ndarray:
    return rgb.astype(np.int32) @ np.array([1, 1 << 8, 1 << 16], np.int32)


def _parts(faces: np.ndarray, area: np.ndarray) -> np.ndarray:
    """A paint group per face. Connected pieces of equal area, such as a car's wheels, share one."""
    edges = sparse.coo_array(
        (np.ones(2 * len(faces), bool), (faces[:, :2].ravel(), faces[:, 1:].ravel())),
        shape=(faces.max() + 1,) * 2,
    )
    piece = sparse.csgraph.connected_components(edges, directed=False)[1][faces[:, 0]]
    size = np.rint(20 * np.log(np.bincount(piece, area)[piece]))
    return np.unique(-size, return_inverse=True)[1] % PLAIN_PARTS


def _details(
    surfaces: Sequence[Surface], surface_of: np.ndarray, sides: np.ndarray, corners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of DETAILS for the faces that have a texture or vertex colours, and each side's row or -1."""
    detailed = np.array([s.texture is not None or s.vertex_colours is not None for s in surfaces])[surface_of]
    blocks = [np.empty((0, 3, 3), np.int32)]
    for surface in surfaces:
        if surface.texture is None and surface.vertex_colours is None:
            continue
        block = np.zeros((len(surface.faces), 3, 3), np.int32)  # per corner: u, v, colour
        if surface.texture is not None and surface.uv is not None:
            uv = np.nan_to_num(surface.uv[surface.faces] * (1, -1), posinf=0, neginf=0)
            block[..., :2] = (uv - np.floor(uv.min(axis=1, keepdims=True))).astype(np.float32).view(np.int32)
        colours = surface.vertex_colours
        block[..., 2] = WHITE if colours is None else _pack_colours(colours)[surface.faces]
        blocks.append(block)
    per_corner = np.concatenate(blocks)
    row = np.where(detailed, np.cumsum(detailed) - 1, -1)

    # A twin lists its corners in another order: put them in its front face's.
    front, back = sides[(sides[:, 0] != sides[:, 1]) & detailed[sides[:, 1]]].T
    gaps = np.abs(corners[front][:, :, None] - corners[back][:, None]).sum(axis=3)
    per_corner[row[back]] = np.take_along_axis(per_corner[row[back]], gaps.argmin(axis=2)[..., None], axis=1)
    return np.column_stack([per_corner[..., :2].reshape(-1, 6), per_corner[..., 2]]), row[sides]


def _corner_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Packed normals (F, 3) on each face's front, averaged over the faces that it meets without a crease.

    Files wind their faces inconsistently, so a neighbour is turned to agree before it is averaged.
    """
    corners = vertices[faces].astype(np.float64)
    normal = _cross(corners)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    leaving = np.roll(corners, -1, axis=1) - corners
    leaving /= np.linalg.norm(leaving, axis=2, keepdims=True)
    angle = np.arccos(np.clip(-(leaving * np.roll(leaving, 1, axis=1)).sum(axis=2), -1, 1)).ravel() + 1e-6

    # Corners are numbered 3 * face + k, and edge k runs from corner k to the next.
    start = np.arange(faces.size)
    end = start - start % 3 + (start + 1) % 3
    vertex = faces.ravel()
    swap = vertex[start] > vertex[end]
    low, high = np.where(swap, end, start), np.where(swap, start, end)
    edge = vertex[low] * len(vertices) + vertex[high]
    order = np.argsort(edge, kind="stable")
    shared = np.flatnonzero(np.diff(edge[order]) == 0)
    one, other = order[shared], order[shared + 1]
    cosine = (normal[one // 3] * normal[other // 3]).sum(axis=1) * np.where(swap[one] == swap[other], -1, 1)
    one, other = (side[cosine > np.cos(np.radians(CREASE_DEG))] for side in (one, other))
    links = sparse.coo_array(
        (np.ones(2 * len(one), bool), (np.append(low[one], high[one]), np.append(low[other], high[other]))),
        shape=(faces.size, faces.size),
    )
    fan = sparse.csgraph.connected_components(links, directed=False)[1]

    own = normal.repeat(3, axis=0)
    leader = np.unique(fan, return_index=True)[1][fan]
    sign = np.where((own * own[leader]).sum(axis=1) < 0, -1, 1)
    smooth = np.column_stack([np.bincount(fan, axis * sign * angle)[fan] * sign for axis in own.T])
    smooth /= np.linalg.norm(smooth, axis=1, keepdims=True)
    # A fan can curl a long way in small steps, as at the tip of a cone.
    smooth = np.where((smooth * own).sum(axis=1, keepdims=True) > 0.7, smooth, own)
    return ((np.rint(smooth * 511).astype(np.int32) + 512) @ np.array([1, 1 << 10, 1 << 20])).reshape(-1, 3)


def _hull(vertices: np.ndarray) -> np.ndarray:
    if len(vertices) <= 64:
        return vertices
    return vertices[spatial.ConvexHull(vertices, qhull_options="QJ").vertices]  # joggled: flat meshes work
