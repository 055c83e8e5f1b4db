"""What a mesh file or a built-in shape yields, before packing."""

from dataclasses import dataclass

import numpy as np

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Surface:
    """Triangles that share one material, in the object frame at any scale and position.

    Colours are sRGB. `colour`, `texture` and `vertex_colours` multiply; a surface with none of them is plain.
    """

    vertices: np.ndarray  # (V, 3) float
    faces: np.ndarray  # (F, 3) int, anticlockwise from the side that this material is on
    colour: Colour | None = None  # 0 to 1
    texture: np.ndarray | None = None  # (H, W, 3) uint8, top row first; needs `uv`
    uv: np.ndarray | None = None  # (V, 2) float; v grows upward and both repeat
    vertex_colours: np.ndarray | None = None  # (V, 3) uint8
