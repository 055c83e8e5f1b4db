"""The pose job: render actors and the SampleAhead actor around Ray Train's workers."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from raypipe.cluster.job import Job, Results
from raypipe.cluster.plan import make_plan
from raypipe.cluster.session import Session
from raypipe.cluster.weights import leaving_weights, with_left_weights
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.pictures import draw_difficulty, draw_renders
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.folder import RunFolder
from renderers.backends import check_backend

log = logging.getLogger(__name__)


def _prepare(inputs: PoseInputs, run: RunFolder, session: Session) -> Callable[[], Results]:
    settings, scene = inputs.settings, inputs.scene
    log.info(f"{len(scene.meshes):,} meshes in {len(inputs.classes):,} classes, {len(scene.prior):,} buckets")
    plan = make_plan(session.nodes(), settings.placement, settings.training.batch)
    log.info(f"{settings.backbone.name} at {settings.backbone.size} px on {plan.describe('render actor')}")

    from raypipe.cluster.actors import with_actors
    from raypipe.cluster.train import run_workers
    from raypipe.pose.task import check_model, train_worker
    from raypipe.training.checkpoints import read_sampler

    if not run.checkpoints():
        check_model(inputs, plan.workers)
    check_backend(settings.renderer, 0 if session.local and plan.render_on_gpu else None)

    def work() -> Results:
        draw_renders(scene, run.path / "renders.png")
        with leaving_weights(run.path, [] if session.local or run.checkpoints() else [settings.backbone]):
            train = partial(train_worker, with_left_weights(inputs, run.path), run)
            results = run_workers(partial(with_actors, train, plan, metrics_file=run.metrics_file), plan, run.path)
        draw_difficulty(scene, read_sampler(run)["difficulty"].numpy(), run.path / "difficulty.png")
        return results

    return work


def _read_by_nodes(inputs: PoseInputs) -> list[Path]:
    sets = inputs.real.photos if inputs.real else None, inputs.target, inputs.val, inputs.test
    photos = [each.images[end] for each in sets if each for end in (0, -1)]
    return [*inputs.settings.meshes, *inputs.scene.backgrounds.photos[:1], *photos]


train_pose = Job(POSE, PoseSettings, PoseInputs.open, _prepare, _read_by_nodes)
