import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.pose.metrics import azimuth_bin, rotation_error_deg, score_views
from renderers.camera import project, rotation

views = st.tuples(st.floats(0, 360), st.floats(-90, 90), st.floats(-180, 180))


@pytest.mark.parametrize(
    ("angles", "matrix"),
    [
        ((0, 0, 0), "1 0 0  0 0 1  0 -1 0"),
        ((90, 0, 0), "0 1 0  0 0 1  1 0 0"),
        ((30, 20, 10), ".882564 .440970 -.163176  -.018028 .378522 .925417  .469846 -.813798 .342020"),
        ((228, 11, -8), "-.642884 -.753682 .136616  .233544 -.023008 .972074  -.729491 .656837 .190809"),
    ],
)
def test_rotations_are_those_of_pascal3d(angles, matrix):
    np.testing.assert_allclose(rotation(*angles).ravel(), np.array(matrix.split(), float), atol=1e-6)


def test_projection_is_that_of_pascal3d():
    turn = rotation(30, 20, 10)
    np.testing.assert_allclose(5 * turn[2], (2.349232, -4.068988, 1.710101), atol=1e-6)
    pixels = project([(0, 0, 0), (0.1, 0, 0), (0, -0.3, 0), (0, 0, 0.2)], turn, 5, 3000, (250, 180))
    expected = [(250, 180), (303.456, 181.092), (166.551, 251.632), (230.147, 67.410)]
    np.testing.assert_allclose(pixels, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("first", "second", "standard", "render_for_cnn"),
    [
        ((350, 0, 0), (10, 0, 0), 20, 14.1421),
        ((0, 0, 0), (40, 0, 0), 40, 28.2843),
        ((30, 20, 10), (50, 10, -5), 29.6101, 20.9375),
        ((10, 60, 0), (40, 60, 25), 14.9135, 10.5454),
        ((30, 20, 10), (210, 20, 10), 180, 127.2792),
    ],
)
def test_errors_on_both_scales(first, second, standard, render_for_cnn):
    scores = score_views(["car"], np.array([first]), np.array([second]))
    for found, error in ((scores, standard), (scores["render_for_cnn_scale"], render_for_cnn)):
        assert found["median_error_deg"] == pytest.approx(error, abs=1e-4)
        assert found["acc_pi_6"] == (error < 30)


def test_exactly_thirty_degrees_is_always_a_miss():
    truth = np.column_stack([np.arange(360), np.full(360, 10), np.zeros(360)])
    assert score_views(["car"] * 360, truth, np.add(truth, (30, 0, 0)))["acc_pi_6"] == 0


@given(views, views, views)
def test_the_error_is_a_distance(a, b, c):
    assert rotation_error_deg(a, a) == 0
    assert rotation_error_deg(a, b) == rotation_error_deg(b, a)
    assert rotation_error_deg(a, c) <= rotation_error_deg(a, b) + rotation_error_deg(b, c) + 1e-4


@pytest.mark.parametrize(
    ("azimuth", "expected"),
    [
        (7.4, [0, 0, 0, 0]),
        (7.5, [0, 0, 0, 1]),
        (44.9, [0, 1, 2, 3]),
        (45, [1, 1, 2, 3]),
        (100, [1, 2, 4, 7]),
        (228, [3, 5, 10, 15]),
        (-132, [3, 5, 10, 15]),
        (315, [3, 7, 14, 21]),
        (359.9, [0, 0, 0, 0]),
        (360, [0, 0, 0, 0]),
        (np.nan, [-1, -1, -1, -1]),
    ],
)
def test_azimuth_bins(azimuth, expected):
    assert [azimuth_bin(azimuth, bins) for bins in (4, 8, 16, 24)] == expected


def test_classes_weigh_the_same_except_when_pooled():
    predicted = np.array([(5, 0, 0), (10, 0, 0), (90, 0, 0), (40, 0, 0)])
    scores = json.loads(json.dumps(score_views(["car", "car", "car", "bus"], np.zeros((4, 3)), predicted)))
    assert scores == {
        "acc_pi_6": 1 / 3,
        "median_error_deg": 25,
        "azimuth_acc_24": 1 / 6,
        "pooled": {"acc_pi_6": 0.5, "median_error_deg": 25},
        "render_for_cnn_scale": pytest.approx({"acc_pi_6": 5 / 6, "median_error_deg": 25 / 2**0.5}),
        "count": 4,
        "per_class": {
            "bus": {"count": 1, "acc_pi_6": 0, "median_error_deg": 40, "azimuth_acc_24": 0},
            "car": {"count": 3, "acc_pi_6": 2 / 3, "median_error_deg": 10, "azimuth_acc_24": 1 / 3},
        },
    }


def test_predictions_must_match_the_objects():
    with pytest.raises(ValueError, match="cannot score 2 objects"):
        score_views(["car", "car"], np.zeros((2, 3)), np.zeros((1, 3)))
