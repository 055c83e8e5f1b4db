"""Views per second of the rasteriser and of pyrender: every mesh in turn, textured, lit and anti-aliased."""

import os
import statistics
import time
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.workload import real_scene
from raypipe.pose.dataset import RenderSettings, plan_views
from raypipe.pose.scene import Scene
from raypipe.settings import build
from renderers.backends import open_renderer
from renderers.views import Renderer

REPEATS = 3
GPU_BATCH = 300


def render(size: int = 299, gpu: bool = False) -> dict[str, Any]:
    """On one CPU core, or with --gpu on the first GPU."""
    scene = Scene.open(settings := build(RenderSettings, real_scene()))
    if not gpu:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        os.environ |= {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}  # Mesa's quickest on one core
    views = plan_views(scene, scene.planner(), settings, 0, GPU_BATCH if gpu else len(scene.meshes))
    views["mesh"] = np.arange(len(views)) % len(scene.meshes)
    views["painted"] = scene.meshes.plain[views["mesh"]]

    shared = scene.meshes, scene.backgrounds
    with (
        closing(open_renderer("raster", *shared, size=size, gpu=0 if gpu else None)) as ours,
        closing(open_renderer("pyrender", *shared, size=size)) as peer,
    ):
        # The first pass compiles kernels and shaders, and makes every mesh resident.
        filled = ours.render(views).on_host().coverage.mean() / 255
        peer.render(views)
        pairs = [(_rate(ours, views), _rate(peer, views)) for _ in range(REPEATS)]
        from OpenGL import GL

        driver = GL.glGetString(GL.GL_RENDERER).decode()
    return {
        "meshes": len(scene.meshes),
        "size": size,
        "share_of_frame_filled": filled,
        "opengl": driver,
        "raster_views_per_s": statistics.median(rate for rate, _ in pairs),
        "pyrender_views_per_s": statistics.median(rate for _, rate in pairs),
        "ratio": statistics.median(rate / other for rate, other in pairs),
    }


def _rate(renderer: Renderer, views: np.ndarray) -> float:
    began, drawn = time.perf_counter(), 0
    while time.perf_counter() - began < 1:
        renderer.render(views)
        drawn += len(views)
    return drawn / (time.perf_counter() - began)
