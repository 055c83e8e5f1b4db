"""`raypipe doctor`: what works on this machine, and how to fix what does not. It contacts nothing."""

import json
import math
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

from raypipe.runs.folder import runs_root
from raypipe.s3.paths import WORKING, stand_in
from raypipe.takeaway.probes import MARK
from renderers.errors import InputError
from renderers.storage import cache_folder

LIMIT_S = 90.0  # the rasteriser is compiled on its first use
PROBE = (sys.executable, "-P", "-m", "raypipe.takeaway.probes")
GIB = 2**30
SHARED_MEMORY = Path("/dev/shm")


class Finding(NamedTuple):
    title: str
    state: str  # ok, unused or broken
    text: str
    essential: bool = False

    @property
    def fatal(self) -> bool:
        return self.essential and self.state == "broken"


class Probe(NamedTuple):
    name: str  # of its function in `probes`
    title: str
    remedy: str  # for a failure that does not name its own
    essential: bool = False


def _reinstall(packages: str, install: str) -> str:
    return f"Run: pip uninstall {packages} && pip install '{install}'"


AFRESH = "Install raypipe in a new environment: make setup"
DRIVER = "Check that nvidia-smi works, and shows CUDA 13 or later."
# A process for each group. Importing torch takes seconds, so its users share one.
GROUPS = (
    (
        Probe("libraries", "Libraries", AFRESH, essential=True),
        Probe("cpu", "CPU", AFRESH),
        Probe("gpus", "GPUs", DRIVER),
        Probe("triton", "Triton", "See to the C compiler, or train with --set placement.compile=false."),
        Probe("fused", "Fused kernels", "Train with --set placement.compile=false."),
        Probe("raster_cuda", "Rasteriser, CUDA", f"{DRIVER} Or render on CPUs with --set placement.loaders=8."),
    ),
    (Probe("raster_cpu", "Rasteriser, CPU", _reinstall("numba llvmlite", ".")),),
    (Probe("pyrender", "pyrender", "Install EGL (Debian: apt install libegl1 libgl1 libglu1-mesa libgl1-mesa-dri)."),),
    (
        Probe("compiler", "C compiler", "Install one (Debian: apt install gcc libc6-dev), and unset or correct $CC."),
        Probe("step", "STEP", _reinstall("cascadio", ".[step]")),
        Probe("onnx", "ONNX", _reinstall("onnx onnxscript onnxruntime", ".[onnx]")),
    ),
)


def examine() -> list[Finding]:
    with ThreadPoolExecutor(len(GROUPS)) as pool:
        probed = [finding for group in pool.map(run_probes, GROUPS) for finding in group]
    if fatal := [finding for finding in probed if finding.fatal]:
        probed = fatal  # the others fail for the same reason, and their remedies would mislead
    return [
        versions(),
        *probed,
        folder("Cache folder", "RAYPIPE_CACHE", lambda: cache_folder("")),
        folder("Runs folder", "RAYPIPE_RUNS", lambda: stand_in(runs_root(), WORKING)),
        shared_memory(),
    ]


def run_probes(probes: Sequence[Probe]) -> list[Finding]:
    """Those after a crash get a new process. Those after a hang are not tried, as they would wait as long."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "HF_HUB_OFFLINE": "1"}
    command, hung = [*PROBE, *(probe.name for probe in probes)], False
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=LIMIT_S, env=environment)
        output, cause = done.stdout, f"crashed with status {done.returncode}"
    except subprocess.TimeoutExpired as error:
        output, cause, hung = error.stdout or b"", f"gave no answer in {LIMIT_S:g} s", True
    lines = output.decode(errors="replace").splitlines()
    answers = [json.loads(line.removeprefix(MARK)) for line in lines if line.startswith(MARK)]
    findings = [
        Finding(probe.title, "broken", f"{text.rstrip('.')}. {probe.remedy}", probe.essential)
        if state == "failed"
        else Finding(probe.title, state, text, probe.essential)
        for probe, (state, text) in zip(probes, [*answers, ("failed", cause)], strict=False)
    ]
    rest = probes[len(findings) :]
    if hung:
        return findings + [Finding(probe.title, "unused", f"not tried, as {findings[-1].title} hung") for probe in rest]
    return findings + (run_probes(rest) if rest else [])


def versions() -> Finding:
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    try:
        return Finding("Versions", "ok", f"raypipe {version('raypipe')}, Ray {version('ray')}, {python}")
    except PackageNotFoundError as error:
        return Finding("Versions", "broken", f"{python}, without {error.name}. {AFRESH}")


def folder(title: str, variable: str, locate: Callable[[], Path]) -> Finding:
    try:
        path = locate()
        existing = next(each for each in (path, *path.parents) if each.exists())
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"raypipe")
    except (OSError, InputError) as error:
        return Finding(title, "broken", f"cannot be written ({error}). Set ${variable} to a folder that can.")
    free = shutil.disk_usage(existing).free
    text = f"{path}, {free / GIB:,.1f} GiB free"
    if free < GIB:
        return Finding(title, "broken", f"{text}. Make room, or set ${variable} to a folder on another disk.")
    return Finding(title, "ok", text)


def shared_memory() -> Finding:
    """Ray's object store takes 30% of the memory, and shrinks to fit shared memory only down to 10 GB."""
    if not SHARED_MEMORY.is_dir():
        return Finding("Shared memory", "unused", f"there is no {SHARED_MEMORY}; Ray keeps its objects on disk")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.is_file() and (text := limit.read_text().strip()).isdecimal():
        memory = min(memory, int(text))
    free, wanted = shutil.disk_usage(SHARED_MEMORY).free, min(0.3 * memory, 1e10)
    text = f"{SHARED_MEMORY}, {free / GIB:,.1f} GiB free"
    if free >= wanted:
        return Finding("Shared memory", "ok", text)
    size = math.ceil(wanted / GIB)
    return Finding(
        "Shared memory",
        "broken",
        f"{text}, so Ray may keep its objects on disk, which is slower. Start the container with "
        f"--shm-size={size}g, or run: mount -o remount,size={size}G {SHARED_MEMORY}",
    )
