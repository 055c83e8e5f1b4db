"""Packed meshes as indexed vertex buffers, sorted so that they take few draw calls."""

from dataclasses import dataclass

import numpy as np

from renderers.meshes import packed
from renderers.meshes.packed import PackedMesh
from renderers.textures import top_level
from renderers.views import PALETTE

ATTRIBUTES, LAYOUT = ("position", "normal", "uv", "front", "back"), "3f 3f 2f 4f 4f"

Draw = tuple[int, int, bool, int, bool]  # first index, count, textured, own texture or -1, one-sided


@dataclass(frozen=True)
class Model:
    vertices: np.ndarray
    indices: np.ndarray
    textures: list[np.ndarray]
    runs: list[list[int]]  # first index, count; then painted, both sides' entries; else one-sided, texture
    painted: bool

    def draws(self, patterned: list[bool], *, fewest: bool) -> list[Draw]:
        """A GPU is quickest with the fewest calls, and Mesa with a texture sampled only where there is one."""
        if not self.painted:
            return [(first, count, own >= 0, own, bool(one_sided)) for first, count, one_sided, own in self.runs]
        if fewest:
            return [(0, len(self.indices), any(patterned), -1, False)]
        draws: list[Draw] = []
        for first, count, front, back in self.runs:
            textured = patterned[front] or patterned[back]
            if draws and draws[-1][2] == textured:
                first, count = draws[-1][0], draws.pop()[1] + count
            draws.append((first, count, textured, -1, False))
        return draws


def build_model(mesh: PackedMesh, *, painted: bool) -> Model:
    """A face is drawn once for both sides, unless they differ in texture."""
    looks, materials = mesh.section(packed.LOOKS), mesh.section(packed.MATERIALS)
    number, detail = (looks[:, at : at + 2] for at in (packed.LOOK_MATERIAL, packed.LOOK_DETAIL))
    rows = np.zeros((len(looks), 3, 16), np.float32)
    rows[..., :3] = corners = mesh.vertices[mesh.faces]
    rows[..., 3:6] = (looks[:, :3, None] >> np.array([0, 10, 20]) & 1023) - 512
    textures = []
    if painted:
        keys = number % PALETTE
        rows[..., 11::4] = keys[:, None]
        x, y, z = np.abs(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])).T[..., None]
        rows[..., 6] = 0.5 + np.where(x > np.maximum(y, z), corners[..., 1], corners[..., 0])
        rows[..., 7] = 0.5 - np.where(z >= np.maximum(x, y), corners[..., 1], corners[..., 2])
    else:
        bare = [[0] * packed.DETAIL_COLOURS + [0xFFFFFF] * 3]
        details = np.concatenate([mesh.section(packed.DETAILS), np.array(bare, np.int32)])[detail]
        uv = details.view(np.float32)[..., : packed.DETAIL_COLOURS].reshape(-1, 2, 3, 2)
        colours = _rgb(details[..., packed.DETAIL_COLOURS :]) * _rgb(materials[number, packed.MATERIAL_COLOUR, None])
        rows[..., 6:8], rows[..., 8:11], rows[..., 12:15] = uv[:, 0], colours[:, 0], colours[:, 1]
        chains = np.unique(np.vstack([[-1, 0, 0], materials[:, packed.MATERIAL_TEXTURE :]]), axis=0)
        textures = [top_level(mesh.section(packed.TEXELS)[at:, 0], *logs) for at, *logs in chains[1:].tolist()]
        texture = np.searchsorted(chains[:, 0], materials[number, packed.MATERIAL_TEXTURE]) - 1
        split = (texture[:, 0] != texture[:, 1]) | (uv[:, 0] != uv[:, 1]).any(axis=(1, 2))
        twins = rows[split]
        twins[..., 3:6], twins[..., 6:8], twins[..., 8:11] = -twins[..., 3:6], uv[split, 1], colours[split, 1]
        rows = np.concatenate([rows, twins[:, ::-1]])
        keys = np.column_stack([np.append(split, split[split]), np.append(texture[:, 0], texture[split, 1])])

    kinds, kind, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    vertices = rows[np.argsort(kind.ravel(), kind="stable")].reshape(-1, 16)
    _, first, indices = np.unique(vertices.view("V64").ravel(), return_index=True, return_inverse=True)
    by_use = np.argsort(first)  # vertices in the order that they are first needed
    runs = np.column_stack([3 * (np.cumsum(counts) - counts), 3 * counts, kinds]).tolist()
    return Model(vertices[first[by_use]], np.argsort(by_use)[indices].astype(np.uint32), textures, runs, painted)


def _rgb(colours: np.ndarray) -> np.ndarray:
    return (colours[..., None] >> np.array([0, 8, 16]) & 255) / 255
