import numpy as np
import pytest
import trimesh
from PIL import Image

from raypipe.pose.aim import Aim
from raypipe.pose.bin_priors import log_density
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.scene import Scene
from raypipe.pose.settings import WHOLE_SPHERE, PoseSettings
from raypipe.pose.unseen import FIRST_VARIANT, draw_unseen
from raypipe.settings import build
from renderers.errors import InputError


def open_pin(folder, view, *overlays, roles=("target",), up="+z"):
    trimesh.creation.cylinder(5, 30).export(folder / "pin.stl")
    (folder / "meshes.yaml").write_text(f"{{up: {up}, front: +x, symmetry: {{up: round, front: 2}}}}")
    Image.new("RGB", (32, 32)).save(folder / "a.png")
    (folder / "t.csv").write_text("image,class,azimuth,elevation,tilt\n" + f"a.png,pin,{view}\n")
    photos = dict.fromkeys(roles, folder / "t.csv")
    return PoseInputs.open(build(PoseSettings, {"meshes": [folder]}, photos, *overlays))


def test_the_prior_lies_where_flipped_labels_do(tmp_path):
    inputs = open_pin(tmp_path, "30,50,0", WHOLE_SPHERE)
    density = log_density(inputs.settings.buckets, Aim(inputs, None).prior, inputs.symmetries, True)[0, 1]
    assert density[-50] == pytest.approx(density[50]) and density[50] > density[0]
    upright, over = (Aim(open_pin(tmp_path, view), None).prior for view in ("30,20,0", "330,-20,180"))
    assert np.allclose(upright, over)


@pytest.mark.parametrize(("view", "warned"), [("0,-60,0", True), ("0,0,60", True), ("0,-60,175", False)])
def test_views_that_are_not_drawn_get_a_warning(tmp_path, caplog, view, warned):
    open_pin(tmp_path, view, WHOLE_SPHERE)
    assert "--whole-sphere" not in caplog.text
    open_pin(tmp_path, view)
    assert ("--whole-sphere" in caplog.text) == warned


def test_shared_photos_and_a_wrong_axis_are_noticed(tmp_path, caplog):
    assert not open_pin(tmp_path, "0,0,0").memorised and "declared symmetry" not in caplog.text
    assert open_pin(tmp_path, "0,0,0", roles=("target", "real", "val"), up="+y").memorised == {tmp_path / "a.png"}
    assert "--target and --val share 1" in caplog.text and "declared symmetry" in caplog.text


def test_unseen_shapes_lie_beyond_any_that_are_trained_on():
    with pytest.raises(InputError):
        build(PoseSettings, {"shapes_per_class": min(FIRST_VARIANT.values()) + 1})
    scene = Scene.open(PoseSettings(shapes_per_class=1))
    whole, part = (draw_unseen(scene, 16, "val", rows)["images"] for rows in (range(4), range(2, 4)))
    assert np.array_equal(whole[2:], part)
