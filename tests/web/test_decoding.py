import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from raypipe.web.decoding import decode, fingerprints, read_packed, read_whole
from raypipe.web.lists import read_list, read_unlabelled
from renderers.errors import InputError


def saved(folder, pictures, suffix="png", **options):
    folder.mkdir(exist_ok=True)
    for index, picture in enumerate(pictures):
        picture.save(folder / f"{index:03}.{suffix}", **options)
    return read_unlabelled([str(folder)]), np.arange(len(pictures))


def over_white(image):
    rgba = np.asarray(image.convert("RGBA")) / 255
    return 255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:])


def without_ink(image):
    cmyk = np.asarray(image) / 255
    return 255 * (1 - cmyk[..., :3]) * (1 - cmyk[..., 3:])


EXPECTED = {
    **dict.fromkeys(["progressive.jpg", "exif_reference_upright.jpg", "exif_broken_dpi.jpg"], np.asarray),
    **dict.fromkeys(["webp_named.jpg", "rgb_16bit.png", "small_40x122.jpg", "mpo_named.jpg"], np.asarray),
    **dict.fromkeys(["png_rgba_named.jpg", "palette_alpha.png", "grey_alpha.png", "one_pixel.png"], over_white),
    **dict.fromkeys(["gif_named.jpg", "gif_animated_named.jpg"], over_white),
    "cmyk.jpg": without_ink,
    "grey.jpg": lambda image: np.dstack([image] * 3),
    "bilevel.png": lambda image: np.dstack([image] * 3) * 255,
    "grey_16bit.png": lambda image: np.dstack([image] * 3) / 257,
    "exif_orientation_3.jpg": lambda image: np.rot90(image, 2),
    "exif_orientation_5.jpg": lambda image: np.swapaxes(np.asarray(image), 0, 1),
    "exif_orientation_6.jpg": lambda image: np.rot90(image, -1),
    "exif_orientation_6_imagenet.jpg": lambda image: np.rot90(image, -1),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_files_decode_to_the_right_picture(data, name):
    path = data / "web/awkward" / name
    with Image.open(path) as stored:
        np.testing.assert_allclose(np.asarray(decode(path.read_bytes())), EXPECTED[name](stored), atol=1.01)


def test_a_broken_file_is_named_and_leaves_zeros(data):
    images = read_unlabelled([str(data / "web/awkward")])
    ids = images.ids.to_pylist()[::-1]
    assert set(ids) == {*EXPECTED, "truncated.jpg"}
    rows, position = np.arange(len(ids))[::-1], ids.index("truncated.jpg")
    pixels, _, broken = read_packed(images, rows, 24, "centre")
    assert list(broken) == [position]
    assert "awkward/truncated.jpg: cannot be read" in broken[position]
    assert np.flatnonzero(~pixels.any(axis=1)).tolist() == [position]
    assert read_whole(images, rows, 24)[position] == broken[position]
    assert fingerprints(images, rows)[1] == broken
    upright = pixels[ids.index("exif_reference_upright.jpg")].astype(int)
    for turn in (3, 5, 6):
        assert np.abs(pixels[ids.index(f"exif_orientation_{turn}.jpg")] - upright).mean() < 5


@given(kind=st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "BMP"]), share=st.floats(0, 0.9))
def test_truncated_files_are_refused(kind, share):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)).save(file, kind)
    with pytest.raises(InputError):
        decode(file.getvalue()[: int(share * file.tell())], 8)


def test_drafts_stay_large_enough(data):
    tiger = (data / "web/awkward/progressive.jpg").read_bytes()
    assert [decode(tiger, shorter).size for shorter in (None, 125, 124)] == [(420, 248), (420, 248), (210, 124)]


def test_squash_keeps_the_ends_and_centre_cuts_them(tmp_path):
    flag = Image.fromarray(np.tile(np.repeat(255 * np.eye(3, dtype=np.uint8), 30, axis=0), (30, 1, 1)))
    images, rows = saved(tmp_path, [flag, flag.transpose(Image.Transpose.TRANSPOSE)])
    squashed, centres = (read_packed(images, rows, 15, fit)[0].reshape(2, 15, 15, 3) for fit in ("squash", "centre"))
    np.testing.assert_allclose(squashed[0], flag.resize((15, 15), Image.Resampling.BICUBIC), atol=1)
    assert (centres.argmax(axis=-1) == 1).all()


def test_pictures_that_fit_are_packed_untouched(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    images, rows = saved(tmp_path, [Image.fromarray(noise[:h, :w]) for h, w in [(16, 24), (17, 24), (25, 4)]])
    pixels, shapes, _ = read_packed(images, rows, 20, "squash")
    assert shapes.tolist() == [[16, 24], [17, 20], [20, 4]]
    assert np.array_equal(pixels[0, : 16 * 24 * 3], noise[:16, :24].ravel())
    pixels, shapes, _ = read_packed(images, rows, 20, "centre")
    assert shapes.tolist() == [[16, 16], [17, 17], [4, 4]]
    assert np.array_equal(pixels[0, : 16 * 16 * 3], noise[:16, 4:20].ravel())


def test_whole_pictures_only_shrink(tmp_path):
    images, rows = saved(tmp_path, [Image.new("RGB", size) for size in [(90, 60), (10, 15), (2, 30_000)]])
    assert [picture.shape for picture in read_whole(images, rows, 20)] == [(20, 30, 3), (15, 10, 3), (8, 2, 3)]


def test_copies_share_a_fingerprint(data, tmp_path):
    originals, rows = read_list(str(data / "web/imagenette224"), "val"), np.arange(0, 200, 7)
    values, *_ = fingerprints(originals, rows)
    pictures = [decode(encoded) for encoded in originals.source.read(rows)]
    assert len(set(values)) == len(rows)
    assert (fingerprints(*saved(tmp_path / "same", pictures, "bmp"))[0] == values).all()
    smaller = [picture.resize((160, 160)) for picture in pictures]
    assert (fingerprints(*saved(tmp_path / "smaller", smaller, "jpg", quality=85))[0] == values).mean() > 0.7


def test_different_images_do_not(data, tmp_path):
    cifar, *_ = fingerprints(read_list(str(data / "web/cifar10n"), "test"), np.arange(2000))
    flat = [Image.new("RGB", (9, 9), colour) for colour in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (255, 255, 255)]]
    images, rows = saved(tmp_path, flat * 2)
    for name in ("006.png", "007.png"):
        (tmp_path / name).write_bytes(b"")
    values, broken, _ = fingerprints(images, rows)
    assert (len(set(cifar)), len(set(values)), list(broken)) == (2000, 6, [6, 7])
    assert values[0] == values[4]
