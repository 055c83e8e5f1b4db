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
    check_backend(backend, gpu)
    from renderers.raster.cuda import CudaRasteriser

    return CudaRasteriser(meshes, backgrounds, size, samples, gpu)


def check_backend(backend: Backend, gpu: int | None) -> None:
    """Raise InputError, with the remedy, if the backend cannot run here. It takes no memory on a GPU."""
    if backend == "pyrender":
        open_renderer(backend, [], Backgrounds(), size=1).close()
    elif gpu is not None:
        try:
            from renderers.raster.cuda import cuda

            usable = cuda.is_available()
        except ImportError:
            usable = False
        if not usable:
            raise InputError(
                "Numba cannot use a GPU here. Install raypipe's cuda extra (pip install '.[cuda]') and check the "
                "driver, or render on CPUs (in training: --set placement.loaders=8)."
            )
