import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.web.scores import check_submission, score_classes, top_classes, write_submission
from renderers.errors import InputError


@given(st.sampled_from([0, 1, 1500]), st.integers(1, 9), st.integers(1, 6))
def test_top_classes_are_a_stable_sort(rows, classes, k):
    probabilities = (np.random.default_rng(k).integers(4, size=(rows, classes)) / 4).astype(np.float16)
    assert np.array_equal(top_classes(probabilities, k), np.argsort(-probabilities, kind="stable")[:, :k])


def test_scores_over_rows_and_over_classes():
    top = np.array([[0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 0, 5], [1, 2, 3, 4, 5, 0], [5, 0, 1, 2, 3, 4]])
    scores = score_classes("abcdef", np.array([0, 0, 0, 5]), top)
    assert json.loads(json.dumps(scores)) == {
        "top1": 0.5,
        "top5": 0.75,
        "class_mean": pytest.approx({"top1": 2 / 3, "top5": 5 / 6}),
        "count": 4,
        "per_class": {"a": {"count": 3, "top1": 1 / 3, "top5": 2 / 3}, "f": {"count": 1, "top1": 1, "top5": 1}},
    }


def test_fewer_than_five_classes():
    scores = score_classes("ab", np.array([0, 1]), top_classes(np.array([[0.9, 0.1], [0.6, 0.4]])))
    assert (scores["top1"], scores["top5"]) == (0.5, 1)


@pytest.mark.parametrize(("labels", "message"), [([], "no images"), ([-1], "Label -1"), ([2], "Label 2")])
def test_labels_that_cannot_be_scored(labels, message):
    with pytest.raises(InputError, match=message):
        score_classes("ab", np.array(labels, int), np.zeros((len(labels), 2), int))


def test_a_real_submission_is_reproduced(data, tmp_path):
    sample = data / "web/webvision/sample_val_predictions.txt"
    rows = [line.split() for line in sample.read_text().splitlines()]
    path = tmp_path / "new" / "predictions.txt"
    write_submission(path, (f"val_images_256/{row[0]}" for row in rows), np.array([row[1:] for row in rows], int))
    assert path.read_bytes() == sample.read_bytes()


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a/x.jpg", "b/x.jpg"], "a/x.jpg and b/x.jpg"), (["x y.jpg"], "whitespace"), (["x.jpg\n"], "whitespace")],
)
def test_names_that_the_scorer_would_misread_are_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        check_submission(tmp_path / "out.txt", names)
    with pytest.raises(InputError, match=message):
        write_submission(tmp_path / "out.txt", names, np.zeros((len(names), 5), int))
    assert not any(tmp_path.iterdir())


def test_an_existing_file_is_kept(tmp_path):
    path = tmp_path / "out.txt"
    write_submission(path, ["my photos/é.jpg"], np.array([[1, 0]]))
    with pytest.raises(InputError, match="already exists"):
        write_submission(path, ["x.jpg"], np.array([[0, 1]]))
    with pytest.raises(InputError, match="not a folder"):
        check_submission(path / "inside.txt", ["x.jpg"])
    assert path.read_text(encoding="utf-8") == "é.jpg 1 0\n"
