"""The doctor's checks that load native code, and so may crash or hang. They run in a process of their own.

Each returns what works. It raises InputError with a remedy, or Unused where this machine has no use for it.
"""

import importlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from renderers.errors import InputError

if TYPE_CHECKING:
    from renderers.backends import Backend

MARK = "raypipe-doctor "  # native libraries print too


class Unused(Exception):
    pass


def libraries() -> str:
    names = "numpy", "scipy", "pyarrow", "torch", "torchvision", "timm"
    return ", ".join(f"{name} {importlib.import_module(name).__version__}" for name in names)


def cpu() -> str:
    import torch

    from raypipe.training.precision import autocast

    with autocast(torch.device("cpu")):
        native = (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.bfloat16
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return f"{cores} core(s), {'with bfloat16' if native else 'without bfloat16, so it computes in float32'}"


def gpus() -> str:
    import torch

    driver = _driver()
    if not torch.cuda.is_available():
        if driver is None:
            raise Unused("no NVIDIA driver. For a GPU, install one for CUDA 13; start a container with --gpus all")
        if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
            raise Unused("hidden by $CUDA_VISIBLE_DEVICES; unset it to use them")
        if not torch.version.cuda:
            raise InputError("this torch has no CUDA. Run: pip uninstall torch torchvision && pip install '.[cuda]'")
        raise InputError(
            f"torch cannot use the driver ({driver}). Install one for CUDA {torch.version.cuda}; "
            "start a container with --gpus all."
        )
    cards = []
    for index in range(torch.cuda.device_count()):
        torch.ones(2, device=index).sum().item()
        card = torch.cuda.get_device_properties(index)
        cards.append(f"{card.name} ({card.total_memory / 2**30:.0f} GiB)")
    return f"{', '.join(cards)}; driver {driver or 'unknown'}, torch for CUDA {torch.version.cuda}"


def _driver() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip().partition("\n")[0]


def _need_gpu() -> None:
    import torch

    if not torch.cuda.is_available():
        raise Unused("no GPU in use")


def triton() -> str:
    _need_gpu()
    import triton

    return f"{triton.__version__}, for sm_{triton.runtime.driver.active.get_current_target().arch}"


def fused() -> str:
    _need_gpu()
    import torch

    from raypipe.fused import suits

    if not (suited := [i for i in range(torch.cuda.device_count()) if suits(torch.device("cuda", i))]):
        raise Unused("they need a Hopper GPU (H100, H200) and Triton; the general path is used")
    return f"Inception-ResNet-v2 uses them on GPU {', '.join(map(str, suited))}"


def compiler() -> str:
    """Looked for as Triton does."""
    if not (command := os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        raise InputError(
            "none found; torch.compile and Triton need one on a GPU. Install it (Debian: apt install gcc), "
            "or train with --set placement.compile=false."
        )
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").is_file():
        raise InputError(
            f"{headers} has no Python.h; torch.compile and Triton need it on a GPU. Install it (Debian: apt install "
            f"python{sysconfig.get_python_version()}-dev), or train with --set placement.compile=false."
        )
    arguments = [*shlex.split(command), f"-I{headers}", "-fsyntax-only", "-x", "c", "-"]
    done = subprocess.run(arguments, input="#include <Python.h>\n", capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} cannot compile Python.h. {done.stderr}")
    return f"{command}, with Python's headers"


def _draw(backend: "Backend", gpu: int | None) -> str:
    import numpy as np

    from renderers.backends import open_renderer
    from renderers.backgrounds import Backgrounds
    from renderers.meshes.packing import pack
    from renderers.meshes.surface import Surface
    from renderers.views import plain_views

    corners = np.array([[-1.0, 0, -1], [1, 0, -1], [0, 0, 1]])
    red = pack([Surface(corners, np.array([[0, 1, 2]]), colour=(1, 0, 0))])
    renderer = open_renderer(backend, [red], Backgrounds(), size=32, gpu=gpu)
    frames = renderer.render(plain_views(1)).on_host()
    renderer.close()
    if abs(frames.coverage.mean() / 255 - 0.5) > 0.05 or np.abs(frames.images[0, 20, 16] - [255, 0, 0]).max() > 40:
        raise RuntimeError("a red triangle came out wrong")
    return "drew a view"


def raster_cpu() -> str:
    return f"{_draw('raster', None)} with numba {version('numba')}"


def raster_cuda() -> str:
    _need_gpu()
    return _draw("raster", 0)


def pyrender() -> str:
    _need_extra("pyrender", "the second renderer", "pyrender")
    if sys.version_info >= (3, 12) and version("PyOpenGL") == "3.1.0":
        raise InputError("PyOpenGL 3.1.0 fails on textures here. Run: pip install --no-deps PyOpenGL==3.1.10")
    return f"{_draw('pyrender', None)} through {os.environ['PYOPENGL_PLATFORM'].upper()}"


def step() -> str:
    _need_extra("step", "STEP files", "cascadio")
    return _loaded("cascadio")


def onnx() -> str:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    _need_extra("onnx", "`raypipe export`", "onnx", "onnxscript", "onnxruntime")
    return f"{_loaded('onnx', 'onnxruntime')}, onnxscript {version('onnxscript')}"


def _need_extra(extra: str, use: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise Unused(f"not installed. For {use}, run in raypipe's checkout: pip install '.[{extra}]'")


def _loaded(*modules: str) -> str:
    return ", ".join(f"{importlib.import_module(name).__name__} {version(name)}" for name in modules)


def report(name: str) -> tuple[str, str]:
    try:
        return "ok", globals()[name]()
    except Unused as reason:
        return "unused", str(reason)
    except InputError as error:
        return "broken", str(error)
    except Exception as error:
        return "failed", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


if __name__ == "__main__":
    for asked in sys.argv[1:]:
        print(f"\n{MARK}{json.dumps(report(asked))}", flush=True)
