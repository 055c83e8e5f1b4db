"""Run the training loop on Ray Train's data-parallel workers.

Ray Train's controller imports this module, and would start seconds later if that brought torch with it.
"""

import logging
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from raypipe.cluster.plan import Plan
from raypipe.runs import RunFailed
from raypipe.training.memory import keep_freed_memory
from renderers.errors import InputError

if TYPE_CHECKING:
    from raypipe.training.group import Group

Work = Callable[["Group"], Any]

PATIENCE = timedelta(days=7)  # a worker may wait for a whole model on another; Ray Train notices one that dies


class _SharedCards(Backend):
    share_cuda_visible_devices = True  # NCCL needs the workers of a node to see each other's cards


class _Config(BackendConfig):
    backend_cls = _SharedCards


def run_workers(work: Work, plan: Plan, shared_folder: Path) -> Any:
    """Call `work` on every worker, and return the first one's result."""
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix=".ray", dir=shared_folder, ignore_cleanup_errors=True) as folder:
        trainer = DataParallelTrainer(
            _worker,
            train_loop_config={"work": ray.put(work), "plan": plan, "folder": folder},
            backend_config=_Config(),
            scaling_config=train.ScalingConfig(
                num_workers=plan.workers, use_gpu=plan.gpu, resources_per_worker={"CPU": plan.worker_cpus}
            ),
            run_config=train.RunConfig(
                name=shared_folder.name,
                storage_path=folder,
                # By default, workers that cannot be placed are tried again for ever.
                failure_config=train.FailureConfig(controller_failure_limit=1),
            ),
        )
        try:
            return trainer.fit().return_value
        except train.TrainingFailedError as error:
            for cause in getattr(error, "worker_failures", {}).values():
                if isinstance(cause, InputError):
                    raise InputError(str(cause)) from None
            raise RunFailed(f"{error}\nRun the same command again to resume from the last checkpoint.") from error


def _worker(config: dict[str, Any]) -> Any:
    group = _join(config["plan"], config["folder"])
    try:
        return ray.get(config["work"])(group)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise


def _join(plan: Plan, folder: str) -> "Group":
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
