"""Whole runs on a Ray that raypipe starts by itself."""

import contextlib
import ipaddress
import subprocess
import sys
import time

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


def run_watched(arguments, log):
    """Returns standard output, every address that the run's processes used, and the processes."""
    addresses, family = set(), set()
    with (
        log.open("w") as err,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=err, text=True) as process,
    ):
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family.update(psutil.Process(process.pid).children(recursive=True))
            for connection in psutil.net_connections():
                if connection.pid in {process.pid, *(member.pid for member in family)}:
                    addresses.update(end.ip for end in (connection.laddr, connection.raddr) if end)
            time.sleep(0.3)
        assert process.returncode == 0, log.read_text()
        return process.stdout.read(), addresses, family


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    if psutil.cpu_count() < 2:
        pytest.skip("two workers need two CPUs")
    folder = tmp_path_factory.mktemp("two workers é")
    (folder / "exact.yaml").write_text(EXACT)
    command = [*COMMAND, "--workers", "2", "--config", folder / "exact.yaml", "--out", folder / "run"]
    return RunFolder(folder / "run"), command, *run_watched(command, folder / "log")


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
    *_, addresses, family = two_workers
    parsed = [ipaddress.ip_address(address) for address in addresses]
    assert parsed and all((getattr(ip, "ipv4_mapped", None) or ip).is_loopback for ip in parsed), addresses
    _, alive = psutil.wait_procs(family, timeout=10)
    assert len(family) > 5 and not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_the_run_folder_and_a_second_command(two_workers):
    run, command, printed, *_ = two_workers
    assert printed.startswith("Unseen built-in shapes")
    assert {"renders.png", "difficulty.png", "model.safetensors"} < {file.name for file in run.path.iterdir()}
    again = subprocess.run(command, capture_output=True, text=True)
    assert again.stdout == printed and "already finished" in again.stderr


def test_a_worker_s_complaint_reaches_the_user_plainly(tmp_path):
    diverging = ["--set", "training.optimiser=sgd", "--set", "training.rate=1e30", "--out", tmp_path]
    done = subprocess.run([*COMMAND, *diverging], capture_output=True, text=True)
    assert done.returncode == 2 and "Error: The loss became" in done.stderr and "Traceback" not in done.stderr


def test_a_run_on_a_gpu(gpu, tmp_path):
    run_watched([*COMMAND, "--set", "placement.device=cuda", "--out", tmp_path / "run"], tmp_path / "log")
    assert "render actor(s) on its GPU" in (tmp_path / "log").read_text()
    assert RunFolder(tmp_path / "run").results()["unseen_shapes"]["count"] == 600
