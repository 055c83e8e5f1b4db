"""Reading images, and predicting for them with an actor pool, through Ray Data."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray

from raypipe.cluster.plan import Plan
from raypipe.runs import RunFailed
from raypipe.sampleahead.supply import Batch
from raypipe.training.memory import keep_freed_memory
from raypipe.web.reading import Read

# Ray splits a block of over 192 MB, and a task that is then held back keeps its CPU from other datasets.
BLOCK_BYTES = 48 << 20
BLOCK_ROWS = 1024

warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # max_restarts has no other form in this Ray


@dataclass(frozen=True)
class Readers:
    """Up to `tasks` reading tasks of `cpus` CPUs each, for images of `side` pixels."""

    tasks: int
    cpus: int
    side: int

    def map(self, read: Read, rows: np.ndarray, batch: int) -> Iterator[Batch]:
        if len(rows):
            with _plain_errors():
                yield from self._dataset(read, rows).iter_batches(batch_size=batch)

    def pool(self, plan: Plan, read: Read, open_judge: Any, rows: np.ndarray, batch: int) -> Iterator[Batch]:
        """With an actor in each worker's place."""
        if not len(rows):
            return
        judged = self._dataset(read, rows).map_batches(
            JudgeActor,
            fn_constructor_args=(ray.put(open_judge), plan),
            batch_size=batch,
            compute=ray.data.ActorPoolStrategy(size=plan.workers),
            num_cpus=plan.worker_cpus,
            num_gpus=int(plan.gpu),
            max_restarts=0,  # by default, an actor that runs out of memory is tried again for ever
        )
        with _plain_errors():
            yield from judged.iter_batches(batch_size=None)

    def _dataset(self, read: Read, rows: np.ndarray) -> Any:
        """The rows are split here, not by Ray Train, whose equal split drops the remainder."""
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        step = max(1, min(BLOCK_ROWS, BLOCK_BYTES // (3 * self.side**2), -(-len(rows) // self.tasks)))
        blocks = [pa.table({"row": rows[start : start + step]}) for start in range(0, len(rows), step)]
        compute = ray.data.TaskPoolStrategy(size=self.tasks)
        return ray.data.from_blocks(blocks).map_batches(
            partial(_read_block, read), batch_size=None, num_cpus=self.cpus, compute=compute
        )


class JudgeActor:
    def __init__(self, open_judge: Any, plan: Plan) -> None:
        import torch  # reading tasks import this module, and have no use for torch

        keep_freed_memory()
        torch.set_num_threads(plan.worker_cpus)
        self._judge = ray.get(open_judge)(torch.device("cuda" if plan.gpu else "cpu"))

    def __call__(self, batch: Batch) -> Batch:
        return self._judge(batch)


def _read_block(read: Read, block: Batch) -> Batch:
    return read(block["row"])


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        raise RunFailed(f"{error}\nRun the same command again to resume.") from error
