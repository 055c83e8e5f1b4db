"""A run's folder under writers that are killed, frozen or superseded, without Ray."""

import itertools
import os
import signal
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch

from raypipe.cluster.digits_job import train_digits
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import MetricsLog, read_events
from raypipe.runs.request import Request
from raypipe.training.checkpoints import Checkpoint, CheckpointWriter, read_latest, read_tensors
from renderers.errors import InputError
from renderers.permits import permit


def save(run, step):
    writer, tensors = CheckpointWriter(run), {"w": torch.tensor(step)}
    writer.save(Checkpoint(step, None, tensors, tensors, tensors), publish=True)
    writer.wait()


@contextmanager
def frozen_writer(run, operation):
    """A worker that is saving step 3, stopped before its n-th file operation. Yields its id, or None if it is done."""
    save(run, 1), save(run, 2)
    with permit(run.path) as own:
        if not (pid := os.fork()):
            try:
                own.hold()
                count = itertools.count()

                def freeze(event, _):
                    if event.startswith(("open", "os.r", "os.mkdir")) and next(count) == operation:
                        os.kill(os.getpid(), signal.SIGSTOP)

                sys.addaudithook(freeze)
                save(run, 3)
            finally:
                os._exit(0)
        yield pid if os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1]) else None


def contents(run):
    return {file: file.read_bytes() for file in run.path.rglob("*") if file.is_file() and file.name != ".lock"}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGCONT], ids=["killed", "wakes as an orphan"])
def test_at_every_point_of_a_checkpoint_s_write(tmp_path, fate):
    reached = set()
    for operation in itertools.count():
        run = RunFolder(tmp_path / str(operation))
        with frozen_writer(run, operation) as pid:
            if pid is None:
                break
            with run.locked():
                saved = read_latest(run)
                assert saved.model["w"] == saved.optimiser["w"] == saved.sampler["w"] == saved.step
                assert read_tensors(run.model_file)["w"] >= saved.step
                reached.add(saved.step)
                save(run, 4)
                before = contents(run)
                os.kill(pid, fate)
                os.waitpid(pid, 0)
                assert contents(run) == before
                assert not [file for file in before if "/." in str(file.relative_to(tmp_path))], "left behind"
    assert reached == {2, 3} and operation > 10


def test_a_superseded_worker_adds_no_metrics(tmp_path, monkeypatch):
    monkeypatch.setattr("renderers.permits._held", [])
    log = MetricsLog(tmp_path / "metrics.jsonl")
    with permit(tmp_path) as own:
        own.hold()
        log.add("start")
        with permit(tmp_path), pytest.raises(OSError):
            log.add("progress")
    assert [event["event"] for event in read_events(tmp_path / "metrics.jsonl")[0]] == ["start"]


def test_a_line_that_a_killed_worker_cut_short_costs_no_other(tmp_path):
    file = tmp_path / "metrics.jsonl"
    MetricsLog(file).add("skipped", problem='{"event": "x"}.png')
    line = file.read_bytes()
    for length in range(len(line)):
        file.write_bytes(line + line[:length])
        MetricsLog(file).add("start")
        assert [event["event"] for event in read_events(file)[0]] == ["skipped", "start"]


def test_a_command_that_was_slow_to_start_does_not_take_over_another_s_run(tmp_path, monkeypatch):
    monkeypatch.setattr("raypipe.cluster.session.Session.connect", lambda _: pytest.fail("it went ahead"))
    run = RunFolder(tmp_path)

    def while_another_trains(inputs, *_):
        settings = inputs.settings.model_copy(update={"seed": 1})
        run.store(train_digits.recipes.config("tiny", settings, inputs.classes, inputs.digests()))
        save(run, 1)

    with pytest.raises(InputError, match="seed: 1 -> 0"):
        replace(train_digits, prepare=while_another_trains)(Request(tmp_path, "tiny"))
