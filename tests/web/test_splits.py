import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.web.splits import assign_parts
from renderers.errors import InputError


def distinct(labels):
    return np.arange(len(labels), dtype=np.uint64)


def test_parts_are_stratified_and_seeded():
    labels = np.repeat(np.arange(4), [6000, 3000, 990, 10])
    parts, again, other = (
        assign_parts(labels, distinct(labels), held_out=[1000, 2000], folds=7, seed=seed) for seed in (0, 0, 1)
    )
    assert parts.dtype == np.int8
    for label, size in enumerate([6000, 3000, 990, 10]):
        assert np.bincount(parts[labels == label] + 2).tolist() == [size // 5] + [size // 10] * 8
    assert (parts == again).all()
    assert (parts == other).mean() < 0.2


def test_rare_classes_give_up_rows_in_proportion():
    labels = np.repeat(np.arange(1000), 3)
    parts = assign_parts(labels, distinct(labels), held_out=[200, 0, 100], folds=1, seed=0)
    assert np.bincount(-parts).tolist() == [2700, 200, 0, 100]
    assert np.bincount(labels[parts < 0]).max() == 1


def test_copies_count_as_rows():
    labels = np.repeat([0, 1], 2000)
    parts = assign_parts(labels, distinct(labels) // 4, held_out=[400], folds=2, seed=0)
    assert np.bincount(parts + 1).tolist() == [400, 1800, 1800]


@given(
    rows=st.lists(st.tuples(st.integers(-1, 5), st.integers(0, 30)), min_size=1, max_size=60),
    shares=st.lists(st.floats(0, 0.33), max_size=3),
    folds=st.integers(1, 4),
    seed=st.integers(0, 99),
)
def test_copies_stay_together_and_every_class_trains(rows, shares, folds, seed):
    labels, copies = np.array(rows).T
    held_out = [int(share * len(rows)) for share in shares]
    parts = assign_parts(labels, copies.astype(np.uint64), held_out=held_out, folds=folds, seed=seed)
    assert len(set(zip(copies, parts, strict=True))) == len(set(copies))
    assert set(labels[parts >= 0]) == set(labels)
    assert -len(held_out) <= parts.min() <= parts.max() < folds


@pytest.mark.parametrize(("held_out", "folds"), [([2, 2], 1), ([-1], 1), ([1], 0), ([1], 128)])
def test_impossible_parts_are_refused(held_out, folds):
    with pytest.raises(InputError):
        assign_parts(np.zeros(4, int), distinct(range(4)), held_out=held_out, folds=folds, seed=0)
