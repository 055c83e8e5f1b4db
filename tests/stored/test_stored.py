"""Runs that released versions left half done still open, predict, report and resume, wherever they are moved."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from raypipe.report.writing import write_report
from raypipe.runs.folder import FORMAT, RunFolder
from raypipe.runs.request import Request
from raypipe.web.label_table import read_label_table
from renderers.errors import InputError
from tests.stored.runs import TASKS, answers, latest_weights, reopen, train, unpack


@pytest.fixture(params=range(1, FORMAT + 1), ids="format-{}".format)
def root(request, tmp_path):
    return unpack(request.param, tmp_path)


def weights(file):
    return torch.cat([tensor.flatten() for name, tensor in sorted(load_file(file).items()) if name.endswith(".weight")])


@pytest.mark.parametrize("name", TASKS)
def test_it_predicts_and_reports_and_knows_its_inputs(root, name):
    expected = json.loads((root / "expected" / name / "answers.json").read_text())
    np.testing.assert_allclose(answers(root, name), expected, rtol=1e-3)
    page = write_report(RunFolder(root / name)).read_text()
    assert "stored_resnet" in page and "damaged or gone" not in page
    assert reopen(name, Request(root / name))[0].has_progress()


@pytest.mark.parametrize("name", ["pose", "web"])
def test_it_resumes_to_the_weights_that_it_would_have_reached(root, name):
    before, final = weights(latest_weights(root / name, name)), weights(root / "expected" / name / "final.safetensors")
    run, inputs = reopen(name, Request(root / name))
    train(run, inputs)
    assert (weights(latest_weights(run.path, name)) - final).norm() < 0.05 * (before - final).norm()
    assert run.results().keys() >= json.loads((root / "expected" / name / "results.json").read_text()).keys()


def test_its_label_table_is_read_as_it_was_written(root):
    _, inputs = reopen("web", Request(root / "web"))
    labels = read_label_table(root / "web/round-1/labels.csv", inputs.images)
    assert labels.tolist() == load_file(root / "web/round-1/labels.safetensors")["labels"].tolist()
    assert (labels != inputs.images.labels).any()


def test_a_changed_input_is_still_noticed(root):
    table = root / "inputs/val.csv"
    table.write_text(table.read_text().replace(",150,", ",151,"))
    with pytest.raises(InputError, match=r"have changed .*: val\b"):
        reopen("pose", Request(root / "pose"))


def test_a_later_format_is_refused(root):
    config = root / "pose/config.yaml"
    config.write_text(f"raypipe_format: {FORMAT + 1}\n" + config.read_text().partition("\n")[2])
    with pytest.raises(InputError, match="Upgrade raypipe"):
        answers(root, "pose")
