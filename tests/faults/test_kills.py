"""Whole jobs whose processes are killed, against ones that nothing disturbed."""

import os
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
from tests.web.colours import QUICK, train_here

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


def test_a_web_run_on_two_workers_loses_one_and_a_judge_and_matches_one_process(colour_run, tmp_path):
    """Of three models, two train side by side, and the last data-parallel on an odd batch."""
    if len(os.sched_getaffinity(0) if psutil.LINUX else range(os.cpu_count())) < 2:
        pytest.skip("two workers need two CPUs")
    data, run = colour_run[0].stored()["settings"]["data"], RunFolder(tmp_path / "run")
    exact = QUICK | {"models": 3, "epochs": 1, "backbone.name": "test_convnext", "cleaning.threshold": 0.4}
    exact |= {"training.batch": 15, "training.optimiser": "sgd"}
    options = [f"--set={key}={value}" for key, value in exact.items()] + ["--workers", 2, "--out", run.path]
    with running(tmp_path / "output", "web", "train", data, "--preset", "tiny", *options) as job:
        job.until(Round.of(run, 0).member(0).results)
        nodes.titled(job.process, "RayTrainWorker")[-1].kill()
        job.until(lambda: nodes.titled(job.process, "MapWorker"))[0].kill()
        assert job.process.wait(600) == 0 and "Traceback" not in job.said, job.said
        said = "Training was cut short", "their labels are noisy", "broken.jpg"
        assert all(part in job.said for part in said), job.said
    here, results = train_here(tmp_path / "here", data=data, **exact)
    assert run.results() == results
    torch.testing.assert_close(read_tensors(run.model_file), read_tensors(here.model_file), rtol=1e-3, atol=1e-3)
