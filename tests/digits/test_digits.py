import gzip
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch

from raypipe.digits.generator import DigitGenerator
from raypipe.digits.inputs import Digits, DigitsInputs
from raypipe.digits.settings import DIGITS, DigitsSettings, Transforms
from raypipe.digits.task import train_worker
from raypipe.randomness import Stream
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from raypipe.sampleahead.supply import LocalSupply
from raypipe.settings import build
from raypipe.training.checkpoints import read_latest
from raypipe.training.group import Group
from renderers.errors import InputError
from tests.conftest import CHECKOUT


def write_mnist(folder):
    for part, count in (("train", 24), ("t10k", 5)):
        for name, array in (("images-idx3", np.zeros((count, 28, 28))), ("labels-idx1", np.arange(count) % 10)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


@pytest.mark.parametrize(
    ("bins", "least", "most"),
    [
        (3, (0.73, -1.76), (1.35, -0.83)),
        (5, (0, 0), (1.3, 0)),
        (7, (0, 0), (0, 1.3)),
        (8, (-3, 0), (0, 0)),
        (11, (0, 0), (0, 3)),
        (13, (0, 0), (1.3, 0)),
        (14, (0, -1.3), (0, 0)),
    ],
)
def test_each_bin_moves_a_dot_by_its_own_operation(bins, least, most):
    images = np.zeros((10, 28, 28), np.uint8)
    images[7, 19:21, 19:21] = 255  # 6 px right of the centre, and 6 below
    generator = DigitGenerator(Digits(images, np.arange(10)), Transforms(), 0, None)
    buckets = np.full(60, 7 * 16 + bins)
    batch = generator.draw(Stream.TRAINING, 0, buckets, None)
    mass = batch["images"] / batch["images"].sum(axis=(1, 2), keepdims=True)
    moved = np.column_stack([mass.sum(axis) @ np.arange(28) - 19.5 for axis in (1, 2)])
    assert (batch["labels"] == 7).all()
    assert moved.min(axis=0) == pytest.approx(least, abs=0.25) and moved.max(axis=0) == pytest.approx(most, abs=0.25)
    assert generator.draw(Stream.TRAINING, 9, buckets[9:], None)["images"] == pytest.approx(
        batch["images"][9:], abs=1e-3
    )


def test_real_mnist_is_split_as_published(data):
    inputs = DigitsInputs.open(DigitsSettings(data=data / "web" / "mnist"))
    assert [len(part.labels) for part in (inputs.train, inputs.val, inputs.test)] == [55_000, 5_000, 10_000]
    assert np.bincount(inputs.test.labels)[:3].tolist() == [980, 1135, 1032]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no t10k-labels"),
        (b"text", "cannot be read"),
        (gzip.compress(bytes([0, 0, 8, 1, 255, 0, 0, 0])), "over the limit"),
        (gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 5, 1])), "cannot be read"),
        (gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 1, 1])), "a digit each"),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, content, message):
    write_mnist(tmp_path)
    file = tmp_path / "t10k-labels-idx1-ubyte.gz"
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(InputError, match=message):
        DigitsInputs.open(DigitsSettings(data=tmp_path))


def test_the_download_is_read_and_its_failure_explained(tmp_path, monkeypatch):
    class Fetched:
        def __init__(self, root, download):
            if not any(tmp_path.iterdir()):
                raise RuntimeError("offline")
            self.raw_folder = str(tmp_path)

    monkeypatch.setattr("torchvision.datasets.MNIST", Fetched)
    with pytest.raises(InputError, match="--data"):
        DigitsInputs.open(DigitsSettings())
    write_mnist(tmp_path)
    assert len(DigitsInputs.open(DigitsSettings()).val.labels) == 2


def test_the_tiny_preset_learns_and_records_its_steering(tmp_path):
    inputs, run = DigitsInputs.open(build(DigitsSettings, DIGITS.presets["tiny"])), RunFolder(tmp_path)
    results = train_worker(inputs, run, Group(torch.device("cpu")), LocalSupply)
    *_, last = (event for event in read_events(run.metrics_file)[0] if event["event"] == "round")
    assert results["test"]["error"] < 0.1 and last["val_error"] == results["val"]["error"]
    probabilities = np.load(tmp_path / "steering" / "round-002.npz")["probabilities"]
    assert probabilities.shape == (10, 16)
    assert last["sampling_entropy"] == pytest.approx(-(probabilities * np.log2(probabilities)).sum())


def test_the_documented_generator_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec((CHECKOUT / "docs" / "own-generator.md").read_text().split("```python")[1].split("```")[0], names)
    assert names["results"]["error"] < 0.02


def test_the_job_on_two_workers_steers_as_one_does_and_saves_within_rounds(tmp_path):
    if psutil.cpu_count() < 2:
        pytest.skip("two workers need two CPUs")
    exact = {
        "training.samples": 21 * 36,
        "training.batch": 21,
        "training.average": 0.5,
        "placement.precision": "float32",
    }
    options = [f"--set={key}={value}" for key, value in (exact | {"placement.checkpoint_minutes": 1e-9}).items()]
    job = [sys.executable, CHECKOUT / "jobs" / "sampleahead_mnist.py", "--preset", "tiny", "--workers", "2"]
    done = subprocess.run([*job, "--out", tmp_path / "two", *options], capture_output=True, text=True)
    assert done.returncode == 0 and "error, %" in done.stdout, done.stderr

    # One worker takes over from the checkpoint of step 32, whose record both workers had filled.
    two, one = RunFolder(tmp_path / "two"), RunFolder(tmp_path / "one")
    shutil.copytree(two.checkpoints()[0], one.checkpoint_folder / two.checkpoints()[0].name)
    assert (read_latest(one).sampler["record"][:, 0] > 0).sum() == 14 * 21
    inputs = DigitsInputs.open(build(DigitsSettings, DIGITS.presets["tiny"], exact))
    train_worker(inputs, one, Group(torch.device("cpu")), LocalSupply)
    for part in ("model", "average", "sampler"):
        torch.testing.assert_close(*(getattr(read_latest(run), part) for run in (one, two)), rtol=1e-3, atol=1e-5)
