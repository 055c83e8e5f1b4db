import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from renderers.errors import InputError
from renderers.scenery import draw_scenery


@pytest.fixture(scope="module")
def scenes():
    return np.array([draw_scenery(index, 128) for index in range(42)], float)


@given(st.integers(0, 2**70), st.integers(1, 200))
def test_any_index_gives_one_rgb_picture_of_the_size_asked_for(index, size):
    image = draw_scenery(index, size)
    assert (image.mode, image.size) == ("RGB", (size, size))
    assert image.tobytes() == draw_scenery(index, size).tobytes()


def test_an_index_shows_the_same_scene_at_every_size(scenes):
    assert np.abs(np.asarray(draw_scenery(2, 512).reduce(4)) - scenes[2]).mean() < 5


def test_no_two_scenes_are_alike(scenes):
    assert pdist(scenes.reshape(len(scenes), -1), "cityblock").min() / scenes[0].size > 12


def test_scenes_have_contrast_and_are_seldom_clipped(scenes):
    assert scenes.mean(axis=3).std(axis=(1, 2)).min() > 10
    assert np.isin(scenes, (0, 255)).mean() < 0.03


def test_power_falls_with_frequency_as_in_photographs(scenes):
    """Natural images have a power spectrum near 1 / f^2, where white noise has 1 / f^0."""
    grey = scenes.mean(axis=3)
    window = np.outer(np.hanning(128), np.hanning(128))
    power = np.abs(np.fft.fft2((grey - grey.mean(axis=(1, 2), keepdims=True)) * window)) ** 2
    cycles = np.fft.fftfreq(128, 1 / 128)
    ring = np.rint(np.hypot(cycles, cycles[:, None]))
    frequencies = np.arange(2, 40)
    spectra = [power[:, ring == frequency].mean(axis=1) for frequency in frequencies]
    slopes = np.polyfit(np.log(frequencies), np.log(spectra), 1)[0]
    assert -3 < np.median(slopes) < -1.7
    assert slopes.max() < -0.5


@pytest.mark.parametrize(("index", "size"), [(-1, 64), (0, 0)])
def test_a_negative_index_or_an_empty_size_is_refused(index, size):
    with pytest.raises(InputError, match=f"scenery {index} at {size} px"):
        draw_scenery(index, size)
