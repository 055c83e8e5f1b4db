"""The web jobs: the whole procedure, or one cleaning, on Ray Data and Ray Train."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from raypipe.cluster.job import Job, Results
from raypipe.cluster.nodes import Place, reaching
from raypipe.cluster.plan import Plan, make_plan
from raypipe.cluster.session import Session
from raypipe.cluster.weights import leaving_weights, with_left_weights
from raypipe.runs.copies import fetch_run
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.web.inputs import WebInputs
from raypipe.web.lists import ImageList, read_list
from raypipe.web.parquet import ParquetSource
from raypipe.web.settings import WEB, WebSettings
from raypipe.web.sources import FileSource

if TYPE_CHECKING:
    from raypipe.web.procedure import Executor

log = logging.getLogger(__name__)


def _prepare(inputs: WebInputs, run: RunFolder, session: Session) -> Callable[[], Results]:
    settings = inputs.settings
    log.info(f"{len(inputs.images):,} images in {len(inputs.classes):,} classes")
    plan = _plan(session, settings)

    from raypipe.training.backbones import build_backbone, check_trainable
    from raypipe.web.procedure import run_procedure
    from raypipe.web.stages import Round

    backbone = build_backbone(settings.backbone, initialise=not run.has_progress())
    check_trainable(backbone, settings.backbone, settings.placement.per_pass(settings.training.batch, plan.workers))

    def work() -> Results:
        with leaving_weights(run.path, [] if session.local or Round.of(run, 0).results() else [settings.backbone]):
            return run_procedure(with_left_weights(inputs, run.path), run, ray_executor(plan, settings, run.path))

    return work


def _read_by_nodes(inputs: WebInputs) -> list[Place]:
    return [file for images in (inputs.images, inputs.val) if images for file in _some_files(images)]


def _some_files(images: ImageList) -> list[Place]:
    source, files = images.source, []
    if isinstance(source, ParquetSource):
        files = [source.shards[end].file for end in (0, -1)]
    elif isinstance(source, FileSource):
        files = [source.root / source.paths[row].as_py() for row in (0, len(images) // 2, -1)]
    return [Path(file.path) if file.is_local else file for file in files]


train_web = Job(WEB, WebSettings, WebInputs.open, _prepare, _read_by_nodes)


def clean_by_run(
    path: Path, data: str, label_column: str | None, mini: bool, threshold: float | None, report: Path
) -> tuple[ImageList, np.ndarray, np.ndarray]:
    """A list with its cleaned labels and confidences. The run's own images are judged out of fold."""
    run = RunFolder(fetch_run(path).resolve())
    stored = run.trained("web")
    with Session() as session:
        device = "cuda" if session.default_preset() == "gpu" else "cpu"
        placement = stored["settings"]["placement"] | {"device": device, "workers": None, "loaders": None}
        settings = build(WebSettings, stored["settings"] | {"placement": placement}, {"cleaning.threshold": threshold})
        if build(WebSettings, {"data": data}).data == settings.data:
            label_column, mini = label_column or settings.label_column, mini or settings.mini
        images = read_list(data, "train", label_column=label_column, mini=mini, classes=stored["classes"])
        plan = _plan(session, settings)

        from raypipe.web.judging import judge
        from raypipe.web.procedure import survey_of
        from raypipe.web.stages import last_round
        from raypipe.web.survey import name_skipped, scan

        number, survey = last_round(run, settings), survey_of(run)
        if number and not settings.holds_out_folds(number) and settings.holds_out_folds(number - 1):
            number -= 1
        session.connect()
        executor = ray_executor(plan, settings, run.path)
        with reaching(session, None, [run.path, *_some_files(images)]):
            fingerprints, problems, _ = scan(images, executor.map)
            report.parent.mkdir(parents=True, exist_ok=True)
            name_skipped(
                [(images.ids[row].as_py(), why) for row, why in problems.items()], None if report.exists() else report
            )
            labels = images.labels.copy()
            labels[list(problems)] = -1
            return images, *judge(run, number, settings, images, labels, survey.parts_of(fingerprints), executor.pool)


def _plan(session: Session, settings: WebSettings) -> Plan:
    plan = make_plan(
        session.nodes(), settings.placement, settings.training.batch, renders=False, models=settings.models
    )
    backbone = settings.backbone
    log.info(f"{settings.models} x {backbone.name} at {backbone.size} px on {plan.describe('reader')}")
    return plan


def ray_executor(plan: Plan, settings: WebSettings, folder: Path) -> "Executor":
    from raypipe.cluster.data import Readers
    from raypipe.cluster.train import run_workers
    from raypipe.web.crops import stored_side
    from raypipe.web.procedure import Executor

    side = stored_side(settings.backbone.size)
    per_worker = Readers(plan.loaders, plan.loader_cpus, side)
    for_the_pool = Readers(plan.workers * plan.loaders, plan.loader_cpus, side)
    on_every_cpu = Readers(plan.workers * (plan.worker_cpus + plan.loaders * plan.loader_cpus), 1, 1)

    def train(work: Callable[..., None]) -> None:
        run_workers(partial(work, per_worker.map), plan, folder)

    return Executor(on_every_cpu.map, partial(for_the_pool.pool, plan), train)
