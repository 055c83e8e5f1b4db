import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from raypipe.web.balance import BLOCK, Balance, Draws
from renderers.errors import InputError

LABELS = st.lists(st.integers(-2, 6), min_size=1, max_size=60).filter(lambda labels: max(labels) >= 0).map(np.array)


def plan_epoch(labels, *, count, strength, seed):
    return Balance(labels, strength).plan_epoch(count, seed).rows(np.arange(count))


@given(LABELS, st.integers(1, 300), st.floats(0, 1), st.integers(0, 100))
def test_classes_get_their_share_and_rows_repeat_least(labels, count, strength, seed):
    plan = plan_epoch(labels, count=count, strength=strength, seed=[seed])
    draws = np.bincount(plan, minlength=len(labels))
    assert len(plan) == count
    assert not draws[labels < 0].any()
    present, sizes = np.unique(labels[labels >= 0], return_counts=True)
    shares = sizes ** (1 - strength)
    for label, quota in zip(present, count * shares / shares.sum(), strict=True):
        assert abs(draws[labels == label].sum() - quota) < 1
        assert np.ptp(draws[labels == label]) <= 1


@given(LABELS, st.integers(0, 100))
def test_no_strength_is_a_permutation(labels, seed):
    usable = np.flatnonzero(labels >= 0)
    assert sorted(plan_epoch(labels, count=len(usable), strength=0, seed=[seed])) == usable.tolist()


@pytest.mark.parametrize(("dtype", "highest"), [("int8", 127), ("uint8", 255), ("int16", 254), ("int32", 65_535)])
def test_labels_at_the_edge_of_their_type(dtype, highest):
    plan = plan_epoch(np.array([highest, 0, 0], dtype), count=4, strength=1, seed=[0])
    assert sorted(plan) == [0, 0, 1, 2]


def test_each_seed_is_a_fresh_repeatable_draw():
    labels = np.repeat([0, 1], [1000, 10])
    first, again, second = (plan_epoch(labels, count=200, strength=1, seed=[0, epoch]) for epoch in (0, 0, 1))
    assert np.array_equal(first, again)
    assert len(np.intersect1d(first[first < 1000], second)) < 25


def test_short_epochs_favour_no_class():
    plans = [plan_epoch(np.arange(5), count=2, strength=1, seed=[seed]) for seed in range(500)]
    np.testing.assert_allclose(np.bincount(np.concatenate(plans)), 200, atol=35)


def test_batches_from_the_sorted_webvision_lists_are_balanced_and_mixed(data):
    lists = sorted((data / "web/webvision/info").glob("train_filelist_*.txt"))
    labels = np.array([int(line.split()[1]) for file in lists for line in file.read_text().splitlines()])
    drawn = labels[plan_epoch(labels, count=24_000, strength=1, seed=[0])]
    assert np.bincount(drawn).tolist() == [2400] * 10
    batches = np.array([np.bincount(batch, minlength=10) for batch in drawn.reshape(-1, 300)])
    assert 10 < batches.min() < batches.max() < 55


@pytest.mark.parametrize("labels", [[], [-1, -1]])
def test_a_list_without_labels_is_refused(labels):
    with pytest.raises(InputError, match="No image has a label"):
        plan_epoch(np.array(labels, int), count=4, strength=1, seed=[0])


@given(LABELS, st.lists(st.integers(0, 199), max_size=20))
def test_a_draw_depends_only_on_its_position(labels, positions):
    epoch = Balance(labels, 1).plan_epoch(200, [0])
    assert np.array_equal(epoch.rows(np.array(positions, int)), epoch.rows(np.arange(200))[positions])


def test_a_list_of_several_blocks_is_shuffled_evenly():
    labels = np.sort(np.random.default_rng(0).integers(-1, 300, 3 * BLOCK + 5))
    usable = np.flatnonzero(labels >= 0)
    plan = plan_epoch(labels, count=len(usable), strength=0, seed=[0])
    assert np.array_equal(np.sort(plan), usable)
    side = int(np.ceil(len(plan) ** 0.5))
    for before, after in [(usable, plan), *((plan[:-lag], plan[lag:]) for lag in (1, 2, side))]:
        assert stats.chi2_contingency(np.histogram2d(before, after, 30)[0]).pvalue > 1e-3


def test_a_short_share_favours_no_rows_and_no_pairs():
    pairs = [sorted(plan_epoch(np.zeros(5, int), count=2, strength=1, seed=[seed])) for seed in range(1000)]
    counts = np.unique(pairs, axis=0, return_counts=True)[1]
    assert len(counts) == 10 and stats.chisquare(counts).pvalue > 1e-3


@given(LABELS, st.integers(0, 11), st.integers(0, 30), st.integers(0, 30))
def test_a_worker_draws_its_shard_of_every_batch_across_epochs(labels, step, start, count):
    balance = Balance(labels, 1)
    batches = np.concatenate([balance.plan_epoch(20, [7, epoch]).rows(np.arange(20)) for epoch in range(3)])
    mine, draws = batches.reshape(12, 5)[step:, 2:].ravel(), Draws(balance, 7, 20, 5, range(2, 5), range(step, 12))
    assert len(draws) == len(mine)
    assert np.array_equal(draws[start : start + count], mine[start : start + count])
