import json
import shutil
import threading

import numpy as np
import pytest
from hypothesis import given, strategies
from PIL import Image

from raypipe.pose.inputs import PoseInputs
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.report import refreshing
from raypipe.report.gallery import most_doubtful
from raypipe.report.training import curves_of, time_spent
from raypipe.report.web import noise_matrix
from raypipe.report.writing import write_report
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.tables import write_table
from tests.report.planted import pose_run, web_run
from tests.studies.test_comparison import finished, opened  # noqa: F401
from tests.web.colours import write_colours

CLASSES = [f"n{number:08d} a class with a rather long name" for number in range(1000)]


def data_of(file):
    return json.loads(file.read_text().rpartition('<script type="application/json">')[2].partition("</script>")[0])


def test_a_thousand_pose_classes_fit(tmp_path):
    run = pose_run(tmp_path, CLASSES, 30)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (512, 1536, 3), np.uint8)).save(tmp_path / "renders.png")
    file = write_report(run)
    data = data_of(file)
    assert file.stat().st_size < 15e6 and len(data["names"]) == 1000
    assert (data["rounds"][0]["name"], data["rounds"][-1]["name"]) == ("Round 1", "Round 30")


def test_a_thousand_web_classes_of_pictures_that_do_not_compress_fit(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (112, 112, 3), np.uint8)).save(tmp_path / "a.png")
    rows = ((f"image-{row}", "a.png", CLASSES[row % 1000]) for row in range(27_000))
    write_table(tmp_path / "list.csv", ("id", "image", "label"), rows)
    file = write_report(web_run(tmp_path / "run", tmp_path / "list.csv", lambda x: (x + 1) % 1000)[0])
    cards = data_of(file)["cards"]
    assert file.stat().st_size < 15e6 and len({card["given"] for card in cards if card["picture"]}) == 1000


def test_pictures_outlive_their_images_and_decisions_outlive_both(tmp_path):
    run = web_run(tmp_path / "run", write_colours(tmp_path / "data", 3, 0), lambda x: x - 1)[0]
    before = data_of(write_report(run))
    shutil.rmtree(tmp_path / "data")
    assert data_of(write_report(run)) == before and all(card["picture"] for card in before["cards"])
    (run.path / "thumbnails.json").unlink()
    assert data_of(write_report(run))["cards"] == [card | {"picture": None} for card in before["cards"]]


def test_a_table_that_was_edited_is_shown_as_training_would_read_it(tmp_path):
    run = web_run(tmp_path / "run", write_colours(tmp_path / "data", 3, 0), lambda x: x)[0]
    table = run.path / "round-1" / "labels.csv"
    table.write_text(table.read_text().replace("keep", "drop", 1))
    file = write_report(run)
    assert [(card["id"], card["label"]) for card in data_of(file)["cards"]] == [("blue/blue-0.png", -1)]
    assert "3 → 2 → 3" in file.read_text()


def test_a_pose_run_shows_its_photos_worst_first(tmp_path):
    import torch

    from raypipe.pose.task import train_worker
    from raypipe.sampleahead.supply import LocalSupply
    from raypipe.training.group import Group

    Image.new("RGB", (60, 40), "grey").save(tmp_path / "a.png")
    write_table(
        tmp_path / "val.csv",
        ("image", "class", "azimuth", "elevation", "tilt"),
        [("a.png", "car", 40 * x, 0, 0) for x in range(5)],
    )
    quick = {"val": tmp_path / "val.csv", "training.samples": 8, "training.batch": 4, "training.rounds": 1}
    settings, run = build(PoseSettings, POSE.presets["tiny"], quick), RunFolder(tmp_path / "run")
    inputs = PoseInputs.open(settings)
    with run.locked():
        run.store(POSE.config("tiny", settings, inputs.classes, {}))
        run.store_results(train_worker(inputs, run, Group(torch.device("cpu")), LocalSupply))
    errors = np.load(run.path / "predictions-val.npz")["error_deg"]
    assert np.median(errors) == run.results()["val"]["median_error_deg"]
    figures = write_report(run).read_text().split("<figure title")[1:]
    assert len(figures) == 5 and f"car: {errors.max():.0f}° off" in figures[0] and "image/jpeg" in figures[0]

    shutil.rmtree(run.path / "steering")  # as earlier runs are
    assert data_of(write_report(run))["rounds"][0]["name"] == "Latest checkpoint"


def test_a_comparison(finished):  # noqa: F811
    comparison = finished[0]
    comparison.summarise()
    text = write_report(comparison.study).read_text()
    assert text.count("data:image/jpeg;base64,/") == 2 and "difference to uniform" in text


def test_a_damaged_file_costs_only_its_part_and_other_folders_are_refused(tmp_path, raypipe):
    run = pose_run(tmp_path / "run", ["a"], 1)
    (run.path / "steering" / "round-001.npz").write_text("cut")
    assert raypipe("report", run.path).code == 0 and "a file is damaged" in run.report_file.read_text()
    done = raypipe("report", tmp_path)
    assert done.code == 2 and "is not a run" in done.err


def test_a_uri_s_password_and_signature_stay_out_of_the_page(tmp_path, raypipe):
    run = pose_run(tmp_path / "run", ["a"], 1)
    config = run.stored()
    run.store(config | {"preset": "ftp://me:hidden@host/pets?signature=hidden"})
    assert raypipe("report", run.path).code == 0
    assert "ftp://host/pets<" in run.report_file.read_text() and "=hidden" not in run.report_file.read_text()


def test_the_noise_matrix_has_true_classes_as_rows():
    shown, shares = noise_matrix(np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 0, 0, 1, -1]), 2)
    assert shown.tolist() == [0, 1] and shares.tolist() == [[0.75, 0.25], [0, 1]]


@given(strategies.lists(strategies.tuples(strategies.integers(0, 4), strategies.floats(0, 1)), min_size=1))
def test_every_class_shows_its_least_confident_image_first(pairs):
    labels, confidence = map(np.array, zip(*pairs, strict=True))
    order = most_doubtful(np.arange(len(pairs)), labels, confidence)
    assert sorted(order) == list(range(len(pairs)))
    assert {pairs[row] for row in order[: len(set(labels))]} == {(c, confidence[labels == c].min()) for c in labels}


def test_time_is_counted_once_and_a_resume_replaces_what_it_repeats():
    step = {"event": "progress", "seconds": 10, "data_wait_share": 0.1}
    events = [
        step | {"samples": 1, "loss": 9},
        {"event": "round", "samples": 1, "seconds": 2},
        step | {"samples": 3, "loss": 8},
        {"event": "start", "samples": 1},
        step | {"samples": 2, "loss": 7},
        {"event": "rendered", "seconds": 4},
    ]
    assert list(time_spent(events).values()) == [25, 3, 2, 0, 4]
    assert curves_of(events)[""]["loss"] == {1: 9, 2: 7}


def test_refreshing_waits_for_training_and_survives_a_failure(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(refreshing, "INTERVAL_S", 0.001)
    monkeypatch.setattr(refreshing, "REST", 0)
    run, asked, again = pose_run(tmp_path, ["a"], 1), [], threading.Event()

    def has_begun():
        asked.append(run.report_file.exists())
        if len(asked) == 3:
            again.set()
        return len(asked) == 2

    with refreshing.refreshing(run, has_begun):
        assert again.wait(120) and asked[:3] == [False, False, True]
    run.report_file.unlink()
    run.report_file.mkdir()
    with pytest.raises(ZeroDivisionError), refreshing.refreshing(run, bool):
        raise ZeroDivisionError
    assert "could not be written" in caplog.text
