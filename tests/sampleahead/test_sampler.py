import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.policy import bucket_difficulty, draw_buckets, probe_set, steer
from raypipe.sampleahead.sampler import Sampler

UNIFORM, DIFFICULTY = np.full(4, 0.25), np.array([0, 0.25, 0.5, 1])
FIRST = {"probabilities": UNIFORM}


@pytest.mark.parametrize(
    ("alpha", "beta", "expected"),
    [
        (0.9, 1, (0.234461, 0.241120, 0.249671, 0.274748)),
        (0.5, 2, (0.119360, 0.158075, 0.221907, 0.500658)),
        (1, 5, UNIFORM),
        (0.3, 0, UNIFORM),
    ],
)
def test_the_published_update(alpha, beta, expected):
    assert steer(UNIFORM, DIFFICULTY, alpha, beta) == pytest.approx(expected, abs=1e-6)


def test_the_update_multiplies_the_prior():
    assert steer(np.array([0.8, 0.2, 0]), np.array([0, 1, 1]), 0, np.log(4)) == pytest.approx([0.5, 0.5, 0])


def test_difficulty_is_the_mean_over_a_bucket_s_probes():
    buckets = probe_set(3, 2)
    correct = np.array([1, 0.5, 0])[buckets] * np.repeat([1, 0.5], 3)
    assert bucket_difficulty(correct, 3) == pytest.approx([0.25, 0.625, 1])


def test_draws_follow_the_probabilities_and_avoid_empty_buckets():
    probabilities = np.array([0, 0.1, 0, 0.6, 0.3, 0])
    drawn = draw_buckets(probabilities, np.append(uniforms(0, Stream.BUCKETS, 0, 50_000, 1), [0, 1 - 2**-53]))
    assert np.bincount(drawn, minlength=6) / len(drawn) == pytest.approx(probabilities, abs=0.01)
    assert set(drawn) == {1, 3, 4}


@given(start=st.integers(0, 10**12), first=st.integers(0, 9), width=st.integers(1, 11))
def test_random_numbers_belong_to_the_sample_not_the_batch(start, first, width):
    whole = uniforms(3, Stream.TRAINING, start, 10, width)
    assert (uniforms(3, Stream.TRAINING, start + first, 10 - first, width) == whole[first:]).all()
    assert (whole != uniforms(3, Stream.PROBE, start, 10, width)).all()
    assert (whole != uniforms(4, Stream.TRAINING, start, 10, width)).all()


def test_an_update_takes_effect_at_its_index_and_not_before():
    sampler = Sampler(FIRST, 0)
    before = sampler.choose(0, 200)
    sampler.update({"probabilities": np.eye(4)[2]}, consumed=50, effective=100)
    after = sampler.choose(0, 200)
    assert (after[:100] == before[:100]).all() and len(np.unique(after[:100])) == 4
    assert (after[100:] == 2).all()


def test_state_keeps_the_current_and_every_pending_table_and_no_others():
    sampler = Sampler(FIRST, 0)
    for bucket, consumed in enumerate((10, 20, 30, 40)):
        for _ in ("each", "worker"):
            state = sampler.update({"probabilities": np.eye(4)[bucket]}, consumed, consumed + 15)
    assert state["starts"].tolist() == [35, 45, 55]
    assert Sampler(FIRST, 0, state).choose(40, 20)[:, 0].tolist() == [1] * 5 + [2] * 10 + [3] * 5
