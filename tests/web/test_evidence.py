import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from scipy.stats import entropy

from raypipe.web.evidence import TOP, collect, select, summarise
from renderers.errors import InputError


def predictions(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(classes), rows).astype(np.float32), rng.integers(classes, size=rows)


@pytest.mark.parametrize("classes", [1, 2, 10, 5000])
def test_summary_matches_a_full_sort(classes):
    probabilities, given = predictions(120, classes)
    before = probabilities.copy()
    evidence = summarise(probabilities, given)
    order = np.argsort(-probabilities, axis=1, kind="stable")
    assert np.array_equal(probabilities, before)
    assert np.array_equal(evidence["top_classes"][:, :classes], order[:, :TOP])
    assert np.array_equal(evidence["top_probabilities"][:, :classes], np.take_along_axis(before, order[:, :TOP], 1))
    assert not evidence["top_probabilities"][:, classes:].any()
    assert np.array_equal(evidence["given_probability"], probabilities[np.arange(120), given])
    assert np.array_equal(evidence["given_rank"], (order == given[:, None]).argmax(axis=1))
    assert evidence["entropy"] == pytest.approx(entropy(probabilities, axis=1), abs=1e-4)
    assert sum(values.nbytes for values in evidence.values()) == 44 * 120


@pytest.mark.parametrize("label", [-1, 3])
def test_label_outside_the_classes_is_refused(label):
    with pytest.raises(InputError, match=f"label {label} is outside"):
        summarise(np.eye(3), np.array([0, label, 1]))


def test_a_diverged_model_is_reported():
    with pytest.raises(InputError, match="not finite"):
        summarise(np.full((1, 3), np.nan), np.array([0]))


@for_all(rows=st.integers(0, 50), parts=st.integers(1, 8), seed=st.integers(0, 99))
def test_chunks_in_any_order_give_the_whole(rows, parts, seed):
    probabilities, given = predictions(rows, 6, seed)
    chunks = np.array_split(np.random.default_rng(seed).permutation(rows), parts)
    collected = collect(rows, ((ids, summarise(probabilities[ids], given[ids])) for ids in chunks))
    np.testing.assert_equal(collected, summarise(probabilities, given))


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([[0, 2]], "no prediction; the first is row 1"),
        ([[0, 1], [1, 2]], "more than one"),
        ([[0, 1, 2, 2]], "more than one"),
        ([[0, 1, -1]], "of only 3"),
        ([[0, 1, 3]], "of only 3"),
    ],
)
def test_every_row_must_arrive_once(chunks, message):
    evidence = summarise(*predictions(4, 5))
    with pytest.raises(ValueError, match=message):
        collect(3, [(np.array(ids), select(evidence, np.array(ids))) for ids in chunks])
