"""The colours of the built-in shapes, in sRGB."""

from collections.abc import Sequence

import numpy as np

from renderers.meshes.surface import Colour

BLACK = (0.08, 0.08, 0.09)
CHARCOAL = (0.2, 0.21, 0.23)
STEEL = (0.48, 0.5, 0.53)
CHROME = (0.78, 0.8, 0.83)
WHITE = (0.94, 0.94, 0.93)
CREAM = (0.92, 0.87, 0.73)
GLASS = (0.12, 0.2, 0.28)
HEADLIGHT = (1.0, 0.98, 0.82)
TAIL_LIGHT = (0.88, 0.05, 0.05)
AMBER = (1.0, 0.66, 0.1)
BRASS = (0.83, 0.68, 0.3)

BRIGHTS = (
    (0.76, 0.13, 0.12),
    (0.12, 0.33, 0.7),
    (0.95, 0.74, 0.13),
    (0.13, 0.5, 0.3),
    (0.92, 0.43, 0.11),
    (0.12, 0.57, 0.64),
    (0.42, 0.64, 0.86),
    (0.52, 0.12, 0.22),
    (0.14, 0.22, 0.46),
)
PAINTS = (*BRIGHTS, WHITE, CHROME, STEEL, CHARCOAL, CREAM)
WOODS = ((0.76, 0.58, 0.36), (0.6, 0.39, 0.21), (0.4, 0.24, 0.14), (0.5, 0.24, 0.15), (0.85, 0.73, 0.54))
FABRICS = (
    (0.55, 0.56, 0.58),
    (0.8, 0.74, 0.62),
    (0.22, 0.33, 0.52),
    (0.62, 0.18, 0.17),
    (0.3, 0.47, 0.37),
    (0.8, 0.6, 0.22),
    (0.47, 0.29, 0.19),
    (0.27, 0.28, 0.31),
    (0.22, 0.5, 0.55),
    (0.76, 0.47, 0.4),
)


def pick(rng: np.random.Generator, colours: Sequence[Colour]) -> Colour:
    """One of the colours, a little altered."""
    return _colour(colours[int(rng.integers(len(colours)))] + rng.uniform(-0.02, 0.02, 3) + rng.uniform(-0.03, 0.03))


def shade(colour: Colour, factor: float) -> Colour:
    return _colour(np.multiply(colour, factor))


def _colour(rgb: np.ndarray) -> Colour:
    red, green, blue = np.clip(rgb, 0, 1).tolist()
    return red, green, blue
