"""The job, submitted to a head that was started in the checkout, on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from PIL import Image

from raypipe.cluster.session import LOOPBACK, TUNING, private_home
from raypipe.runs.folder import RunFolder
from tests.conftest import CHECKOUT

JOB = ["--", "python", "jobs/sampleahead_pascal3d.py", "--preset", "tiny"]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def listening():
    return {c.laddr.port for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN}


@pytest.fixture(scope="module")
def submit():
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        port, dashboard, agent, client = free_ports(4)
        environment = os.environ | LOOPBACK | TUNING | private_home(Path(folder))
        environment |= {
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": folder,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        start = (
            f"ray start --head --block --num-cpus=4 --node-ip-address=127.0.0.1 --dashboard-host=127.0.0.1 "
            f"--port={port} --dashboard-port={dashboard} --dashboard-agent-listen-port={agent} "
            f"--ray-client-server-port={client} --object-store-memory=300000000"
        )
        head = psutil.Popen(start.split(), cwd=CHECKOUT, env=environment, stdout=subprocess.DEVNULL)

        def ray_job(*arguments):
            options = {"cwd": CHECKOUT, "env": environment, "text": True, "timeout": 600}
            return subprocess.run(
                ["ray", "job", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
            )

        try:
            deadline = time.monotonic() + 120
            while agent not in listening() or not Path(folder, "ray", "ray_current_cluster").exists():
                assert head.poll() is None and time.monotonic() < deadline, "the head did not start"
                time.sleep(0.5)
            yield lambda *arguments: ray_job("submit", *arguments)
        finally:
            family = [head, *head.children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(family, timeout=10)


def test_with_a_working_directory_photos_and_a_pool_of_renderers(submit, tmp_path):
    options = ["--out", tmp_path / "run", "--set", "placement.loaders=2"]
    for shade, role in enumerate(("real", "val", "test")):
        Image.new("L", (50, 40), shade).save(tmp_path / f"{role}.png")
        (tmp_path / f"{role}.csv").write_text(
            "image,class,azimuth,elevation,tilt\n" + f"{role}.png,bus,9,0,0\n" * (shade + 1)
        )
        options += [f"--{role}", tmp_path / f"{role}.csv"]
    done = submit("--working-dir", ".", *JOB, *options)
    assert done.returncode == 0, done.stdout
    assert all(part in done.stdout for part in ("built-in shapes", "2 render actor(s)", "images/s", "val_acc_pi_6"))
    results = RunFolder(tmp_path / "run").results()
    assert [results[part]["count"] for part in ("val", "test", "unseen_shapes")] == [2, 3, 600]
    report = tmp_path / "run" / "report.html"
    assert f"Report: {report}" in done.stdout and list(report.parent.glob("tensorboard/events.*"))
    assert all(part in report.read_text() for part in ("Photos: validation", "Photos: test", " rendering."))


def test_a_job_that_would_lose_its_run_is_refused(submit):
    done = submit("--working-dir", ".", *JOB, "--out", "run")
    assert done.returncode == 1 and "would be deleted" in done.stdout
