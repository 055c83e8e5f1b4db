"""How the pool of render actors scales over CPU cores."""

import itertools
import time
from collections import deque
from functools import partial
from typing import Any

import numpy as np

from benchmarks.workload import real_scene
from raypipe.cluster.plan import Plan
from raypipe.cluster.session import Session
from raypipe.pose.generator import ViewGenerator
from raypipe.pose.scene import Scene
from raypipe.pose.settings import SceneSettings
from raypipe.randomness import Stream
from raypipe.sampleahead.supply import Supply
from raypipe.settings import build

VIEWS_PER_TASK = 32
AHEAD = 4


def pool(size: int = 299, seconds: float = 5, actors: list[int] | None = None) -> dict[str, Any]:
    """Views/s that reach one reader through the object store, from one actor and from one per core."""
    scene = Scene.open(build(SceneSettings, real_scene()))
    with Session() as session:
        from raypipe.cluster.actors import ActorSupply

        counts = actors or [1, session.nodes()[0].cpus]
        session.connect()
        rates = {}
        for count in counts:
            plan = Plan(workers=1, worker_cpus=0, gpu=False, loaders=count, loader_cpus=1, render_on_gpu=False)
            supply = ActorSupply(partial(ViewGenerator, scene, size, None), None, plan, None)
            rates[count] = _rate(supply, len(scene.prior), count * VIEWS_PER_TASK, seconds)
            del supply  # which ends its actors
    each = rates[counts[0]] / counts[0]
    return {"views_per_s": rates, "share_of_linear": {count: rate / count / each for count, rate in rates.items()}}


def _rate(supply: Supply, buckets: int, batch: int, seconds: float) -> float:
    rng = np.random.default_rng(0)
    requests = (
        supply.fixed(Stream.TRAINING, start, rng.integers(buckets, size=batch)) for start in itertools.count(0, batch)
    )
    ahead = deque(itertools.islice(requests, AHEAD))

    def take() -> None:
        ahead.popleft()()
        ahead.append(next(requests))

    for _ in range(4 * AHEAD):
        take()
    began, batches = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        take()
        batches += 1
    return batches * batch / (time.perf_counter() - began)
