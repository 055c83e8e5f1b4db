"""Reading images, and predicting for them with an actor pool, through Ray Data."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray

from raypipe.cluster.plan import Plan
from raypipe.sampleahead.supply import Batch
from raypipe.web.reading import Read

BLOCK_ROWS = 512  # about; a block is a whole number of batches


def read_ahead(tasks: int, cpus: int, read: Read, rows: np.ndarray, batch: int) -> Iterator[Batch]:
    """A `Map` that reads with up to `tasks` tasks of `cpus` CPUs each."""
    if len(rows):
        yield from _dataset(tasks, cpus, read, rows, batch).iter_batches(batch_size=batch)


def judge_in_pool(plan: Plan, read: Read, open_judge: Any, rows: np.ndarray, batch: int) -> Iterator[Batch]:
    """A `Pool` with an actor in each worker's place."""
    if not len(rows):
        return
    judged = _dataset(plan.workers * plan.loaders, plan.loader_cpus, read, rows, batch).map_batches(
        JudgeActor,
        fn_constructor_args=(ray.put(open_judge), plan),
        batch_size=batch,
        compute=ray.data.ActorPoolStrategy(size=plan.workers),
        num_cpus=plan.worker_cpus,
        num_gpus=int(plan.gpu),
    )
    yield from judged.iter_batches(batch_size=None)


class JudgeActor:
    def __init__(self, open_judge: Any, plan: Plan) -> None:
        import torch  # reading tasks import this module, and have no use for torch

        from raypipe.training.memory import keep_freed_memory

        keep_freed_memory()
        torch.set_num_threads(plan.worker_cpus)
        self._judge = ray.get(open_judge)(torch.device("cuda" if plan.gpu else "cpu"))

    def __call__(self, batch: Batch) -> Batch:
        return self._judge(batch)


def _dataset(tasks: int, cpus: int, read: Read, rows: np.ndarray, batch: int) -> Any:
    """The rows are split here, not by Ray Train, whose equal split drops the remainder."""
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    step = max(1, min(BLOCK_ROWS, len(rows) // tasks) // batch) * batch
    blocks = [pa.table({"row": rows[start : start + step]}) for start in range(0, len(rows), step)]
    return ray.data.from_blocks(blocks).map_batches(
        partial(_read_block, read), batch_size=None, num_cpus=cpus, compute=ray.data.TaskPoolStrategy(size=tasks)
    )


def _read_block(read: Read, block: Batch) -> Batch:
    return read(block["row"])
