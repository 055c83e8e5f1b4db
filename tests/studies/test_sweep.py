import csv

import pytest

from raypipe.cli.options import overlay
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.request import Request
from raypipe.settings import build
from raypipe.studies.folder import Study, Trial
from raypipe.studies.pose import Pose
from raypipe.studies.sweep import Sweep, SweepRequest
from raypipe.studies.web import Web, share_first_rounds
from raypipe.web.settings import WebSettings
from renderers.errors import InputError
from tests.studies.planted import plant


def opened(folder, vary=("sampler.beta=1,2,3,4",), **asked):
    return Sweep.open(Pose(), Request(folder, "tiny"), SweepRequest(vary, **asked), pytest.fail)


def test_only_finished_trials_win_and_only_on_validation_data(tmp_path):
    sweep = opened(tmp_path)
    tested, validated, stopped, failed = sweep.trials
    plant(tested, sweep.inputs, {"val": {"acc_pi_6": 0.4}, "test": {"acc_pi_6": 0.9}})
    plant(validated, sweep.inputs, {"val": {"acc_pi_6": 0.5}, "test": {"acc_pi_6": 0.1}})
    plant(stopped, sweep.inputs, curve=[0.8], rounds=4)
    stopped.run.stop_file.touch()
    assert sweep.summarise({failed.name: "=1+1"})["best"] == validated.name
    rows = list(csv.reader((tmp_path / "trials.csv").read_text().splitlines()))
    assert [row[:4] + row[5:] for row in rows] == [
        ["trial", "state", "val_acc_pi_6", "done_percent", "problem"],
        [validated.name, "finished", "0.5", "100", ""],
        [tested.name, "finished", "0.4", "100", ""],
        [stopped.name, "stopped", "0.8", "25.0", ""],
        [failed.name, "failed", "", "0", "'=1+1"],
    ]
    best = build(PoseSettings, POSE.presets["cpu"], overlay(tmp_path / "best.yaml", None, {}))
    assert best == validated.settings.model_copy(update={"val": None})


def test_an_error_is_ranked_lowest_first(tmp_path):
    sweep = opened(tmp_path, ["training.rate=log:1e-4..1e-2"], trials=2, metric="median_error_deg")
    for trial, error in zip(sweep.trials, (30, 10), strict=True):
        plant(trial, sweep.inputs, {"val": {"median_error_deg": error}}, curve=(), rounds=1)
    assert sweep.summarise({})["best"] == "trial-001"


def test_a_sweep_can_grow_but_not_change(tmp_path):
    sweep = opened(tmp_path, trials=2)
    sweep.study.store(sweep.config)
    plant(sweep.trials[0], sweep.inputs)
    assert [x.request() for x in opened(tmp_path).trials[:2]] == [x.request() for x in sweep.trials]
    with pytest.raises(InputError, match="holds another sweep:\n  metric: acc_pi_6 -> median_error_deg"):
        opened(tmp_path, metric="median_error_deg")
    with pytest.raises(InputError, match="holds another sweep:\n  vary"):
        opened(tmp_path, ["sampler.beta=1,2"])


@pytest.mark.parametrize(
    ("other", "shared"),
    [
        ({"cleaning.threshold": 0.5, "tune_epochs": 9, "tune_rate_factor": 2, "rounds": 3}, True),
        ({"rounds": 0}, False),  # whose models leave out no fold
        ({"cleaning.out_of_fold": False}, False),
        ({"training.rate": 1}, False),
        ({"seed": 1}, False),
    ],
)
def test_round_0_is_shared_only_where_it_is_the_same(tmp_path, other, shared):
    study = Study(tmp_path)
    pair = [Trial(Web(), study.trial(str(n)), "tiny", build(WebSettings, x)) for n, x in enumerate(({}, other))]
    bases, trials = share_first_rounds(study, pair)
    assert [trial.base for trial in trials] == [bases[0].run if shared else None] * 2 and len(bases) == shared
