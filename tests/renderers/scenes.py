"""Small meshes whose pictures can be worked out by hand."""

import numpy as np
from scipy.spatial import ConvexHull

from renderers.meshes.packing import pack
from renderers.meshes.surface import Surface
from renderers.views import plain_views

MARKERS = {(1, 0, 0): (0.0, -0.4, 0.0), (0, 1, 0): (0.4, 0.0, 0.0), (0, 0, 1): (0.0, 0.0, 0.4)}
QUAD = np.array([[0, 1, 2], [0, 2, 3]])
UV = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
WALL = np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]], float)  # its front faces -Y
FLOOR = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], float)
QUADRANTS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.uint8)


def solid(points, **look):
    return Surface(points, ConvexHull(points).simplices, **look)


def cube(centre=(0, 0, 0), half=1.0, **look):
    return solid(np.array(list(np.ndindex(2, 2, 2))) * 2 * half - half + np.array(centre), **look)


def marked():
    """Red in front, green on the object's left, blue on top, and a grey cube that centres the box."""
    markers = [cube(centre, 0.04, colour=colour) for colour, centre in MARKERS.items()]
    return pack([*markers, cube((-0.4, 0.4, -0.4), 0.04, colour=(0.5, 0.5, 0.5))])


def textured(corners, texture=None):
    texture = QUADRANTS.repeat(32, 0).repeat(32, 1) if texture is None else texture
    return pack([Surface(corners, QUAD, texture=texture, uv=UV)])


def view(azimuth=0, elevation=0, tilt=0, **fields):
    views = plain_views(1)
    views["angles_deg"] = azimuth, elevation, tilt
    for name, value in fields.items():
        views[name] = value
    return views
