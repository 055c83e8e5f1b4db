"""SampleAhead and the render pool as Ray actors.

Workers own them, and they hold nothing that a checkpoint does not, so they start afresh with the workers.
A lost render actor comes back by itself. The sampler lives beside the first worker, and its loss restarts them all.
"""

import itertools
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raypipe.cluster.nodes import checked
from raypipe.cluster.plan import Plan
from raypipe.cluster.recovery import WAIT_S
from raypipe.randomness import Stream
from raypipe.runs.metrics import MetricsLog
from raypipe.sampleahead.sampler import Sampler, State, Tables
from raypipe.sampleahead.supply import Batch, Generator, OpenGenerator, OpenSupply, Pending, draw_cells
from raypipe.training.memory import keep_freed_memory

SMALLEST_TASK = 16


@ray.remote(num_cpus=0)
class SampleAhead:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def __repr__(self) -> str:
        """Ray's dashboard shows it, as it was when the actor started."""
        return f"SampleAhead({self._sampler.state()['probabilities'].shape[1]} buckets)"

    def choose(self, start: int, count: int) -> np.ndarray:
        return self._sampler.choose(start, count)

    def update(self, tables: Tables, consumed: int, effective: int) -> State:
        return self._sampler.update(tables, consumed, effective)


@ray.remote(max_restarts=-1, max_task_retries=3)
class RenderActor:
    def __init__(self, open_generator: OpenGenerator, gpu_uuid: str | None, name: str = "") -> None:
        self._name, self._seconds = f"{name} on {'GPU' if gpu_uuid else 'CPU'}".strip(), 0.0
        if gpu_uuid:  # a share of a GPU would not let it choose its worker's card
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu_uuid
        keep_freed_memory()
        self._open = partial(open_generator, 0 if gpu_uuid else None)
        self._generator: Generator | None = None

    def __repr__(self) -> str:
        return f"RenderActor({self._name})"

    def take_seconds(self) -> float:
        """The time spent drawing since this was last asked."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def draw(self, stream: Stream, start: int, cells: np.ndarray) -> Batch:
        # Opened here, because an error in a constructor would reach the worker only as the actor's death.
        self._generator = self._generator or self._open()
        began = time.monotonic()
        batch = draw_cells(self._generator, stream, start, cells)
        self._seconds += time.monotonic() - began
        return batch


def with_actors(
    work: Callable[[Any, OpenSupply], Any], plan: Plan, group: Any, metrics_file: Path | None = None
) -> Any:
    """Call `work` in a Train worker with its group, and the means to start its actors."""
    import torch  # render actors import this module, and have no use for torch
    from ray.train.collective import broadcast_from_rank_zero

    def open_supply(open_generator: OpenGenerator, sampler: Sampler) -> ActorSupply:
        actor = None
        if group.rank == 0:
            actor = SampleAhead.options(scheduling_strategy=_here()).remote(sampler)  # type: ignore[attr-defined]
        if group.size > 1:
            actor = broadcast_from_rank_zero(actor)
        uuid = f"GPU-{torch.cuda.get_device_properties(group.device).uuid}" if plan.render_on_gpu else None
        log = MetricsLog(metrics_file) if metrics_file and group.rank == 0 else None
        return ActorSupply(open_generator, actor, plan, uuid, group.rank, log)

    return work(group, open_supply)


class ActorSupply:
    """One worker's render actors, drawing from the buckets that the shared SampleAhead actor chooses."""

    def __init__(
        self,
        open_generator: OpenGenerator,
        sampler: Any,
        plan: Plan,
        gpu_uuid: str | None,
        rank: int = 0,
        log: MetricsLog | None = None,
    ) -> None:
        actor = RenderActor.options(  # type: ignore[attr-defined]
            num_cpus=plan.loader_cpus, scheduling_strategy="DEFAULT" if plan.loader_cpus else _here()
        )
        self._shared = shared = ray.put(checked(open_generator))  # an actor that restarts needs it again
        self._sampler, self._pool_size = sampler, plan.loaders
        self._pool = [actor.remote(shared, gpu_uuid, f"{index} of worker {rank}") for index in range(plan.loaders)]
        self._renderers, self._log = itertools.cycle(self._pool), log

    def steered(self, start: int, count: int) -> Pending:
        parts = [
            (start + part.start, self._sampler.choose.remote(start + part.start, part.stop - part.start))
            for part in self._split(count)
        ]
        return self._draw(Stream.TRAINING, parts)

    def fixed(self, stream: Stream, start: int, buckets: np.ndarray) -> Pending:
        return self._draw(stream, [(start + part.start, buckets[part, None]) for part in self._split(len(buckets))])

    def update(self, tables: Tables, consumed: int, effective: int) -> State:
        if self._log:
            seconds = ray.get([actor.take_seconds.remote() for actor in self._pool], timeout=WAIT_S)
            self._log.add("rendered", seconds=sum(seconds))
        return ray.get(self._sampler.update.remote(tables, consumed, effective))

    def _split(self, count: int) -> list[slice]:
        step = max(SMALLEST_TASK, -(-count // self._pool_size))
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def _draw(self, stream: Stream, parts: list[tuple[int, Any]]) -> Pending:
        return partial(_collect, [next(self._renderers).draw.remote(stream, *part) for part in parts])


def _here() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def _collect(references: list[Any]) -> Batch:
    parts = ray.get(references, timeout=WAIT_S)
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
