"""Layers and labels against the mesh files themselves."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from raypipe.datasets import redraw
from raypipe.datasets.arranging import arrange
from raypipe.datasets.inputs import DatasetInputs, dataset_settings
from raypipe.datasets.preview import SIDE, write_previews
from raypipe.pose.photos import read_photos
from raypipe.pose.scene import Scene
from renderers.backgrounds import Backgrounds
from renderers.camera import rotation
from renderers.errors import InputError
from renderers.staging import TO_OPENCV, Pinhole, Placed, Stage
from tests.datasets.parts import CROPS, FRAMES, camera_of, distances, lift, numbers, ray_depths, render
from tests.renderers import scenes

LAYERS = ["mask", "instances", "depth", "normals", "coordinates"]
EDGES = ("xmin", "ymin", "xmax", "ymax")
STRETCHED = {"size": 56, "views": {"stretch": 0.4, "crop": "square"}}
CLOSE = {"size": 56, "views": {"distance": [0.2, 0.5]}}


def layers_of(out, row):
    stem = f"{int(row['sample']):07d}"
    pictures = [np.asarray(Image.open(out / name / f"{stem}.png")) for name in LAYERS[:2]]
    return *pictures, *(np.load(out / name / f"{stem}.npy") for name in LAYERS[2:])


@pytest.mark.parametrize("kind", [CROPS, STRETCHED, CLOSE, FRAMES], ids=["crops", "stretched", "close", "frames"])
def test_depth_lifted_through_the_exported_camera_lands_on_the_mesh(parts, tmp_path, kind):
    rows = render(parts, tmp_path, kind, layers=LAYERS)
    assert len(read_photos(tmp_path, "test")) == len(rows) >= 6 and len({row["mesh"] for row in rows}) == 2
    for row in rows:
        mask, instances, depth, normals, coordinates = layers_of(tmp_path, row)
        mesh, (k, r, t), own = trimesh.load(row["mesh"]), camera_of(row), instances == int(row["instance"])
        scale, seen = numbers(row, "scale_x", "scale_y", "scale_z"), lift(depth, own, k)
        points = (seen - t) @ r / scale
        gaps = distances(points, mesh)
        assert gaps.min(axis=1).max() < 1e-4 * mesh.scale
        assert np.abs(coordinates[own] - points).max() < 1e-4 * mesh.scale
        assert r @ r.T == pytest.approx(np.eye(3)) and np.linalg.det(r) > 0

        expected = trimesh.unitize(mesh.face_normals[gaps.argmin(axis=1)] / scale) @ r.T
        expected *= -np.sign((expected * seen).sum(axis=1, keepdims=True))
        assert np.mean(np.linalg.norm(normals[own] - expected, axis=1) < 0.01) > 0.98
        assert np.array_equal(mask, (instances > 0) * 255) and not coordinates[mask == 0].any()
        assert "frame" in kind or np.array_equal(depth > 0, own)
        assert numbers(row, *EDGES).tolist() == list(Image.fromarray(own).getbbox())
        box = numbers(row, *(f"mesh_{edge}" for edge in ("xmin", "ymin", "zmin", "xmax", "ymax", "zmax")))
        assert box == pytest.approx(mesh.bounds.ravel(), abs=1e-3)


@pytest.mark.parametrize(("kind", "layers"), [(CROPS, LAYERS), (CROPS, ["instances"]), (FRAMES, LAYERS)])
def test_the_visible_share_counts_occlusion_and_the_edge(parts, tmp_path, kind, layers):
    cut = hidden = 0
    for row in render(parts, tmp_path, kind, layers=layers, count=10):
        stem, mesh = f"{int(row['sample']):07d}", trimesh.load(row["mesh"])
        own = np.asarray(Image.open(tmp_path / "instances" / f"{stem}.png")) == int(row["instance"])
        height, width = own.shape
        alone = ray_depths(mesh, *camera_of(row), range(-width, 2 * width), range(-height, 2 * height))
        whole, inside, exact = np.isfinite(alone), alone[height:-height, width:-width], "depth" in layers
        shown = own if exact else np.isfinite(inside)  # a lone crop's mask is not taken at the pixels' centres
        assert float(row["visible"]) == pytest.approx(shown.sum() / whole.sum(), abs=0.01)
        full_box = np.subtract(Image.fromarray(whole).getbbox(), (width, height) * 2)
        assert numbers(row, *(f"full_{edge}" for edge in EDGES)) == pytest.approx(full_box, abs=1 if exact else 3)
        cut += whole.sum() > np.isfinite(inside).sum()
        if exact:
            depth, covered = np.load(tmp_path / "depth" / f"{stem}.npy"), np.isfinite(inside) & ~own
            assert np.sum((depth[covered] == 0) | (depth[covered] > inside[covered])) <= 1
            hidden += covered.sum() > 5
    assert cut and (hidden or "frame" not in kind)


def test_a_staged_object_looks_as_it_does_in_a_crop(parts, tmp_path):
    render(parts, tmp_path, size=56, count=1)
    stage, backgrounds = Stage(Backgrounds(), 56, 4), Backgrounds()
    for number in range(4):
        sample = redraw(tmp_path, number)
        placed = sample.objects[0].placed
        staged = stage.paint(sample.camera, [placed], backgrounds.window(placed.view, 56, 56))
        black, white = (stage.paint(sample.camera, [placed], np.full_like(staged, level)) for level in (0, 255))
        coverage = 1 - (white.astype(int) - black).mean(axis=2) / 255
        assert np.mean(np.abs(staged.astype(int) - sample.image)[coverage == 1] > 2) < 0.01
        assert np.mean((coverage > 0.45) != sample.instances) < 0.002
        assert np.abs(coverage * 4 - np.rint(coverage * 4)).max() < 0.03 and (coverage.round(1) == 0.5).any()


def test_the_nearer_object_is_painted_last():
    camera, (view,) = Pinhole(30, 20, np.full(2, 60.0), np.array([15.0, 10])), scenes.view()
    near, far = (
        Placed(
            scenes.pack([scenes.cube(colour=colour)]), view, TO_OPENCV * rotation(0, 0, 0), np.array([0, 0, z]), size
        )
        for colour, z, size in (((1, 0, 0), 8.0, 1), ((0, 0, 1), 20.0, 20))
    )
    for objects in ([near, far], [far, near]):
        image = Stage(Backgrounds(), 30, 4).paint(camera, objects, np.zeros((20, 30, 3), np.uint8))
        assert (image[10, 15].tolist(), image[19, 29].tolist()) == ([255, 0, 0], [0, 0, 255])


@settings(max_examples=15)
@given(st.integers(0, 10**9), st.integers(1, 12), st.integers(0, 8), st.sampled_from([None, [300, 300]]))
def test_objects_do_not_overlap_and_have_their_angles_along_their_ray(parts, number, objects, distractors, distance):
    frame = {"objects": objects, "distractors": distractors, "distance": distance}
    inputs = DatasetInputs.open(dataset_settings({"meshes": [parts], "frame": frame}))
    placed = arrange(inputs, inputs.scene.planner(), inputs.settings.frame, number)
    assert len(placed) == objects + distractors
    assert distance is None or np.linalg.norm(placed[0].position) == pytest.approx(300)
    for index, each in enumerate(placed):
        assert all(np.linalg.norm(each.position - o.position) > each.radius + o.radius - 1e-6 for o in placed[:index])
        towards_camera = -trimesh.unitize(each.position) @ each.rotation
        assert towards_camera == pytest.approx(rotation(*each.view["angles_deg"])[2])


def test_the_preview_shows_front_left_and_top_and_replaces_only_itself(tmp_path):
    spots = {(0, 0, 1): (255, 0, 0), (1, 0, 0): (0, 255, 0), (0, 1, 0): (0, 0, 255)}  # front, left and up in glTF
    cube = trimesh.creation.box()
    cube.visual.face_colors = [spots.get(tuple(normal), (90, 90, 90)) for normal in cube.face_normals.round()]
    cube.export(tmp_path / "cube.ply")

    def preview(**axes):
        scene = Scene.open(dataset_settings({"meshes": [tmp_path / "cube.ply"]} | axes))
        (file,) = write_previews(scene, tmp_path)
        return np.asarray(Image.open(file))[160, 12 + SIDE // 2 :: SIDE][:3].argmax(axis=1).tolist()

    assert preview() == [0, 1, 2]
    assert preview(up="+z", front="+x") == [1, 2, 0]
    Image.open(tmp_path / "preview.png").rotate(90).save(tmp_path / "preview.png")
    with pytest.raises(InputError, match="never overwritten"):
        preview()
