"""What a resumed run trains on and repeats, and what a diverged one keeps, in one process."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from raypipe.digits.inputs import DigitsInputs
from raypipe.digits.settings import DIGITS, DigitsSettings
from raypipe.digits.task import DigitsTask
from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.supply import LocalSupply
from raypipe.settings import build
from raypipe.training.checkpoints import read_latest, read_tensors
from raypipe.training.group import Group
from raypipe.training.loop import Trainer
from raypipe.web import procedure
from raypipe.web.inputs import WebInputs
from raypipe.web.parts import in_parts
from raypipe.web.reading import map_in_threads
from raypipe.web.settings import WebSettings
from raypipe.web.stages import Round
from raypipe.web.task import train_models

CPU = torch.device("cpu")
SHORT = {"training": {"samples": 7 * 24, "batch": 7, "rounds": 4, "rate": 0.01}, "placement.precision": "float32"}


@pytest.fixture(scope="module")
def digits():
    return DigitsInputs.open(build(DigitsSettings, DIGITS.presets["tiny"], SHORT))


def fit(inputs, folder, group=None, at_step=lambda step, model: None):
    """Returns each step's images."""
    seen, group = [], group or Group(CPU)

    class Watched(DigitsTask):
        def loss(self, model, batch):
            seen.append(batch["images"].clone())
            at_step(len(seen), model)
            return super().loss(model, batch)

    folder.mkdir(exist_ok=True)
    settings = inputs.settings
    Trainer(
        Watched(inputs, group, LocalSupply), settings.training, settings.placement, RunFolder(folder), group, 0
    ).fit()
    return seen


def test_another_number_of_workers_continues_the_same_stream(digits, tmp_path):
    barrier, offered = threading.Barrier(3, timeout=120), {}

    @dataclass(frozen=True)
    class Threads(Group):
        def add_up(self, tensor):
            offered[self.rank] = tensor.clone()
            barrier.wait()
            tensor.copy_(sum(offered[rank] for rank in range(3)))
            barrier.wait()

        def follow_first(self, tensors):
            """All have read the same checkpoint."""

    def interrupt(step, _):
        if step == 9:
            raise KeyboardInterrupt

    whole = fit(digits, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fit(digits, tmp_path / "resumed", at_step=interrupt)
    with ThreadPoolExecutor(3) as threads:
        shards = list(threads.map(lambda rank: fit(digits, tmp_path / "resumed", Threads(CPU, rank, 3)), range(3)))
    assert torch.equal(torch.cat([torch.cat(step) for step in zip(*shards, strict=True)]), torch.cat(whole[6:]))


@pytest.mark.parametrize("spoiled", [float("nan"), float("inf")])
def test_weights_that_a_finite_loss_spoiled_are_never_saved(digits, tmp_path, spoiled):
    def spoil(step, model):
        if step == 12:  # the last of the second round
            model.head.bias.register_hook(lambda gradient: gradient * spoiled)

    with pytest.raises(ValueError, match="weights became infinite or NaN at step 12"):
        fit(digits, tmp_path, at_step=spoil)
    saved = read_latest(RunFolder(tmp_path))
    assert saved.step == 6 and all(tensor.isfinite().all() for tensor in saved.model.values())
    torch.testing.assert_close(read_tensors(RunFolder(tmp_path).model_file), saved.model)


def test_a_pass_repeats_only_unfinished_rows_and_those_with_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr("raypipe.web.parts.PART_S", 0)

    def work(rows):
        for part in np.array_split(rows, 5):
            yield {"row": part, "value": part * 2.0, "problem": np.where(part == 8, "offline", "").astype(object)}

    rows = np.arange(10)[::-1]
    first = in_parts(tmp_path, rows, work)
    next(first), next(first)
    batches = list(in_parts(tmp_path, rows, work))
    assert np.concatenate([batch["row"] for batch in batches[2:]]).tolist() == [8, 5, 4, 3, 2, 1, 0]
    assert sorted(np.concatenate([batch["value"] for batch in batches])) == list(range(0, 20, 2))


class Interrupting:
    """Counts the rows that a pass is asked for, and ends its first try after two batches."""

    def __init__(self, inner):
        self._inner, self.asked = inner, []

    def __call__(self, *arguments):
        self.asked.append(len(arguments[-2]))
        for number, batch in enumerate(self._inner(*arguments[:-1], 50)):
            if len(self.asked) == 1 and number == 2:
                raise KeyboardInterrupt
            yield batch


def resume_twice(calm, run, **stages):
    """Up to the training that follows."""

    def train(_):
        raise StopIteration

    inputs = WebInputs.open(build(WebSettings, calm.stored()["settings"]))
    for ending in (KeyboardInterrupt, StopIteration):
        with pytest.raises(ending):
            procedure.run_procedure(inputs, run, procedure.Executor(train=train, **stages))


def test_an_interrupted_survey_and_cleaning_keep_their_parts(colour_run, tmp_path, monkeypatch):
    monkeypatch.setattr("raypipe.web.parts.PART_S", 0)
    calm, run = colour_run[0], RunFolder(tmp_path)
    resume_twice(calm, run, map=(survey := Interrupting(map_in_threads)))
    assert survey.asked == [301, 201]
    assert (run.path / procedure.SURVEY).read_bytes() == (calm.path / procedure.SURVEY).read_bytes()

    shutil.copytree(Round.of(calm, 0).path, Round.of(run, 0).path, dirs_exist_ok=True)
    resume_twice(calm, run, pool=(cleaning := Interrupting(procedure.Executor().pool)))
    assert cleaning.asked == [300, 200]
    assert Round.of(run, 1).labels_file.read_bytes() == Round.of(calm, 1).labels_file.read_bytes()


def test_a_restart_trains_no_finished_model_again_and_keeps_the_others_places(colour_run, tmp_path, monkeypatch):
    run = RunFolder(shutil.copytree(colour_run[0].path, tmp_path / "run"))
    for done in (run, Round.of(run, 1), Round.of(run, 1).member(1)):
        done.results_file.unlink(missing_ok=True)
    trained = []

    def trainer(*arguments):
        trained.append(arguments[3].path.name)
        raise KeyboardInterrupt

    def train(work):
        assert (work.func, work.args[1]) == (train_models, [0, 1])
        procedure.Executor().train(work)

    monkeypatch.setattr("raypipe.web.task.Trainer", trainer)
    with pytest.raises(KeyboardInterrupt):
        inputs = WebInputs.open(build(WebSettings, run.stored()["settings"]))
        procedure.run_procedure(inputs, run, procedure.Executor(train=train))
    assert trained == ["model-1"]
