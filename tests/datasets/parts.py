"""Two meshes off their origin, in units and axes of their own, and what tests measure against them."""

import csv

import numpy as np
import trimesh

from raypipe.datasets.inputs import dataset_settings
from raypipe.datasets.output import write_dataset

CROPS = {"size": 56, "views": {"truncate": 0.5, "tilt_deg": 40}}
FRAMES = {"frame": {"size": [96, 64], "intrinsics": [110, 90, 41.2, 35.7], "objects": 3, "distractors": 2}}


def write_parts(folder):
    folder.mkdir()
    blocks = [[[100, -20, 7], [160, 0, 37]], [[100, 0, 7], [110, 45, 20]]]
    trimesh.util.concatenate([trimesh.creation.box(bounds=block) for block in blocks]).export(folder / "=angle.stl")
    trimesh.creation.cone(25, 70, 5).apply_translation((-300, 40, 0)).export(folder / "spike.ply")
    (folder / "meshes.yaml").write_text("classes: {spike: {up: +z, front: +x, symmetry: 5}}")
    return folder


def render(parts, out, *overlays, **settings):
    """The rows of labels.csv."""
    overlay = {"meshes": [parts], "count": 6} | {key: value for each in overlays for key, value in each.items()}
    with write_dataset(dataset_settings(overlay | settings), out).open() as file:
        return list(csv.DictReader(file))


def numbers(row, *names):
    return np.array([float(row[name]) for name in names])


def camera_of(row):
    """K, R and t."""
    k, r = (numbers(row, *(f"{name}{i}{j}" for i, j in np.ndindex(3, 3))).reshape(3, 3) for name in "kr")
    return k, r, numbers(row, "tx", "ty", "tz")


def lift(depth, mask, k):
    """As OpenCV does: a pixel's column and row are its centre."""
    v, u = np.nonzero(mask)
    return np.column_stack([u, v, np.ones_like(u)]) @ np.linalg.inv(k).T * depth[v, u, None]


def distances(points, mesh):
    """From each point to the nearest triangle."""
    triangles = np.tile(mesh.triangles, (len(points), 1, 1))
    repeated = points.repeat(len(mesh.faces), axis=0)
    gaps = np.linalg.norm(trimesh.triangles.closest_point(triangles, repeated) - repeated, axis=1)
    return gaps.reshape(len(points), -1)


def ray_depths(mesh, k, r, t, columns, rows):
    """(rows, columns): where the ray through each pixel first meets the mesh, or infinity."""
    corners = mesh.triangles @ r.T + t
    edges = np.cross(np.roll(corners, 1, axis=1), np.roll(corners, 2, axis=1))
    edges /= (edges[:, 0] * corners[:, 0]).sum(axis=1)[:, None, None]
    u, v = np.meshgrid(columns, rows)
    weights = edges @ np.linalg.inv(k) @ np.stack([u.ravel(), v.ravel(), np.ones(u.size)])
    with np.errstate(divide="ignore"):
        return 1 / np.where((weights >= 0).all(axis=1), weights.sum(axis=1), 0).max(axis=0).reshape(u.shape)


def files_of(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
