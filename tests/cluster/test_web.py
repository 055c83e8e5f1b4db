"""The web procedure on Ray Data and Ray Train, on a Ray that raypipe starts by itself."""

import subprocess
import sys

import psutil
import pytest
import torch

from raypipe.runs.folder import RunFolder
from raypipe.training.checkpoints import read_tensors
from tests.web.colours import QUICK, train_here

COMMAND = [sys.executable, "-c", "from raypipe.cli import main; main()", "web"]


def raypipe_web(*arguments):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_two_workers_match_one_process(colour_run, tmp_path):
    """Of three models, two train side by side, and the last data-parallel on an odd batch."""
    if psutil.cpu_count() < 2:
        pytest.skip("two workers need two CPUs")
    data = colour_run[0].stored()["settings"]["data"]
    exact = QUICK | {"models": 3, "epochs": 1, "backbone.name": "test_convnext", "cleaning.threshold": 0.4}
    exact |= {"training.batch": 15, "training.optimiser": "sgd"}
    options = [part for key, value in exact.items() for part in ("--set", f"{key}={value}")]
    done = raypipe_web("train", data, "--preset", "tiny", "--workers", 2, "--out", tmp_path / "ray", *options)
    assert "their labels are noisy" in done.stdout and "broken.jpg" in done.stderr

    here, results = train_here(tmp_path / "here", data=data, **exact)
    on_ray = RunFolder(tmp_path / "ray")
    assert on_ray.results() == results
    torch.testing.assert_close(read_tensors(on_ray.model_file), read_tensors(here.model_file), rtol=1e-3, atol=1e-3)


def test_cleaning_by_a_run_judges_its_images_out_of_fold(colour_run, tmp_path):
    run = colour_run[0]
    done = raypipe_web("clean", run.stored()["settings"]["data"], "--run", run.path, "--out", tmp_path)
    ours, theirs = ((folder / "labels.csv").read_text().splitlines() for folder in (tmp_path, run.path / "round-1"))
    assert [line.rpartition(",")[0] for line in ours] == [line.rpartition(",")[0] for line in theirs]
    assert "memorised" not in done.stderr and "broken.jpg" in (tmp_path / "skipped.csv").read_text()
