"""What a user waits for before anything happens: each command in a process of its own, with caches filled."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.workload import RAYPIPE, data_folder
from raypipe.runs.metrics import read_events

SAMPLE = "import sys, raypipe; raypipe.SyntheticViews([sys.argv[1]], size=299).sample(1)"


def start(repeats: int = 3) -> dict[str, Any]:
    """Seconds, as the median of `repeats` after one that fills the caches."""
    rounds = []
    for _ in range(repeats + 1):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(_once(Path(folder)))
    return {name: round(statistics.median(times[name] for times in rounds[1:]), 2) for name in rounds[0]}


def _once(folder: Path) -> dict[str, float]:
    mesh = min(data_folder("pose/shapenet_v2").rglob("*.obj"))
    image = min(data_folder("pose/backgrounds").rglob("*.jpg"))
    times = {
        "help": _time(*RAYPIPE, "--help"),
        "render_one_view": _time(*RAYPIPE, "render", mesh, "--count", "1", "--out", folder / "views"),
        "python_one_view": _time(sys.executable, "-c", SAMPLE, mesh),
    }
    for task, options in (("pose", ("--class", "car")), ("web", ())):
        began, run = time.time(), folder / task
        times[f"{task}_tiny"] = _time(*RAYPIPE, task, "train", "--preset", "tiny", "--out", run)
        ready = next(event for event in read_events(run / "metrics.jsonl")[0] if event["event"] == "ready")
        times[f"{task}_tiny_first_step"] = ready["time"] - began
        times[f"{task}_predict"] = _time(*RAYPIPE, task, "predict", run, image, *options)
    return times


def _time(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began
