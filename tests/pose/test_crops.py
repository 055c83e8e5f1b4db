import numpy as np
import pytest
from PIL import ExifTags, Image

from raypipe.pose import crops
from raypipe.pose.crops import crop, read_crops
from raypipe.pose.orientation import read_orientation
from renderers.camera import project, rotation
from renderers.errors import InputError
from renderers.images import read_rgb

RED, BLUE = (255, 0, 0), (0, 0, 255)
RED_BOX = np.array([10.0, 5, 30, 15])


@pytest.fixture
def picture():
    image = Image.new("RGB", (60, 40), BLUE)
    image.paste(RED, (10, 5, 30, 15))
    return image


def save_tagged(image, path, tag):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    image.save(path, exif=exif)
    return path


@pytest.mark.parametrize("size", [4, 64])
def test_a_crop_holds_the_box_and_no_margin(picture, size):
    pixels = crop(picture, RED_BOX, size)
    assert (pixels.shape, pixels.dtype) == ((size, size, 3), np.uint8)
    assert (pixels == RED).all()


def test_no_box_and_a_box_past_the_border_both_give_the_whole_image(picture):
    whole = np.asarray(picture.resize((16, 16), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(crop(picture, np.full(4, np.nan), 16), whole)
    np.testing.assert_array_equal(crop(picture, np.array([-9, -9, 99, 99]), 16), whole)


def test_shrinking_averages_fine_detail():
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (90, 45))).convert("RGB")
    assert np.abs(crop(stripes, np.full(4, np.nan), 10) - 127.5).max() < 10


def test_each_file_is_decoded_once_and_rows_keep_their_order(picture, tmp_path, monkeypatch):
    first, second = tmp_path / "a.png", tmp_path / "b.png"
    picture.save(first)
    Image.new("L", (60, 40), 7).save(second)
    decoded = []
    monkeypatch.setattr(crops, "read_rgb", lambda path: decoded.append(path) or read_rgb(path))
    pixels = read_crops([first, second, first], np.array([RED_BOX, RED_BOX, (40, 20, 50.5, 30)]), 8)
    assert pixels.mean(axis=(1, 2)).tolist() == [list(RED), [7, 7, 7], list(BLUE)]
    assert decoded == [first, second]


def test_a_box_outside_names_the_file(picture, tmp_path):
    picture.save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.png: the box 60,0,70,9 lies outside the 60 x 40 image"):
        read_crops([tmp_path / "a.png"], np.array([[60, 0, 70, 9]]), 8)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("tag", range(9))
def test_a_stored_box_follows_its_pixels_upright(picture, tmp_path, tag, suffix):
    path = save_tagged(picture, tmp_path / f"a{suffix}", tag)
    orientation, upright = read_orientation(path), read_rgb(path)
    assert orientation.upright_size == upright.size
    assert tuple(orientation.upright_box(RED_BOX)) == upright.getchannel("R").getbbox()


@pytest.mark.parametrize("tag", range(1, 9))
def test_upright_angles_project_onto_the_upright_picture(tmp_path, tag):
    angles, nose = np.array([50.0, 20, 10]), [(0, -1, 0.5)]
    stored = Image.new("RGB", (60, 40))
    stored.putpixel(tuple(project(nose, rotation(*angles), 5, 60, (30, 20))[0].astype(int)), RED)
    path = save_tagged(stored, tmp_path / "a.png", tag)
    upright, turn = read_rgb(path), rotation(*read_orientation(path).upright_angles(angles))
    x, y = project(nose, turn, 5, 60, np.divide(upright.size, 2))[0].astype(int)
    assert upright.getpixel((x, y)) == RED
