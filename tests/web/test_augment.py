import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch.nn import functional
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as vision

from raypipe.web import augment as packed
from raypipe.web.augment import VALUES
from raypipe.web.settings import AugmentSettings

NOTHING = {"min_area": 1, "max_aspect": 1, "colour": 0, "lighting": 0, "mirror": False}
AREAS, ASPECTS, POSITION, MIRROR, COLOUR, LIGHTING = slice(10), slice(10, 20), slice(20, 22), 22, slice(23, 26), 26


def augment(images, dice, size, settings, compiled=True):
    shapes = torch.full((len(images), 2), images.shape[1], dtype=torch.int32, device=images.device)
    return packed.augment(images.flatten(1), shapes, dice, size, settings, compiled)


def only(**changes):
    return AugmentSettings(**NOTHING | changes)


def draw(count, side, seed=0, levels=(0, 256)):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(*levels, (count, side, side, 3), generator=generator, dtype=torch.uint8)
    return images, torch.rand(count, VALUES, generator=generator)


def plain_box(dice, side):
    for area, aspect in zip(dice[AREAS].tolist(), dice[ASPECTS].tolist(), strict=True):
        pixels, ratio = side**2 * (0.08 + 0.92 * area), 3 / 4 * (16 / 9) ** aspect
        height, width = round((pixels / ratio) ** 0.5), round((pixels * ratio) ** 0.5)
        if max(height, width) <= side:
            top, left = dice[POSITION].tolist()
            return int(top * (side - height + 1)), int(left * (side - width + 1)), height, width
    return 0, 0, side, side


@given(st.integers(0, 1000), st.integers(8, 40))
def test_crop_and_mirror_match_torchvision(seed, size):
    side = round(size * 1.1)
    images, dice = draw(3, side, seed)
    results = augment(images, dice, size, AugmentSettings(colour=0, lighting=0))
    for image, row, result in zip(images, dice, results, strict=True):
        planes = image.permute(2, 0, 1).float()
        expected = vision.resized_crop(
            planes, *plain_box(row, side), [size, size], vision.InterpolationMode.BICUBIC, antialias=False
        )
        expected = vision.horizontal_flip(expected) if row[MIRROR] < 0.5 else expected
        torch.testing.assert_close(result.permute(2, 0, 1), expected, atol=0.01, rtol=0)


def test_ten_failed_tries_fall_back_to_the_whole_square():
    images, dice = draw(2, 22)
    dice[:, AREAS] = dice[:, ASPECTS] = 0.99
    expected = functional.interpolate(images.permute(0, 3, 1, 2).float(), 20, mode="bicubic").permute(0, 2, 3, 1)
    result = augment(images, dice, 20, only(min_area=0.08, max_aspect=4 / 3))
    torch.testing.assert_close(result, expected, atol=0.01, rtol=0)


def test_boxes_are_distributed_like_torchvisions():
    side, count = 32, 1500
    ramp = torch.arange(side, dtype=torch.uint8).expand(side, side)
    images = torch.stack([ramp.T, ramp, ramp], dim=2).expand(count, -1, -1, -1)
    results = augment(images, draw(count, 1)[1], side, AugmentSettings(colour=0, lighting=0))
    first, last = results.amin(dim=(1, 2))[:, :2].round(), results.amax(dim=(1, 2))[:, :2].round()
    ours = torch.cat([first, last - first + 1], dim=1).numpy()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        theirs = np.array([RandomResizedCrop.get_params(ramp, [0.08, 1], [3 / 4, 4 / 3]) for _ in range(count)])
    measures = [np.c_[boxes, boxes[:, 2] * boxes[:, 3], boxes[:, 2] / boxes[:, 3]] for boxes in (ours, theirs)]
    assert stats.ks_2samp(*(values.astype(np.float32) for values in measures), method="asymp").statistic.max() < 0.06
    assert (results[:, 0, 0, 1] > results[:, 0, -1, 1]).float().mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_colour_matches_torchvision_in_every_order(order):
    operations = (vision.adjust_brightness, vision.adjust_contrast, vision.adjust_saturation)
    images, dice = draw(8, 6, levels=(60, 120))  # torchvision clips, so stay clear of black and white
    for image, row, result in zip(images, dice, augment(images, dice, 6, only(colour=0.4)), strict=True):
        expected = image.permute(2, 0, 1) / 255
        for index in order:
            expected = operations[index](expected, 0.6 + 0.8 * row[COLOUR][index].item())
        torch.testing.assert_close(result.permute(2, 0, 1), 255 * expected, atol=0.03, rtol=0)


def test_colours_are_not_clipped():
    white = torch.full((1, 2, 2, 3), 255, dtype=torch.uint8)
    result = augment(white, torch.full((1, VALUES), 0.75), 2, only(colour=0.4))
    torch.testing.assert_close(result, torch.full_like(result, 255 * 1.2))


def test_lighting_adds_normal_amounts_of_the_principal_components():
    vectors = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
    images, dice = draw(200, 2)
    amounts = stats.norm(scale=0.1).ppf(dice[:, LIGHTING:]) * (0.2175, 0.0188, 0.0045)
    expected = images.numpy() + 255 * (amounts @ vectors.T)[:, None, None]
    np.testing.assert_allclose(augment(images, dice, 2, only(lighting=0.1)), expected, atol=0.01)


def test_everything_switched_off_changes_nothing():
    images, dice = draw(4, 9)
    assert torch.equal(augment(images, dice, 9, only()), images.float())


@pytest.mark.parametrize("value", [0.0, 1 - 2**-24, 1.0])
def test_extreme_dice_stay_inside_the_image(value):
    grey = torch.full((1, 11, 11, 3), 100, dtype=torch.uint8)
    dice = torch.full((1, VALUES), value)
    dice[:, AREAS] = 0
    result = augment(grey, dice, 10, AugmentSettings(colour=0, min_area=1e-6))
    assert (result - 100).abs().max() < 18


def test_an_image_depends_neither_on_its_batch_nor_on_autocast():
    images, dice = draw(20, 70)
    with torch.autocast("cpu", torch.bfloat16):
        together = augment(images, dice, 64, AugmentSettings())
    alone = torch.cat([augment(images[[i]], dice[[i]], 64, AugmentSettings()) for i in range(20)])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)
    assert together.is_contiguous()


@pytest.mark.parametrize("shape", [(51, 68), (77, 51), (20, 9), (1, 1)])
def test_a_picture_at_its_own_size_gives_the_crops_of_its_square(shape):
    smooth = draw(8, 3, levels=(60, 200))[0].permute(0, 3, 1, 2)
    pictures = functional.interpolate(smooth, shape, mode="bicubic")
    squares = functional.interpolate(pictures, 66, mode="bicubic").permute(0, 2, 3, 1)
    pixels, dice = (
        functional.pad(pictures.permute(0, 2, 3, 1).flatten(1), (0, 3 * 66**2))[:, : 3 * 66**2],
        draw(8, 1)[1],
    )
    result = packed.augment(pixels, torch.tensor([shape] * 8).int(), dice, 60, AugmentSettings(), True)
    assert (result - augment(squares, dice, 60, AugmentSettings())).abs().mean(dim=(1, 2, 3)).max() < 1


def test_no_value_is_read_back_from_the_device():
    images, dice = (tensor.to("meta") for tensor in draw(2, 11))
    assert augment(images, dice, 10, AugmentSettings(), compiled=False).shape == (2, 10, 10, 3)


def test_a_cuda_graph_follows_new_images_and_dice(gpu):
    images, dice = (tensor.to(gpu) for tensor in draw(4, 328))
    augment(images, dice, 299, AugmentSettings())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), torch.autocast("cuda", torch.bfloat16):
        result = augment(images, dice, 299, AugmentSettings())
    new_images, new_dice = draw(4, 328, seed=1)
    images.copy_(new_images)
    dice.copy_(new_dice)
    graph.replay()
    torch.testing.assert_close(result.cpu(), augment(new_images, new_dice, 299, AugmentSettings()), atol=1, rtol=0)
