"""Whole runs on a Ray that raypipe starts by itself."""

import subprocess
import sys

import psutil
import pytest
import torch

from raypipe.pose.inputs import PoseInputs
from raypipe.pose.settings import PoseSettings
from raypipe.pose.task import train_worker
from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.supply import LocalSupply
from raypipe.settings import build
from raypipe.training.checkpoints import read_latest
from raypipe.training.group import Group
from tests.safety.sockets import can_watch, watch

COMMAND = [sys.executable, "-c", "from raypipe.cli import main; main()", "pose", "train", "--preset", "tiny"]

# A network without batch norm, and an optimiser whose momentum is a plain sum of gradients. The batch is odd,
# so the shards are uneven, and the run is long enough for the first probe to steer it.
EXACT = """
backbone.name: test_convnext
training: {samples: 168, batch: 7, rounds: 3, optimiser: sgd, rate: 0.001}
sampler: {alpha: 0, beta: 20}
buckets: {azimuths: 3, elevations: 1}
placement.precision: float32
"""


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    if psutil.cpu_count() < 2:
        pytest.skip("two workers need two CPUs")
    folder = tmp_path_factory.mktemp("two workers é")
    (folder / "exact.yaml").write_text(EXACT)
    command = [*COMMAND, "--workers", "2", "--config", folder / "exact.yaml", "--out", folder / "run"]
    done = watch(command, folder) if can_watch() else subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return RunFolder(folder / "run"), command, done


def test_two_workers_match_one(two_workers, tmp_path):
    run = two_workers[0]
    settings = build(PoseSettings, run.stored()["settings"])
    results = train_worker(PoseInputs.open(settings), RunFolder(tmp_path), Group(torch.device("cpu")), LocalSupply)
    two, one = read_latest(run), read_latest(RunFolder(tmp_path))
    for part in ("optimiser", "model", "sampler"):
        torch.testing.assert_close(getattr(two, part), getattr(one, part), rtol=1e-3, atol=1e-4)
    assert max(tensor.abs().max() for tensor in one.optimiser.values()) > 1
    assert run.results()["unseen_shapes"]["acc_pi_6"] == pytest.approx(results["unseen_shapes"]["acc_pi_6"], abs=0.01)


def test_everything_stays_on_loopback_and_ends_with_the_command(two_workers):
    if not can_watch():
        pytest.skip("needs network namespaces, ip and strace")
    watched = two_workers[-1]
    assert watched.bound and len(watched.contacted) > 5
    assert watched.beyond_loopback() == set() and watched.left_behind == []


def test_the_run_folder_and_a_second_command(two_workers):
    run, command, done = two_workers
    assert done.stdout.startswith("Unseen built-in shapes")
    assert {"renders.png", "difficulty.png", "model.safetensors"} < {file.name for file in run.path.iterdir()}
    again = subprocess.run(command, capture_output=True, text=True)
    assert again.stdout == done.stdout and "already finished" in again.stderr


def test_a_run_on_a_gpu(gpu, tmp_path):
    command = [*COMMAND, "--set", "placement.device=cuda", "--out", tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "render actor(s) on its GPU" in done.stderr, done.stderr
    assert RunFolder(tmp_path / "run").results()["unseen_shapes"]["count"] == 600
