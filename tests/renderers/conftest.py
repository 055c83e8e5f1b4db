from contextlib import closing

import pytest

from renderers.backends import open_renderer
from renderers.backgrounds import Backgrounds


@pytest.fixture(scope="session")
def scenery():
    return Backgrounds()


@pytest.fixture(scope="module", params=["raster", "pyrender", "cuda"])
def draw(request, scenery):
    """Every backend passes the same suite. Returns the first view's image and mask."""
    backend = request.param
    if backend != "raster":
        request.getfixturevalue("egl" if backend == "pyrender" else "gpu")

    def draw(mesh, views, size=96, backgrounds=scenery):
        options = {"size": size, "gpu": 0 if backend == "cuda" else None}
        with closing(open_renderer(backend.replace("cuda", "raster"), [mesh], backgrounds, **options)) as renderer:
            frames = renderer.render(views).on_host()
        return frames.images[0].astype(int), frames.coverage[0]

    return draw
