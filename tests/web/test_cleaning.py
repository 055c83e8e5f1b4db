import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from scipy.special import softmax

from benchmarks.cleaning import cleaning
from raypipe.web.cleaning import DROP, clean
from raypipe.web.evidence import summarise
from raypipe.web.noise import NoiseModel, find_anchors
from raypipe.web.probabilities import read_mean_probabilities


def cleaned(probabilities, given, threshold=None):
    return clean(summarise(probabilities, given), given, probabilities.shape[1], threshold)


def f1(flagged, wrong):
    return 200 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum())


def posteriors(rng, true, classes, separation=3.2, prior=1.0):
    """The exact posteriors of Gaussian classes; at the default separation, ten are told apart 92% of the time."""
    features = rng.standard_normal((len(true), classes), np.float32)
    inside = np.flatnonzero(true != DROP)
    features[inside, true[inside]] += separation
    return softmax(separation * features + np.log(prior, dtype=np.float32), axis=1)


def noise_matrix(classes, noise):
    """Half of the noise goes to the next class, and half anywhere."""
    same = np.eye(classes)
    return (1 - noise) * same + noise / 2 * (np.roll(same, 1, axis=1) + (1 - same) / (classes - 1))


def mislabel(rng, true, matrix):
    return (matrix.cumsum(axis=1)[true] < rng.random((len(true), 1))).sum(axis=1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def cifar(data):
    shards = sorted((data / "web" / "cifar10n").glob("train-*.parquet"))
    table = pq.read_table(shards, columns=["id", "worse_label", "clean_label"]).sort_by("id")
    chunks = read_mean_probabilities(data / "web" / "cifar10n_oof" / "worst_oof_probs.npz", 50_000, 10)
    return np.concatenate(list(chunks)), table["worse_label"].to_numpy(), table["clean_label"].to_numpy()


@pytest.mark.parametrize(
    ("threshold", "relabelled", "dropped", "wrong_percent"),
    [
        (0, 19_683, 0, 6.03),
        (0.4, 14_819, 4_864, 3.47),
        (0.5, 10_317, 9_366, 3.10),
        (0.6, 5_367, 14_316, 3.38),
        (0.7, 1_791, 17_892, 3.72),
        (0.8, 197, 19_486, 3.92),
        (0.9, 0, 19_683, 3.94),
    ],
)
def test_published_rule_on_real_noise(cifar, threshold, relabelled, dropped, wrong_percent):
    probabilities, given, true = cifar
    labels, _ = cleaned(probabilities, given, threshold)
    left = labels != DROP
    assert (left & (labels != given)).sum() == pytest.approx(relabelled, abs=3)
    assert (~left).sum() == pytest.approx(dropped, abs=3)
    assert 100 * (labels != true)[left].mean() == pytest.approx(wrong_percent, abs=0.01)


def test_published_rule_needs_more_than_the_threshold():
    probabilities = np.array([[0.4, 0.3, 0.3], [0.25, 0.75, 0], [0.25, 0.5, 0.25]])
    labels, confidence = cleaned(probabilities, np.zeros(3, int), threshold=0.5)
    assert labels.tolist() == [0, 1, DROP]
    assert confidence == pytest.approx([0.4, 0.75, 0.5])


def test_default_finds_real_noise(cifar):
    probabilities, given, true = cifar
    labels, confidence = cleaned(probabilities, given)
    assert f1(labels != given, given != true) >= 95.5
    left = labels != DROP
    right, confidence = (labels == true)[left], confidence[left]
    assert left.mean() > 0.8 and right.mean() > 0.965
    assert right[confidence > 0.9].mean() > right[confidence < 0.7].mean() + 0.05


def test_noise_matrix_is_recovered(rng):
    true, matrix = rng.integers(10, size=40_000), noise_matrix(10, 0.3)
    given = mislabel(rng, true, matrix)
    evidence = summarise(posteriors(rng, true, 10), given)
    model = NoiseModel.fit(evidence, given, 10, find_anchors(evidence, 10, np.ones(len(given), bool)))
    assert model.transitions == pytest.approx(matrix, abs=0.05)
    assert model.sharpness == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
@pytest.mark.parametrize("predicts_noisy_labels", [False, True])
@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_planted_noise_is_mended_however_the_model_is_calibrated(rng, noise, predicts_noisy_labels, temperature):
    true, matrix = rng.integers(10, size=10_000), noise_matrix(10, noise)
    given, probabilities = mislabel(rng, true, matrix), posteriors(rng, true, 10)
    if predicts_noisy_labels:
        probabilities = probabilities @ matrix
    labels, _ = cleaned(softmax(np.log(probabilities) / temperature, axis=1), given)
    assert f1(labels != given, given != true) > f1(probabilities.argmax(axis=1) != given, given != true) - 0.2
    assert (labels != true)[labels != DROP].mean() < noise / 2.5
    assert (labels == true).mean() > 0.88


# Among three classes a hard image's true one can rank last, where it looks like a random label.
@pytest.mark.parametrize(("classes", "limit"), [(2, 0.03), (3, 0.04), (10, 0.03), (100, 0.03)])
def test_clean_labels_stay_even_where_the_model_errs(rng, classes, limit):
    true = rng.integers(classes, size=10_000)
    probabilities = posteriors(rng, true, classes, separation=1 + np.sqrt(2 * np.log(classes)) * 0.9)
    assert (probabilities.argmax(axis=1) != true).mean() > 0.06
    assert (cleaned(probabilities, true)[0] != true).mean() < limit


@pytest.mark.parametrize(("classes", "rows", "noise"), [(10, 10_000, 0), (10, 10_000, 0.3), (1000, 15_000, 0.2)])
def test_images_of_no_class_are_dropped(rng, classes, rows, noise):
    true = rng.integers(classes, size=rows)
    given = np.where(rng.random(rows) < noise, rng.integers(classes, size=rows), true)
    outside = rng.random(rows) < 0.2
    true[outside] = DROP
    logits = rng.standard_normal((rows, classes), np.float32)
    logits[~outside, true[~outside]] += np.log(classes) + 2.5
    labels, _ = cleaned(softmax(logits, axis=1), given)
    assert (labels[outside] == DROP).mean() > 0.85
    assert (labels == true)[~outside].mean() > 0.93


def test_rare_classes_survive_a_model_that_favours_common_ones(rng):
    sizes = np.geomspace(4000, 3, 20).astype(int)
    true = np.repeat(np.arange(20), sizes)
    given = np.where(rng.random(len(true)) < 0.2, rng.permutation(true), true)
    labels, _ = cleaned(posteriors(rng, true, 20, prior=sizes), given)
    right = given == true
    assert (np.bincount(true[right & (labels == true)], minlength=20) >= 0.5 * np.bincount(true[right])).all()
    assert (labels != true)[labels != DROP].mean() < 0.06


def test_a_class_that_the_model_takes_for_another_is_left_alone(rng):
    true = rng.integers(10, size=10_000)
    given = mislabel(rng, true, noise_matrix(10, 0.1))
    labels, _ = cleaned(posteriors(rng, np.where(true == 9, 0, true), 10), given)
    assert (labels[given == 9] == 9).all()
    assert (labels != given).mean() > 0.05


@pytest.mark.parametrize("kind", ["flat", "constant", "random", "weak", "timid"])
def test_uninformative_predictions_change_nothing(rng, kind):
    true = rng.choice(10, size=5000, p=[0.55] + [0.05] * 9)
    probabilities = {
        "flat": np.full((5000, 10), 0.1),
        "constant": np.tile([0.55] + [0.05] * 9, (5000, 1)),
        "random": rng.dirichlet(np.full(10, 0.1), 5000),
        "weak": posteriors(rng, true, 10, separation=0.5),
        "timid": softmax(np.log(posteriors(rng, true, 10, separation=1.5)) / 15, axis=1),
    }[kind]
    assert np.array_equal(cleaned(probabilities, true)[0], true)


@pytest.mark.filterwarnings("error")
@for_all(
    rows=st.sampled_from([0, 1, 7, 150, 600]),
    classes=st.sampled_from([1, 2, 3, 5, 12]),
    noise=st.floats(0, 1),
    one_hot=st.booleans(),
    dtype=st.sampled_from([np.uint8, np.int16, np.int64]),
    seed=st.integers(0, 99),
)
def test_any_input_gives_valid_labels_and_empties_no_class(rows, classes, noise, one_hot, dtype, seed):
    rng = np.random.default_rng(seed)
    true = rng.choice(classes, size=rows, p=rng.dirichlet(np.ones(classes)))
    given = np.where(rng.random(rows) < noise**2, rng.integers(classes, size=rows), true).astype(dtype)
    probabilities = posteriors(rng, true, classes)
    if one_hot:
        probabilities = np.eye(classes)[probabilities.argmax(axis=1)]
    labels, confidence = cleaned(probabilities, given)
    assert (labels.dtype, confidence.dtype) == (np.int32, np.float32)
    assert ((labels >= DROP) & (labels < classes) & (confidence >= 0) & (confidence <= 1)).all()
    assert set(labels[labels == given]) == set(given)
    assert np.array_equal(labels, cleaned(probabilities, given)[0])


def test_benchmark_cleans_its_predictions():
    figures = cleaning(rows=12_000, classes=100)
    assert figures["wrong_after"] < figures["wrong_before"] / 10


def test_luck_in_a_small_set_is_not_taken_for_images_of_no_class():
    dropped = wrong = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        true = rng.integers(3, size=300)
        given = mislabel(rng, true, 0.7 * np.eye(3) + 0.1)
        probabilities = softmax(3 * np.eye(3)[true] + 0.3 * rng.standard_normal((300, 3)), axis=1)
        dropped += (cleaned(probabilities, given)[0] == DROP).sum()
        wrong += (given != true).sum()
    assert dropped < 0.03 * wrong
