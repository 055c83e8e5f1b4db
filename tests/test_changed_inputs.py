"""A run notices inputs that changed under it, and not those that were only copied."""

import shutil

import pytest
from PIL import Image

from raypipe.datasets.inputs import DatasetInputs, dataset_settings
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.changes import changed_inputs
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from renderers.errors import InputError
from tests.renderers.test_mesh_changes import EDITS, edit, write_set

PIXEL = EDITS[2][1:]


def digests(folder):
    shared = {"meshes": [folder / "meshes"], "backgrounds": folder / "backgrounds"}
    frame = {"distractors": 1, "distractor_meshes": [folder / "distractors"]}
    pose = PoseInputs.open(build(PoseSettings, shared, {"real": folder / "real/photos.csv"}))
    return pose.digests(), DatasetInputs.open(dataset_settings(shared | {"frame": frame})).digests()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPIPE_CACHE", str(tmp_path / "cache"))
    for name in ("meshes", "distractors", "backgrounds", "real"):
        write_set(tmp_path / "data" / name)
    (tmp_path / "data/real/photos.csv").write_text("image,class,azimuth,elevation,tilt\nt.bmp,a,1,2,3")
    return tmp_path / "data"


def test_each_edit_of_equal_size_is_named_and_a_copy_is_not(folder, tmp_path):
    first = before = digests(folder)
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    for name, in_pose, in_dataset in [("meshes", 1, 1), ("backgrounds", 1, 1), ("real", 1, 0), ("distractors", 0, 1)]:
        edit(folder / name / "t.bmp", *PIXEL)
        after, named = digests(folder), [f"the content of {name}"]
        assert list(map(changed_inputs, before, after)) == [named * in_pose, named * in_dataset]
        before = after
    assert digests(copy) == first


def test_a_run_is_refused_unless_it_was_stored_before_content_was(folder, tmp_path):
    run, (stored, _) = RunFolder(tmp_path / "run"), digests(folder)
    (run.checkpoint_folder / "1").mkdir(parents=True)
    edit(folder / "meshes" / EDITS[0][0], *EDITS[0][1:])
    run.store(POSE.config("tiny", PoseSettings(), ["a"], stored))
    with pytest.raises(InputError, match=r"changed.*the content of meshes"):
        run.check_inputs(digests(folder)[0])
    older = {name: digest for name, digest in stored.items() if "content" not in name}
    run.store(POSE.config("tiny", PoseSettings(), ["a"], older))
    run.check_inputs(digests(folder)[0])


def test_a_web_run_trains_on_no_image_that_changed_after_its_survey(tmp_path, monkeypatch):
    from raypipe.training.checkpoints import read_tensors, write_tensors
    from raypipe.web import procedure
    from tests.web.colours import train_here, write_colours

    data = write_colours(tmp_path / "data", 10, noise=0)
    victim = data / "red/victim.bmp"
    Image.new("RGB", (1, 1), (1, 2, 3)).save(victim)

    def train():
        return train_here(tmp_path / "run", data=data, epochs=1, rounds=1, models=1)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(procedure, "_cleaned", lambda *_: 1 / 0)
        train()
    shutil.copytree(data.rename(tmp_path / "moved"), data, copy_function=shutil.copyfile)
    shutil.copytree(tmp_path / "run", tmp_path / "older")
    edit(victim, *PIXEL)
    with pytest.raises(InputError, match=r"victim\.bmp has changed since the run began"):
        train()

    survey = tmp_path / "older" / procedure.SURVEY
    write_tensors(survey, {name: x.clone() for name, x in read_tensors(survey).items() if "checksums" not in name})
    assert len(train_here(tmp_path / "older", data=data, epochs=1, rounds=1, models=1)[1]["rounds"]) == 2
    victim.write_bytes(b"")
    assert "red/victim.bmp,red,,drop" in (train()[0].path / "round-1/labels.csv").read_text()


def test_an_image_that_changed_before_any_training_is_surveyed_again(tmp_path, monkeypatch):
    from raypipe.web import procedure
    from tests.web.colours import train_here, write_colours

    monkeypatch.setattr("raypipe.web.parts.PART_S", 0)
    data = write_colours(tmp_path / "data", 10, noise=0)
    Image.new("RGB", (1, 1), (1, 2, 3)).save(victim := data / "red/victim.bmp")

    def train():
        return train_here(tmp_path / "run", data=data, epochs=1, rounds=0, models=1)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(procedure, "train_models", lambda *_: 1 / 0)
        train()
    edit(victim, *PIXEL)
    with pytest.raises(InputError, match="has changed"):
        train()
    assert train()[1]["skipped"] == 0
