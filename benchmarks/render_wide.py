"""The rasteriser on inputs far from its usual work."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.render import GPU_BATCH, profile_gpu
from benchmarks.render_race import race
from benchmarks.workload import Work, every_mesh, real_scene
from raypipe.pose.dataset import RenderSettings, plan_views
from raypipe.pose.scene import Scene
from raypipe.settings import build
from renderers.errors import InputError
from renderers.meshes.surface import Surface

SIZE = 299
WINDOW_BATCHES, WINDOWS = 8, 3


def render_wide(
    case: Annotated[list[str] | None, typer.Option(help="By default, all.")] = None, gpu: bool = False
) -> dict[str, Any]:
    """Time and memory on a million triangles, a box, 64 and 1,024 px, and 3,000 meshes in rotating windows."""
    cases: dict[str, Callable[[], Work]] = {
        "million": lambda: _alone(_bumpy_ring(), GPU_BATCH if gpu else 8),
        "box": lambda: _alone(_box(), GPU_BATCH, margins=-0.3),
        "64px": lambda: every_mesh(real_scene(), 64, GPU_BATCH),
        "1024px": lambda: every_mesh(real_scene(), 1024),
        "rotating": _rotating,
    }
    if unknown := set(case or ()).difference(cases):
        raise InputError(f"no case is named {', '.join(sorted(unknown))}. Choose from {', '.join(cases)}.")
    figures = {}
    for name in case or cases:
        # The peer never unloads a mesh, so it has no part in the rotation.
        peers = [] if name == "rotating" else ["moderngl", *["moderngl_cuda"] * gpu]
        figures[name] = race(["raster", *peers], cases[name](), gpu, profile_gpu if gpu else None)
    return figures


def _alone(surface: Surface, count: int, margins: float = 0) -> Work:
    from renderers.meshes.packing import pack

    usual = every_mesh(real_scene(), SIZE, count)
    [views] = usual.batches
    views["mesh"], views["painted"] = 0, True
    views["margins"] += margins
    return Work([pack([surface])], usual.backgrounds, [views], SIZE)


def _bumpy_ring(around: int = 1000, across: int = 500) -> Surface:
    u, v = np.indices((around, across)).reshape(2, -1)
    a, b = 2 * np.pi * u / around, 2 * np.pi * v / across
    tube = 0.5 + 0.03 * np.sin(23 * a) * np.sin(17 * b)
    radius = 1 + tube * np.cos(b)
    corners = np.column_stack([(u + i) % around * across + (v + j) % across for i, j in np.ndindex(2, 2)])
    faces = corners[:, [0, 2, 3, 0, 3, 1]].reshape(-1, 3)
    return Surface(np.column_stack([radius * np.cos(a), radius * np.sin(a), tube * np.sin(b)]), faces)


def _box() -> Surface:
    import trimesh

    box = trimesh.creation.box()
    return Surface(np.array(box.vertices), np.array(box.faces))


def _rotating() -> Work:
    """3,000 built-in shapes, 1,024 at a time. The window moves 27 times as often as by default."""
    window = {"window_samples": WINDOW_BATCHES * GPU_BATCH}
    given = {"shapes_per_class": 250, "backgrounds": real_scene()["backgrounds"], "views": window}
    scene = Scene.open(settings := build(RenderSettings, given))
    views = plan_views(scene, scene.planner(), settings, 0, WINDOWS * WINDOW_BATCHES * GPU_BATCH)
    return Work(scene.meshes, scene.backgrounds, np.split(views, WINDOWS * WINDOW_BATCHES), SIZE)
