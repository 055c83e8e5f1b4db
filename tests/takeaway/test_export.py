import json
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image

from raypipe import load
from raypipe.runs import RunFailed
from raypipe.takeaway import onnx_files
from raypipe.takeaway.export import export
from raypipe.takeaway.graphs import PoseGraph, WebGraph
from raypipe.takeaway.timm_folders import timm_agrees, write_timm
from raypipe.takeaway.trained import open_trained
from raypipe.training.settings import BackboneSettings
from raypipe.web.model import Classifier


@pytest.fixture(scope="module")
def web_export(colour_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("web-export")
    export(colour_run[0].path, out)
    return out


@pytest.fixture(scope="module")
def pose_export(pose_run, tmp_path_factory):
    """As a model over the limit of one file."""
    out = tmp_path_factory.mktemp("pose-export") / "new" / "folder"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_files, "ONE_FILE_BYTES", 1000)
        export(pose_run, out)
    return out


def as_a_caller(folder, photos, **others):
    """With nothing but the model's own metadata."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    told = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert told == json.loads((folder / "model.json").read_text())
    how, images = told["preprocessing"], []
    for picture in map(Image.open, photos):
        if how["region"] == "central square":
            side = min(picture.size)
            left, top = (picture.width - side) // 2, (picture.height - side) // 2
            picture = picture.crop((left, top, left + side, top + side))
        images.append(picture.resize(how["resize"], Image.Resampling[how["filter"].upper()]).crop(how["crop"]))
    return told["classes"], session.run(None, {"images": np.stack(images), **others})


def test_web_onnx_prepared_as_it_says_answers_as_raypipe_does(web_export, colour_run, photos, float32):
    model = load(colour_run[0].path)
    classes, (found,) = as_a_caller(web_export, photos)
    assert tuple(classes) == model.classes
    np.testing.assert_allclose(found, [x.probabilities for x in model.predict(photos)], atol=5e-3)
    assert sorted(file.name for file in web_export.iterdir()) == ["model.json", "model.onnx", "timm-0", "timm-1"]
    assert str(Path(torch.__file__).parent).encode() not in (web_export / "model.onnx").read_bytes()


def test_pose_onnx_holds_the_whole_prediction(pose_export, pose_run, photos, float32):
    classes, (_, angles, confidence) = as_a_caller(pose_export, photos, classes=np.array([0, 1, 2, 0]))
    views = load(pose_run).predict(photos, [*classes, classes[0]])
    np.testing.assert_allclose(np.column_stack([angles, confidence]), views, atol=1e-4)
    assert len({view[:3] for view in views}) > 2
    assert (pose_export / "model.onnx.data").stat().st_size > (pose_export / "model.onnx").stat().st_size


def test_timm_s_own_transforms_give_nearly_the_same_answers(web_export, colour_run, photos, float32):
    model = load(colour_run[0].path)
    mixed = 0
    for index, weights in enumerate(model._predictor.ensemble.weights):
        member = timm.create_model(f"local-dir:{web_export}/timm-{index}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(member))
        assert tuple(member.pretrained_cfg["label_names"]) == model.classes
        mixed += weights * member(torch.stack([transform(Image.open(x)) for x in photos])).softmax(1).detach()
    expected = [x.probabilities for x in model.predict(photos)]
    np.testing.assert_allclose(mixed / mixed.sum(1, keepdim=True), expected, atol=0.1)


@pytest.mark.parametrize("name", ["test_vit.r160_in1k", "test_convnext", "dla46_c"])
def test_timm_loads_other_kinds_of_classifier(name, tmp_path):
    torch.manual_seed(0)
    backbone, folder = BackboneSettings(name=name, size=32, pretrained=False), tmp_path / "model"
    member, images = Classifier(backbone, 3, initialise=False).eval(), torch.randint(256, (2, 32, 32, 3))
    write_timm(member, backbone, "abc", folder)
    assert timm_agrees(member, folder, images)
    member.head.bias.data[0] += 0.1
    assert not timm_agrees(member, folder, images)


def test_the_check_notices_another_ensemble_layer_or_other_angles(web_export, colour_run, pose_export, pose_run):
    web, pose = WebGraph(*open_trained(colour_run[0].path)).eval(), PoseGraph(*open_trained(pose_run)).eval()
    web.ensemble.weights[0, 0] += 0.05
    pose.model.known.turns[0] = 360  # the probabilities stay as they are
    for graph, folder in ((web, web_export), (pose, pose_export)):
        with pytest.raises(RunFailed, match="differ"):
            onnx_files.check_onnx(graph, folder / "model.onnx")


def test_a_failed_check_publishes_nothing(raypipe, pose_run, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_files, "write_onnx", lambda graph, file: file.write_text("no model"))
    done = raypipe("export", pose_run, "--out", tmp_path)
    assert (done.code, done.out) == (1, "") and "cannot run" in done.err and not list(tmp_path.iterdir())


def test_nothing_is_overwritten(raypipe, pose_run, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    for out in (tmp_path, tmp_path / "model.onnx"):
        done = raypipe("export", pose_run, "--out", out)
        assert done.code == 2 and "never overwritten" in done.err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_missing_extra_is_named(raypipe, pose_run, monkeypatch):
    monkeypatch.delitem(sys.modules, onnx_files.__name__)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    done = raypipe("export", pose_run)
    assert done.code == 2 and ".[onnx]" in done.err and not (pose_run / "export").exists()


def test_the_manual_s_examples_run(web_export, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs/using-models.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("exported").symlink_to(web_export)
    Image.new("RGB", (60, 40), (30, 200, 30)).save("photo.jpg")
    for example in re.findall(r"```python\n(.*?)```", manual.partition("## Export")[2], re.DOTALL):
        exec(example, {})
    assert capsys.readouterr().out == "green\ngreen\n"
