"""Share a cluster's CPUs and GPUs between trainers and their loaders, or refuse with the numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from raypipe.training.settings import Placement
from renderers.errors import InputError

CPUS_PER_GPU_WORKER = 4
CPUS_PER_LOADER = 8  # training on an image on CPUs costs about this many times what loading it does


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int = 0


@dataclass(frozen=True)
class Plan:
    workers: int
    worker_cpus: int
    gpu: bool
    loaders: int  # per worker: render actors, or tasks that read and decode
    loader_cpus: int  # 0 shares the worker's
    render_on_gpu: bool

    def describe(self, loader: str) -> str:
        where = "on its GPU" if self.render_on_gpu else "on CPUs"
        return (
            f"{self.workers} worker(s), each with {'a GPU, ' * self.gpu}{self.worker_cpus} CPU(s) and "
            f"{self.loaders} {loader}(s) {where}"
        )


def make_plan(
    nodes: Sequence[Node], placement: Placement, batch: int, *, renders: bool = True, models: int = 1
) -> Plan:
    """`models` can be trained side by side. Without `renders`, a GPU's images have to come from CPUs."""
    gpu = placement.device == "cuda"
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    # On CPUs, models apart make better use of the cores than threads within one do.
    workers = placement.workers or max(
        1, min(batch, _places(nodes, 1, gpu) if gpu else math.gcd(cpus, models) * (cpus > 0))
    )
    if workers > batch:
        raise InputError(f"{workers} workers cannot share a batch of {batch}. Use fewer, or raise training.batch.")

    render_on_gpu = gpu and renders and placement.loaders is None
    share = cpus // workers
    spare = 0 if render_on_gpu else share - 2 if gpu else share // CPUS_PER_LOADER
    pool = 0 if placement.loaders == 1 and share < 2 else placement.loaders or max(spare, 0)
    for worker_cpus in range(CPUS_PER_GPU_WORKER if gpu else cpus, 0, -1):
        if _places(nodes, worker_cpus, gpu) >= workers and workers * (worker_cpus + pool) <= cpus:
            return Plan(workers, worker_cpus, gpu, max(pool, 1), int(pool > 0), render_on_gpu)
    remedy = "Ask for fewer --workers or placement.loaders"
    if gpu and not gpus:
        remedy = "Choose --preset cpu or --set placement.device=cpu"
    raise InputError(
        f"{workers} worker(s) and their loaders need {workers * (1 + pool)} CPU(s) and "
        f"{workers * gpu} GPU(s), but {cpus} CPU(s) and {gpus} GPU(s) are free on {len(nodes)} node(s). "
        f"{remedy}, or free or add resources."
    )


def _places(nodes: Sequence[Node], worker_cpus: int, gpu: bool) -> int:
    """How many workers of this size the nodes hold."""
    return sum(min(node.cpus // worker_cpus, node.gpus if gpu else node.cpus) for node in nodes)
