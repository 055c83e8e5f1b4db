"""cluster.yaml's cluster in small, on loopback. The autoscaler is Ray's own, and its nodes are local processes."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import yaml

from benchmarks.nodes import family, kill, wait_for
from raypipe.cluster.session import LOOPBACK, TUNING, private_home
from tests.cluster.test_job import free_ports, listening
from tests.conftest import CHECKOUT

STORE_BYTES = 200_000_000
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"


def local_config(port, provider):
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_TYPE
    from ray.autoscaler._private.util import prepare_config

    config = prepare_config(yaml.safe_load((CHECKOUT / "cluster.yaml").read_text()))
    types = config["available_node_types"]
    types[FAKE_HEAD_NODE_TYPE] = types.pop("head")
    for name in ("trainer", "renderer"):
        types[name]["resources"] |= {"CPU": 1, "object_store_memory": STORE_BYTES}
    local = {"gcs_address": f"127.0.0.1:{port}", "disable_node_updaters": True, "launch_multiple": True}
    return config | {
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "provider": {"type": "external", "module": provider} | local,
    }


@contextmanager
def scaling_cluster(provider=PROVIDER):
    """Yields a function that runs a command against the cluster, whose head has no CPUs and no other node."""
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        port, dashboard, agent, client, metrics = free_ports(5)
        environment = os.environ | LOOPBACK | TUNING | private_home(Path(folder))
        environment |= {
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": folder,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "AUTOSCALER_METRIC_PORT": str(metrics),
        }
        (config := Path(folder, "ray_bootstrap_config.yaml")).write_text(json.dumps(local_config(port, provider)))
        start = (
            f"ray start --head --block --num-cpus=0 --num-gpus=0 --node-ip-address=127.0.0.1 "
            f"--dashboard-host=127.0.0.1 --port={port} --dashboard-port={dashboard} "
            f"--dashboard-agent-listen-port={agent} "
            f"--ray-client-server-port={client} --object-store-memory={STORE_BYTES} --autoscaling-config={config}"
        )
        head = psutil.Popen(start.split(), cwd=CHECKOUT, env=environment, stdout=subprocess.DEVNULL)

        def run(*command):
            joined = environment | {"RAY_ADDRESS": f"127.0.0.1:{port}"}
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            return subprocess.run(command, cwd=CHECKOUT, env=joined, timeout=600, **output)

        try:
            started = Path(folder, "ray", "ray_current_cluster")
            wait_for(lambda: head.poll() is not None or (started.exists() and agent in listening()))
            assert head.poll() is None, "the head did not start"
            yield run
        finally:
            kill(family(head))
            head.wait()
