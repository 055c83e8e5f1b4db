"""The pose job with a ledger of what each step really trained on, and the audit of that ledger.

An entry holds digests of the weights before and after a step, and of each image that went through the network. It
knows nothing of steps, indices or checkpoints. Following the weights back from the final ones gives the history that
survived, whatever was done twice or thrown away.

    python -m benchmarks.ledger RUN LEDGER SAMPLES DEADLINE
"""

import hashlib
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from raypipe.cli.console import run_job
from raypipe.cluster.pose_job import train_pose
from raypipe.pose import task
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.settings import PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.runs.request import Request
from raypipe.sampleahead.supply import LocalSupply
from raypipe.settings import build
from raypipe.training.checkpoints import read_latest, read_tensors
from raypipe.training.group import Group
from raypipe.training.step import Tensors

BATCH, ROUND_STEPS = 16, 50
HEAD = "head.linear.weight"
SETTINGS = {
    "training": {"batch": BATCH, "schedule": "steps", "cuts": 0, "average": 0.2},  # every step changes the weights
    "placement": {"workers": 1, "loaders": 1, "precision": "float32", "checkpoint_minutes": 0.1},
    "buckets": {"azimuths": 6, "elevations": 2},
}


class Entry(NamedTuple):
    before: str
    after: str
    images: list[str]


def _digest(tensor: torch.Tensor) -> str:
    return hashlib.blake2b(tensor.detach().numpy().tobytes(), digest_size=8).hexdigest()


def _recorded(ledger: Path, deadline: float, inputs: PoseInputs, run: RunFolder, *placed: Any) -> dict[str, Any]:
    """`train_worker`, resting between steps so that it ends at about `deadline`."""
    saved, loss, seen = read_latest(run), task.PoseTask.loss, []
    left = inputs.settings.training.steps - (saved.step if saved else 0)

    def noting(self: task.PoseTask, model: Any, batch: Tensors) -> torch.Tensor:
        head = model.get_parameter(HEAD)
        seen.append((head, _digest(head), [_digest(image) for image in batch["images"]]))
        return loss(self, model, batch)

    def enter(*_: Any) -> None:
        nonlocal left
        ((head, before, images),) = seen
        seen.clear()
        file.write(json.dumps(Entry(before, _digest(head), images)) + "\n")
        time.sleep(max(0, deadline - time.time()) / max(left, 1))
        left -= 1

    ledger.mkdir(exist_ok=True)
    with ExitStack() as stack:
        file = stack.enter_context((ledger / f"{time.time_ns()}-{os.getpid()}.jsonl").open("w", buffering=1))
        stack.enter_context(mock.patch.object(task.PoseTask, "loss", noting))
        stack.enter_context(register_optimizer_step_post_hook(enter))
        return _TRAIN_WORKER(inputs, run, *placed)


_TRAIN_WORKER: Callable[..., dict[str, Any]] = task.train_worker


def train(run: Path, ledger: Path, samples: int, deadline: float) -> None:
    from benchmarks.ledger import _recorded  # under the name that workers know it by

    course = {"training.samples": samples, "training.rounds": max(2, samples // (ROUND_STEPS * BATCH))}
    with mock.patch.object(task, "train_worker", partial(_recorded, ledger, deadline)):
        train_pose(Request(run, "tiny", SETTINGS | course))


def command(run: Path, ledger: Path, samples: int, deadline: float = 0) -> list[str]:
    return [sys.executable, "-m", "benchmarks.ledger", *map(str, (run, ledger, samples, deadline))]


def read_entries(ledger: Path) -> list[Entry]:
    """A line that a kill cut short is left out. No checkpoint can hold its step."""
    lines = (line for file in sorted(ledger.glob("*.jsonl")) for line in file.read_text().split("\n")[:-1])
    return [Entry(*json.loads(line)) for line in lines]


def surviving(entries: list[Entry], final: str) -> list[str]:
    """The images that led to the weights `final`, in order."""
    leading_to, history = {entry.after: entry for entry in entries}, []
    while entry := leading_to.pop(final, None):
        history.append(entry.images)
        final = entry.before
    return [image for images in reversed(history) for image in images]


def audit(run: RunFolder, ledger: Path, scratch: Path) -> dict[str, Any]:
    """Compare a finished run with the same one trained in this process, in `scratch`, without Ray or a pause."""
    calm, calm_ledger = RunFolder(scratch / "run"), scratch / "ledger"
    calm.path.mkdir(parents=True)
    inputs = PoseInputs.open(build(PoseSettings, (run.stored() or {})["settings"]))
    torch.set_num_threads(1)  # as the worker has
    _recorded(calm_ledger, 0, inputs, calm, Group(torch.device("cpu")), LocalSupply)
    due = [image for entry in read_entries(calm_ledger) for image in entry.images]
    entries = read_entries(ledger)
    kept = surviving(entries, _digest(read_tensors(run.checkpoints()[-1] / "model.safetensors")[HEAD]))
    ours, theirs = read_tensors(run.model_file), read_tensors(calm.model_file)
    return compare(kept, due) | {
        "samples_thrown_away": sum(len(entry.images) for entry in entries) - len(kept),
        "same_weights": ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours),
    }


def compare(kept: list[str], due: list[str]) -> dict[str, Any]:
    surplus = Counter(kept) - Counter(due)
    foreign = sum(surplus[image] for image in surplus.keys() - set(due))
    return {
        "samples": len(kept),
        "lost": (Counter(due) - Counter(kept)).total(),
        "repeated": surplus.total() - foreign,
        "foreign": foreign,
        "same_order": kept == due,
    }


if __name__ == "__main__":
    run_job(train)
