import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.planted import BUCKETS, Problem, samples_to_reach, train
from raypipe.sampleahead import progress
from raypipe.sampleahead.policy import SamplerSettings, adapt
from raypipe.sampleahead.sampler import Sampler
from raypipe.settings import build

ADAPTIVE = SamplerSettings(policy="adaptive")


@given(seed=st.integers(0, 999), alpha=st.floats(0, 1), beta=st.floats(0, 100))
def test_probabilities_keep_alpha_of_the_prior_and_never_favour_guesswork(seed, alpha, beta):
    rng = np.random.default_rng(seed)
    prior, error, skilled = np.append(rng.dirichlet(np.ones(8)), 0), rng.random(9), rng.random(9) < 0.6
    reading = progress.Reading(error, error * rng.random(9), skilled, None)
    steered = adapt(prior, reading, alpha, beta)
    assert steered.sum() == pytest.approx(1) and (steered >= alpha * prior - 1e-12).all()
    assert (steered[~skilled] <= prior[~skilled] + 1e-9).all()
    assert adapt(prior, reading, alpha, 0) == pytest.approx(prior)


def test_each_policy_has_its_own_defaults_and_given_values_win():
    assert (SamplerSettings().alpha, SamplerSettings().beta) == (0.9, 1)
    chosen = build(SamplerSettings, {"policy": "adaptive", "alpha": "0.9"})
    assert (chosen.alpha, chosen.beta) == (0.9, 2)


def test_pooling_lends_to_sparse_cells_but_keeps_one_that_clearly_differs():
    values, weights = np.full((1, 12), 0.2), np.full((1, 12), 40.0)
    values[0, [2, 8]], weights[0, 2] = 0.9, 1
    pooled, _ = progress.pool(values, weights, 0.16, {1: "wrap"})
    assert pooled[0, 2] < 0.3 and pooled[0, 8] > 0.8


def test_an_error_is_learnable_while_it_falls():
    def tallied(*errors):
        return 1e6 * np.array([np.ones((1, 3)), [errors]])

    earlier, later = tallied(0.9, 0.5, 0.6), tallied(0.9, 0.5, 0.5)
    reading = progress.read(0 * later, earlier, later, {}, chance=0.1, effort=1)
    assert reading.learnable[0] == pytest.approx([0, 0, 0.5], abs=0.01)
    assert reading.skilled[0].tolist() == [False, True, True]


def test_levels_follow_their_class_s_table_whatever_the_batch():
    levels = np.array([[[1, 0, 0], [0.2, 0.3, 0.5]], [[0, 0, 1], [0, 1, 0]]])
    sampler = Sampler({"probabilities": np.full(4, 0.25), "levels": levels}, 0)
    cells = sampler.choose(0, 8000)
    first = cells[:, 0] < 2
    assert (cells[first, 1] == 0).all() and (cells[~first, 1:] == (2, 1)).all()
    assert np.bincount(cells[first, 2]) / first.sum() == pytest.approx([0.2, 0.3, 0.5], abs=0.03)
    assert (sampler.choose(77, 9) == cells[77:86]).all()


def test_a_hard_region_takes_far_fewer_samples_and_an_unlearnable_bucket_no_more_than_its_share(tmp_path):
    problem = Problem(hard=(3, 4, 5), unlearnable=(6,))
    adaptive = train(problem, ADAPTIVE, 0, 81_920, tmp_path / "adaptive")
    needed = samples_to_reach(adaptive, 0.02)
    uniform = train(problem, SamplerSettings(policy="uniform"), 0, int(min(1.8 * needed, 1e5)), tmp_path / "uniform")
    assert needed < 60_000 and samples_to_reach(uniform, 0.02) == np.inf
    assert all(event["unlearnable_share"] <= 1 / BUCKETS + 1e-9 and event["probes"] == 0 for event in adaptive)


def test_the_published_rule_chases_the_unlearnable_and_pays_for_probes(tmp_path):
    rounds = train(Problem(unlearnable=(6,)), SamplerSettings(alpha=0.3, beta=4), 0, 16_384, tmp_path / "run")
    assert rounds[-1]["unlearnable_share"] > 3 / BUCKETS
    assert [event["probes"] for event in rounds[:2]] == [2 * BUCKETS, 4 * BUCKETS]
