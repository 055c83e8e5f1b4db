"""Views as the kernels read them: cameras as matrices, lights in the object's frame."""

from collections.abc import Sequence

import numpy as np

from renderers.backgrounds import CHAIN_WORDS, LOG_SIDE
from renderers.framing import NEAR, frame_hulls
from renderers.views import LIGHTS, PALETTE, Samples

DEPTH_STEPS = 2**30

# A pixel's samples lie on evenly spaced rows, at these x: the standard multisampling patterns.
SAMPLE_X = {
    len(pattern): tuple(map(np.float32, pattern)) for pattern in ([0.5], [0.75, 0.25], [0.625, 0.125, 0.875, 0.375])
}

SHOT = np.dtype(
    [
        ("base", "i8"),  # where the mesh starts in the array of words
        ("backdrop", "i8"),  # where the background's mip level starts
        ("pattern", "i4", PALETTE),  # where each pattern's chain starts, or -1
        ("backdrop_log_side", "i4"),
        ("log_lanes", "i4"),  # log2 of the GPU threads that share a face
        ("painted", "i4"),
        ("clipped", "i4"),  # whether anything crosses the near plane
        ("window", "f4", 4),  # texel x, y at pixel 0, 0, and their steps per pixel
        ("projection", "f4", (3, 4)),  # to x * w, y * w, w; x in pixels, sample row r at y = r
        ("depth_scale", "f4"),  # over w, it gives a depth key that grows towards the camera
        ("normal_scale", "f4", 3),
        ("ambient", "f4", 3),
        ("towards", "f4", (LIGHTS, 3)),
        ("halfway", "f4", (LIGHTS, 3)),
        ("light", "f4", (LIGHTS, 3)),
        ("gloss", "f4", LIGHTS),
        ("alpha_squared", "f4"),
        ("palette", "f4", (3, PALETTE)),
    ],
    align=True,
)


def aim_shots(
    shots: np.ndarray, poses: np.ndarray, focal: np.ndarray, centre: np.ndarray, nearest: np.ndarray, samples: Samples
) -> None:
    """`poses` (N, 3, 4) lead to a camera with y down and z forward. The rest is as in `Cameras`."""
    focal, centre = focal * (1, samples), centre * (1, samples) - (0, 0.5)
    shots["projection"][:, :2] = focal[..., None] * poses[:, :2] + centre[..., None] * poses[:, 2:]
    shots["projection"][:, 2] = poses[:, 2]
    shots["clipped"] = nearest < NEAR * 1.01
    shots["depth_scale"] = DEPTH_STEPS * np.maximum(nearest, NEAR)


def prepare_shots(views: np.ndarray, hulls: Sequence[np.ndarray], size: int, samples: Samples) -> np.ndarray:
    """Rows of SHOT; `hulls` has one per view."""
    cameras = frame_hulls(views, hulls, size)
    shots = np.zeros(len(views), SHOT)

    seen = cameras.rotation * views["stretch"][:, None] * np.array([[1], [-1], [-1]])
    poses = np.concatenate([seen, views["distance"][:, None, None] * np.array([[0], [0], [1]])], axis=2)
    aim_shots(shots, poses, cameras.focal, cameras.centre, cameras.nearest, samples)

    halfway = views["light_direction"] + (0, 0, 1 + 1e-6)
    shots["normal_scale"] = 1 / views["stretch"]
    shots["ambient"] = views["ambient"]
    shots["towards"] = views["light_direction"] @ cameras.rotation
    shots["halfway"] = halfway / np.linalg.norm(halfway, axis=2, keepdims=True) @ cameras.rotation
    shots["light"] = views["light_colour"]
    shots["alpha_squared"] = views["roughness"] ** 4
    # The GGX highlight of a dielectric that reflects 4%, with its geometry term taken as 1.5.
    shots["gloss"] = 0.06 / 4 * views["light_colour"].mean(axis=2) * shots["alpha_squared"][:, None]

    shots["painted"], shots["palette"] = views["painted"], views["palette"].transpose(0, 2, 1)
    shots["pattern"] = np.where(views["pattern"] < 0, -1, views["pattern"].astype(np.int64) * CHAIN_WORDS)

    corner, step = views["window"][:, :2], views["window"][:, 2:] / size
    level = np.clip(np.rint(np.log2(np.abs(step).max(axis=1)) + LOG_SIDE), 0, LOG_SIDE).astype(np.int64)
    side = 1 << (LOG_SIDE - level)
    shots["backdrop"] = (views["background"].astype(np.int64) + 1) * CHAIN_WORDS - (4 * side**2 - 1) // 3
    shots["backdrop_log_side"] = LOG_SIDE - level
    shots["window"] = np.hstack([(corner + step / 2) * side[:, None] - 0.5, step * side[:, None]])
    return shots
