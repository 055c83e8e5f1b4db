import json
import re

import numpy as np
import pytest
from PIL import Image

from raypipe.cli.study_tables import format_comparison
from raypipe.pose.metrics import score_views
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import MetricsLog
from raypipe.runs.request import Request
from raypipe.studies.comparison import Comparison, ComparisonRequest
from raypipe.studies.costs import run_costs
from raypipe.studies.pose import Pose
from renderers.errors import InputError
from tests.studies.planted import plant

# The share of each table's objects that an arm gets right, by budget.
RIGHT = {"uniform": {100: 0.2, 400: 0.5}, "published": {100: 0.3, 400: 0.9}}


@pytest.fixture
def opened(tmp_path):
    for shade, (name, count) in enumerate((("bus", 20), ("car", 60))):
        Image.new("L", (90, 40), shade).save(tmp_path / f"{name}.png")
        rows = [f"{name}.png,{name},{5 * row},0,0,{row},0,90,40" for row in range(count)]
        header = "image,class,azimuth,elevation,tilt,xmin,ymin,xmax,ymax"
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *rows]))

    def open_(overlay=None, **changes):
        asked = {"arms": list(RIGHT), "budgets": [400, 100], "tests": [tmp_path / "bus.csv", tmp_path / "car.csv"]}
        request = Request(tmp_path / "study", "tiny", overlay or {})
        return Comparison.open(Pose(), request, ComparisonRequest(**asked | changes), pytest.fail)

    return open_


@pytest.fixture
def finished(opened):
    comparison, predicted = opened(), {}
    for trial in comparison.pending():
        arm, samples, seed = trial.settings.sampler.policy, trial.settings.training.samples, trial.settings.seed
        plant(trial, comparison.inputs, {}, (0,) * (samples // 100), probes=25 * (arm == "published"))
        for name, photos in comparison.test.tables.items():
            wrong = np.arange(len(photos)) >= RIGHT[arm][samples] * len(photos)
            angles = photos.angles_deg + np.outer(np.where(wrong, 90, 3 + 4 * seed), [1, 0, 0])
            np.save(trial.run.path / f"predicted-{name}.npy", angles)
            predicted.setdefault(trial.name, []).append(angles)
    comparison.study.store(comparison.config)
    return comparison, predicted


def test_the_summary_finds_what_was_planted(finished):
    comparison, predicted = finished
    results = comparison.summarise()
    assert json.loads(json.dumps(results, allow_nan=False)) == comparison.study.results()
    arm = results["arms"]["published"]
    assert [(point["renders"], point["seconds"]) for point in arm["points"]] == [(125, 1.5), (500, 4.5)]
    gain = arm["points"][1]["differences"]["acc_pi_6"]
    assert gain["value"] == pytest.approx(0.4) and 0.2 < gain["low"] < 0.35 and gain["p"] < 0.002
    assert arm["reach"]["acc_pi_6"]["renders"]["value"] == pytest.approx(125 * 4 ** (1 / 3))
    assert results["arms"]["uniform"]["reach"]["acc_pi_6"]["renders"]["value"] == pytest.approx(400)
    assert 125 < arm["reach"]["median_error_deg"]["renders"]["value"] < 500

    truth = np.concatenate([photos.angles_deg for photos in comparison.test.tables.values()])
    for run in arm["points"][1]["runs"]:
        scores = score_views(
            comparison.test.classes, truth, np.concatenate(predicted[run["run"].removeprefix("runs/")])
        )
        expected = {key: scores[key] for key in ("acc_pi_6", "median_error_deg", "azimuth_acc_24")}
        expected |= {f"pooled_{key}": value for key, value in scores["pooled"].items()}
        assert {key: run[key] for key in expected} == pytest.approx(expected)
    assert "+0.400 [" in format_comparison(results)
    arm["points"][0]["published"] = {"value": 0.123, "p": 6e-5}
    assert re.search(r"\npublished +100 .* 0.123 +6e-05\n", format_comparison(results))
    assert all(Image.open(comparison.study.path / name).width > 600 for name in results["plots"])
    assert len((comparison.study.path / "runs.csv").read_text().splitlines()) == 13


def test_other_questions_need_no_new_runs(finished, opened, tmp_path):
    again = opened(tests=[tmp_path / "car.csv"], reference="published", seeds=1, reach=["pooled_acc_pi_6=0.1"])
    assert not again.pending()
    results = again.summarise()
    reach = results["arms"]["uniform"]["reach"]
    assert results["objects"] == 60 and reach["acc_pi_6"]["renders"]["value"] is None
    assert reach["pooled_acc_pi_6"]["at_most"]
    assert "not reached" in format_comparison(results) and "at most 100" in format_comparison(results)
    assert {trial.name for trial in opened(arms=["uniform"], seeds=4).pending()} == {
        "uniform_100_seed3",
        "uniform_400_seed3",
    }


def test_runs_with_other_settings_are_never_mixed_in(finished, opened):
    with pytest.raises(InputError, match=r"training.rate: 0.002 -> 0.1"):
        opened({"training.rate": 0.1})


def test_a_study_outlives_a_change_of_its_preset(finished, opened, monkeypatch):
    presets = Pose.recipes.presets
    monkeypatch.setitem(presets, "tiny", presets["tiny"] | {"upright": 0.9})
    assert not opened().pending()


@pytest.mark.parametrize("role", ["real", "val", "target"])
def test_no_arm_may_see_a_test_photo(opened, tmp_path, role):
    with pytest.raises(InputError, match=f"--{role} and --test share"):
        opened(arms=["uniform", f"peeking: {role}={tmp_path}/car.csv"])


def test_an_object_is_not_counted_twice(opened, tmp_path):
    (tmp_path / "copy.csv").write_text((tmp_path / "car.csv").read_text())
    with pytest.raises(InputError, match="both list"):
        opened(tests=[tmp_path / "car.csv", tmp_path / "copy.csv"])


def test_work_that_a_resume_repeats_is_counted_once(tmp_path):
    log = MetricsLog(RunFolder(tmp_path).metrics_file)
    for event, samples in [("start", 0), ("progress", 5), ("round", 5), ("progress", 8), ("start", 5)]:
        log.add(event, samples=samples, seconds=2, probes=3)
    for event in ("progress", "round"):
        log.add(event, samples=10, seconds=1, probes=6)
    assert run_costs(RunFolder(tmp_path)) == {"renders": 16, "probes": 6, "seconds": 4}
