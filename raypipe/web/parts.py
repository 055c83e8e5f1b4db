"""A long pass over images that keeps what it has done, so that an interrupted one goes on from there."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from raypipe.sampleahead.supply import Batch
from raypipe.training.checkpoints import read_tensors, write_tensors

log = logging.getLogger(__name__)

PART_S = 60


def in_parts(folder: Path | None, rows: np.ndarray, work: Callable[[np.ndarray], Iterator[Batch]]) -> Iterator[Batch]:
    """The batches kept in `folder`, then those of `work` for the other rows.

    A row with a problem is not kept, since its file may have been repaired, or its storage be back.
    """
    if folder is None:
        yield from work(rows)
        return
    done = [rows[:0]]
    for file in sorted(folder.glob("part-*")):
        part = {name: tensor.numpy() for name, tensor in read_tensors(file).items()}
        done.append(part["row"].copy())
        yield part | {"problem": np.full(len(part["row"]), "", object)}
    left = rows[np.isin(rows, np.concatenate(done), invert=True)]
    if len(left) < len(rows):
        log.info(f"Continuing after {len(rows) - len(left):,} of {len(rows):,} images")
    fresh, kept_at = [], time.monotonic()
    for batch in work(left):
        sound = batch["problem"] == ""
        fresh.append({name: values[sound] for name, values in batch.items() if name != "problem"})
        if time.monotonic() - kept_at >= PART_S:
            _keep(folder, fresh)
            fresh, kept_at = [], time.monotonic()
        yield batch
    _keep(folder, fresh)


def _keep(folder: Path, batches: list[Batch]) -> None:
    if batches:
        folder.mkdir(parents=True, exist_ok=True)
        part = {name: torch.from_numpy(np.concatenate([batch[name] for batch in batches])) for name in batches[0]}
        write_tensors(folder / f"part-{uuid.uuid4().hex}.safetensors", part)
