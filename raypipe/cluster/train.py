"""Run the training loop on Ray Train's data-parallel workers.

Ray Train's controller imports this module, and would start seconds later if that brought torch with it.
"""

import logging
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

from raypipe.cluster.controller import TidyTrainer
from raypipe.cluster.nodes import checked
from raypipe.cluster.plan import Plan
from raypipe.cluster.recovery import RESUME, WAIT_S, Restarts, milestones
from raypipe.runs import RunFailed
from raypipe.training.memory import keep_freed_memory
from renderers.permits import Permit, permit

if TYPE_CHECKING:
    from raypipe.training.group import Group

log = logging.getLogger(__name__)

Work = Callable[["Group"], Any]

PATIENCE = timedelta(days=7)  # a worker may wait for a whole model on another; Ray Train notices one that dies


class _SharedCards(Backend):
    share_cuda_visible_devices = True  # NCCL needs the workers of a node to see each other's cards


class _Config(BackendConfig):
    backend_cls = _SharedCards


def run_workers(work: Work, plan: Plan, shared_folder: Path) -> Any:
    """Call `work` on every worker, and return the first one's result. After a failure it is called on new ones."""
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    shared, restarts = ray.put(work), Restarts("Training", partial(milestones, shared_folder))
    while True:
        with restarts:
            return _once_placed(shared, plan, shared_folder)


def _once_placed(work: Any, plan: Plan, folder: Path) -> Any:
    began = time.monotonic()
    while time.monotonic() - began < WAIT_S:
        try:
            with permit(folder) as own:
                return _trainer(work, plan, own).fit().return_value
        except train.ControllerError as error:
            if not isinstance(error.controller_failure, WorkerGroupStartupTimeoutError):
                raise
        log.warning(f"Waiting for room in the cluster for {plan.workers} worker(s)")
    raise RunFailed(f"For {WAIT_S // 60} minutes the cluster has had no room for {plan.workers} worker(s). {RESUME}")


def _trainer(work: Any, plan: Plan, own: Permit) -> TidyTrainer:
    return TidyTrainer(
        checked(_worker),
        train_loop_config={"work": work, "plan": plan, "permit": own},
        backend_config=_Config(),
        scaling_config=train.ScalingConfig(
            num_workers=plan.workers, use_gpu=plan.gpu, resources_per_worker={"CPU": plan.worker_cpus}
        ),
        run_config=train.RunConfig(
            name=own.folder.name,
            storage_path=str(own.staging.parent),
            # Ray Train's own restarts know nothing of progress, or of errors that can only come again.
            failure_config=train.FailureConfig(controller_failure_limit=0, max_preemption_failures=0),
        ),
    )


def _worker(config: dict[str, Any]) -> Any:
    config["permit"].hold()
    group = _join(config["plan"], config["permit"].staging)
    return ray.get(config["work"])(group)


def _join(plan: Plan, folder: Path) -> "Group":
    """Workers meet through a file. torch's own store would listen on every interface, with no token."""
    import torch
    from ray.train.torch import get_device

    from raypipe.training.group import Group

    context = train.get_context()
    group = Group(get_device(), context.get_world_rank(), context.get_world_size())
    torch.set_num_threads(plan.worker_cpus)
    if plan.gpu:
        torch.cuda.set_device(group.device)
    else:
        keep_freed_memory()
    if group.size > 1:
        meeting = broadcast_from_rank_zero(tempfile.mkdtemp(dir=folder) if group.rank == 0 else None)
        torch.distributed.init_process_group(
            "nccl" if plan.gpu else "gloo",
            f"file://{meeting}/store",
            world_size=group.size,
            rank=group.rank,
            timeout=PATIENCE,
        )
    return group
