"""The CPU rasteriser against pyrender, the CUDA simulator and a GPU."""

import os
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from raypipe.pose.buckets import BucketGrid
from raypipe.pose.planner import Randomisation, ViewPlanner
from raypipe.randomness import Stream
from renderers.backends import open_renderer
from renderers.backgrounds import Backgrounds
from renderers.meshes.library import MeshLibrary
from tests.conftest import CHECKOUT


def one_view_each(meshes, backgrounds, **randomisation):
    planner = ViewPlanner(
        BucketGrid(),
        Randomisation(**randomisation),
        class_of=np.arange(len(meshes)),
        plain=np.array([meshes[index].plain for index in range(len(meshes))]),
        backgrounds=len(backgrounds),
        seed=0,
    )
    within = np.random.default_rng(0).integers(198, size=len(meshes))
    return planner.plan(Stream.TEST, 0, 198 * np.arange(len(meshes)) + within)


def render(backend, meshes, backgrounds, views, **options):
    with closing(open_renderer(backend, meshes, backgrounds, **options)) as renderer:
        return renderer.render(views).on_host()


def compare(one, other):
    """Per view: silhouette IoU, and the mean colour difference on the object."""
    a, b = one.coverage > 127, other.coverage > 127
    difference = np.abs(one.images.astype(int) - other.images).mean(axis=3)
    return (a & b).sum(axis=(1, 2)) / (a | b).sum(axis=(1, 2)), (difference * a).sum(axis=(1, 2)) / a.sum(axis=(1, 2))


@pytest.fixture(scope="module")
def photos(data):
    return Backgrounds.open(data / "pose" / "backgrounds")


def test_pyrender_agrees_on_real_meshes_and_would_not_with_a_flipped_tilt(real_meshes, photos, egl):
    views = one_view_each(real_meshes, photos, stretch=0.1)
    views["angles_deg"][:, 2] = 15
    ours = render("raster", real_meshes, photos, views, size=160)
    theirs = render("pyrender", real_meshes, photos, views, size=160)
    iou, colour = compare(ours, theirs)
    assert iou.min() >= 0.98
    assert colour.mean() < 4 and colour.max() < 15

    views["angles_deg"][:, 2] = -15
    assert np.median(compare(render("raster", real_meshes, photos, views, size=160), theirs)[0]) < 0.7
    views["angles_deg"] *= (-1, 1, 1)  # now the mirror image
    assert np.median(compare(render("raster", real_meshes, photos, views, size=160), theirs)[0]) < 0.7


def test_pyrender_agrees_on_every_odd_mesh(data, photos, egl):
    files = [f for f in (data / "pose" / "odd_meshes").rglob("*") if f.suffix.lower() not in (".jpg", ".mtl")]
    meshes = MeshLibrary.open(sorted(file for file in files if file.is_file()))
    assert (len(meshes), meshes.skipped) == (24, ())
    views = one_view_each(meshes, photos)
    views["angles_deg"] = (35, 25, 5)
    ours = render("raster", meshes, photos, views, size=128)
    iou, colour = compare(ours, render("pyrender", meshes, photos, views, size=128))
    assert iou.min() >= 0.98 and ours.coverage.mean(axis=(1, 2)).min() > 20
    assert colour.mean() < 5 and colour.max() < 20


def assert_same_but_for_rounding(one, other):
    assert (one.coverage != other.coverage).mean() < 1e-3
    assert (np.abs(one.images.astype(int) - other.images) > 2).mean() < 3e-3


@pytest.mark.parametrize("samples", [1, 2, 4])
def test_a_gpu_agrees_on_real_meshes(real_meshes, photos, gpu, samples):
    views = one_view_each(real_meshes, photos, stretch=0.1, distance=(0.3, 5))
    options = {"size": 299, "samples": samples}
    assert_same_but_for_rounding(*(render("raster", real_meshes, photos, views, gpu=g, **options) for g in (None, 0)))


def simulate():
    """Runs in a process of its own, because the simulator is chosen as Numba is imported."""
    from renderers.meshes.packing import pack
    from renderers.raster import cuda, resident
    from tests.renderers import scenes

    meshes = [scenes.textured(scenes.FLOOR), scenes.marked(), pack([scenes.cube()])]
    views = one_view_each(meshes, Backgrounds(), patterns=1)
    views["angles_deg"][0], views["distance"][0] = (20, 25, 10), 0.25  # through the near plane
    cuda.BLOCK, cuda.BLOCKS, cuda.LARGE_BLOCKS, cuda.SHARED_THREADS = 8, 2, 2, 8
    cuda.LARGE, cuda.QUEUE_ROWS = 16, 3  # triangles that are small, that are queued, and that find the queue full
    cuda.LAUNCH_KEYS, resident.RESIDENT_SHARE = 1700, 0  # several launches, and meshes that must make room
    for samples in (4, 1):
        frames = [render("raster", meshes, Backgrounds(), views, size=13, samples=samples, gpu=g) for g in (None, 0)]
        assert all(0 < coverage.mean() < 255 for coverage in frames[1].coverage)
        assert_same_but_for_rounding(*frames)


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=CHECKOUT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_cuda_simulator_agrees():
    run_python("from tests.renderers.test_agreement import simulate; simulate()", NUMBA_ENABLE_CUDASIM="1")


def test_a_second_process_finds_the_kernels_cached():
    code = """
from raypipe.pose.scene import Scene, SceneSettings
from renderers import framing
from renderers.raster import cpu
from renderers.views import plain_views
Scene.open(SceneSettings(shapes_per_class=1)).renderer(8).render(plain_views(1))
print([(sum(k.stats.cache_hits.values()), sum(k.stats.cache_misses.values())) for k in (cpu._draw, framing._bound)])
"""
    run_python(code)
    assert run_python(code).strip() == "[(1, 0), (1, 0)]"


def test_the_cuda_kernels_compile_without_double_precision(monkeypatch):
    """The simulator checks no types; NVIDIA's compiler does, and needs no GPU."""
    pytest.importorskip("numba_cuda", reason="needs the cuda extra")
    from numba import from_dtype, types

    from renderers.raster import cuda
    from renderers.raster.shots import SHOT

    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    shots, words, floats = from_dtype(SHOT)[::1], types.int32[::1], types.float32[::1]
    keys, sample_x, queued = types.int64[:, ::1], types.UniTuple(types.float32, 4), types.int64[::1]
    covering = shots, words, floats, keys, types.int32[:, ::1], queued, sample_x, types.int64
    colouring = shots, words, floats, words, keys, queued, sample_x, types.uint8[:, :, :, ::1], types.uint8[:, :, ::1]
    for kernel, signature in ((cuda._cover, covering), (cuda._cover_large, covering), (cuda._colour, colouring)):
        ptx, _ = cuda.cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0), fastmath=True)
        assert ".f32" in ptx and ".f64" not in ptx
