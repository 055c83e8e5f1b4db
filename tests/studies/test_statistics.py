import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from raypipe.studies.statistics import Bootstrap, bootstrap_p, cost_to_reach, estimate, paired_t_p


def difference(rng, gain, seed_spread, object_spread):
    """Two arms that share large seed and object effects, and differ by these."""
    seeds, objects = 8, 60
    first = 5 * rng.normal(size=(seeds, 1)) + 5 * rng.normal(size=objects)
    second = first + gain + seed_spread * rng.normal(size=(seeds, 1)) + object_spread * rng.normal(size=objects)
    bootstrap = Bootstrap(np.arange(objects) % 2, seeds, draws=200)
    return bootstrap.scores(second, np.mean, True)[1] - bootstrap.scores(first, np.mean, True)[1]


@pytest.mark.parametrize("spreads", [(0.3, 0), (0, 1), (0.3, 1)])
def test_intervals_cover_the_truth_whichever_of_seeds_and_objects_vary(spreads):
    rng = np.random.default_rng(0)
    intervals = [estimate(difference(rng, 0.7, *spreads)) for _ in range(150)]
    assert 0.85 < np.mean([x["low"] < 0.7 < x["high"] for x in intervals]) < 0.99
    assert np.mean([x["low"] > 0 for x in intervals]) > 0.9  # unpaired, the shared effects would hide the gain


def test_p_values():
    rng = np.random.default_rng(0)
    assert 0.35 < np.mean([bootstrap_p(difference(rng, 0, 0.3, 1)) for _ in range(100)]) < 0.6
    assert bootstrap_p(difference(rng, -5, 0.3, 1)) == 2 / 201
    assert bootstrap_p(np.zeros(201)) == 1
    values = rng.normal(0.5, size=6)
    assert paired_t_p(values) == pytest.approx(stats.ttest_1samp(values, 0).pvalue)
    assert paired_t_p(values[:1]) is None and paired_t_p(np.zeros(3)) is None


def test_the_cost_of_a_level_is_its_first_crossing_and_never_extrapolated():
    levels = np.array([0.1, 0.5, 0.6, 0.7, 0.8, 0.9])
    scores = np.tile([[0.5], [0.7], [0.6], [0.8]], len(levels))
    costs = cost_to_reach(np.array([100.0, 400, 800, 1600]), scores, levels)
    assert costs == pytest.approx([100, 100, 200, 400, 1600, np.inf])
    assert estimate(costs[::-1])["value"] is None


@given(st.lists(st.floats(0, 1), min_size=1, max_size=5))
def test_a_higher_level_never_costs_less(scores):
    levels = np.linspace(0, 1, 21)
    costs = cost_to_reach(2.0 ** np.arange(len(scores)), np.tile(np.c_[scores], len(levels)), levels)
    assert (costs[1:] >= costs[:-1]).all()
