"""The pose job from end to end: check everything, start or join Ray, train, and leave results."""

import logging
from functools import partial
from typing import Any

from raypipe.cluster.plan import make_plan
from raypipe.cluster.session import Session
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.pictures import draw_difficulty, draw_renders
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.runs.progress import showing_progress
from raypipe.runs.request import Request
from renderers.backends import check_backend

log = logging.getLogger(__name__)


def train_pose(request: Request) -> tuple[RunFolder, dict[str, Any]]:
    """Start, resume or just report the run that `request` describes. Returns its folder and scores."""
    with Session() as session:
        run, preset, settings = POSE.resolve(PoseSettings, request, session.default_preset)
        log.info(f"Run folder: {run.path}")
        log.info(f"Preset {preset}: {settings.backbone.name} at {settings.backbone.size} px")
        inputs = PoseInputs.open(settings)
        run.check_inputs(digests := inputs.digests())
        if (results := run.results()) is not None:
            log.info("This run has already finished; name another folder with --out to train again")
            return run, results
        meshes = inputs.scene.meshes
        log.info(f"{len(meshes):,} meshes in {len(meshes.classes):,} classes, {len(inputs.scene.prior):,} buckets")
        plan = make_plan(session.nodes(), settings.placement, settings.training.batch)
        log.info(plan.describe("render actor"))

        from raypipe.cluster.actors import with_actors
        from raypipe.cluster.train import run_workers
        from raypipe.pose.task import check_model, train_worker
        from raypipe.training.checkpoints import read_latest

        if not run.checkpoints():
            check_model(inputs, plan.workers)
        gpu = 0 if session.local and plan.render_on_gpu else None
        check_backend(settings.renderer, gpu)
        with run.locked():
            run.store(POSE.config(preset, settings, meshes.classes, digests))
            draw_renders(inputs.scene, run.path / "renders.png")
            session.connect()
            with showing_progress(run.metrics_file):
                results = run_workers(partial(with_actors, partial(train_worker, inputs, run), plan), plan, run.path)
            final = read_latest(run)
            assert final
            draw_difficulty(inputs.scene, final.sampler["difficulty"].numpy(), run.path / "difficulty.png")
            run.store_results(results)
    return run, results
