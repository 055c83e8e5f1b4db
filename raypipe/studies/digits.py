"""Digits in a study, and the table that SampleAhead's paper gives for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raypipe.digits import inputs as digits
from raypipe.digits.settings import DIGITS, DigitsSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.studies.budgets import with_budget
from raypipe.studies.subjects import Metric, Subject
from renderers.errors import InputError
from renderers.storage import atomic_write

PREDICTIONS = "predicted-test.npy"
MNIST_TEST_COUNTS = [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
# Chen et al., BMVC 2018. By steps: the test error of uniform sampling and of SampleAhead, and the p-value.
PUBLISHED = {
    10_000: (0.00890, 0.00819, 6e-5),
    20_000: (0.00835, 0.00787, 2e-3),
    30_000: (0.00816, 0.00756, 5e-4),
    40_000: (0.00796, 0.00758, 8e-3),
    50_000: (0.00793, 0.00757, 4e-2),
}


@dataclass(frozen=True)
class DigitTest:
    test: digits.Digits

    @property
    def classes(self) -> np.ndarray:
        return self.test.labels

    def check(self, inputs: digits.DigitsInputs) -> None:
        if not np.array_equal(inputs.test.images, self.test.images):
            raise InputError("The arms have different test digits. Give them all the same data.")

    def is_scored(self, run: RunFolder) -> bool:
        return (run.path / PREDICTIONS).exists()

    def score(self, run: RunFolder) -> None:
        import torch

        from raypipe.digits.task import SCORED_AT_ONCE, LeNet
        from raypipe.training.checkpoints import read_tensors
        from raypipe.training.precision import evaluating, place

        placement, model = build(DigitsSettings, run.trained("digits")["settings"]).placement, LeNet()
        model.load_state_dict(read_tensors(run.model_file))
        place(model, torch.device(placement.device))
        with evaluating(model, placement.precision), atomic_write(run.path / PREDICTIONS) as file:
            parts = torch.tensor(self.test.images, device=placement.device).split(SCORED_AT_ONCE)
            np.save(file, torch.cat([model(part).argmax(dim=1) for part in parts]).cpu().numpy())

    def outcomes(self, run: RunFolder) -> dict[str, np.ndarray]:
        return {"wrong": np.load(run.path / PREDICTIONS) != self.test.labels}


class Digits(Subject):
    recipes, settings = DIGITS, DigitsSettings
    ranked = compared = (Metric("error", "error", ".3%", -1, "wrong"),)
    yardstick = ("data", "download")

    def open_inputs(self, settings: DigitsSettings) -> digits.DigitsInputs:
        return digits.DigitsInputs.open(settings)

    def train_worker(self, *arguments: Any) -> dict[str, Any]:
        from raypipe.digits.task import train_worker

        return train_worker(*arguments)

    def open_test(self, inputs: digits.DigitsInputs, tables: Sequence[Path]) -> DigitTest:
        if tables:
            raise InputError("Digits are scored on their data's own test part. Leave out --test.")
        return DigitTest(inputs.test)

    def published(self, settings: DigitsSettings, classes: np.ndarray) -> dict[str, float | None] | None:
        policy, row = settings.sampler.policy, PUBLISHED.get(settings.training.steps)
        free = settings.model_dump(include={"seed", "data", "download", "placement"})
        free |= {"sampler.policy": policy}
        paper = DIGITS.presets["paper"]
        budget = with_budget(build(DigitsSettings, paper).training, settings.training.samples)
        is_paper = settings == build(DigitsSettings, paper, free, budget)
        if not (row and is_paper and np.bincount(classes).tolist() == MNIST_TEST_COUNTS):
            return None
        if policy == "uniform":
            return {"value": row[0], "p": None}
        return {"value": row[1], "p": row[2]} if policy == "published" else None
