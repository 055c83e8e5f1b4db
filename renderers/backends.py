"""Choose a renderer by name. Each backend is imported only when it is asked for."""

from typing import Literal

from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.views import Meshes, Renderer, Samples

Backend = Literal["raster", "pyrender"]


def open_renderer(
    backend: Backend,
    meshes: Meshes,
    backgrounds: Backgrounds,
    *,
    size: int,
    samples: Samples = 4,
    gpu: int | None = None,
) -> Renderer:
    """`gpu` is a CUDA device number. pyrender draws wherever EGL does, always with 4 samples per pixel."""
    if backend == "pyrender":
        from renderers.pyrender_backend import PyrenderRenderer

        return PyrenderRenderer(meshes, backgrounds, size)
    if gpu is None:
        from renderers.raster.cpu import CpuRasteriser

        return CpuRasteriser(meshes, backgrounds, size, samples)
    try:
        from renderers.raster.cuda import CudaRasteriser
    except ImportError as error:
        raise InputError(
            f"Rendering on a GPU needs raypipe's cuda extra ({error}). Run: pip install '.[cuda]'"
        ) from error
    return CudaRasteriser(meshes, backgrounds, size, samples, gpu)
