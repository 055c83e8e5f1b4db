"""What is tried again, and how often: by itself, then with Ray Data and Ray Train."""

import errno
import os
import signal
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from benchmarks.nodes import titled, wait_for
from raypipe.cluster.plan import Plan, TrialPlan
from raypipe.cluster.session import Session
from raypipe.runs import RunFailed
from raypipe.runs.folder import RunFolder
from raypipe.runs.request import Request
from raypipe.studies.comparison import Comparison, ComparisonRequest
from raypipe.studies.digits import Digits
from renderers.errors import InputError
from renderers.permits import staging_for

PLAN = Plan(workers=1, worker_cpus=1, gpu=False, loaders=1, loader_cpus=0, render_on_gpu=False)


@pytest.fixture(scope="module")
def session():
    with Session() as session:
        session.connect()
        yield session


@pytest.fixture(autouse=True)
def no_pause(session, monkeypatch):
    monkeypatch.setattr("raypipe.cluster.recovery.PAUSE_S", 0)


def tries_until(expected, error, progress=lambda tries: 0):
    from raypipe.cluster.recovery import Restarts

    tries = []
    restarts = Restarts("Training", lambda: progress(len(tries)))
    with pytest.raises(expected) as raised:
        while True:
            with restarts:
                tries.append(1)
                raise error
    return len(tries), str(raised.value)


def test_only_restarts_without_progress_count():
    tries, message = tries_until(RunFailed, RuntimeError("Connection closed by peer"))
    assert tries == 6 and "no further in 5 restarts. Connection closed by peer" in message
    assert tries_until(RunFailed, RuntimeError(), progress=lambda tries: min(tries, 20))[0] == 25


@pytest.mark.parametrize("cause", [InputError("NaN"), OSError(errno.ENOSPC, "full"), OSError(errno.EDQUOT, "quota")])
def test_what_can_only_fail_again_is_not_retried_however_it_is_wrapped(cause):
    from ray.exceptions import RayTaskError
    from ray.train import WorkerGroupError

    error = WorkerGroupError("", {0: RuntimeError("Connection closed by peer"), 1: RayTaskError("draw", "", cause)})
    assert tries_until(type(cause), error) == (1, str(cause))


def test_a_trial_s_restarts_are_renewed_by_progress(tmp_path):
    from raypipe.cluster.tune import _Recovery

    recovery = _Recovery([SimpleNamespace(name="trial", run=RunFolder(tmp_path))])
    trial = SimpleNamespace(config={"index": 0}, max_failures=5, num_failures=4, error_file=os.devnull)
    recovery.on_trial_recover(0, [], trial)
    assert trial.max_failures == 5
    RunFolder(tmp_path).store_results({})
    recovery.on_trial_recover(0, [], trial)
    assert trial.max_failures == 8


def test_a_full_disk_ends_a_whole_study(session, tmp_path):
    from raypipe.cluster.tune import run_trials

    def score(run):
        raise OSError(errno.ENOSPC, "No space left on device", "scores")

    opened = Comparison.open(Digits(), Request(tmp_path, "tiny"), ComparisonRequest(["uniform"], [64], 3), pytest.fail)
    trials = [replace(trial, score=score) for trial in opened.pending()]
    with pytest.raises(RunFailed, match=r"^scores cannot be written: No space"):
        run_trials(trials, TrialPlan(PLAN, 1, nested=False, cpus=1))
    assert not trials[-1].run.has_progress()


def test_a_stream_goes_on_where_its_readers_or_its_judge_died(tmp_path, monkeypatch, capsys):
    from raypipe.cluster import data

    monkeypatch.setattr(data, "BLOCK_ROWS", 10)
    monkeypatch.setattr(data, "WINDOW_BLOCKS", 3)

    def dying(name, times, rows):
        if 55 in rows and len(list(tmp_path.glob(f"{name}-*"))) < times:
            (tmp_path / f"{name}-{os.getpid()}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"row": rows}

    def refusing(_):
        raise InputError("damaged weights")

    readers, rows = data.Readers(1, 0, 1), np.arange(95)
    batches = [batch["row"].tolist() for batch in readers.map(partial(dying, "reader", 4), rows, 10)]
    assert batches == [rows[at : at + 10].tolist() for at in range(0, 95, 10)]
    read = partial(dying, "none", 0)
    judged = readers.pool(PLAN, read, lambda _: lambda batch: dying("judge", 1, batch["row"]), rows, 10)
    assert np.concatenate([batch["row"] for batch in judged]).tolist() == rows.tolist()
    assert len(list(tmp_path.iterdir())) == 5 and not capsys.readouterr().out
    with pytest.raises(InputError, match=r"^damaged weights"):
        list(readers.pool(PLAN, read, refusing, rows, 10))


def test_a_dead_controller_s_resources_are_freed_and_workers_write_under_a_lease(session, tmp_path):
    from raypipe.cluster.train import run_workers

    test = psutil.Process().pid

    def work(_):
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            titled(psutil.Process(test), "TrainController")[0].kill()
            signal.pause()
        return staging_for(tmp_path / "model.safetensors")

    every_cpu = Plan(1, wait_for(lambda: session.nodes()[0].cpus), False, 1, 0, False)
    staging = run_workers(work, every_cpu, tmp_path)
    assert staging != tmp_path and not staging.exists()
    wait_for(lambda: not titled(psutil.Process(), "TrainController"), 60)


def test_a_cluster_that_stays_without_room_ends_the_run(session, tmp_path, monkeypatch):
    from raypipe.cluster import train

    monkeypatch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "0.1")
    monkeypatch.setattr(train, "WAIT_S", 0.1)
    with pytest.raises(RunFailed, match="no room for 1 worker"):
        train.run_workers(print, Plan(1, 10_000, False, 1, 0, False), tmp_path)
