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
from renderers.errors import InputError

log = logging.getLogger(__name__)


def train_pose(request: Request) -> tuple[RunFolder, dict[str, Any]]:
    """Start, resume or just report the run that `request` describes. Returns its folder and scores."""
    with Session() as session:
        run, preset, settings = POSE.resolve(
            PoseSettings, request, lambda: "gpu" if any(node.gpus for node in session.nodes()) else "cpu"
        )
        log.info(f"Run folder: {run.path}")
        log.info(f"Preset {preset}: {settings.backbone.name} at {settings.backbone.size} px")
        if (results := run.results()) is not None:
            log.info("This run has already finished")
            return run, results
        inputs = PoseInputs.open(settings)
        meshes = inputs.scene.meshes
        log.info(f"{len(meshes):,} meshes in {len(meshes.classes):,} classes, {len(inputs.scene.prior):,} buckets")
        plan = make_plan(session.nodes(), settings.placement, settings.training.batch)
        log.info(plan)

        from raypipe.cluster.train import run_workers
        from raypipe.pose.task import check_model, train_worker
        from raypipe.training.checkpoints import read_latest

        if not run.checkpoints():
            check_model(inputs)
        inputs.scene.renderer(settings.backbone.size).close()  # a backend that cannot start says so now
        with run.locked():
            _record(run, preset, inputs)
            draw_renders(inputs.scene, run.path / "renders.png")
            session.connect()
            with showing_progress(run.metrics_file):
                results = run_workers(partial(train_worker, inputs, run), plan, run.path)
            final = read_latest(run)
            assert final
            draw_difficulty(inputs.scene, final.sampler["difficulty"].numpy(), run.path / "difficulty.png")
            run.store_results(results)
    return run, results


def _record(run: RunFolder, preset: str, inputs: PoseInputs) -> None:
    classes, stored = list(inputs.scene.meshes.classes), run.stored()
    if stored and run.checkpoints() and stored["classes"] != classes:
        raise InputError(
            f"{run.path} was trained on the classes {', '.join(stored['classes'])}, but its meshes now give "
            f"{', '.join(classes)}. Put the meshes back as they were, or name another folder with --out."
        )
    settings = inputs.settings.model_dump(mode="json")
    run.store({"task": POSE.task, "preset": preset, "classes": classes, "settings": settings})
