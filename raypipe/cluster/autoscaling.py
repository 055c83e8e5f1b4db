"""What a cluster's autoscaler can add, and saying so while it does.

Ray's autoscalers do not tell the cluster their node types, so these are read where the autoscaler reads them.
"""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from raypipe.background import alongside
from raypipe.cluster.plan import Node

log = logging.getLogger(__name__)

POLL_S, REMIND_S = 2, 60
MOST_OF_A_TYPE = 1000  # KubeRay's default limit is two billion

Config = Mapping[str, Any]
Resources = Mapping[str, float]


def read_config() -> Config:
    """The autoscaler's, in the launcher's form. It is empty anywhere but on the head of a cluster that has one."""
    if cluster := os.environ.get("RAYPIPE_RAYCLUSTER"):
        from ray.autoscaler._private.kuberay.autoscaling_config import AutoscalingConfigProducer

        namespace, _, name = cluster.partition("/")
        return AutoscalingConfigProducer(name, namespace)()
    file = Path.home() / "ray_bootstrap_config.yaml"
    return yaml.safe_load(file.read_bytes()) if file.exists() else {}


def addable(config: Config, alive: Sequence[Resources]) -> list[Node]:
    """Beside the nodes that are alive. Where the limit over all types bites, those with most GPUs come first."""
    if not config:
        return []
    workers = Counter(Node.of(node) for node in alive if "node:__internal_head__" not in node)
    allowed: Counter[Node] = Counter()
    for kind in config["available_node_types"].values():
        allowed[Node.of(kind.get("resources", {}))] += min(kind["max_workers"], MOST_OF_A_TYPE)
    room = max(config["max_workers"] - workers.total(), 0)
    nodes = sorted((allowed - workers).elements(), key=lambda node: (node.gpus, node.cpus), reverse=True)
    return [replace(node, up=False) for node in nodes[:room]]


@contextmanager
def announcing() -> Iterator[None]:
    """Work that lacks a node waits in Ray's queues without a word, so the autoscaler's state is logged."""
    import ray
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    gcs = ray._private.worker.global_worker.gcs_client

    def announce(ended: threading.Event) -> None:
        since, due = time.time(), 0.0
        while not ended.wait(POLL_S):
            if time.monotonic() >= due:
                with suppress(ray.exceptions.RayError):
                    reply = GetClusterStatusReply.FromString(gcs.get_cluster_status(timeout_s=POLL_S))
                    if message := describe(reply.autoscaling_state, since):
                        log.info(message)
                        since, due = time.time(), time.monotonic() + REMIND_S

    with alongside(announce):
        yield


def describe(state: Any, since: float) -> str:
    """The nodes on their way in Ray's AutoscalingState, and its last failure since a time. Empty without either."""
    coming = Counter(node.ray_node_type_name for node in state.pending_instances)
    for request in state.pending_instance_requests:
        coming[request.ray_node_type_name] += request.count
    listed = ", ".join(f"{count} x {name}" for name, count in sorted(coming.items()))
    lines = [f"Waiting for the autoscaler to add {listed}"] if coming else []
    failed = max(state.failed_instance_requests, key=lambda request: request.failed_ts, default=None)
    if failed and failed.failed_ts >= int(since):  # Ray leaves its `reason` empty
        lines.append(f"A {failed.ray_node_type_name} node could not be started; the autoscaler's monitor.log says why")
    return "\n".join(lines)
