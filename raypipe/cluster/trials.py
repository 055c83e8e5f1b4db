"""One trial of a study: in the process that was given it, or on Ray Train if it has several workers."""

import gc
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import filelock
import torch

from raypipe.cluster.job import Job, Results
from raypipe.cluster.plan import TrialPlan
from raypipe.cluster.weights import with_left_weights
from raypipe.runs.folder import LOCK
from raypipe.sampleahead.supply import Batch, LocalSupply, OpenSupply, Pending
from raypipe.studies.budgets import take_start
from raypipe.studies.folder import Stopped, Trial, TrialFolder
from raypipe.training.group import Group
from raypipe.training.memory import keep_freed_memory

STALE_LOCK_S = 300  # a file server takes a while to free the lock of a node that has gone


def run_trial(trial: Trial, plan: TrialPlan) -> None:
    """Returns once the trial has finished or was stopped. Either way, all that it started has ended."""
    torch.set_num_threads(plan.each.worker_cpus)
    if plan.each.gpu and not plan.nested:
        torch.cuda.set_per_process_memory_fraction(plan.gpus)
    else:
        keep_freed_memory()
    subject, run = trial.subject, trial.run
    work = _web if subject.recipes.task == "web" else _steered

    def prepare(inputs: Any, *_: object) -> Callable[[], Results]:
        return partial(work, trial, plan, with_left_weights(inputs, run.study))

    if (run.path / LOCK).exists():
        with suppress(filelock.Timeout), filelock.FileLock(run.path / LOCK, STALE_LOCK_S):
            pass
    try:
        with suppress(Stopped):
            Job(subject.recipes, subject.settings, subject.open_inputs, prepare).as_trial(trial.request())
            for older in run.checkpoints()[:-1]:  # a study has many runs
                shutil.rmtree(older)
            if trial.score:
                trial.score(run)
    finally:
        gc.collect()
        torch.cuda.empty_cache()


def _steered(trial: Trial, plan: TrialPlan, inputs: Any) -> Results:
    if trial.base:
        take_start(trial.base, trial.run)
    work = partial(_heeding_supply, partial(trial.subject.train_worker, inputs, trial.run), trial.run)
    if not plan.nested:
        return work(_alone(plan), partial(LocalSupply, gpu=0 if plan.each.render_on_gpu else None))
    from raypipe.cluster.actors import with_actors
    from raypipe.cluster.train import run_workers

    if trial.subject.renders or trial.settings.placement.loaders:
        return run_workers(partial(with_actors, work, plan.each), plan.each, trial.run.path)
    return run_workers(partial(work, open_supply=LocalSupply), plan.each, trial.run.path)


def _web(trial: Trial, plan: TrialPlan, inputs: Any) -> Results:
    from raypipe.cluster.web_job import ray_executor
    from raypipe.studies.web import take_first_round
    from raypipe.web.procedure import Executor, run_procedure

    def train(work: Callable[..., None]) -> None:
        executor.train(partial(_heeding_map, work, trial.run))

    if plan.nested:
        executor = ray_executor(plan.each, inputs.settings, trial.run.path)
    else:
        executor = Executor.on(_alone(plan).device)
    if trial.base:
        take_first_round(trial.base, trial.run)
    pool = _stop_before_cleaning if trial.is_base else executor.pool
    return run_procedure(inputs, trial.run, replace(executor, pool=pool, train=train))


def _alone(plan: TrialPlan) -> Group:
    return Group(torch.device(0 if plan.each.gpu else "cpu"))


def _stop_before_cleaning(*_: Any) -> Iterator[Batch]:
    raise Stopped


def _heeding_map(work: Callable[..., None], run: TrialFolder, map_: Any, group: Group) -> None:
    def heeding(*arguments: Any) -> Iterator[Batch]:
        for batch in map_(*arguments):
            run.heed_stop()
            yield batch

    work(heeding, group)


def _heeding_supply(work: Callable[..., Results], run: TrialFolder, group: Group, open_supply: OpenSupply) -> Results:
    return work(group, lambda *arguments: _HeedingSupply(open_supply(*arguments), run))


class _HeedingSupply:
    def __init__(self, supply: Any, run: TrialFolder) -> None:
        self._steered, self._run = supply.steered, run
        self.fixed, self.update = supply.fixed, supply.update

    def steered(self, start: int, count: int) -> Pending:
        self._run.heed_stop()
        return self._steered(start, count)
