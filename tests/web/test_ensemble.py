import numpy as np
import pyarrow.parquet
import pytest
import scipy.optimize
import scipy.special
import torch
from hypothesis import given
from hypothesis import strategies as st

from raypipe.web.ensemble import _Posterior, combine, fit_ensemble


def predictions(skill, rows, seed=0):
    """Models that add `skill`, (models, classes), to the true class's logit."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(skill.shape[1], size=rows)
    logits = 1.5 * rng.normal(size=(len(skill), rows, skill.shape[1]))
    logits[:, np.arange(rows), labels] += skill[:, labels]
    return scipy.special.softmax(logits, axis=2).astype(np.float32), labels


def corrupt(labels, share):
    rng, classes = np.random.default_rng(1), labels.max() + 1
    return (labels + (rng.random(len(labels)) < share) * rng.integers(1, classes, len(labels))) % classes


def gain(probabilities, labels, weights):
    """Accuracy over that of the plain average."""
    average = probabilities.mean(axis=0, dtype=np.float32)
    return np.mean(combine(probabilities, weights).argmax(1) == labels) - np.mean(average.argmax(1) == labels)


@pytest.mark.parametrize("wrong", [0, 0.4])
def test_planted_expertise_is_recovered(wrong):
    experts = np.arange(9) % 3
    skill = np.where(np.arange(3)[:, None] == experts, 4.0, 0.5)
    probabilities, labels = predictions(skill, 3000)
    weights = fit_ensemble(probabilities, corrupt(labels, wrong))
    assert weights[experts, np.arange(9)].min() > 0.6
    assert gain(*predictions(skill, 3000, seed=2), weights) > 0.05


def test_a_model_that_is_better_throughout_is_found_from_two_rows_a_class():
    probabilities, labels = predictions(np.repeat([[7.0], [1.0]], 100, axis=1), 200)
    assert fit_ensemble(probabilities, labels)[0, labels].min() > 0.8


@pytest.mark.parametrize("rows", [10, 100, 2000])
def test_equal_models_lose_nothing_to_noisy_labels(rows):
    skill = np.full((4, 10), 2.5)
    probabilities, labels = predictions(skill, rows)
    assert gain(*predictions(skill, 10_000, seed=2), fit_ensemble(probabilities, corrupt(labels, 0.4))) > -0.006


@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 12), st.sampled_from([0, 3, 200]), st.integers(0, 99))
def test_weights_are_repeatable_shares_and_even_for_unseen_classes(models, classes, rows, skill, seed):
    probabilities, _ = predictions(np.full((models, classes), skill), rows, seed)
    probabilities = probabilities.astype(np.float16)
    labels = np.random.default_rng(seed + 1).integers(-1, classes, rows)
    weights = fit_ensemble(probabilities, labels)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=0), 1, rtol=1e-6)
    np.testing.assert_allclose(weights[:, ~np.isin(np.arange(classes), labels)], 1 / models, rtol=1e-6)
    assert np.array_equal(weights, fit_ensemble(probabilities[:, labels >= 0], labels[labels >= 0]))


def test_the_gradient_matches_finite_differences():
    probabilities, labels = predictions(np.ones((3, 4)), 30)
    posterior, point = _Posterior(probabilities, labels % 3), np.random.default_rng(0).normal(size=16)
    expected = scipy.optimize.approx_fprime(point, lambda x: posterior.cost(x)[0], 2e-3)
    np.testing.assert_allclose(posterior.cost(point)[1], expected, atol=5e-3)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_combine_weights_each_class_and_renormalises(convert):
    probabilities = convert(np.array([[[0.5, 0.5]], [[0.25, 0.75]]], np.float16))
    combined = combine(probabilities, np.array([[1.0, 0.5], [0.0, 0.5]]))
    assert type(combined) is type(probabilities)
    np.testing.assert_allclose(combined, [[4 / 9, 5 / 9]], rtol=1e-6)


@pytest.mark.parametrize("column", ["clean_label", "worse_label"])
def test_real_models_are_no_worse_than_averaged_on_held_out_rows(data, column):
    with np.load(data / "web/cifar10n_oof/worst_oof_probs.npz") as arrays:
        probabilities = np.stack(list(arrays.values()))
    files = sorted((data / "web/cifar10n").glob("train-*.parquet"))
    table = pyarrow.parquet.read_table(files, columns=["id", "clean_label", "worse_label"]).sort_by("id")
    held_out = probabilities[:, 25_000:], table["clean_label"].to_numpy()[25_000:]
    for rows, least in ((20, -0.0005), (200, 0), (5000, 0.002)):
        assert gain(*held_out, fit_ensemble(probabilities[:, :rows], table[column].to_numpy()[:rows])) > least
