"""Renderers timed in alternation, each in its own process, so that one's crash or memory is its own."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import psutil

from benchmarks.workload import Work
from renderers.backends import open_renderer

REPEATS = 3
COMPARED_VIEWS = 8

_entered: dict[str, "Contender"] = {}  # in a contender's process, itself


class Contender:
    def __init__(self, name: str, work: Work, gpu: bool) -> None:
        if not gpu:
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
            os.environ |= {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}  # Mesa's quickest on one core
        import torch

        torch.set_num_threads(1)
        self._torch, self._device = torch, torch.device("cuda:0" if gpu else "cpu")
        self.name, self.work, self._gpu = name, work, gpu
        self._free_on_gpu = torch.cuda.mem_get_info()[0] if gpu else 0
        self._before = self._peak = psutil.Process().memory_info().rss
        self.renderer: Any
        if name.startswith("moderngl"):
            from benchmarks.opengl import ModernglRenderer

            self.renderer = ModernglRenderer(work.meshes, work.backgrounds, work.size, gpu=gpu, interop="cuda" in name)
        else:
            backend: Any = name
            self.renderer = open_renderer(
                backend, work.meshes, work.backgrounds, size=work.size, gpu=0 if gpu else None
            )

    def draw(self, views: np.ndarray) -> Any:
        """The images as a finished tensor on the training device."""
        images = self._torch.as_tensor(self.renderer.render(views).images, device=self._device)
        if self._gpu:
            self._torch.cuda.synchronize()
        return images

    def warm_up(self) -> dict[str, Any]:
        """The first pass compiles kernels and shaders, and makes meshes resident."""
        views = self.work.batches[0]
        began, images = time.perf_counter(), self.draw(views)
        figures = {"first_batch_s": time.perf_counter() - began}
        self._peak = psutil.Process().memory_info().rss
        if self._gpu:
            figures["gpu_memory_mb"] = (self._free_on_gpu - self._torch.cuda.mem_get_info()[0]) / 1e6
        sample = np.linspace(0, len(views) - 1, COMPARED_VIEWS).astype(int).tolist()
        if self.name == "pyrender":
            from OpenGL import GL

            driver = GL.glGetString(GL.GL_RENDERER).decode()
        else:
            driver = getattr(self.renderer, "driver", str(self._device))
        return figures | {"driver": driver, "sample": (views[sample], images[sample].cpu().numpy())}

    def rate(self) -> dict[str, Any]:
        began, drawn = time.perf_counter(), 0
        while time.perf_counter() - began < 1:
            for views in self.work.batches:
                drawn += len(self.draw(views))
        seconds = time.perf_counter() - began
        self._peak = max(self._peak, psutil.Process().memory_info().rss)
        return {"views_per_s": drawn / seconds, "added_memory_mb": (self._peak - self._before) / 1e6}


def _enter(name: str, work: Work, gpu: bool) -> dict[str, Any]:
    _entered[name] = Contender(name, work, gpu)
    return _entered[name].warm_up()


def _call(name: str, function: Callable) -> Any:
    return function(_entered[name])


def race(names: Sequence[str], work: Work, gpu: bool, profile: Callable | None = None) -> dict[str, Any]:
    """Figures by contender. `profile` is called last, on the first. Progress goes to standard error.

    `colour_error` is the mean difference, out of 255, from the CPU rasteriser's pictures: it shows that the work
    is the same. `raster_is_x_faster` is the median ratio of the rounds.
    """
    figures: dict[str, dict[str, Any]] = {name: {} for name in names}
    rates: dict[str, list[float]] = {name: [] for name in names}
    reference = open_renderer("raster", work.meshes, work.backgrounds, size=work.size)

    def ask(name: str, *call: Any) -> bool:
        if "error" not in figures[name]:
            try:
                figures[name] |= pools[name].submit(*call).result()
            except Exception as error:
                figures[name]["error"] = f"{type(error).__name__}: {error}"[:2000]
        return "error" not in figures[name]

    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        for name in names:
            if ask(name, _enter, name, work, gpu):
                views, images = figures[name].pop("sample")
                figures[name]["colour_error"] = np.abs(images.astype(np.int16) - reference.render(views).images).mean()
            print(name, figures[name], file=sys.stderr, flush=True)
        for name in list(names) * REPEATS:
            if ask(name, _call, name, Contender.rate):
                rates[name].append(figures[name]["views_per_s"])
                figures[name] |= {"views_per_s": statistics.median(rates[name]), "rounds": rates[name]}
                print(f"{name}: {rates[name][-1]:.1f} views/s", file=sys.stderr, flush=True)
        if profile:
            ask(names[0], _call, names[0], profile)
    for name in names[1:]:
        if ratios := [ours / theirs for ours, theirs in zip(rates[names[0]], rates[name], strict=False)]:
            figures[name]["raster_is_x_faster"] = statistics.median(ratios)
    return figures
