"""Views per second of the rasteriser, moderngl and pyrender: every mesh in turn, textured, lit and anti-aliased."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from benchmarks.render_race import Contender, race
from benchmarks.workload import every_mesh, real_scene
from renderers.backends import open_renderer

GPU_BATCH = 300
PROFILED_BATCHES = 10
KERNELS = ("_cover", "_cover_large", "_colour")


def render(size: int = 299, gpu: bool = False) -> dict[str, Any]:
    """On one CPU core, or with --gpu on the first GPU, where moderngl reads back by way of the host or of CUDA."""
    work = every_mesh(real_scene(), size, GPU_BATCH if gpu else None)
    [views] = work.batches
    filled = open_renderer("raster", work.meshes, work.backgrounds, size=size).render(views).coverage.mean() / 255
    names = ["raster", "moderngl", *["moderngl_cuda"] * gpu, "pyrender"]
    figures = race(names, work, gpu, profile_gpu if gpu else None)
    return {"size": size, "batch": len(views), "share_of_frame_filled": filled} | figures


def profile_gpu(contender: Contender) -> dict[str, Any]:
    """Microseconds per view. The host works while kernels run; a kernel on an idle GPU includes its launch."""
    from renderers.raster import cuda as raster

    cuda, views = raster.cuda, contender.work.batches[0]
    host: Counter[str] = Counter()
    events = []

    def timed(name: str, function: Callable) -> Callable:
        def call(*arguments: Any) -> Any:
            began = time.perf_counter_ns()
            result = function(*arguments)
            host[name] += time.perf_counter_ns() - began
            return result

        return call

    class Kernel:
        def __init__(self, name: str) -> None:
            self.name, self.kernel = name, getattr(raster, name)

        def __getitem__(self, grid: Any) -> Callable:
            def launch(*arguments: Any) -> None:
                began, ended = cuda.event(), cuda.event()
                began.record()
                timed("launches", self.kernel[grid])(*arguments)
                ended.record()
                events.append((self.name, began, ended))

            return launch

    steps = (
        (raster.ResidentMeshes, "hold", "meshes"),
        (raster, "prepare_shots", "cameras"),
        (cuda, "device_array", "allocating"),
        (cuda, "to_device", "uploading_and_waiting"),
        (cuda, "synchronize", "waiting"),
    )
    with ExitStack() as stack:
        for owner, attribute, name in steps:
            stack.enter_context(patch.object(owner, attribute, timed(name, getattr(owner, attribute))))
        for name in KERNELS:
            stack.enter_context(patch.object(raster, name, Kernel(name)))
        for _ in range(PROFILED_BATCHES):
            timed("whole_batch", contender.draw)(views)
    count = PROFILED_BATCHES * len(views)
    kernels = {name: sum(a.elapsed_time(b) for of, a, b in events if of == name) * 1e3 / count for name in KERNELS}
    return {"kernel_us_per_view": kernels, "host_us_per_view": {name: ns / 1e3 / count for name, ns in host.items()}}
