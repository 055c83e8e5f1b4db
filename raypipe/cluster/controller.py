"""Ray Train's trainer, made to leave nothing behind however it ends.

The stock one keeps its controller's process, takes over Ctrl-C, and needs the dashboard to free a dead controller's
resources.
"""

from typing import Any

import ray
from ray._private.state import state
from ray.core.generated.gcs_pb2 import PlacementGroupTableData
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.constants import get_env_vars_to_propagate
from ray.train.v2._internal.execution.controller import TrainController
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

ABORT_S = 2  # a controller that is waiting for nodes does not answer


class TidyTrainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        unused = PlacementGroupCleanerCallback, DatasetsCallback  # each starts a process, which takes seconds
        return [callback for callback in super()._create_default_callbacks() if not isinstance(callback, unused)]

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        free_abandoned_groups()
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"num_cpus": 0, "scheduling_strategy": here, "runtime_env": {"env_vars": get_env_vars_to_propagate()}}
        controller = ray.remote(**options)(TrainController).remote(**parts)
        try:
            ray.get(controller.run.remote())
            return ray.get(controller.get_result.remote())
        finally:
            ray.wait([controller.abort.remote()], timeout=ABORT_S)
            ray.kill(controller)


def free_abandoned_groups() -> None:
    """Ray itself keeps the placement group of a dead actor until the whole job ends."""
    job = ray.get_runtime_context().get_job_id()
    for group in map(PlacementGroupTableData.FromString, state._connect_and_get_accessor().get_placement_group_table()):
        abandoned = group.creator_actor_dead and not ray.ActorID(group.creator_actor_id).is_nil()
        if abandoned and group.creator_job_id.hex() == job and not group.is_detached and group.state != group.REMOVED:
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))
