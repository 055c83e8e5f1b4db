"""The largest meshes and pictures that are read. docs/limits.md states them."""

from renderers.errors import InputError

MAX_FILE_BYTES = 2_000_000_000  # of a mesh, and of each file that it names
MAX_TRIANGLES = 10_000_000
MAX_VERTICES = 3 * MAX_TRIANGLES
MAX_CONCAVE_CORNERS = 5_000  # the time to cut such a polygon grows at least with the square
MAX_PIXELS = 175_000_000  # just under Pillow's own limit, which is the whole process's
MAX_TEXELS = 64 * 2048**2  # of one mesh, once its textures have been resized


def check_mesh(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"it has {count:,} {what}, and the limit is {limit:,}; simplify it")


def check_triangles(triangles: int, vertices: int = 0) -> None:
    """Readers call this with what a file declares, before they parse it."""
    check_mesh(triangles, MAX_TRIANGLES, "triangles or more")
    check_mesh(vertices, MAX_VERTICES, "vertices")
