"""The whole procedure in one process, on colours that a tiny network tells apart at once."""

import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.training.checkpoints import read_tensors
from raypipe.training.group import Group
from raypipe.web.inputs import WebInputs
from raypipe.web.lists import read_list
from raypipe.web.predictor import Predictor
from raypipe.web.procedure import Executor, run_procedure, survey_of
from raypipe.web.reading import map_in_threads
from raypipe.web.settings import WEB, WebSettings
from raypipe.web.stages import KINDS, Member, Round
from raypipe.web.survey import ALSO_IN_VAL, BROKEN, FIT, VAL
from raypipe.web.task import Stage, WebTask
from renderers.errors import InputError
from tests.web.colours import QUICK, train_here, write_colours


def table_of(run, number=1):
    with Round.of(run, number).table_file.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_planted_wrong_labels_are_corrected_and_a_broken_file_is_named(colour_run):
    run, results = colour_run
    rows = table_of(run)
    assert [row["id"] for row in rows] == read_list(run.stored()["settings"]["data"], "train").ids.to_pylist()
    sound = [row for row in rows if "broken" not in row["id"]]
    assert np.mean([row["given"] not in row["id"].split("/")[1] for row in sound]) > 0.15
    assert np.mean([row["label"] == row["id"].split("/")[1].split("-")[0] for row in sound]) > 0.95
    assert [row["action"] for row in rows if "broken" in row["id"]] == ["drop"]
    assert results["skipped"] == 1 and "broken.jpg" in (run.path / "skipped.csv").read_text()
    assert results["val_is_noisy"] and results["rounds"][1]["relabelled"] > 40


def test_no_image_is_judged_fitted_or_scored_by_what_trained_on_it(colour_run):
    run, _ = colour_run
    inputs, survey = WebInputs.open(build(WebSettings, run.stored()["settings"])), survey_of(run)
    first, last = (Stage(inputs, survey, run, number, inputs.labels) for number in (0, 1))
    held = first.held_out()
    assert len(held["fit"].rows) and not set(held["fit"].rows) & set(held["val"].rows)
    for model in range(2):
        assert set(survey.parts[first.training_labels(model) >= 0]) == {1 - model}
        assert set(survey.parts[last.training_labels(model) >= 0]) == {0, 1}
    assert set(survey.parts) == {0, 1, FIT, VAL, BROKEN}
    assert survey.parts_of(np.append(survey.fingerprints[::-1], np.uint64(7))).tolist() == [*survey.parts[::-1], VAL]


def test_each_epoch_is_a_fresh_balanced_draw_of_the_cleaned_labels(colour_run):
    run, _ = colour_run
    inputs = WebInputs.open(build(WebSettings, run.stored()["settings"], {"tune_epochs": 2}))
    labels = np.where((inputs.labels == 0) & (np.arange(len(inputs.labels)) > 9), -1, inputs.labels)
    drawn = []

    def watch(read, rows, batch):
        drawn.extend(np.split(rows[:], 2))
        return map_in_threads(read, rows, batch)

    task = WebTask(Stage(inputs, survey_of(run), run, 1, labels), 0, Group(torch.device("cpu")), watch)
    batch = task.training.batch
    for start in range(0, task.training.samples, batch):
        task.request(start, batch)()
    assert len(drawn) == 2 and (drawn[0] != drawn[1]).mean() > 0.8
    assert np.ptp(np.bincount(labels[drawn[0]], minlength=3)) <= 1


@pytest.mark.parametrize("steps", [20, 75, 140], ids=["within an epoch", "the second model", "fine-tuning"])
def test_an_interrupted_procedure_ends_as_an_uninterrupted_one(colour_run, tmp_path, monkeypatch, steps):
    data, calls, loss = colour_run[0].stored()["settings"]["data"], [], WebTask.loss

    def failing(self, *arguments):
        calls.append(1)
        if len(calls) == steps:
            raise KeyboardInterrupt
        return loss(self, *arguments)

    monkeypatch.setattr(WebTask, "loss", failing)
    with pytest.raises(KeyboardInterrupt):
        train_here(tmp_path, data=data, placement={"checkpoint_minutes": 1e-9 if steps == 20 else 10})
    run, results = train_here(tmp_path, data=data)
    assert results == colour_run[1] and len(calls) < 180 + 16
    torch.testing.assert_close(read_tensors(run.model_file), read_tensors(colour_run[0].model_file), rtol=0, atol=0)


def test_a_corrected_table_is_what_training_sees(colour_run, tmp_path):
    shutil.copytree(colour_run[0].path / "round-1", tmp_path / "review")
    table = tmp_path / "review" / "labels.csv"
    text = table.read_text(encoding="utf-8-sig")
    edited = next(line for line in text.splitlines() if ",blue,blue,keep," in line)
    table.write_text(text.replace(edited, edited.replace(",blue,keep,", ",red,keep,")))
    inputs = WebInputs.open(build(WebSettings, colour_run[0].stored()["settings"], {"labels": table}))
    cleaned = read_tensors(Round.of(colour_run[0], 1).labels_file)["labels"].numpy()
    (changed,) = np.flatnonzero(inputs.labels != cleaned)
    assert inputs.images.ids[changed].as_py() == edited.split(",")[0] and inputs.labels[changed] == 2


def test_two_clean_classes_with_copies_in_val_and_a_round_that_changes_nothing(tmp_path):
    data = write_colours(tmp_path / "data", 40, noise=0, classes=("red", "blue"))
    val = write_colours(tmp_path / "val", 5, noise=0, classes=("red", "blue"), seed=1)
    shutil.copy(next((data / "red").iterdir()), val / "red" / "copy.png")
    run, results = train_here(tmp_path / "run", data=data, val=val, epochs=8)
    assert [round_["kept"] for round_ in results["rounds"]] == [80, 80]
    assert (results["val_images"], results["rounds"][1]["top5"]) == (11, 1)
    assert np.count_nonzero(survey_of(run).parts == ALSO_IN_VAL) == 1
    with pytest.raises(InputError, match="different ones to --val"):
        train_here(tmp_path / "same", data=data, val=data)


def test_a_file_that_breaks_after_the_survey_is_named_and_ignored(tmp_path):
    data = write_colours(tmp_path / "data", 20, noise=0)
    victim = sorted((data / "red").iterdir())[0]

    def train(work):
        victim.write_text("gone")
        Executor().train(work)

    settings = build(WebSettings, WEB.presets["tiny"], QUICK, {"data": data, "epochs": 1})
    run = RunFolder(tmp_path)
    run_procedure(WebInputs.open(settings), run, Executor(train=train))
    assert victim.name in run.metrics_file.read_text()
    assert [row["action"] for row in table_of(run) if row["id"] == f"red/{victim.name}"] == ["drop"]


def test_the_best_and_second_best_epochs_by_each_score_are_kept(tmp_path):
    member = Member(tmp_path)
    for epoch, (top1, top5) in enumerate([(1, 9), (2, 2), (9, 1), (3, 8), (8, 3), (4, 4)], start=1):
        member.keep(epoch, {"top1": top1, "top5": top5}, {"w": torch.tensor(epoch)}, {})
    assert [member.weights(kind)["w"] for kind in KINDS] == [3, 5, 1, 4]
    assert len(list(tmp_path.glob("epoch-*"))) == 8


@pytest.mark.parametrize(("crops", "checkpoint"), [(1, None), (10, "top5-second"), (144, None)])
def test_evaluation_counts_every_readable_image_once(colour_run, tmp_path, crops, checkpoint):
    test = write_colours(tmp_path, 3, noise=0, classes=("red", "green"), seed=2)
    Image.new("RGB", (90, 20), (30, 200, 30)).save(test / "green" / "wide.png")
    (test / "green" / "broken.png").write_text("no picture")
    scores = Predictor(colour_run[0].path, checkpoint).evaluate(str(test), crops)
    assert (scores["count"], scores["skipped"], scores["top1"]) == (7, 1, 1)
    assert {name: row["count"] for name, row in scores["per_class"].items()} == {"green": 4, "red": 3}


def test_the_built_in_data_has_its_planted_noise_and_imbalance():
    import pyarrow.parquet as pq

    from raypipe.web.built_in import built_in_data

    table = pq.read_table(built_in_data(600) / "train.parquet").to_pandas()
    counts = table["label"].value_counts()
    assert (table["shown"] == "").mean() == pytest.approx(0.1, abs=0.04)
    assert (table["shown"] != table["label"]).mean() == pytest.approx(0.28, abs=0.06)
    assert len(counts) == 12 and counts.max() > 4 * counts.min()


def test_the_paper_preset_has_the_published_recipe():
    from raypipe.training.optimiser import rate_at
    from raypipe.training.settings import TrainingSettings

    settings = build(WebSettings, WEB.presets["paper"])
    per_epoch = TrainingSettings(**settings.training.model_dump(), samples=300 * settings.epochs)
    assert [rate_at(per_epoch, epoch) for epoch in (0, 29, 30, 59, 60)] == pytest.approx(
        [0.15, 0.15, 0.015, 0.015, 0.0015]
    )
    assert (settings.training.optimiser, settings.training.batch, settings.models) == ("sgd", 300, 5)


def test_an_outage_stops_the_run_instead_of_training_on_nothing(tmp_path):
    data = write_colours(tmp_path / "data", 20, noise=0)

    def train(work):
        shutil.rmtree(data)
        Executor().train(work)

    settings = build(WebSettings, WEB.presets["tiny"], QUICK, {"data": data})
    with pytest.raises(InputError, match="can no longer be read"):
        run_procedure(WebInputs.open(settings), RunFolder(tmp_path), Executor(train=train))
