"""Join the cluster that this process was pointed at, or start a private Ray on loopback.

Ray reads some settings as it is imported, so this module imports it late.
"""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from raypipe.cluster import autoscaling
from raypipe.cluster.plan import Node
from raypipe.interrupts import keeping_sigterm

LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, it keeps the node's address at 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "disabled://",
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
TUNING = {
    "RAY_worker_niceness": "0",  # at the default of 15, any other busy program all but stops a CPU trainer
    "GOMP_SPINCOUNT": "2000",  # torch's threads would spin for milliseconds on a core that their partner needs
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # how soon the end of a training is noticed
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # it takes seconds to start, and a lost node is noticed without it
    "RAY_idle_worker_killing_time_threshold_ms": "600000",  # or each epoch starts its readers' processes anew
}
QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}  # standard output is for results


def private_home(folder: Path) -> dict[str, str]:
    """Ray's dashboard process asks three clouds' metadata addresses where it runs, unless it has this HOME."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
    }


class Session:
    """A context in which the cluster's size can be asked before a local Ray has to start."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.local = not self._connected and os.environ.get("RAY_ADDRESS", "local") in ("", "local")

    def __enter__(self) -> "Session":
        if self.local:
            own = TUNING | {"RAY_AUTH_TOKEN": _TOKEN}
            self._stack.enter_context(mock.patch.dict(os.environ, LOOPBACK | own))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def nodes(self) -> list[Node]:
        """What is free on each node, and the nodes that the autoscaler can add."""
        if self.local:
            import torch
            from ray._private.utils import get_num_cpus

            cpus = min(get_num_cpus(), len(os.sched_getaffinity(0))) if sys.platform == "linux" else get_num_cpus()
            return [Node(cpus, torch.cuda.device_count())]
        from ray._private.state import available_resources_per_node, total_resources_per_node

        self.connect()
        alive, free = total_resources_per_node(), available_resources_per_node()
        added = autoscaling.addable(autoscaling.read_config(), list(alive.values()))
        return [Node.of(free.get(node, {})) for node in alive] + added

    def default_preset(self) -> str:
        """By what the cluster has, busy or not, or can scale to."""
        if any(node.gpus for node in self.nodes()):
            return "gpu"
        if self.local:
            return "cpu"
        import ray

        return "gpu" if ray.cluster_resources().get("GPU") else "cpu"

    def connect(self) -> None:
        import ray
        from ray._private import auto_init_hook

        # A thread can outlive Ray's shutdown, and its next call would start a stock Ray, which is not private.
        auto_init_hook.enable_auto_connect = False
        if self._connected:
            return
        self._connected = True
        self._stack.enter_context(_deaths_on_stderr())
        if not self.local:
            with keeping_sigterm():
                ray.init(**QUIET)
            self._stack.callback(ray.shutdown)
            if autoscaling.read_config():
                self._stack.enter_context(autoscaling.announcing())
            return
        (node,) = self.nodes()
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)))
        self._stack.callback(ray.shutdown)
        # For callers who imported Ray before LOOPBACK was in the environment.
        self._stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        with keeping_sigterm(), _dashboard_at_home(folder):
            ray.init(
                address="local",
                num_cpus=node.cpus,
                num_gpus=node.gpus,
                include_dashboard=False,
                _node_ip_address="127.0.0.1",
                _temp_dir=str(folder),
                **QUIET,
            )


def _deaths_on_stderr() -> Any:
    """Ray announces a lost process or node on standard output, whatever `log_to_driver` says."""
    from ray._private import worker

    show = worker.print_to_stdstream
    return mock.patch.object(worker, "print_to_stdstream", lambda data, **how: show(data | {"is_err": True}, **how))


@contextmanager
def _dashboard_at_home(folder: Path) -> Iterator[None]:
    """Only the dashboard gets the private HOME: workers need the real one for weights and credentials."""
    from ray._private import services

    start = services.start_api_server

    def start_at_home(*arguments: Any, **options: Any) -> Any:
        with mock.patch.dict(os.environ, private_home(folder)):
            return start(*arguments, **options)

    with mock.patch.object(services, "start_api_server", start_at_home):
        yield


_TOKEN = secrets.token_hex(32)  # Ray keeps the first one that it sees in a process
