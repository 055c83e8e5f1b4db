"""Run the training loop on Ray Train's data-parallel workers."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch
from ray import train
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _setup_torch_process_group, _TorchBackend

from raypipe.cluster.plan import Plan
from raypipe.runs import RunFailed
from raypipe.training.group import Group
from raypipe.training.memory import keep_freed_memory
from renderers.errors import InputError

Work = Callable[[Group], Any]


@dataclass
class _Rendezvous(TorchConfig):
    """Workers meet through a file. torch's own store would listen on every interface, with no token."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: _Rendezvous) -> None:
        size = len(worker_group)
        if size > 1:
            file = f"file://{tempfile.mkdtemp(dir=backend_config.folder)}/store"
            options = {"backend": backend_config.backend, "world_size": size, "init_method": file}
            start = worker_group.execute_single_async
            ray.get([start(rank, _setup_torch_process_group, world_rank=rank, **options) for rank in range(size)])


def run_workers(work: Work, plan: Plan, shared_folder: Path) -> Any:
    """Call `work` on every worker, and return the first one's result."""
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix=".ray", dir=shared_folder, ignore_cleanup_errors=True) as folder:
        trainer = TorchTrainer(
            _worker,
            train_loop_config={"work": ray.put(work), "plan": plan},
            torch_config=_Rendezvous(backend="nccl" if plan.gpu else "gloo", folder=folder),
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
    plan, context = config["plan"], train.get_context()
    torch.set_num_threads(plan.worker_cpus)
    if not plan.gpu:
        keep_freed_memory()
    try:
        return ray.get(config["work"])(Group(get_device(), context.get_world_rank(), context.get_world_size()))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise
