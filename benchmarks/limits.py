"""CPU time and peak memory at the usual size of an input and at ten times it, and for a refusal past the limit."""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image

from renderers.errors import InputError
from renderers.limits import MAX_PIXELS, MAX_TRIANGLES

TRIANGLES, TEXTURE_SIDE, PHOTO_SIZE, VIEW_SIDE, VIEWS = 50_000, 2048, (4000, 3000), 299, 100
CAP_BYTES, CAP_S = 1 << 30, 30  # for a refusal, beyond what the process holds before it


def limits() -> dict[str, Any]:
    """Each case runs once, in a new fork of a process that has the imports and kernels. Linux only."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _render(folder / "warm", 16, 1)
        _open_mesh(_mesh(folder / "warm", 2, 2))
        figures: dict[str, Any] = {}
        for name, times in (("usual", 1), ("ten_times", 10)):
            place, scale = folder / name, times**0.5
            side, view = round(TEXTURE_SIDE * scale), round(VIEW_SIDE * scale)
            width, height = (round(length * scale) for length in PHOTO_SIZE)
            mesh, texture = _mesh(place / "mesh", TRIANGLES * times, 2), _mesh(place / "texture", 2, side)
            cases = {
                f"OBJ of {TRIANGLES * times} triangles": partial(_open_mesh, mesh),
                f"texture of {side} px": partial(_open_mesh, texture),
                f"photo of {width} x {height}": partial(_crop, _photo(place / "photo.jpg", width, height)),
                f"{VIEWS} views of {view} px": partial(_render, place / "views", view, VIEWS),
            }
            figures[name] = {case: _in_a_fork(work) for case, work in cases.items()}
        with (vast := folder / "vast.obj").open("w") as file:
            file.writelines("f 1000001 1000002 1000003\n" * 1000 for _ in range(MAX_TRIANGLES // 1000 + 1))
        Image.new("1", (10_000, MAX_PIXELS // 10_000 + 1)).save(folder / "vast.png")
        cases = {
            "OBJ": partial(_open_mesh, vast),
            "photo": partial(_crop, folder / "vast.png"),
            "views": partial(_render, folder / "vast", 100_000, 1),
        }
        figures["refused"] = {case: _in_a_fork(partial(_refused, work)) for case, work in cases.items()}
        return figures


def _in_a_fork(work: Callable[[], object]) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_measure, work).result()


def _measure(work: Callable[[], object]) -> dict[str, float]:
    before, began = _status_bytes("VmRSS"), time.process_time()
    work()
    return {"cpu_s": round(time.process_time() - began, 3), "added_mb": round((_status_bytes("VmHWM") - before) / 1e6)}


def _status_bytes(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0])


def _refused(work: Callable[[], object]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_status_bytes("VmSize") + CAP_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_S, CAP_S))
    try:
        work()
    except InputError as error:
        if "limit" in str(error) or "less than or equal" in str(error):
            return
        raise
    raise RuntimeError(f"{work} was not refused")


def _open_mesh(file: Path) -> None:
    """Into an empty cache."""
    from renderers.meshes.library import MeshLibrary

    with mock.patch.dict(os.environ, RAYPIPE_CACHE=str(file.parent / "cache")):
        if notes := MeshLibrary.open([file]).notes:
            raise RuntimeError(notes[0])


def _crop(file: Path) -> None:
    from raypipe.pose.crops import read_crops

    read_crops([file], np.full((1, 4), np.nan), VIEW_SIDE)


def _render(out: Path, size: int, count: int) -> None:
    from raypipe.datasets.inputs import dataset_settings
    from raypipe.datasets.output import write_dataset

    write_dataset(dataset_settings({"size": size, "count": count, "shapes_per_class": 2}), out)


def _photo(file: Path, width: int, height: int) -> Path:
    """Grain over coloured patches, which compresses about as a photo does."""
    rng = np.random.default_rng(0)
    patches = Image.fromarray(rng.integers(240, size=(16, 16, 3), dtype=np.uint8)).resize((512, 512))
    tile = np.asarray(patches) // 16 * 15 + rng.integers(16, size=(512, 512, 3), dtype=np.uint8)
    Image.fromarray(np.tile(tile, (height // 512 + 1, width // 512 + 1, 1))[:height, :width]).save(file, quality=90)
    return file


def _mesh(folder: Path, triangles: int, texture_side: int) -> Path:
    """A rippled, textured sheet."""
    folder.mkdir(parents=True, exist_ok=True)
    side = round((triangles / 2) ** 0.5) + 1
    u, v = np.indices((side, side)).reshape(2, -1) / side
    first = np.arange(1, side * side + 1).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = (first + (0, 1, side, 1, side + 1, side)).reshape(-1, 3)
    _photo(folder / "sheet.jpg", texture_side, texture_side)
    (folder / "sheet.mtl").write_text("newmtl m\nmap_Kd sheet.jpg\n")
    with (folder / "sheet.obj").open("w") as file:
        file.write("mtllib sheet.mtl\nusemtl m\n")
        np.savetxt(file, np.column_stack([u, v, np.sin(40 * u) * np.sin(40 * v) / 50]), "v %.6f %.6f %.6f")
        np.savetxt(file, np.column_stack([u, v]), "vt %.6f %.6f")
        np.savetxt(file, faces.repeat(2, axis=1), "f %d/%d %d/%d %d/%d")
    return folder / "sheet.obj"
