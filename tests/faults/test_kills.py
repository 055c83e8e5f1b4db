"""Whole jobs whose processes are killed, against ones that nothing disturbed."""

import os
import shutil
from contextlib import closing

import psutil
import pytest
import torch

from benchmarks import ledger, nodes
from benchmarks.chaos import Victim
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from raypipe.training.checkpoints import read_tensors
from raypipe.web.stages import Round
from tests.faults.commands import running
from tests.web.colours import QUICK

SAMPLES = 6 * ledger.ROUND_STEPS * ledger.BATCH


def starts(run):
    return [event for event in read_events(run.metrics_file)[0] if event["event"] == "start"]


def test_a_pose_run_survives_the_loss_of_each_of_its_processes_and_of_its_node(tmp_path):
    run, output = RunFolder(tmp_path / "run"), tmp_path / "output"
    command = ledger.command(run.path, tmp_path / "ledger", SAMPLES)
    with nodes.cluster() as cluster, closing(Victim(cluster, command, run, output)) as job:
        for kind in ("render actor", "sampler", "worker", "node", "driver"):
            job.await_checkpoint()
            assert not job.finished() and job.strike(kind), kind
            if kind != "render actor":
                nodes.wait_for(lambda before=len(starts(run)): job.finished() or len(starts(run)) > before)  # noqa: B008
        nodes.wait_for(job.finished)
    assert len(starts(run)) == 5, "a render actor comes back without a restart of the workers"
    assert "Traceback" not in output.read_text() and not list(run.path.glob(".ray*"))
    found = ledger.audit(run, tmp_path / "ledger", tmp_path / "undisturbed")
    del found["samples_thrown_away"]
    clean = {"samples": SAMPLES, "lost": 0, "repeated": 0, "foreign": 0, "same_order": True, "same_weights": True}
    assert found == clean


def test_the_audit_follows_the_weights_and_finds_what_was_lost_or_repeated():
    steps = [("w0", "w1", "ab"), ("w1", "dead end", "cd"), ("w1", "w2", "ab"), ("w2", "w3", "ex")]
    kept = ledger.surviving([ledger.Entry(*step) for step in steps], "w3")
    expected = {"samples": 6, "lost": 3, "repeated": 2, "foreign": 1, "same_order": False}
    assert ledger.compare(kept, list("abcdef")) == expected


def test_a_web_run_survives_the_loss_of_one_of_two_workers(colour_run, tmp_path):
    if len(os.sched_getaffinity(0) if psutil.LINUX else range(os.cpu_count())) < 2:
        pytest.skip("two workers need two CPUs")
    calm, run = colour_run[0], RunFolder(shutil.copytree(colour_run[0].path, tmp_path / "run"))
    last = Round.of(run, 1)  # all that is left to train
    for trained in (last.member(0), last.member(1)):
        shutil.rmtree(trained.path)
    for file in (last.results_file, last.ensemble_file, run.model_file):
        file.unlink()
    options = [f"--set={key}={value}" for key, value in QUICK.items()] + ["--workers", 2, "--out", run.path]
    data = calm.stored()["settings"]["data"]
    with running(tmp_path / "output", "web", "train", data, "--preset", "tiny", *options) as job:
        job.until(last.member(0).checkpoints)
        nodes.titled(job.process, "RayTrainWorker")[-1].kill()
        assert job.process.wait(600) == 0, job.said
        assert "Training was cut short" in job.said and "Traceback" not in job.said
    assert run.results() == colour_run[1]
    torch.testing.assert_close(read_tensors(run.model_file), read_tensors(calm.model_file), rtol=0, atol=0)
