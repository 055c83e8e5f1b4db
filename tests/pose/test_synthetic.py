import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from raypipe import InputError, SyntheticViews
from raypipe.pose.generator import RealMix, ViewGenerator
from raypipe.pose.photos import Photos
from raypipe.pose.scene import Scene
from raypipe.pose.settings import SceneSettings
from raypipe.randomness import Stream


def views(**options):
    return SyntheticViews(size=32, shapes_per_class=2, **options)


def test_the_stream_depends_on_the_seed_and_not_on_the_batches():
    whole, parts = views().sample(10), views()
    assert (whole.images.shape, whole.images.dtype) == ((10, 32, 32, 3), torch.uint8)
    for field, *pieces in zip(whole, parts.sample(3), parts.sample(0), parts.sample(7), strict=True):
        assert torch.equal(field, torch.cat(pieces))
    assert not torch.equal(whole.angles, views(seed=1).sample(10).angles)


def test_data_loader_workers_share_one_stream():
    loader = DataLoader(views(), batch_size=32, num_workers=2)
    loaded = torch.cat([batch.images for batch in itertools.islice(loader, 4)])
    assert torch.equal(loaded, views().sample(128).images)


def test_it_needs_no_ray():
    code = "import sys, raypipe; raypipe.SyntheticViews(size=8).sample(1); sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_unknown_keyword_is_refused():
    with pytest.raises(InputError, match="colour is not a setting"):
        views(colour="red")


def test_a_batch_past_the_limit_is_refused_before_it_is_planned():
    with pytest.raises(InputError, match="limit for a batch"):
        views().sample(10**12)


def test_views_arrive_on_the_gpu(gpu):
    on_gpu, on_cpu = views(device="cuda").sample(8), views().sample(8)
    assert {field.device for field in on_gpu} == {gpu}
    assert (on_gpu.images.cpu().float() - on_cpu.images).abs().mean() < 0.2


def test_real_photos_take_their_share_of_training_and_each_is_seen_once_a_pass(tmp_path):
    files = tuple(tmp_path / f"{index}.png" for index in range(5))
    for index, file in enumerate(files):
        Image.new("RGB", (40, 30), (index, 7, 7)).save(file)
    angles = np.arange(5.0)[:, None] * (1, 0, 0)
    photos = Photos(files, ("sofa",) * 5, np.full((5, 4), np.nan), angles)
    scene = Scene.open(SceneSettings(shapes_per_class=2))
    generator, buckets = ViewGenerator(scene, 16, RealMix(photos, 0.25), None), np.zeros(40, int)

    batch = generator.draw(Stream.TRAINING, 0, buckets)
    real = batch["classes"] == scene.meshes.classes.index("sofa")
    shown = batch["images"][real, 8, 8, 0]
    assert np.flatnonzero(real).tolist() == list(range(3, 40, 4))
    assert (shown == batch["angles_deg"][real, 0]).all()
    assert sorted(shown[:5]) == sorted(shown[5:]) == [0, 1, 2, 3, 4]
    assert (generator.draw(Stream.TRAINING, 13, buckets[13:])["images"] == batch["images"][13:]).all()
    assert (generator.draw(Stream.PROBE, 0, buckets)["classes"] == 0).all()
