"""Share a cluster's CPUs and GPUs between trainers and renderers, or refuse with the numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from raypipe.training.settings import Placement
from renderers.errors import InputError

CPUS_PER_GPU_WORKER = 4
CPUS_PER_RENDERER = 8  # training a view on CPUs costs about this many times what drawing it does


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int = 0


@dataclass(frozen=True)
class Plan:
    workers: int
    worker_cpus: int
    gpu: bool
    renderers: int  # per worker
    renderer_cpus: int  # 0 shares the worker's
    render_on_gpu: bool

    def __str__(self) -> str:
        where = "on its GPU" if self.render_on_gpu else "on CPUs"
        return (
            f"{self.workers} worker(s), each with {'a GPU, ' * self.gpu}{self.worker_cpus} CPU(s) and "
            f"{self.renderers} render actor(s) {where}"
        )


def make_plan(nodes: Sequence[Node], placement: Placement, batch: int) -> Plan:
    gpu = placement.device == "cuda"
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    workers = placement.workers or (max(1, min(batch, _places(nodes, 1, gpu))) if gpu else 1)
    if workers > batch:
        raise InputError(f"{workers} workers cannot share a batch of {batch}. Use fewer, or raise training.batch.")

    render_on_gpu = gpu and placement.renderers is None
    spare = 0 if gpu else cpus // CPUS_PER_RENDERER // workers
    pool = placement.renderers or min(spare, cpus // workers - 1)
    if placement.renderers == 1 and cpus < 2 * workers:
        pool = 0
    for worker_cpus in range(CPUS_PER_GPU_WORKER if gpu else cpus, 0, -1):
        if _places(nodes, worker_cpus, gpu) >= workers and workers * (worker_cpus + max(pool, 0)) <= cpus:
            return Plan(workers, worker_cpus, gpu, max(pool, 1), int(pool > 0), render_on_gpu)
    remedy = "Ask for fewer --workers or placement.renderers"
    if gpu and not gpus:
        remedy = "Choose --preset cpu or --set placement.device=cpu"
    raise InputError(
        f"{workers} worker(s) and their renderers need {workers * (1 + max(pool, 0))} CPU(s) and "
        f"{workers * gpu} GPU(s), but {cpus} CPU(s) and {gpus} GPU(s) are free on {len(nodes)} node(s). "
        f"{remedy}, or free or add resources."
    )


def _places(nodes: Sequence[Node], worker_cpus: int, gpu: bool) -> int:
    """How many workers of this size the nodes hold."""
    return sum(min(node.cpus // worker_cpus, node.gpus if gpu else node.cpus) for node in nodes)
