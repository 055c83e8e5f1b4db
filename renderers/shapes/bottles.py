"""Bottles, one unit tall. Only the label tells the front, so it is large and has a bold emblem."""

import numpy as np

from renderers.shapes.model import Model
from renderers.shapes.palette import BLACK, BRASS, BRIGHTS, CHROME, CREAM, WHITE, pick, shade
from renderers.shapes.solids import Solid, Span, Z, lathe, points, sheet

GREEN, BROWN, CLEAR = (0.13, 0.36, 0.17), (0.4, 0.21, 0.08), (0.62, 0.8, 0.88)
SIDES = 24

# Body radius, neck radius, the heights at which the shoulder starts and ends, and the colours of the glass.
BOTTLES = {
    "wine": (0.125, 0.045, 0.58, 0.74, (GREEN, (0.26, 0.08, 0.12), (0.5, 0.55, 0.2))),
    "beer": (0.135, 0.053, 0.5, 0.78, (BROWN, GREEN)),
    "water": (0.155, 0.058, 0.68, 0.93, (CLEAR, (0.35, 0.6, 0.85), (0.95, 0.55, 0.15))),
    "flask": (0.22, 0.06, 0.64, 0.8, ((0.72, 0.42, 0.12), BROWN, (0.2, 0.4, 0.7))),
    "champagne": (0.145, 0.048, 0.4, 0.82, (GREEN, (0.1, 0.18, 0.12))),
    "sauce": (0.18, 0.08, 0.55, 0.88, (BRIGHTS[0], BRIGHTS[2], BRIGHTS[5])),
}


def bottle(rng: np.random.Generator, variant: int) -> Model:
    kind = list(BOTTLES)[variant % len(BOTTLES)]
    radius, neck, start, end, colours = BOTTLES[kind]
    radius, start = radius * rng.uniform(0.9, 1.12), start + rng.uniform(-0.04, 0.04)
    flatten = np.array([1, rng.uniform(0.55, 0.7) if kind in ("flask", "sauce") else 1, 1])
    glass, ink = pick(rng, colours), pick(rng, [BLACK, *BRIGHTS[:2], *BRIGHTS[7:]])
    paper = pick(rng, [WHITE, CREAM])
    label = (rng.uniform(0.1, 0.2) if kind != "water" else 0.27, start - rng.uniform(0.03, 0.07))

    ribs = [(radius * (1 - 0.07 * (k % 2)), 0.06 + 0.03 * k) for k in range(7)] if kind == "water" else []
    body = [
        (0, 0.01),
        (0.85 * radius, 0),
        (0.97 * radius, 0.012),
        (radius, 0.04),
        *ribs,
        (radius, start - 0.02),
    ]
    along = np.linspace(0, 1, 7)
    shoulder = np.column_stack(
        [neck + (radius - neck) * (1 + np.cos(np.pi * along**1.3)) / 2, start + (end - start) * along]
    )
    solid = lathe([*body, *shoulder, (0.95 * neck, 0.98)], Z, SIDES)
    # The neck stays round on a flat bottle.
    solid[..., 1] *= np.interp(np.hypot(solid[..., 0], solid[..., 1]), [neck, 0.9 * radius], [1, flatten[1]])

    model = Model()
    model.add(glass, solid)
    foil = {"wine": 0.85, "champagne": 0.81, "beer": 0.965}.get(kind, 0.925)
    cap = lathe([(neck, foil), (1.14 * neck, foil), (1.14 * neck, 0.99), (neck, 1), (0, 1)], Z, SIDES)
    model.add(pick(rng, [BRASS] if kind == "champagne" else [BRASS, CHROME, ink]), cap)

    reach, height, middle = rng.uniform(58, 75), label[1] - label[0], sum(label) / 2
    model.add(paper, _sticker(radius * 1.015, reach, label) * flatten)
    for z in (label[0] + 0.05 * height, label[1] - 0.15 * height):
        model.add(ink, _sticker(radius * 1.03, reach, (z, z + 0.1 * height)) * flatten)
    across = np.linspace(-1, 1, 9)
    outline = (np.sqrt(1 - across**2), 1 - np.abs(across), 0.9 - 0.3 * across**2)[rng.integers(3)]
    half = min(0.25 * height, 0.6 * radius) * outline
    emblem = _sticker(radius * 1.03, 30, (middle - half, middle + half))
    model.add(pick(rng, [ink, shade(BRASS, 0.8), BRIGHTS[0]]), emblem * flatten)

    # Without a bar code, a third of all azimuths would give one and the same picture.
    behind, bottom = flatten * (1, -1, 1), label[0] + 0.02
    model.add(WHITE, _sticker(radius * 1.015, 24, (bottom, bottom + 0.11)) * behind)
    for z in bottom + 0.016 + 0.03 * np.arange(3):
        model.add(BLACK, _sticker(radius * 1.03, 18, (z, z + 0.016)) * behind)
    return model


def _sticker(radius: float, reach_deg: float, z: Span | tuple[np.ndarray, np.ndarray]) -> Solid:
    """A patch of a cylinder, centred on the front. Its edges are at one height, or at nine."""
    angle = np.radians(np.linspace(-reach_deg, reach_deg, 9))
    return sheet(points(radius * np.sin(angle), -radius * np.cos(angle), np.reshape(z, (2, -1))))
