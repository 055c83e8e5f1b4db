import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

CHECKOUT = Path(__file__).parent.parent
SLOW_FOLDERS = {"cluster", "digits", "faults", "fused", "nodes", "safety", "stored"}


def pytest_configure(config):
    """Keep tests out of the user's cache and runs, and off the network."""
    scratch = tempfile.TemporaryDirectory(prefix="raypipe-tests-")
    config.add_cleanup(scratch.cleanup)
    os.environ["RAYPIPE_CACHE"] = os.environ.setdefault("RAYPIPE_TEST_CACHE", f"{scratch.name}/cache")  # one for all
    os.environ["RAYPIPE_RUNS"] = f"{scratch.name}/runs"
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
    os.environ.pop("RAY_ADDRESS", None)


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no process is left with one while the other has nothing to do."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)
    gc.freeze()  # or every full collection walks all that was imported


@pytest.fixture(scope="session")
def data():
    """The folder of real meshes, photos and labels, which may not be redistributed."""
    folder = Path(os.environ.get("RAYPIPE_TEST_DATA", CHECKOUT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no test data at {folder}; set RAYPIPE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def real_meshes(data):
    from renderers.meshes.library import MeshLibrary

    return MeshLibrary.open([data / "pose" / name for name in ("shapenet_v1", "shapenet_v2", "pascal3d_cad")])


@pytest.fixture(scope="session")
def egl():
    from renderers.backends import open_renderer
    from renderers.backgrounds import Backgrounds
    from renderers.errors import InputError

    try:
        open_renderer("pyrender", [], Backgrounds(), size=8).close()
    except InputError as error:
        (pytest.fail if os.environ.get("RAYPIPE_REQUIRE_EGL") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def gpu():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device("cuda", 0)


@pytest.fixture(scope="session")
def colour_run(tmp_path_factory):
    """A finished web run and its results, on 300 images with a fifth of the labels wrong, and one broken file."""
    from tests.web.colours import train_here, write_colours

    folder = tmp_path_factory.mktemp("colours")
    data = write_colours(folder / "data", 100, noise=0.2)
    (data / "red" / "broken.jpg").write_text("no picture")
    return train_here(folder / "run", data=data)
