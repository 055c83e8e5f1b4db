"""A Ray cluster on loopback whose nodes and processes can be killed, by their ids."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from raypipe.cluster.session import LOOPBACK, TUNING, private_home

T = TypeVar("T")

RAY = (sys.executable, "-u", "-m", "ray.scripts.scripts")
CHECKOUT = Path(__file__).parent.parent
# A new job would plan with the CPUs of a killed node for as long as Ray believes in it.
ALERT = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "500"}
# `ray start` refuses to add a node that stays on loopback.
JOIN = """
import os, signal, sys, ray._private.node, ray._private.parameter
options = ray._private.parameter.RayParams(
    gcs_address=os.environ["RAY_ADDRESS"], node_ip_address="127.0.0.1", num_cpus=int(sys.argv[1]), num_gpus=0,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0, object_store_memory=200_000_000,
    node_manager_port=0, include_log_monitor=False,
)
node = ray._private.node.Node(options, head=False)
print("Ray runtime started", flush=True)
signal.pause()
"""


def wait_for(found: Callable[[], T | None], seconds: float = 300) -> T:
    deadline = time.monotonic() + seconds
    while not (result := found()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {found}")
        time.sleep(0.2)
    return result


def family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def titled(process: psutil.Process, title: str) -> list[psutil.Process]:
    """Its descendants that run this actor or task."""
    found = []
    for member in family(process):
        with suppress(psutil.Error):
            found += [member] * " ".join(member.cmdline()).startswith(f"ray::{title}")
    return found


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Cluster:
    """A head without CPUs, and a node that does all the work. A job joins it through `environment`."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            port, client_port = one.getsockname()[1], other.getsockname()[1]
        self._folder, self._stack = folder, stack
        self.environment = os.environ | LOOPBACK | TUNING | ALERT | {"RAY_AUTH_TOKEN": secrets.token_hex(16)}
        self.environment |= {"RAY_TMPDIR": str(folder), "RAY_ADDRESS": f"127.0.0.1:{port}", "PYTHONPATH": str(CHECKOUT)}
        head = (
            f"start --head --block --num-cpus=0 --include-dashboard=false --node-ip-address=127.0.0.1 --port={port} "
            f"--ray-client-server-port={client_port} --dashboard-agent-listen-port=0 --min-worker-port=0 "
            "--max-worker-port=0 --object-store-memory=200000000"
        )
        self._start([*RAY, *head.split()], private_home(folder))
        wait_for((folder / "ray" / "ray_current_cluster").exists)
        self.add_node()

    def add_node(self) -> None:
        self.node = self._start([sys.executable, "-c", JOIN, "2"], {})

    def kill_node(self) -> None:
        kill(family(self.node))
        self.node.wait()

    def _start(self, command: list[str], environment: dict[str, str]) -> psutil.Popen:
        output = self._folder / f"{secrets.token_hex(4)}.log"
        with output.open("w") as file:
            node = psutil.Popen(command, env=self.environment | environment, stdout=file, stderr=subprocess.STDOUT)
        self._stack.callback(node.wait)
        self._stack.callback(lambda: kill(family(node)))
        wait_for(lambda: "Ray runtime started" in output.read_text() or node.poll() is not None)
        if node.poll() is not None:
            raise RuntimeError(f"A node did not start:\n{output.read_text()}")
        return node


@contextmanager
def cluster() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        yield Cluster(Path(folder), stack)
