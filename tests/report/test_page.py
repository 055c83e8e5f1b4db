"""The page in Chromium."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from raypipe.report.writing import write_report
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.tables import write_table
from raypipe.web.inputs import WebInputs
from raypipe.web.settings import WebSettings
from renderers.errors import InputError
from tests.report.planted import ODD, pose_run, web_run

DARKEST = """canvas => {
  const reds = canvas.getContext("2d").getImageData(0, 0, 18, 11).data.filter((_, index) => index % 4 == 0);
  return reds.indexOf(Math.min(...reds));
}"""


def test_the_slider_shows_each_round_with_high_views_at_the_top(tmp_path, visit):
    page = visit(write_report(pose_run(tmp_path, ODD, 3)))
    assert page.locator(".maps h3").all_text_contents() == ODD
    canvas = page.locator(".maps .grid canvas").first
    assert canvas.evaluate(DARKEST) == 3
    page.get_by_label("Round").fill("0")
    assert canvas.evaluate(DARKEST) == 1 and page.text_content(".maps output") == "Round 1"
    page.get_by_label("Find a class").fill("1+1")
    assert page.locator(".maps h3").all_text_contents() == ["=1+1"]


@pytest.mark.parametrize("whole", [True, False])
def test_corrections_are_taken_back_like_edits_to_the_table(tmp_path, visit, monkeypatch, whole):
    monkeypatch.setattr("raypipe.report.gallery.MOST_IMAGES", 8)
    if not whole:
        monkeypatch.setattr("raypipe.report.gallery.TABLE_BYTES", 10)
    rows = [(f"{ODD[row % 4].replace('/', '')}{row}.png", ODD[row // 6]) for row in range(24)]
    for name, _ in rows:
        Image.new("RGB", (9, 9), "red").save(tmp_path / name)
    write_table(tmp_path / "list.csv", ("image", "label"), rows)
    run, images, labels = web_run(
        tmp_path / "run", tmp_path / "list.csv", lambda x: np.choose(np.arange(24) % 3, [x, (x + 1) % 4, -1])
    )
    page = visit(write_report(run))
    cards = page.locator(".gallery figure")
    assert cards.count() == cards.locator("img").count() == 8
    assert ("only your corrections" in page.text_content(".gallery")) != whole
    formula = images.classes.index("=1+1")
    page.select_option(".by-class", str(formula))
    shown = [images.ids.to_pylist().index(name) for name in cards.locator("figcaption div").all_text_contents()]
    assert len(shown) == 3 and all(formula in (images.labels[row], labels[row]) for row in shown)

    expected = labels.copy()
    expected[shown] = images.labels[shown[0]], -1, (images.labels[shown[2]] + 2) % 4
    cards.nth(0).get_by_text("As given").click()
    cards.nth(1).get_by_role("button", name="Drop").click()
    cards.nth(2).locator("select").focus()
    cards.nth(2).locator("select").select_option(str(expected[shown[2]]))
    with page.expect_download() as download:
        page.click(".save")
    saved = tmp_path / download.value.suggested_filename
    download.value.save_as(saved)
    with saved.open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)

    def taken_back(file):
        return WebInputs.open(build(WebSettings, run.stored()["settings"], {"labels": file})).labels.tolist()

    if not whole:
        with pytest.raises(InputError, match="Move it into the run's folder"):
            taken_back(saved)
        saved = saved.rename(run.path / saved.name)
    assert taken_back(saved) == expected.tolist() != labels.tolist()


def test_a_trained_web_run_that_was_moved(colour_run, tmp_path, visit, raypipe):
    run, results = colour_run
    shutil.copytree(run.path, tmp_path / "moved", ignore=shutil.ignore_patterns("epoch-*"))
    assert raypipe("report", tmp_path / "moved").out == f"{tmp_path / 'moved' / 'report.html'}\n"
    page, last = visit(tmp_path / "moved" / "report.html"), results["rounds"][-1]
    titles = {"Rounds", "Ensemble weights", "Curves", "Time", "Class sizes", "Label noise", "Review", "Settings"}
    assert set(page.locator("h2").all_text_contents()) == titles
    assert page.text_content(".gallery output") == f"{last['relabelled'] + last['dropped']} images, 0 corrected"
    assert page.locator(".curves figure").first.locator("polyline").count() == 2


def test_digits(tmp_path, visit):
    from raypipe.digits.generator import SPACE

    run = RunFolder(tmp_path)
    run.store({"task": "digits", "classes": list("0123456789"), "settings": {}})
    run.store_results({"test": {"error": 0.0125, "count": 80}})
    (tmp_path / "steering").mkdir()
    np.savez(tmp_path / "steering/round-001.npz", difficulty=SPACE.prior, probabilities=SPACE.prior, **SPACE.labels)
    page = visit(write_report(run))
    assert "1.25%" in page.text_content(".facts")
    assert page.locator(".maps .grid canvas").first.evaluate("x => [x.width, x.height]") == [16, 10]


def test_a_sweep_before_and_after_its_end(tmp_path, visit):
    from raypipe.runs.request import Request
    from raypipe.studies.pose import Pose
    from raypipe.studies.sweep import Sweep, SweepRequest
    from tests.studies.planted import plant

    sweep = Sweep.open(Pose(), Request(tmp_path, "tiny"), SweepRequest(["sampler.beta=1,2"]), pytest.fail)
    sweep.study.store(sweep.config)
    plant(sweep.trials[0], sweep.inputs, {"val": {"acc_pi_6": 0.4}}, curve=(0.2, 0.4))
    page = visit(write_report(sweep.study))
    assert page.text_content(".state") == "unfinished" and page.locator("circle").count() == 2
    sweep.summarise({sweep.trials[1].name: ODD[0]})
    page = visit(write_report(sweep.study))
    assert page.locator("td").all_text_contents()[-1] == ODD[0]
    assert page.locator(".pictures img").evaluate("x => x.naturalWidth") > 500
