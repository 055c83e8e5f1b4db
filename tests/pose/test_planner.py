import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.pose.buckets import BucketGrid
from raypipe.pose.planner import Randomisation, ViewPlanner
from raypipe.randomness import Stream

GRID = BucketGrid()


def planner(class_of, plain=False, **randomisation):
    class_of = np.asarray(class_of)
    return ViewPlanner(
        GRID,
        Randomisation(**randomisation),
        class_of=class_of,
        plain=np.broadcast_to(plain, class_of.shape),
        backgrounds=5,
        seed=1,
    )


def test_twelve_classes_make_2376_equal_buckets():
    assert GRID.prior(12, np.empty(0, int), np.empty((0, 2))) == pytest.approx(np.full(2376, 1 / 2376))


@given(start=st.integers(0, 10**10), cut=st.integers(0, 20))
def test_a_view_lies_in_its_bucket_whatever_the_batch(start, cut):
    class_of, buckets = np.array([2, 0, 1, 0, 2]), np.random.default_rng(start).integers(3 * 198, size=20)
    plan = planner(class_of).plan
    views = plan(Stream.TRAINING, start, buckets)
    parts = plan(Stream.TRAINING, start, buckets[:cut]), plan(Stream.TRAINING, start + cut, buckets[cut:])
    assert np.concatenate(parts).tobytes() == views.tobytes()
    azimuth, elevation, _ = views["angles_deg"].T
    assert (class_of[views["mesh"]] * 198 + (azimuth + 10) % 360 // 20 * 11 + (elevation + 35) // 10 == buckets).all()
    assert (views["margins"] >= 0).all() and (views["background"] < 5).all()


def test_a_large_collection_is_visited_in_windows():
    class_of = np.repeat([0, 1, 2], [40, 25, 2])
    views = planner(class_of, window_meshes=10, window_samples=300).plan(Stream.TRAINING, 0, np.arange(3000) % 3 * 198)
    windows = [set(meshes) for meshes in views["mesh"].reshape(10, 300)]
    assert {len(window) for window in windows} == {10}
    assert set.union(*windows) == set(range(67))
    assert set.intersection(*windows) == {65, 66}


@pytest.mark.parametrize("repaint", [0, 0.5])
def test_plain_meshes_are_always_painted_and_others_as_often_as_asked(repaint):
    views = planner([0, 0], [True, False], repaint=repaint).plan(Stream.TRAINING, 0, np.zeros(2000, int))
    assert views["painted"][views["mesh"] == 0].all()
    assert views["painted"][views["mesh"] == 1].mean() == pytest.approx(repaint, abs=0.05)


def test_a_view_prior_puts_its_mass_where_the_rows_are():
    rows = np.array([[350.0, 0], [350, 0], [100, 89], [100, 89]])
    prior = GRID.prior(2, np.zeros(4, int), rows).reshape(2, 18, 11) * 2
    peaks = prior[0] - 0.1 / 198
    assert (peaks[17, 3], peaks[0, 3], peaks[5, 10]) == pytest.approx((0.225, 0.225, 0.45))
    assert prior[0].sum() == pytest.approx(1) and prior[1] == pytest.approx(1 / 198)


def test_truncation_cuts_one_side_of_its_share_of_the_views():
    margins = planner([0], truncate=0.3).plan(Stream.TRAINING, 0, np.zeros(2000, int))["margins"]
    assert (margins < 0).sum(axis=1).max() == 1 and (margins < 0).mean(axis=0) == pytest.approx(0.075, abs=0.02)


def test_steered_factors_keep_to_their_levels():
    levels = np.arange(600) % 6
    steered = dict.fromkeys(("mesh", "distance", "light"), levels)
    views = planner([0] * 6).plan(Stream.TRAINING, 0, np.zeros(600, int), steered)
    assert (views["mesh"].reshape(-1, 6) == views["mesh"][:6]).all() and len(set(views["mesh"])) == 6
    for rising in (-views["distance"], views["ambient"].reshape(10, 10, 6, 3).mean(axis=(1, 3))):
        assert (np.diff(rising.reshape(-1, 6)) > 0).all()
