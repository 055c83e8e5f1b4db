import pytest
import torch

from raypipe.digits.task import train_worker
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from raypipe.runs.request import Request
from raypipe.sampleahead.supply import LocalSupply
from raypipe.studies.budgets import take_start
from raypipe.studies.comparison import Comparison, ComparisonRequest
from raypipe.studies.costs import run_costs
from raypipe.studies.digits import Digits
from raypipe.training.checkpoints import read_tensors
from raypipe.training.group import Group


def opened(folder, schedule, budgets, **more):
    request = Request(folder, "tiny", {"training": {"schedule": schedule, "samples": 96, "batch": 8, **more}})
    return Comparison.open(Digits(), request, ComparisonRequest(["published"], budgets, seeds=1), pytest.fail)


def train(trial, run):
    run.store_results(train_worker(Digits().open_inputs(trial.settings), run, Group(torch.device("cpu")), LocalSupply))


def test_a_long_run_that_goes_on_from_a_short_one_is_the_same_as_one_from_scratch(tmp_path):
    (short,), (long,) = opened(tmp_path / "study", "inverse", [96, 192]).batches()
    alone = RunFolder(tmp_path / "alone")
    for run in (short.run, long.run, alone):
        run.path.mkdir(parents=True)
    train(short, short.run)
    take_start(long.base, long.run)
    train(long, long.run)
    train(long, alone)
    assert [e["samples"] for e in read_events(long.run.metrics_file)[0] if e["event"] == "start"] == [0, 96]
    torch.testing.assert_close(read_tensors(long.run.model_file), read_tensors(alone.model_file), rtol=0, atol=0)
    assert run_costs(long.run)["renders"] == run_costs(alone)["renders"] == 192 + 4 * 160


@pytest.mark.parametrize(
    ("schedule", "longer", "average"), [("cosine", 192, 0), ("inverse", 200, 0), ("inverse", 192, 0.25)]
)
def test_other_runs_start_from_scratch(tmp_path, schedule, longer, average):
    (trials,) = opened(tmp_path, schedule, [96, longer], average=average).batches()
    assert [trial.base for trial in trials] == [None, None]
