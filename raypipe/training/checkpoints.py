"""Checkpoints: a folder of safetensors files and JSON that appears whole or not at all."""

import json
import os
import re
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from raypipe.runs.folder import RunFolder
from raypipe.training.step import Tensors
from renderers.errors import InputError
from renderers.permits import staging_for
from renderers.storage import atomic_write, discard, flush, naming

KEPT = 2
PARTS = ("model", "optimiser", "sampler")


@dataclass(frozen=True)
class Checkpoint:
    step: int  # steps done
    best_score: float | None
    model: Tensors
    optimiser: Tensors
    sampler: Tensors
    average: Tensors = field(default_factory=dict)  # in place of some of the model's, with weight averaging


def read_tensors(file: Path) -> Tensors:
    try:
        return safetensors.torch.load_file(file)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{file}: missing or damaged ({error}). Restore it from a copy.") from error


def write_tensors(file: Path, tensors: Tensors) -> None:
    with atomic_write(file, durable=True) as partial:
        _save_file(_snapshot(tensors), partial)


def read_latest(run: RunFolder) -> Checkpoint | None:
    folders = run.checkpoints()
    if not folders:
        return None
    try:
        state = json.loads((folders[-1] / "state.json").read_text())
        names = (*PARTS, "average") if state.get("averaged") else PARTS
        parts = (read_tensors(folders[-1] / f"{part}.safetensors") for part in names)
        return Checkpoint(state["step"], state["best_score"], *parts)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{folders[-1]}: this checkpoint is damaged. Delete it to resume from the one before.\n{error}"
        ) from error


def read_sampler(run: RunFolder) -> Tensors:
    """The sampler's state alone, from the latest checkpoint."""
    return read_tensors(run.checkpoints()[-1] / "sampler.safetensors")


class CheckpointWriter:
    """Copies a checkpoint to the host, then writes it while training goes on."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None

    def save(self, checkpoint: Checkpoint, *, publish: bool) -> None:
        """With `publish`, its weights, or their average, also become the run's model."""
        self.wait()
        parts = {part: _snapshot(getattr(checkpoint, part)) for part in PARTS}
        state = {"step": checkpoint.step, "best_score": checkpoint.best_score}
        if checkpoint.average:
            parts["average"], state["averaged"] = parts["model"] | _snapshot(checkpoint.average), True
        self._writing = self._thread.submit(self._write, parts, state, publish)

    def wait(self) -> None:
        if self._writing:
            self._writing.result()

    def check(self) -> None:
        """Raises the error of a write that has failed, without waiting for one that is under way."""
        if self._writing and self._writing.done():
            self._writing.result()

    def _write(self, parts: dict[str, Tensors], state: dict[str, Any], publish: bool) -> None:
        folder = self._run.checkpoint_folder / f"{state['step']:09d}"
        partial = staging_for(folder) / ".partial"
        folder.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            with naming(folder):
                (partial / "state.json").write_text(json.dumps(state))
                for part, tensors in parts.items():
                    _save_file(tensors, partial / f"{part}.safetensors")
                for file in partial.iterdir():
                    flush(file)
            if publish:  # first, so that no checkpoint records a best score whose weights were lost
                with atomic_write(self._run.model_file, durable=True) as file:
                    shutil.copyfile(partial / f"{'average' if 'average' in parts else 'model'}.safetensors", file)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        for old in self._run.checkpoints()[:-KEPT]:
            discard(old)


def _save_file(tensors: Tensors, file: Path) -> None:
    """safetensors has the system's error only as text."""
    try:
        safetensors.torch.save_file(tensors, file)
    except safetensors.SafetensorError as error:
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise


def _snapshot(tensors: Tensors) -> Tensors:
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
