"""Convex solids that belong to no class: prisms, cones, rocks and pebbles."""

import functools

import numpy as np

from renderers.meshes.packed import PackedMesh
from renderers.meshes.surface import Surface

SOLIDS = 32


@functools.cache
def solid(number: int) -> PackedMesh:
    from scipy.spatial import ConvexHull

    from renderers.meshes.packing import pack

    rng = np.random.default_rng(number)
    if number % 2:
        points = rng.normal(size=(rng.choice([10, 20, 400]), 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    else:
        around = np.linspace(0, 2 * np.pi, rng.choice([3, 4, 4, 6, 32, 32]), endpoint=False)
        ring = np.column_stack([np.cos(around), np.sin(around), np.ones_like(around)])
        taper = rng.choice([1, 1, 0.5, 0.05])
        points = np.vstack([ring, ring * (taper, taper, -1)])
    points = points * rng.uniform(0.3, 1, 3)
    return pack([Surface(points, ConvexHull(points).simplices)])
