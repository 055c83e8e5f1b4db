"""Views per second that `raypipe render` writes as JPEGs with masks and labels, and its memory meanwhile."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.memory import peaks_by_quarter, watching_memory
from benchmarks.workload import RAYPIPE, real_scene

COMMAND = (*RAYPIPE, "render")


def generate(count: int = 100_000, size: int = 299, cores: int = 2) -> dict[str, Any]:
    """The whole command on that many cores, with its start and Ray's, once meshes and kernels are cached."""
    scene, allowed = real_scene(), os.sched_getaffinity(0)
    command = [*COMMAND, *map(str, scene["meshes"]), f"--backgrounds={scene['backgrounds']}", f"--size={size}"]
    os.sched_setaffinity(0, used := sorted(allowed)[:cores])
    try:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "views")
            subprocess.run([*command, f"--out={folder}/warm", "--count=1"], check=True, stdout=sys.stderr)
            with watching_memory() as sizes:
                began = time.perf_counter()
                subprocess.run([*command, f"--out={out}", f"--count={count}"], check=True, stdout=sys.stderr)
                seconds = time.perf_counter() - began
            images, masks = ([file.stat().st_size for file in os.scandir(out / name)] for name in ("images", "mask"))
            with (out / "labels.csv").open() as labels:
                rows = sum(1 for _ in labels) - 1
    finally:
        os.sched_setaffinity(0, allowed)
    if not len(images) == len(masks) == rows == count:
        raise RuntimeError(f"{count} views gave {len(images)} images, {len(masks)} masks and {rows} rows")
    return {
        "views": count,
        "size": size,
        "cores": len(used),
        "seconds": seconds,
        "views_per_s": count / seconds,
        "kb_per_view": (sum(images) + sum(masks)) / count / 1e3,
        "peak_gb_by_quarter": peaks_by_quarter(sizes),
    }
