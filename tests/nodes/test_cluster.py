"""Jobs on several Ray nodes, which share one folder and see neither the driver's files nor its cache."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch

from benchmarks.nodes import JOIN, RAY, family, kill, wait_for
from raypipe.cluster.pose_job import train_pose
from raypipe.cluster.session import LOOPBACK, TUNING, Session, private_home
from raypipe.pose.task import train_worker
from raypipe.runs.folder import RunFolder
from raypipe.runs.request import Request
from raypipe.sampleahead.supply import LocalSupply
from raypipe.training.backbones import build_backbone
from raypipe.training.group import Group
from raypipe.training.settings import BackboneSettings
from tests.conftest import CHECKOUT
from tests.nodes.test_copies import TETRAHEDRON, png, put_photos

# Each folder before `--` is replaced by an empty one.
HIDING = ["unshare", "-Urm", "sh", "-ec", 'until [ "$1" = -- ]; do mount -t tmpfs none "$1"; shift; done; shift; "$@"']
RAYPIPE = "from raypipe.cli import main; main()"


class Cluster:
    """A head without CPUs, where drivers run in `private`, and nodes of one CPU."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.mount, self.private = folder / "mount", folder / "private"
        for each in (self.mount, self.private, Path(os.environ["RAYPIPE_CACHE"])):
            each.mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            port, client = one.getsockname()[1], other.getsockname()[1]
        self._environment = os.environ | LOOPBACK | TUNING | {"RAY_AUTH_TOKEN": secrets.token_hex(16)}
        self._environment |= {"RAY_TMPDIR": str(folder), "RAY_ADDRESS": f"127.0.0.1:{port}"}
        self._environment["PYTHONPATH"] = str(CHECKOUT)
        head = (
            f"start --head --block --num-cpus=0 --include-dashboard=false --node-ip-address=127.0.0.1 --port={port} "
            f"--ray-client-server-port={client} --dashboard-agent-listen-port=0 --object-store-memory=200000000"
        )
        self.start([*RAY, *head.split()], self.private, **private_home(folder)).until("Ray runtime started")

    def start(self, command, cwd, **environment):
        log = self._folder / f"{secrets.token_hex(4)}.log"
        with log.open("w") as file:
            options = {"cwd": cwd, "env": self._environment | environment, "stdout": file, "stderr": file}
            started = Started(psutil.Popen(list(map(str, command)), **options), log)
        self._stack.callback(started.kill)
        return started

    def add_node(self, *lacking):
        hidden = self.private, os.environ["RAYPIPE_CACHE"], *lacking
        command = [*HIDING, "sh", *hidden, "--", sys.executable, "-c", JOIN, 1]
        return self.start(command, tempfile.mkdtemp(dir=self._folder)).until("Ray runtime started")

    def drive(self, program, *arguments, **environment):
        return self.start([sys.executable, "-u", "-c", program, *arguments], self.private, **environment)


class Started:
    def __init__(self, process, log):
        self._process, self._log = process, log

    def until(self, sign):
        def seen():
            ended, said = self._process.poll() is not None, self._log.read_text()
            assert sign in said or not ended, said
            return sign in said

        wait_for(seen)
        return self

    def finish(self):
        assert self._process.wait(600) == 0, self._log.read_text()
        return self._log.read_text()

    def kill(self):
        kill(family(self._process))
        self._process.wait()


@pytest.fixture(scope="module")
def cluster(s3):
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        if not shutil.which("unshare") or subprocess.run([*HIDING, "sh", folder, "--", "true"]).returncode:
            pytest.skip("needs mount namespaces, to hide the driver's files from the nodes")
        cluster = Cluster(Path(folder), stack)
        cluster.add_node()
        cluster.add_node()
        yield cluster


class FirstRoundOnly(LocalSupply):
    updates = 0

    def update(self, *arguments):
        self.updates += 1
        if self.updates > 1:
            raise KeyboardInterrupt
        return super().update(*arguments)


def test_a_pose_run_that_another_machine_began_in_a_bucket_resumes_on_two_nodes(cluster, bucket, monkeypatch):
    bucket.put("walls/grey.png", png(90))
    bucket.put("meshes/car.obj", TETRAHEDRON)
    named = {"meshes": bucket / "meshes", "backgrounds": bucket / "walls", "val": put_photos(bucket)}
    monkeypatch.setenv("RAYPIPE_RUNS", bucket / "runs")

    def prepare(inputs, run, _):
        return partial(train_worker, inputs, run, Group(torch.device("cpu")), FirstRoundOnly)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Session, "connect", lambda _: None)
        patch.setattr("raypipe.cluster.job.Gauges", lambda _: lambda event: None)
        replace(train_pose, prepare=prepare)(Request(None, "tiny", named))

    command = "pose", "train", "--preset", "tiny", "--workers", 2, *(f"--{key}={x}" for key, x in named.items())
    said = cluster.drive(RAYPIPE, *command, RAYPIPE_SHARED=str(cluster.mount), RAYPIPE_RUNS=bucket / "runs").finish()
    (name,) = {key.partition("/")[0] for key in bucket.keys("runs")}
    assert "Resuming after 256 samples" in said and f"Run: {bucket / 'runs'}/{name}\n" in said
    assert "/s3:/" not in said + bucket.read(f"runs/{name}/config.yaml").decode()
    assert json.loads(bucket.read(f"runs/{name}/results.json"))["val"]["count"] == 1
    assert {"report.html", "checkpoints/000000016/state.json"} < bucket.keys(f"runs/{name}")
    assert "/." not in "".join(bucket.keys("runs"))


def test_the_web_job_with_built_in_images_and_weights_that_only_the_driver_has(cluster, bucket):
    state = build_backbone(BackboneSettings(name="test_resnet", pretrained=False), initialise=False).state_dict()
    state["bn1.num_batches_tracked"] = torch.tensor(10**6)  # a mark that training does not erase
    safetensors.torch.save_file(state, cluster.private / "start.safetensors")
    for shade, name in enumerate(("car", "bus")):
        bucket.put(f"val/{name}/a.png", png(shade))
    run, settings = RunFolder(cluster.mount / "web"), ("built_in_images=100", "backbone.weights=start.safetensors")
    job = f"import runpy; runpy.run_path({str(CHECKOUT / 'jobs/webvision.py')!r}, run_name='__main__')"
    command = "--preset=tiny", "--workers=2", "--epochs=1", "--rounds=0", "--val", bucket / "val"
    said = cluster.drive(job, *command, *(f"--set={each}" for each in settings), "--out", run.path).finish()
    assert "planted noise" in said
    assert (run.results()["val_images"], run.results()["skipped"]) == (2, 0) and not list(run.path.glob(".start*"))
    model = safetensors.torch.load_file(run.model_file)
    assert all(model[f"members.{index}.backbone.bn1.num_batches_tracked"] > 10**6 for index in (0, 1))


REFUSED = """
import sys
from pathlib import Path
import numpy as np, ray
from raypipe import InputError
from raypipe.cluster.data import Readers
from raypipe.cluster.nodes import reaching
from raypipe.cluster.plan import Plan
from raypipe.cluster.session import Session
from raypipe.cluster.train import run_workers
from raypipe.cluster.web_job import train_web
from raypipe.runs.request import Request

def refused(name, attempt):
    try:
        attempt()
    except InputError as error:
        print(f"{name}: {error}")

mount, bucket = Path(sys.argv[1]), sys.argv[2]
with Session() as session:
    session.connect()
    refused("folder", lambda: train_web(Request(Path("run"), "tiny", {"data": bucket + "pets"})))
    refused("bucket", lambda: train_web(Request(Path(bucket, "run"), "tiny", {"data": bucket + "pets"})))
    refused("data", lambda: train_web(Request(mount / "refused", "tiny", {"data": "pets"})))
    with reaching(session, mount, []):
        busy = ray.util.placement_group([{"CPU": 1}] * 2)
        ray.get(busy.ready())
        print("The nodes are asked, and busy")
        refused("late reader", lambda: list(Readers(1, 1).map(lambda rows: {"row": rows}, np.arange(1), 1)))
        refused("late trainer", lambda: run_workers(lambda group: 0, Plan(1, 1, False, 1, 0, False), mount))
"""


def test_what_a_node_cannot_reach_is_refused_at_once_and_by_a_node_that_joins_later(cluster, bucket):
    for shade, name in enumerate(("cat", "dog")):
        (cluster.private / "pets" / name).mkdir(parents=True)
        (cluster.private / "pets" / name / "a.png").write_bytes(png(shade))
    bucket.put("pets", cluster.private / "pets")
    driver = cluster.drive(REFUSED, cluster.mount, bucket / "", RAYPIPE_SHARED=str(cluster.private / "shared"))
    driver.until("The nodes are asked, and busy")
    cluster.add_node(cluster.mount)
    said = driver.finish()
    for case, complaint in {
        "folder": f"write in {cluster.private / 'run'}. Put it on storage that every node mounts",
        "bucket": f"write in the driver's copy of {bucket / 'run'}. Set RAYPIPE_SHARED",
        "data": f"read {cluster.private / 'pets'}/",
        "late reader": f"write in {cluster.mount}. Put it on storage that every node mounts",
        "late trainer": f"write in {cluster.mount}. Put it on storage that every node mounts",
    }.items():
        assert re.search(rf"^{case}: The node 127.0.0.1 \(\w+\) cannot {re.escape(complaint)}", said, re.M), said
    assert RunFolder(cluster.mount / "refused").stored() is None and "Traceback" not in said
