"""Reading images, and predicting for them with an actor pool, through Ray Data."""

import logging
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data._internal.execution import backpressure_policy
from ray.data._internal.execution.operators.task_pool_map_operator import TaskPoolMapOperator

from raypipe.cluster.nodes import checked
from raypipe.cluster.plan import Plan
from raypipe.cluster.recovery import WAIT_S, Restarts
from raypipe.sampleahead.supply import Batch
from raypipe.training.memory import keep_freed_memory
from raypipe.web.reading import Read, Rows, pictures_in
from renderers.errors import InputError

BLOCK_BYTES = 128 << 20  # Ray splits a block of over 192 MB
BLOCK_ROWS = 1024
WINDOW_BLOCKS = 512  # in one dataset, which Ray Data sets up whole before it reads any
SPARE_BLOCKS = 4
REST_S = 0.05
JUDGE_THREADS = 3  # one moves a block to the device, and one waits, while one is judged

warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # max_restarts has no other form in this Ray


@dataclass(frozen=True)
class Readers:
    """Up to `tasks` reading tasks of `cpus` CPUs each, for images of `side` pixels."""

    tasks: int
    cpus: int
    side: int | None = None  # without images, each row is a task of its own

    def map(self, read: Read, rows: Rows, batch: int) -> Generator[Batch, None, None]:
        stream = partial(self._stream, ray.put(checked(read)), rows, self._block(len(rows), batch), batch)
        yield from _resuming("Reading", len(rows), stream)

    def _stream(self, shared: Any, rows: Rows, block: int, batch: int, first: int) -> Iterator[Batch]:
        """A long stream is a chain of datasets, each of which starts before the last has ended."""
        window = batch * max(1, WINDOW_BLOCKS * block // batch)
        lead = max(1, min(window, 2 * (self.tasks + SPARE_BLOCKS) * block) // batch)

        def opened(start: int) -> Iterator[Batch]:
            batches = iter(self._dataset(shared, rows[start : start + window], block).iter_batches(batch_size=batch))
            return chain([next(batches)], batches)

        with ThreadPoolExecutor(1) as opener:
            current = opened(first)
            for start in range(first + window, len(rows), window):
                yield from islice(current, window // batch - lead)
                following = opener.submit(opened, start)
                yield from current
                current = following.result()
            yield from current

    def pool(self, plan: Plan, read: Read, open_judge: Any, rows: np.ndarray, batch: int) -> Iterator[Batch]:
        """With an actor in each worker's place."""
        shared, opener, block = ray.put(checked(read)), ray.put(checked(open_judge)), self._block(len(rows), batch)

        def stream(first: int) -> Iterator[Batch]:
            judged = self._dataset(shared, rows[first:], block).map_batches(
                JudgeActor,
                fn_constructor_args=(opener, plan),
                batch_size=batch,
                compute=ray.data.ActorPoolStrategy(size=plan.workers, enable_true_multi_threading=True),
                max_concurrency=JUDGE_THREADS,
                num_cpus=plan.worker_cpus,
                num_gpus=int(plan.gpu),
                max_restarts=0,  # by default, an actor that runs out of memory is tried again for ever
            )
            return iter(judged.iter_batches(batch_size=None))

        yield from _resuming("Judging", len(rows), stream)

    def _block(self, count: int, batch: int) -> int:
        """Whole batches where they fit, since a batch that spans blocks is copied."""
        fitting = BLOCK_BYTES // (3 * self.side**2) if self.side else 1
        rows = max(1, min(BLOCK_ROWS, fitting, -(-count // self.tasks)))
        return rows - rows % batch or rows

    def _dataset(self, read: Any, rows: np.ndarray, block: int) -> Any:
        """The rows are split here, not by Ray Train, whose equal split drops the remainder."""
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = context.raise_original_map_exception = True
        context.execution_no_progress_timeout_s = WAIT_S
        context.enable_progress_bars = context.print_on_execution_start = False
        context.set_config(backpressure_policy.ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY, [FewBlocksAhead])
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        blocks = [pa.table({"row": rows[start : start + block]}) for start in range(0, len(rows), block)]
        compute = ray.data.TaskPoolStrategy(size=self.tasks)
        return ray.data.from_blocks(blocks).map_batches(
            partial(_read_block, read), batch_size=None, num_cpus=self.cpus, compute=compute, max_retries=3
        )


class FewBlocksAhead(backpressure_policy.BackpressurePolicy):
    """Ray Data would fill half the object store, and give each of two open datasets only half of the CPUs."""

    def can_add_input(self, op: Any) -> bool:
        if not isinstance(op, TaskPoolMapOperator):
            return True
        running, tasks = op.num_active_tasks(), op.get_max_concurrency_limit()
        return running < tasks and running + self._unread(op) < tasks + max(tasks // 2, SPARE_BLOCKS)

    def max_task_output_bytes_to_read(self, op: Any) -> None:
        """Asked on each turn of Ray Data's loop, which with no task to wait for would spin, and hold the GIL."""
        idle = not any(other.num_active_tasks() for other in self._topology)
        if idle and isinstance(op, TaskPoolMapOperator) and self._unread(op):
            time.sleep(REST_S)

    def _unread(self, op: Any) -> int:
        return op.internal_output_queue_num_blocks() + self._topology[op].output_queue.num_blocks


class JudgeActor:
    def __init__(self, open_judge: Any, plan: Plan) -> None:
        import torch  # reading tasks import this module, and have no use for torch

        from raypipe.training.prefetch import Prefetcher

        keep_freed_memory()
        torch.set_num_threads(plan.worker_cpus)
        device = torch.device(0 if plan.gpu else "cpu")
        self._prefetch, self._refusal = Prefetcher(device), None
        try:
            self._judge = ray.get(open_judge)(device)
        except InputError as error:  # from here, it would reach the driver only as the actor's death
            self._refusal = error

    def __call__(self, batch: Batch) -> Batch:
        """The judge gets the pictures as tensors on its device."""
        if self._refusal:
            raise self._refusal
        return self._judge(batch | self._prefetch.fetch(pictures_in(batch)))


def _read_block(read: Any, block: Batch) -> Batch:
    keep_freed_memory()
    return ray.get(read)(block["row"])


def _resuming(what: str, count: int, stream: Callable[[int], Iterator[Batch]]) -> Iterator[Batch]:
    """`stream` gives the batches from a position on, in order. After a failure it is opened where it broke off."""
    done = 0
    restarts = Restarts(what, lambda: done)
    while done < count:
        with restarts:
            for batch in stream(done):
                done += len(batch["row"])
                yield batch
            return
