"""Commands that are interrupted, or run out of space."""

import io
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import torch

from benchmarks.nodes import family, titled
from raypipe.runs import explain
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import MetricsLog, read_events
from raypipe.runs.tensorboard import TensorBoard
from raypipe.training.checkpoints import read_latest, read_tensors
from tests.faults.commands import RAYPIPE, running

ENDLESS = ["--preset", "tiny", "--set", "training.samples=32000000", "--set", "training.rounds=50000"]


def stop(job, send, number):
    everyone = family(job.process)
    send(job.process.pid, number)
    assert job.process.wait(60) == 128 + number, job.said
    alive = psutil.wait_procs(everyone, timeout=20)[1]
    assert len(everyone) > 5 and not [x.cmdline() for x in alive if x.status() != psutil.STATUS_ZOMBIE]
    assert job.said.splitlines()[-1].startswith("Interrupted."), job.said
    assert "Traceback" not in job.said and "SIGTERM received" not in job.said, job.said


def test_ctrl_c_stops_training_and_leaves_no_process(tmp_path):
    run = RunFolder(tmp_path / "run")
    with running(tmp_path / "output", "digits", "train", *ENDLESS, "--out", run.path) as job:
        job.until(run.checkpoints)
        stop(job, os.killpg, signal.SIGINT)
    assert read_latest(run).step and not list(run.path.glob(".ray*"))


def test_a_sweep_resumes_a_killed_trial_and_stops_on_sigterm(tmp_path):
    run = RunFolder(tmp_path / "study" / "runs" / "trial-000")
    options = ["--vary", "training.rate=0.01,0.02", "--concurrency", 1, "--out", tmp_path / "study"]

    def resumed():
        return [e for e in read_events(run.metrics_file)[0] if e["event"] == "start" and e["samples"]]

    with running(tmp_path / "output", "sweep", "digits", *ENDLESS, *options) as job:
        job.until(run.checkpoints)
        (trial,) = titled(job.process, "ImplicitFunc")
        trial.kill()
        job.until(lambda: resumed() or "failed" in job.said)
        assert resumed() and "trial-000 was cut short, and restarts. The actor died" in job.said
        stop(job, os.kill, signal.SIGTERM)


def test_a_full_disk_stops_the_run_with_its_cause_and_the_last_checkpoint(tmp_path):
    """The disk has room for LeNet's first checkpoint and model, and not for a second."""
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=7m none disk"
    (tmp_path / "disk").mkdir()
    if not psutil.LINUX or subprocess.run([*unshare, mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    script = f'{mount} && "$@"; code=$?; cp -r disk/run kept; exit $code'
    command = [*unshare, script, "sh", *RAYPIPE, "digits", "train", *ENDLESS, "--out", "disk/run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "restarts" not in done.stderr, done.stderr
    assert done.stderr.splitlines()[-1].startswith(
        f"Error: {tmp_path}/disk/run/checkpoints/000000040 cannot be written: No space left on device."
    ), done.stderr
    kept = RunFolder(tmp_path / "kept")
    assert read_latest(kept).step == 20
    torch.testing.assert_close(read_tensors(kept.model_file), read_latest(kept).model, rtol=0, atol=0)


@pytest.mark.skipif(not psutil.LINUX, reason="needs /dev/full")
def test_metrics_and_tensorboard_on_a_full_disk(tmp_path, monkeypatch):

    with pytest.raises(OSError) as raised:
        MetricsLog(Path("/dev/full")).add("start")
    assert explain(raised.value).startswith("/dev/full cannot be written: No space left")
    monkeypatch.setattr(
        "tensorboardX.record_writer.open_file", lambda _: io.BufferedWriter(io.FileIO("/dev/full", "w"))
    )
    with closing(TensorBoard(tmp_path)) as board, pytest.raises(OSError):  # which its caller survives
        board({"event": "progress", "time": 0, "samples": 1, "loss": 1})
