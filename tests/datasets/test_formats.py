"""Each format, read back by other people's readers or by its description."""

import json

import numpy as np
import pytest
import trimesh
import webdataset
from PIL import Image
from pycocotools.coco import COCO

from raypipe.datasets import redraw
from raypipe.pose.photos import read_photos
from tests.datasets.parts import CROPS, FRAMES, camera_of, distances, lift, ray_depths, render

either = pytest.mark.parametrize("kind", [CROPS, FRAMES], ids=["crops", "frames"])


@either
@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_pycocotools_reads_coco(parts, tmp_path, kind):
    rows = render(parts, tmp_path, kind, format="coco", layers=["instances"], shard=4)
    coco = COCO(tmp_path / "annotations.json")
    assert coco.getImgIds() == list(range(6)) and len(coco.anns) == len(rows) and 0 not in coco.anns
    for row, annotation in zip(rows, coco.anns.values(), strict=True):
        image = coco.imgs[annotation["image_id"]]
        assert Image.open(tmp_path / "images" / image["file_name"]).size == (image["width"], image["height"])
        own = np.asarray(Image.open(tmp_path / "instances" / f"{image['id']:07d}.png")) == int(row["instance"])
        left, top, right, bottom = Image.fromarray(own).getbbox()
        assert np.array_equal(coco.annToMask(annotation), own) and annotation["area"] == own.sum()
        assert annotation["bbox"] == [left, top, right - left, bottom - top]
        assert coco.cats[annotation["category_id"]]["name"] == row["class"].lstrip("'")


@either
def test_webdataset_reads_the_shards(parts, tmp_path, kind):
    rows = render(parts, tmp_path, kind, format="webdataset", layers=["mask", "depth"], shard=4)
    url = str(tmp_path / "shards" / "{000000..000001}.tar")
    read = list(webdataset.WebDataset(url, shardshuffle=False).decode("rgb8"))
    assert [sample["__key__"] for sample in read] == [f"{number:07d}" for number in range(6)]
    for number, sample in enumerate(read):
        drawn = redraw(tmp_path, number)
        assert np.array_equal(sample["depth.npy"], drawn.layer("depth"))
        assert np.array_equal(sample["mask.png"][..., 0], drawn.layer("mask"))
        assert np.abs(sample["jpg"].astype(int) - drawn.image).mean() < 5
        assert "frame" in kind or ("=angle", "spike")[sample["cls"]] == sample["json"]["objects"][0]["class"]
    objects = [each for sample in read for each in sample["json"]["objects"]]
    assert [each["t"] for each in objects] == [camera_of(row)[2].tolist() for row in rows]


@either
def test_bop_follows_its_description_and_reprojects(parts, tmp_path, kind):
    rows = render(parts, tmp_path, kind, format="bop", shard=4, unit_mm=10)
    assert len(read_photos(tmp_path, "test")) == len(rows)
    camera = json.loads((tmp_path / "camera.json").read_text())
    assert camera.keys() == {"cx", "cy", "fx", "fy", "width", "height", "depth_scale"}
    infos, models = json.loads((tmp_path / "models" / "models_info.json").read_text()), {}
    for number, info in infos.items():
        file = tmp_path / "models" / f"obj_{int(number):06d}.ply"
        assert "format ascii" in file.read_text() and "property float nx" in file.read_text()
        model = models[int(number)] = trimesh.load(file)
        assert [info[f"size_{axis}"] for axis in "xyz"] == pytest.approx(model.extents)
        assert [info[f"min_{axis}"] for axis in "xyz"] == pytest.approx(-model.extents / 2)
        assert info["diameter"] == pytest.approx(np.linalg.norm(model.vertices[:, None] - model.vertices, axis=2).max())
        own = (
            np.column_stack([model.vertices, np.ones(len(model.vertices))])
            @ np.reshape(info["model_to_mesh"], (3, 4)).T
        )
        assert distances(own, trimesh.load(info["mesh"])).min(axis=1).max() < 1e-3
    assert infos["2"]["size_z"] == pytest.approx(700) and "symmetries_discrete" not in infos["1"]
    assert len(infos["2"]["symmetries_discrete"]) == 4
    for move in infos["2"]["symmetries_discrete"]:
        moved = trimesh.transform_points(models[2].vertices, np.reshape(move, (4, 4)))
        assert distances(moved, models[2]).min(axis=1).max() < 0.01

    checked = 0
    for scene, count in ((tmp_path / "train" / "000000", 4), (tmp_path / "train" / "000001", 2)):
        cameras, poses, details = (
            json.loads((scene / f"scene_{n}.json").read_text()) for n in ("camera", "gt", "gt_info")
        )
        assert list(cameras) == list(poses) == list(details) == [str(number) for number in range(count)]
        for number, (seen_by, objects, described) in enumerate(
            zip(*map(dict.values, (cameras, poses, details)), strict=True)
        ):
            assert Image.open(scene / "rgb" / f"{number:06d}.png").size == (camera["width"], camera["height"])
            levels, k = (
                np.asarray(Image.open(scene / "depth" / f"{number:06d}.png")),
                np.reshape(seen_by["cam_K"], (3, 3)),
            )
            assert levels.dtype == np.uint16
            assert "frame" not in kind or k.ravel() == pytest.approx([110, 0, 41.2, 0, 90, 35.7, 0, 0, 1])
            for index, (pose, detail) in enumerate(zip(objects, described, strict=True)):
                model, r, t = models[pose["obj_id"]], np.reshape(pose["cam_R_m2c"], (3, 3)), pose["cam_t_m2c"]
                whole, visible = (
                    Image.open(scene / n / f"{number:06d}_{index:06d}.png") for n in ("mask", "mask_visib")
                )
                projected = np.isfinite(ray_depths(model, k, r, t, range(camera["width"]), range(camera["height"])))
                assert np.sum(projected * 255 != whole) <= 1 and detail["px_count_valid"] == np.count_nonzero(whole)
                points = (lift(levels * seen_by["depth_scale"], np.asarray(visible), k) - t) @ r
                assert distances(points, model).min(axis=1).max() < 1e-3 * model.scale
                assert detail["px_count_visib"] == len(points)
                assert detail["visib_fract"] == len(points) / detail["px_count_all"]
                x, y, width, height = detail["bbox_visib"]
                assert (x, y, x + width, y + height) == visible.getbbox() and detail["bbox_obj"][2] >= width
                checked += 1
    assert checked == len(rows)
