"""The peer of the pose job: pyrender actors feeding plain Ray Train in bfloat16, on the same model and views."""

import itertools
import os
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from raypipe.cluster.plan import Plan
from raypipe.cluster.session import Session
from raypipe.pose.scene import Scene
from raypipe.pose.settings import PoseSettings
from raypipe.randomness import Stream
from raypipe.sampleahead.policy import draw_buckets

WARM_STEPS = 3


class Painter:
    def __init__(self, scene: Scene, size: int, gpu: bool) -> None:
        if not gpu:
            os.environ |= {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}  # Mesa's quickest with an actor a core
        from renderers.backends import open_renderer

        self._scene, self._planner = scene, scene.planner()
        self._renderer = open_renderer("pyrender", scene.meshes, scene.backgrounds, size=size)
        views = self._views(0, len(scene.meshes))
        views["mesh"] = np.arange(len(views))
        for painted in (True, False):  # makes every mesh resident
            views["painted"] = scene.meshes.plain | painted
            self._renderer.render(views)

    def _views(self, start: int, count: int) -> np.ndarray:
        buckets = draw_buckets(self._scene.prior, np.random.default_rng(start).random(count))
        return self._planner.plan(Stream.TRAINING, start, buckets)

    def driver(self) -> str:
        from OpenGL import GL

        return GL.glGetString(GL.GL_RENDERER).decode()

    def draw(self, start: int, count: int) -> tuple[np.ndarray, ...]:
        views = self._views(start, count)
        classes = self._scene.meshes.class_of[views["mesh"]].astype(np.int64)
        return self._renderer.render(views).images, classes, views["angles_deg"].astype(np.float32)


def time_stock_job(settings: PoseSettings, seconds: float) -> dict[str, Any]:
    """With no probes, checkpoints or lens effects. Every core that the trainer can spare has an actor."""
    gpu, scene = settings.placement.device == "cuda", Scene.open(settings)
    with Session() as session, tempfile.TemporaryDirectory() as folder:
        import ray

        from raypipe.cluster.train import run_workers

        cpus = session.nodes()[0].cpus
        session.connect()
        painter = ray.remote(num_cpus=0)(Painter)
        painters = [painter.remote(scene, settings.backbone.size, gpu) for _ in range(cpus - 2 if gpu else cpus)]
        (driver,) = set(ray.get([actor.driver.remote() for actor in painters]))
        # On CPUs the trainer shares every core with an actor, where more threads would only spin.
        plan = Plan(1, 2 if gpu else 1, gpu, 0, 0, False)
        rate = run_workers(partial(_train, settings, len(scene.meshes.classes), painters, seconds), plan, Path(folder))
    return {"stock_images_per_s": rate, "stock_actors": len(painters), "opengl": driver}


def _train(settings: PoseSettings, classes: int, painters: list[Any], seconds: float, group: Any) -> float:
    import ray
    import torch

    from raypipe.pose.angles import geometry_aware_loss
    from raypipe.pose.model import ViewpointModel

    torch.backends.cudnn.benchmark = True
    model: Any = ViewpointModel(settings.backbone, settings.head, classes, initialise=False)
    model.to(group.device, memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-4, fused=True)
    batch = settings.training.batch
    shares = [len(part) for part in np.array_split(range(batch), len(painters))]
    requests = (
        [actor.draw.remote((step * len(painters) + n) * batch, shares[n]) for n, actor in enumerate(painters)]
        for step in itertools.count()
    )
    ahead = deque(itertools.islice(requests, 2))

    def step() -> None:
        parts = ray.get(ahead.popleft())
        ahead.append(next(requests))
        images, labels, angles = (
            torch.from_numpy(np.concatenate(arrays)).to(group.device, non_blocking=True)
            for arrays in zip(*parts, strict=True)
        )
        with torch.autocast(group.device.type, torch.bfloat16):
            loss = geometry_aware_loss(model(images, labels), angles).sum(dim=1).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    for _ in range(WARM_STEPS):  # long enough to use up what was drawn while the first step warmed up
        step()
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        step()
        steps += 1
    next(model.parameters()).sum().item()
    return steps * batch / (time.perf_counter() - began)
