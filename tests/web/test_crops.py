import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.v2 import functional as vision

from raypipe.web.crops import centre_crops, many_crops, scales, stored_side
from renderers.errors import InputError


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8))


def three_squares(image):
    side = min(image.size)
    across, down = image.width - side, image.height - side
    return [image.crop((x, y, x + side, y + side)) for x, y in ((0, 0), (across // 2, down // 2), (across, down))]


def twelve_views(square, size):
    end = square.width - size
    starts = ((0, 0), (end, 0), (0, end), (end, end), (end // 2, end // 2))
    views = [*(square.crop((x, y, x + size, y + size)) for x, y in starts), square.resize((size, size))]
    return views + [view.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for view in views]


def test_sizes_are_the_published_ones():
    assert (stored_side(299), stored_side(64)) == (328, 70)
    assert (scales(224), scales(299)) == ((256, 288, 320, 352), (342, 384, 427, 470))


def test_one_and_ten_crops_match_torchvision():
    squares = noise(2, 14, 14)
    planes = squares.permute(0, 3, 1, 2)
    five = vision.five_crop(planes, [10, 10])
    expected = torch.stack([*five, *map(vision.horizontal_flip, five)], dim=1).permute(0, 1, 3, 4, 2)
    assert torch.equal(centre_crops(squares, 10, 10), expected)
    assert torch.equal(centre_crops(squares, 10, 1), expected[:, 4:5])


@given(st.integers(1, 90), st.integers(1, 90))
def test_144_crops_match_pillow(height, width):
    image = noise(height, width)
    squares = three_squares(Image.fromarray(image.numpy()))
    expected = [view for s in scales(16) for square in squares for view in twelve_views(square.resize((s, s)), 16)]
    crops = many_crops(image, 16, scales(16))
    assert (crops.shape, crops.dtype) == ((144, 16, 16, 3), torch.uint8)
    np.testing.assert_allclose(crops.int(), np.array(expected), atol=3)


def test_cutting_before_resizing_stays_close_to_the_papers_order():
    image = Image.fromarray(noise(4, 6).numpy()).resize((200, 130))
    squares = [square for s in scales(48) for square in three_squares(image.resize((round(s * 200 / 130), s)))]
    expected = np.array([view for square in squares for view in twelve_views(square, 48)])
    crops = many_crops(torch.from_numpy(np.array(image)), 48, scales(48))
    assert np.abs(crops.int().numpy() - expected).mean(axis=(1, 2, 3)).max() < 4


def test_a_very_long_image_is_never_enlarged_whole():
    line = torch.tensor([10, 20, 30], dtype=torch.uint8).expand(1, 10**12, 3)
    assert (many_crops(line, 16, scales(16)) == line[0, 0]).all()


@pytest.mark.parametrize("side", [30, 400])
def test_the_float_form_for_gpus_gives_the_same_views(monkeypatch, side):
    image = torch.from_numpy(np.array(Image.fromarray(noise(8, 8).numpy()).resize((side, side + 9))))
    expected = many_crops(image, 16, scales(16))
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    crops = many_crops(image, 16, scales(16))
    assert crops.dtype == torch.uint8
    assert (crops.float() - expected).abs().mean() < 1


def test_impossible_crops_are_refused():
    with pytest.raises(InputError, match="choose 1 or 10"):
        centre_crops(noise(1, 8, 8), 6, 5)
    with pytest.raises(InputError, match="16 px does not fit in 15"):
        many_crops(noise(20, 20), 16, [15])
