"""Televisions and monitors, one unit wide, with the screen in the plane y = 0."""

import numpy as np

from renderers.shapes.model import Model
from renderers.shapes.palette import (
    AMBER,
    BLACK,
    BRIGHTS,
    CHARCOAL,
    CHROME,
    CREAM,
    HEADLIGHT,
    STEEL,
    WHITE,
    WOODS,
    pick,
    shade,
)
from renderers.shapes.solids import Span, Y, Z, box, cushion, lathe, loft, points, repeat, sheet, tube

SKIES = ((0.3, 0.6, 0.95), (0.98, 0.6, 0.35), (0.45, 0.78, 0.9), (0.55, 0.4, 0.8))
LANDS = ((0.25, 0.6, 0.28), (0.15, 0.35, 0.6), (0.75, 0.55, 0.3), (0.35, 0.3, 0.5))


def tv_monitor(rng: np.random.Generator, variant: int) -> Model:
    model = Model()
    kind = ("monitor", "cabinet", "television", "tube")[variant % 4]
    if kind in ("monitor", "television"):
        _flat_panel(model, rng, on_feet=kind == "television")
    else:
        _tube_set(model, rng, wooden=kind == "cabinet")
    return model


def _flat_panel(model: Model, rng: np.random.Generator, *, on_feet: bool) -> None:
    case = pick(rng, [BLACK, CHARCOAL, CHARCOAL, CHROME, WHITE])
    height, bezel = rng.uniform(0.56, 0.62 if on_feet else 0.8), rng.uniform(0.02, 0.045)
    model.add(case, cushion((-0.5, 0.5), (0, 0.04), (0, height), 0.012))
    model.add(case, _housing((0.46, 0.34), (0.035, 0.09), (0.04, height - 0.04), (0.1, height - 0.14)))
    model.add(STEEL, repeat(box((-0.25, 0.25), (0.08, 0.094), (0, 0.012)), z=height - 0.18 - 0.028 * np.arange(3)))
    _picture(model, rng, (bezel - 0.5, 0.5 - bezel), (1.6 * bezel, height - bezel))
    if on_feet:
        model.pair(STEEL, tube([(0.36, -0.12, -0.08), (0.33, 0.02, 0.01), (0.36, 0.16, -0.08)], 0.014))
        return
    floor, stand = -rng.uniform(0.12, 0.22), pick(rng, [case, CHROME])
    model.add(stand, box((-0.055, 0.055), (0.085, 0.125), (floor, 0.45 * height)))
    if rng.random() < 0.5:
        model.add(stand, cushion((-0.22, 0.22), (-0.11, 0.18), (floor - 0.02, floor + 0.01), 0.015))
    else:
        model.add(
            stand,
            repeat(
                lathe([(0, -0.02), (0.23, -0.02), (0.23, 0), (0, 0.02)], Z, 20) * (1, 0.75, 1),
                y=0.05,
                z=floor,
            ),
        )


def _tube_set(model: Model, rng: np.random.Generator, *, wooden: bool) -> None:
    case = pick(rng, [*WOODS, BRIGHTS[0]] if wooden else [CREAM, CHROME, CHARCOAL])
    height, depth = rng.uniform(0.68, 0.76) if wooden else rng.uniform(0.8, 0.9), rng.uniform(0.62, 0.85)
    front = 0.45 if wooden else 0.22
    model.add(case, cushion((-0.5, 0.5), (0, front), (0, height), 0.035))
    back = _housing((0.46, 0.3), (front - 0.02, depth), (0.03, height - 0.04), (0.05, 0.7 * height))
    model.add(CHARCOAL if wooden else shade(case, 0.9), back)
    model.add(
        BLACK,
        repeat(box((-0.22, 0.22), (depth - 0.01, depth + 0.005), (0, 0.022)), z=0.2 + 0.06 * np.arange(5)),
    )
    right, bottom = (0.24, 0.08) if wooden else (0.41, 0.16)
    model.add(BLACK, box((-0.44, right + 0.03), (-0.003, 0.01), (bottom - 0.03, height - 0.05)))
    _picture(model, rng, (-0.41, right), (bottom, height - 0.08))
    knob = lathe([(0, -0.03), (0.04, -0.03), (0.05, 0.01)], Y, 12)
    if wooden:
        model.add(CHROME, repeat(knob, 0.37, z=[height - 0.15, height - 0.29]))
        model.add(BLACK, repeat(box((0.31, 0.44), (-0.005, 0.01), (0, 0.018)), z=0.08 + 0.045 * np.arange(5)))
        model.pair(CHROME, tube([(0, 0.3, height - 0.01), (rng.uniform(0.15, 0.3), 0.33, height + 0.3)], 0.008, 4))
        model.pair(BLACK, repeat(tube([(0.4, 0, -0.12), (0.37, 0, 0.01)], [0.018, 0.03]), y=[0.07, 0.38]))
    else:
        model.add(STEEL, repeat(knob * 0.45, [0.14, 0.21, 0.28], z=0.07))
        model.add(AMBER, repeat(knob * 0.5, 0.38, z=0.07))
        model.add(
            case,
            repeat(lathe([(0, -0.11), (0.32, -0.11), (0.31, -0.08), (0.16, -0.05), (0.2, 0.06)], Z, 20), y=0.3),
        )


def _housing(half_widths: Span, y: Span, front_z: Span, back_z: Span) -> np.ndarray:
    """The back of a set, which tapers from a front rectangle to a back one."""
    x = np.outer(half_widths, [-1, 1, 1, -1])
    return loft(points(x, np.array(y)[:, None], np.repeat([front_z, back_z], 2, axis=1)))


def _picture(model: Model, rng: np.random.Generator, x: Span, z: Span) -> None:
    """A landscape in bands that meet edge to edge, with the sun just ahead of them."""
    sky, land, height = pick(rng, SKIES), pick(rng, LANDS), z[1] - z[0]
    across = np.linspace(*x, 13)
    hills = [level + 0.08 * np.sin(across * rng.uniform(5, 14) + rng.uniform(0, 6)) for level in (0.22, 0.42)]
    edges = z[0] + height * np.array([np.zeros(13), *hills, np.full(13, 0.62), np.ones(13)])
    for row, colour in enumerate([land, shade(land, 0.65), shade(sky, 1.2), sky]):
        model.add(colour, sheet(points(across, -0.007, edges[row : row + 2])))
    sun = lathe([(0, 0), (0.1 * height, 0)], Y, 14)
    model.add(HEADLIGHT, repeat(sun, rng.uniform(x[0] + 0.12, x[1] - 0.12), -0.011, z[0] + 0.76 * height))
