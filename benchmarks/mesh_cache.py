"""Opening meshes from the cache, against parsing them with trimesh again."""

import logging
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.workload import real_scene
from renderers.meshes.library import MeshLibrary

REPEATS = 3
PAGE_WORDS = 1024


def mesh_cache() -> dict[str, Any]:
    """Each round is a new process, whose imports are not timed. The system has both kinds of file in memory."""
    folders = real_scene()["meshes"]
    files = MeshLibrary.open(folders).names
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        pairs = [(pool.submit(_open, folders).result(), pool.submit(_parse, files).result()) for _ in range(REPEATS)]
    return {
        "meshes": len(files),
        "cache_s": statistics.median(ours for ours, _ in pairs),
        "trimesh_s": statistics.median(theirs for _, theirs in pairs),
        "ratio": statistics.median(theirs / ours for ours, theirs in pairs),
    }


def _open(folders: list[Path]) -> float:
    """Find the meshes, check that their records are current, map them, and touch every page."""
    began = time.perf_counter()
    library = MeshLibrary.open(folders)
    for index in range(len(library)):
        library[index].words[::PAGE_WORDS].sum()
    return time.perf_counter() - began


def _parse(files: tuple[str, ...]) -> float:
    """trimesh at its quickest: it is handed the files, merges no vertices and computes no normals."""
    import trimesh

    logging.disable()
    began = time.perf_counter()
    for file in files:
        trimesh.load_scene(file, process=False)
    return time.perf_counter() - began
