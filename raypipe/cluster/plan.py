"""Share a cluster's CPUs and GPUs between trainers and their loaders, or refuse with the numbers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from raypipe.training.settings import Placement, most_lanes
from renderers.errors import InputError

CPUS_PER_GPU_WORKER = 4
CPUS_PER_LOADER = 8  # training on an image on CPUs costs about this many times what loading it does


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int = 0
    up: bool = True  # or one that the autoscaler can add

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> "Node":
        return cls(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)))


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


@dataclass(frozen=True)
class Sharing:
    concurrency: int | None = None  # the most trials at once; by default as many as fit
    per_gpu: int = 1


@dataclass(frozen=True)
class TrialPlan:
    """A study's trials. One that is not `nested` in Ray Train does all its work in one process of this size."""

    each: Plan
    side_by_side: int
    nested: bool
    cpus: int = 0
    gpus: float = 0

    def describe(self) -> str:
        alone = f"{self.cpus} CPU(s){f' and {self.gpus:.2g} of a GPU' * self.each.gpu}"
        return f"{self.side_by_side} at a time, each on {self.each.describe('loader') if self.nested else alone}"


def usable(nodes: Sequence[Node], gpu: bool) -> Sequence[Node]:
    """Work on CPUs has a node with GPUs started for it only if there is no other."""
    cheap = [node for node in nodes if node.up or not node.gpus]
    return nodes if gpu or not any(node.cpus for node in cheap) else cheap


def make_plan(
    nodes: Sequence[Node], placement: Placement, batch: int, *, renders: bool = True, models: int = 1
) -> Plan:
    """`models` can be trained side by side. Without `renders`, a GPU's images have to come from CPUs."""
    gpu = placement.device == "cuda"
    nodes = usable(nodes, gpu)
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    # On CPUs, models apart make better use of the cores than threads within one do.
    workers = placement.workers or max(
        1, min(batch, _places(nodes, 1, gpu) if gpu else most_lanes(cpus, models) * (cpus > 0))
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
    added = sum(not node.up for node in nodes)
    counting = f", counting {added} that the autoscaler can add" if added else ""
    raise InputError(
        f"{workers} worker(s) and their loaders need {workers * (1 + pool)} CPU(s) and "
        f"{workers * gpu} GPU(s), but {cpus} CPU(s) and {gpus} GPU(s) are free on {len(nodes)} node(s){counting}. "
        f"{remedy}, or free or add resources."
    )


def plan_trials(
    nodes: Sequence[Node], placement: Placement, batch: int, trials: int, sharing: Sharing, *, renders: bool
) -> TrialPlan:
    """As many trials side by side as fit whole, which makes better use of a cluster than wide trials do."""
    workers, most = placement.workers or 1, min(trials, sharing.concurrency or trials)
    gpu, nested = placement.device == "cuda", workers > 1 or placement.loaders is not None
    if sharing.per_gpu > 1 and (nested or not gpu):
        raise InputError("--per-gpu is for trials on GPUs, with one worker and no placement.loaders. Leave it out.")

    def together(count: int) -> Plan:
        return make_plan(
            nodes, placement.model_copy(update={"workers": count * workers}), count * batch, renders=renders
        )

    plan = together(1)
    if nested:
        count = 1
        with suppress(InputError):
            while count < most:
                plan, count = together(count + 1), count + 1
        return TrialPlan(replace(plan, workers=workers), count, nested=True)
    slots = [Node(node.cpus, node.gpus * sharing.per_gpu) for node in usable(nodes, gpu)]
    count = min(most, _places(slots, 1, gpu))
    cpus = max(size for size in range(1, max(node.cpus for node in nodes) + 1) if _places(slots, size, gpu) >= count)
    each = Plan(1, min(cpus, CPUS_PER_GPU_WORKER) if gpu else cpus, gpu, 1, 0, gpu and renders)
    return TrialPlan(each, count, False, cpus, gpu * (10_000 // sharing.per_gpu) / 10_000)  # as fine as Ray counts


def _places(nodes: Sequence[Node], worker_cpus: int, gpu: bool) -> int:
    """How many workers of this size the nodes hold."""
    return sum(min(node.cpus // worker_cpus, node.gpus if gpu else node.cpus) for node in nodes)
