"""Comparisons and sweeps as jobs: check everything, run what is left to run, and summarise."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from raypipe.cluster.job import Results
from raypipe.cluster.nodes import Place, reaching
from raypipe.cluster.plan import Sharing, TrialPlan, plan_trials
from raypipe.cluster.pose_job import train_pose
from raypipe.cluster.session import Session
from raypipe.cluster.web_job import train_web
from raypipe.cluster.weights import leaving_weights
from raypipe.report.refreshing import refreshing
from raypipe.runs import RunFailed
from raypipe.runs.request import Request, claiming
from raypipe.settings import named_paths
from raypipe.studies.comparison import Comparison, ComparisonRequest
from raypipe.studies.digits import Digits
from raypipe.studies.folder import Study, Trial
from raypipe.studies.pose import PhotoTest, Pose
from raypipe.studies.sweep import Sweep, SweepRequest
from raypipe.studies.web import Web, has_first_round, share_first_rounds

log = logging.getLogger(__name__)

SUBJECTS = {"pose": Pose(), "digits": Digits(), "web": Web()}


def compare(task: str, request: Request, asked: ComparisonRequest, sharing: Sharing) -> tuple[Study, Results]:
    with claiming(request) as request, Session() as session:
        comparison = Comparison.open(SUBJECTS[task], request, asked, session.default_preset)
        with _running(session, comparison, comparison.batches(), sharing) as problems:
            if problems:
                raise RunFailed(
                    f"{len(problems)} run(s) failed, such as {': '.join(next(iter(problems.items())))}\n"
                    "Run the same command again to retry them, or leave out their arm, budget or seed."
                )
            return comparison.study, comparison.summarise()


def sweep(task: str, request: Request, asked: SweepRequest, sharing: Sharing) -> tuple[Study, Results]:
    with claiming(request) as request, Session() as session:
        opened = Sweep.open(SUBJECTS[task], request, asked, session.default_preset)
        bases, trials = share_first_rounds(opened.study, opened.trials)
        ended = [t for t in trials if t.run.results() or (asked.early_stopping and t.run.stop_file.exists())]
        pending = [trial for trial in trials if trial not in ended]
        needed = [b for b in bases if not has_first_round(b.run) and any(t.base == b.run for t in pending)]
        ranked = opened.metric, asked.early_stopping, ended
        with _running(session, opened, [needed, pending], sharing, ranked) as problems:
            results = opened.summarise(problems)
    if results["best"] is None:
        why = f" {': '.join(next(iter(problems.items())))}" if problems else " Try --no-early-stopping."
        raise RunFailed(f"No trial finished; {opened.study.path / 'trials.csv'} lists them.{why}")
    return opened.study, results


@contextmanager
def _running(
    session: Session, design: Comparison | Sweep, batches: Sequence[list[Trial]], sharing: Sharing, ranked: Any = None
) -> Iterator[dict[str, str]]:
    """Runs one batch of trials after another. Yields why trials failed, with the folder still locked."""
    study = design.study
    problems: dict[str, str] = {}
    log.info(f"Study folder: {study.path}\nPreset: {design.config['preset']}")
    planned = [(trials, _plan(session, trials, sharing)) for trials in batches if trials]
    if planned:
        design.subject.check(design.inputs, planned[0][1].each.workers)
    pending = [trial for trials in batches for trial in trials]
    backbones = [x.settings.backbone for x in pending if hasattr(x.settings, "backbone") and not session.local]
    with (
        study.locked(),
        reaching(session, study.path, _read_by_trials(design, pending)) if pending else nullcontext(),
        leaving_weights(study.path, backbones),
    ):
        for stale in ("results.json", "best.yaml", "differences.png"):
            (study.path / stale).unlink(missing_ok=True)
        study.store(design.config)
        with refreshing(study, study.has_progress):
            for trials, plan in planned:
                from raypipe.cluster.tune import Ranking, run_trials

                session.connect()
                log.info(f"{len(trials)} run(s) to do, {plan.describe()}")
                problems |= run_trials(trials, plan, Ranking(*ranked) if ranked and not trials[0].is_base else None)
            yield problems


def _read_by_trials(design: Comparison | Sweep, trials: Sequence[Trial]) -> Iterator[Place]:
    """Each trial opens its inputs itself."""
    yield from (path for x in trials for key, path in named_paths(x.settings) if key != "backbone.weights")
    for job in (train_pose, train_web):
        if job.recipes is design.subject.recipes:
            yield from job.read_by_nodes(design.inputs)
    if isinstance(design, Comparison) and isinstance(design.test, PhotoTest):
        yield from (photos.images[0] for photos in design.test.tables.values())


def _plan(session: Session, trials: Sequence[Trial], sharing: Sharing) -> TrialPlan:
    batch, renders = min(trial.settings.training.batch for trial in trials), trials[0].subject.renders
    return plan_trials(session.nodes(), trials[0].settings.placement, batch, len(trials), sharing, renders=renders)
