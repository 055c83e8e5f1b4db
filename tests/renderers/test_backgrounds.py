import pickle

import numpy as np
import pytest
from PIL import Image

from renderers import backgrounds as module
from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.images import read_rgb


def test_unreadable_photos_are_named_and_stray_files_ignored(tmp_path):
    Image.new("RGB", (30, 20), (10, 200, 30)).save(tmp_path / "b.PNG")
    for name in ("a.jpg", ".DS_Store", "._b.png", "notes.txt"):
        (tmp_path / name).write_text("no picture")
    for _ in ("parsed", "cached"):
        backgrounds = Backgrounds.open(tmp_path)
        assert len(backgrounds) == 1 and "a.jpg" in backgrounds.skipped[0]
        assert (backgrounds.picture(0) == (10, 200, 30)).all()
    assert len(pickle.dumps(backgrounds)) < 2000


def test_a_changed_photo_is_read_again(tmp_path):
    for side, colour in ((8, (255, 0, 0)), (40, (0, 0, 255))):
        Image.new("RGB", (side, side), colour).save(tmp_path / "a.png")
        assert (Backgrounds.open(tmp_path).picture(0) == colour).all()


def test_a_large_folder_is_sampled_evenly_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_PHOTOS", 2)
    for index in range(6):
        Image.new("L", (4, 4), index).save(tmp_path / f"{index}.png")
    backgrounds = Backgrounds.open(tmp_path)
    assert [backgrounds.picture(index).max() for index in range(2)] == [0, 3]
    assert "2 of its 6" in backgrounds.notes[0]


def test_a_folder_without_usable_photos_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        Backgrounds.open(tmp_path / "missing")
    with pytest.raises(InputError, match="holds no images"):
        Backgrounds.open(tmp_path)
    (tmp_path / "a.jpg").write_text("no picture")
    with pytest.raises(InputError, match="none of its images"):
        Backgrounds.open(tmp_path)


def test_sixteen_bit_transparent_and_rotated_pictures_look_as_a_viewer_shows_them(tmp_path):
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "turned.jpg", exif=exif)
    assert read_rgb(tmp_path / "deep.png").getpixel((0, 0)) == (128, 128, 128)
    assert read_rgb(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)
    assert read_rgb(tmp_path / "turned.jpg").size == (4, 8)
