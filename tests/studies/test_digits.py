import numpy as np
import pytest

from raypipe.digits.settings import DIGITS, DigitsSettings
from raypipe.settings import build
from raypipe.studies.digits import MNIST_TEST_COUNTS, Digits


@pytest.mark.parametrize(
    ("overlay", "expected"),
    [
        ({"sampler.policy": "uniform", "seed": 3, "data": "mnist"}, {"value": 0.0089, "p": None}),
        ({"training.samples": 20_000 * 64, "training.rounds": 20}, {"value": 0.00787, "p": 2e-3}),
        ({"sampler.policy": "adaptive"}, None),
        ({"sampler.policy": "published", "sampler.beta": 5}, None),
        ({"sampler.policy": "uniform", "training.samples": 5_000 * 64}, None),
    ],
)
def test_the_paper_is_quoted_only_for_its_own_settings_and_data(overlay, expected):
    settings, labels = build(DigitsSettings, DIGITS.presets["paper"], overlay), np.arange(10)
    assert Digits().published(settings, labels.repeat(MNIST_TEST_COUNTS)) == expected
    assert Digits().published(settings, labels.repeat(1000)) is None
