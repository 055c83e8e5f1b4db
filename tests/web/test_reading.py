import numpy as np

from raypipe.web.judging import judge
from raypipe.web.lists import read_list
from raypipe.web.predictor import Predictor
from raypipe.web.procedure import Executor
from raypipe.web.survey import VAL
from tests.web.colours import write_colours


def test_both_rows_of_a_path_listed_twice_are_dropped_when_it_breaks(colour_run, tmp_path):
    write_colours(tmp_path, 10, noise=0)
    files = sorted(tmp_path.glob("*/*.png"))
    lines = [f"{file},{file.parent.name}" for file in [*files, files[0]]]
    (tmp_path / "list.csv").write_text("\n".join(["image,label", *lines]))
    trained = Predictor(colour_run[0].path)
    images = read_list(str(tmp_path / "list.csv"), "train", classes=trained.classes)
    files[0].write_text("gone")
    parts = np.full(len(images), VAL, np.int8)
    labels, confidence = judge(colour_run[0], 0, trained.settings, images, images.labels, parts, Executor().pool)
    assert np.flatnonzero(np.isnan(confidence)).tolist() == [0, 30]
    assert labels[[0, 30]].tolist() == [-1, -1]
