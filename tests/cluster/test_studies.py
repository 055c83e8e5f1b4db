"""Real sweeps and a real comparison, on a Ray that raypipe starts by itself."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest
import torch

from raypipe.cluster.plan import Sharing, plan_trials
from raypipe.cluster.session import Session
from raypipe.cluster.study_job import compare, sweep
from raypipe.pose.predictor import Predictor
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from raypipe.runs.request import Request
from raypipe.studies.comparison import Comparison, ComparisonRequest
from raypipe.studies.digits import Digits
from raypipe.studies.pose import Pose
from raypipe.studies.sweep import Sweep, SweepRequest
from raypipe.training.checkpoints import read_sampler, read_tensors
from tests.conftest import CHECKOUT
from tests.studies.planted import plant
from tests.web.colours import QUICK

SMALL = {"buckets.azimuths": 3, "buckets.elevations": 1, "training.samples": 256, "placement.precision": "float32"}


def test_a_sweep_over_alpha_and_beta_resumes_after_its_driver_is_killed(tmp_path):
    command = [sys.executable, CHECKOUT / "jobs" / "sweep.py", "pose", "--preset", "tiny", "--json"]
    command += ["--vary", "sampler.alpha=0,0.5", "--vary", "sampler.beta=2,20", "--no-early-stopping"]
    command += ["--set", "sampler.policy=published"]
    command += [f"--set={key}={value}" for key, value in SMALL.items()] + ["--out", tmp_path]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        assert any("(1 of 4): finished" in line for line in driver.stderr)
        family = driver.children(recursive=True)
        driver.kill()
    for process in family:  # Ray's agents outlive it
        with suppress(psutil.NoSuchProcess):
            process.kill()
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("runs/*/results.json")}
    assert 0 < len(kept) < 4

    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and f"{4 - len(kept)} run(s) to do" in done.stderr, done.stderr
    assert kept == {file: file.stat().st_mtime_ns for file in kept}
    trials = json.loads(done.stdout)["trials"]
    runs = [RunFolder(tmp_path / trial["run"]) for trial in trials]
    scores = [run.results()["val"]["acc_pi_6"] for run in runs]
    assert [trial["score"] for trial in trials] == scores == sorted(scores, reverse=True)
    assert len({read_sampler(run)["probabilities"].numpy().tobytes() for run in runs}) == 4
    files = [x for x in tmp_path.rglob("*") if x.is_file() and not x.name.startswith((".", "events.out.tfevents."))]
    assert {x.suffix for x in files} == {".yaml", ".json", ".jsonl", ".csv", ".png", ".npz", ".safetensors", ".html"}


@pytest.fixture(scope="module")
def cluster():
    with Session() as session:
        session.connect()
        yield session


@pytest.fixture
def idle(cluster):
    """Fails a test after which the cluster does not get all its CPUs back."""
    before = cluster.nodes()
    yield
    deadline = time.monotonic() + 30
    while cluster.nodes() != before:
        assert time.monotonic() < deadline, f"{cluster.nodes()} are free, of {before}"
        time.sleep(0.1)


@pytest.fixture
def in_turn(monkeypatch):
    """One process runs every trial, on one thread: each more would import torch, or wait for a busy core."""

    def narrow(*arguments, **options):
        plan = plan_trials(*arguments, **options)
        return replace(plan, each=replace(plan.each, worker_cpus=1))

    monkeypatch.setattr("raypipe.cluster.study_job.plan_trials", narrow)
    return Sharing(concurrency=1)


def test_a_sweep_over_the_threshold_trains_round_0_once(idle, in_turn, colour_run, tmp_path):
    alone = colour_run[0]
    request = Request(tmp_path, "tiny", QUICK | {"data": alone.stored()["settings"]["data"]})
    asked = SweepRequest(["cleaning.threshold=0,1"], early_stopping=False)
    study, results = sweep("web", request, asked, in_turn)
    runs = {trial["values"]["cleaning.threshold"]: RunFolder(study.path / trial["run"]) for trial in results["trials"]}
    relabelling, dropping = (runs[threshold].results()["rounds"][1] for threshold in (0, 1))
    assert relabelling["relabelled"] == dropping["dropped"] - 1 > 30  # and the broken file
    starts = [e["stage"] for f in tmp_path.glob("runs/*/*.jsonl") for e in read_events(f)[0] if e["event"] == "start"]
    assert sorted(stage[:7] for stage in starts) == ["round 0"] * 2 + ["round 1"] * 4
    assert all(run.results()["rounds"][0] == colour_run[1]["rounds"][0] for run in runs.values())


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stopped_trial_gives_its_resources_back_and_a_failed_one_ends_nothing(
    cluster, idle, in_turn, tmp_path, workers
):
    """The first trial is from before a resume, and no real one is a match for it."""
    if cluster.nodes()[0].cpus < workers:
        pytest.skip("two workers need two CPUs")
    settings = SMALL | {"training": {"samples": 4096, "rounds": 4, "optimiser": "sgd"}, "placement.workers": workers}
    rates = "training.rate=0.1,0.01" + ",1e30" * (workers == 1)
    request, asked = Request(tmp_path, "tiny", settings), SweepRequest([rates])
    opened = Sweep.open(Pose(), request, asked, pytest.fail)
    opened.study.store(opened.config)
    (first,) = [trial for trial in opened.trials if trial.settings.training.rate == 0.1]
    plant(first, opened.inputs, {"val": {"acc_pi_6": 1}}, [1] * 4)
    _, stopped, *failed = sweep("pose", request, asked, in_turn)[1]["trials"]
    assert stopped["state"] == "stopped" and stopped["done_percent"] < 100
    assert read_events(tmp_path / stopped["run"] / "metrics.jsonl")[0][0]["workers"] == workers
    assert ["The loss became" in trial["problem"] for trial in failed] == [True] * (workers == 1)


def test_a_comparison_s_runs_do_not_depend_on_what_their_worker_ran_before(idle, in_turn, tmp_path):
    arms = ["uniform", "published: published sampler.alpha=0 sampler.beta=20", "same: uniform"]
    request, asked = Request(tmp_path / "study", "tiny", SMALL), ComparisonRequest(arms, seeds=2, budgets=[512])
    study, results = compare("pose", request, asked, in_turn)
    uniform, published, same = (arm["points"][0] for arm in results["arms"].values())
    assert (uniform["renders"], published["renders"]) == (
        512,
        512 + 2 * 3 * len(Predictor.load(study.path / published["runs"][0]["run"]).classes),
    )
    models = [read_tensors(study.path / x["runs"][1]["run"] / "model.safetensors") for x in (uniform, same, published)]
    torch.testing.assert_close(models[0], models[1], rtol=0, atol=0)
    assert not all(map(torch.equal, models[0].values(), models[2].values()))
    assert same["differences"]["median_error_deg"] == {"value": 0, "low": 0, "high": 0, "p": 1, "p_seeds": None}

    moved = shutil.move(study.path, tmp_path / "moved")
    assert compare("pose", Request(moved, None, SMALL), asked, Sharing())[1] == results


def test_a_worker_s_death_costs_one_run(cluster, idle, tmp_path, monkeypatch):
    from raypipe.cluster.tune import run_trials

    monkeypatch.setattr("raypipe.cluster.tune.RESTARTS", 0)
    request, asked = Request(tmp_path, "tiny"), ComparisonRequest(["uniform"], [320], seeds=2)
    opened = Comparison.open(Digits(), request, asked, pytest.fail)
    opened.study.store(opened.config)
    first, second = opened.pending()
    plan = plan_trials(cluster.nodes(), first.settings.placement, 32, 2, Sharing(), renders=False)
    problems = run_trials([replace(first, score=lambda _: os._exit(1)), second], plan)
    assert list(problems) == [first.name] and "died" in problems[first.name]
    assert [trial.name for trial in opened.pending()] == [first.name]
    first.score(first.run)
    (point,) = compare("digits", request, asked, Sharing())[1]["arms"]["uniform"]["points"]
    assert [run["error"] for run in point["runs"]] == [x.run.results()["test"]["error"] for x in (first, second)]


def test_runs_share_a_gpu(gpu, idle, tmp_path):
    request = Request(tmp_path, "tiny", SMALL | {"placement.device": "cuda", "placement.compile": False})
    results = compare("pose", request, ComparisonRequest(budgets=[256], seeds=2), Sharing(per_gpu=2))[1]
    starts = [read_events(file)[0][0] for file in tmp_path.glob("runs/*/metrics.jsonl")]
    assert [start["device"] for start in starts] == ["cuda"] * 6 and results["objects"] == 600
