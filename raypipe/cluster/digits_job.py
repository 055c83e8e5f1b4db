"""The digits job: LeNet on Ray Train's workers."""

import logging
from collections.abc import Callable
from functools import partial

from raypipe.cluster.job import Job, Results
from raypipe.cluster.plan import make_plan
from raypipe.cluster.session import Session
from raypipe.digits.inputs import DigitsInputs
from raypipe.digits.settings import DIGITS, DigitsSettings
from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.supply import LocalSupply

log = logging.getLogger(__name__)


def _prepare(inputs: DigitsInputs, run: RunFolder, session: Session) -> Callable[[], Results]:
    settings = inputs.settings
    plan = make_plan(session.nodes(), settings.placement, settings.training.batch)
    log.info(f"LeNet on {len(inputs.train.labels):,} digits, with {plan.workers} worker(s)")

    from raypipe.cluster.actors import with_actors
    from raypipe.cluster.train import run_workers
    from raypipe.digits.task import train_worker

    work = partial(train_worker, inputs, run)
    if settings.placement.loaders:
        return partial(run_workers, partial(with_actors, work, plan), plan, run.path)
    # A batch of digits is quicker to draw than to ask an actor for.
    return partial(run_workers, partial(work, open_supply=LocalSupply), plan, run.path)


train_digits = Job(DIGITS, DigitsSettings, DigitsInputs.open, _prepare)
