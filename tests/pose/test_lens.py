import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from raypipe.pose.lens import JPEG, VALUES, degrade, roll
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


def test_occluders_cover_their_share_of_the_images_whatever_the_batch():
    images, dice = IMAGES[:1].expand(200, -1, -1, -1), torch.from_numpy(roll(0, 0, 200, {}))
    covered = degrade(images, dice, LensSettings(occlusion=0.3))
    areas = (covered != images).any(dim=3).float().mean(dim=(1, 2))
    assert (areas > 0).float().mean() == pytest.approx(0.3, abs=0.08) and 0.2 < areas.max() < 0.4
    assert torch.equal(degrade(images[9:], dice[9:], LensSettings(occlusion=0.3)), covered[9:])


def test_jpeg_artefacts_are_about_as_strong_as_pillow_s():
    pixels = gaussian_filter(np.random.default_rng(0).normal(128, 300, (44, 44, 1)), (2, 2, 0)).clip(0, 255)
    pixels = (pixels * (1, 0.9, 0.8)).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=30)
    dice = torch.zeros(2, VALUES)
    dice[1, JPEG] = 1
    same, rough = degrade(torch.from_numpy(np.stack([pixels] * 2)), dice, LensSettings(jpeg=0.5)).numpy()
    assert (same == pixels).all()
    assert np.std(rough - pixels) == pytest.approx(np.std(np.asarray(Image.open(file), float) - pixels), rel=0.3)
