import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from raypipe import InputError, load
from raypipe.runs.folder import RunFolder


def forms_of(photos):
    pictures = [Image.open(photo).convert("RGB") for photo in photos]
    return [str(photo) for photo in photos], pictures, [np.asarray(picture) for picture in pictures]


@pytest.mark.parametrize("crops", [1, 10, 144])
def test_a_web_model_answers_as_the_command_does(raypipe, colour_run, photos, crops):
    run = colour_run[0].path
    model, printed = load(run), raypipe("web", "predict", run, *photos, "--crops", crops).out.splitlines()[1:]
    for form in forms_of(photos):
        answers = model.predict(form, crops=crops)
        assert [f"{x.class_name}\t{x.probability:.3f}" for x in answers] == [x.partition("\t")[2] for x in printed]
    assert answers[0].probabilities[model.classes.index(answers[0].class_name)] == answers[0].probability


def test_a_pose_model_answers_as_the_command_does(raypipe, pose_run, photos):
    model = load(str(pose_run))
    printed = raypipe("pose", "predict", pose_run, *photos, "--class", "clé", "--box", "2,3,18,15").out.splitlines()[1:]
    for form in forms_of(photos):
        views = model.predict(form, "clé", box=(2, 3, 18, 15))
        assert ["{:.0f}\t{:.0f}\t{:.0f}\t{:.2f}".format(*x) for x in views] == [x.partition("\t")[2] for x in printed]


def test_one_picture_gives_one_answer_and_a_stack_gives_a_list(colour_run, pose_run, tmp_path):
    web, pose, red = load(colour_run[0].path), load(pose_run), np.full((16, 16, 3), (200, 30, 30), np.uint8)
    Image.fromarray(red).save(tmp_path / "[red].png")
    for alone in (red, Image.fromarray(red), tmp_path / "[red].png", str(tmp_path / "[red].png")):
        assert web.predict(alone).class_name == "red"
        assert pose.predict(alone, "car") == pose.predict([red], ["car"])[0]
    assert [x.class_name for x in web.predict(np.stack([red, red[..., ::-1]]))] == ["red", "blue"]
    assert web.predict([]) == pose.predict([], "car") == []


def test_a_bad_picture_is_an_error_and_never_a_gap(colour_run, photos, tmp_path):
    model = load(colour_run[0].path)
    (tmp_path / "text.jpg").write_text("no picture")
    for bad, message in [
        (tmp_path / "gone.jpg", "gone.jpg"),
        (tmp_path / "text.jpg", "text.jpg"),
        (np.ones((9, 9, 3)), "uint8"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict([photos[0], bad])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "not a run"),
        ({"task": "sweep", "of": "pose"}, "is a study"),
        ({"task": "digits"}, "is a digits run"),
        ({"task": "web"}, "no model yet"),
    ],
)
def test_a_folder_without_a_model_is_refused(raypipe, tmp_path, config, message):
    if config:
        RunFolder(tmp_path).store(config)
    with pytest.raises(InputError, match=message):
        load(tmp_path)
    done = raypipe("export", tmp_path)
    assert done.code == 2 and message in done.err and not (tmp_path / "export").exists()


def test_an_unfinished_run_gives_its_model_so_far_and_says_so(pose_run, tmp_path, caplog):
    run = shutil.copytree(pose_run, tmp_path / "run", ignore=shutil.ignore_patterns("results.json"))
    assert load(run).classes == ("car", "clé", "table") and "has not finished" in caplog.text


def test_importing_needs_no_torch_and_predicting_no_ray(colour_run, pose_run, photos):
    program = (
        "import sys, raypipe, raypipe.cli; assert 'torch' not in sys.modules; web, pose, photo = sys.argv[1:];"
        "raypipe.load(web).predict(photo); raypipe.load(pose).predict(photo, 'car'); assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, colour_run[0].path, pose_run, photos[0]], check=True)
