"""How the rasteriser's functions are compiled and cached."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from numba.extending import register_jitable

from renderers import backgrounds, framing, views
from renderers.meshes import packed
from renderers.storage import source_digest

F = TypeVar("F", bound=Callable)

SOURCES = source_digest(
    *sorted(Path(__file__).parent.glob("*.py")),
    *(str(module.__file__) for module in (backgrounds, framing, views, packed)),
)


def shared(function: F) -> F:
    """Plain Python that CPU and CUDA kernels both inline, and that the CUDA simulator runs as it is."""
    return register_jitable(forceinline=True)(function)


def shared_call(function: F) -> F:
    """Like `shared`, for what is large and seldom run."""
    return register_jitable(function)


def keyed_on_sources(kernel: F) -> F:
    """Numba's disk cache notices edits to a kernel's own file only, so name the kernel after them all."""
    kernel.__qualname__ += f"_{SOURCES[:12]}"
    return kernel
