import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from raypipe.pose.lens import VALUES, degrade
from raypipe.pose.settings import LensSettings

IMAGES = torch.from_numpy(np.random.default_rng(0).integers(60, 160, (2, 40, 40, 3), np.uint8))


def test_each_image_gets_its_own_gaussian_blur():
    dice = torch.full((2, VALUES), 0.5)
    dice[:, 0] = torch.tensor([0, 1])
    sharp, blurred = degrade(IMAGES, dice, LensSettings(blur=0.05, colour=0.3)).numpy()
    assert sharp == pytest.approx(IMAGES[0].numpy(), abs=1e-3)
    expected = gaussian_filter(IMAGES[1].float().numpy(), (2, 2, 0))
    assert blurred[8:-8, 8:-8] == pytest.approx(expected[8:-8, 8:-8], abs=0.05)


def test_brightness():
    dice = torch.full((2, VALUES), 0.5)
    dice[1, 1] = 1
    same, brighter = degrade(IMAGES, dice, LensSettings(colour=0.3)) / IMAGES
    assert same.numpy() == pytest.approx(1, abs=1e-4) and brighter.numpy() == pytest.approx(np.exp(0.3), abs=1e-4)
