"""Aeroplanes, one unit long, with the nose at y = 0."""

import numpy as np
from numpy.typing import ArrayLike

from renderers.meshes.surface import Colour
from renderers.shapes.model import Model, Shell
from renderers.shapes.palette import BLACK, BRIGHTS, CHARCOAL, CHROME, CREAM, GLASS, STEEL, WHITE, pick, shade
from renderers.shapes.solids import Solid, Y, box, ellipsoid, lathe, loft, points, radial, repeat, tube, turn

# Around a wing's section: the share of the chord, and the height as a share of the thickness.
AEROFOIL = np.array([(0, 0), (0.08, 0.42), (0.35, 0.6), (1, 0), (0.35, -0.4), (0.08, -0.3)])


def aeroplane(rng: np.random.Generator, variant: int) -> Model:
    model = Model()
    kind = ("airliner", "light", "fighter", "business", "biplane", "turboprop")[variant % 6]
    if kind == "fighter":
        _fighter(model, rng)
    elif kind in ("light", "biplane"):
        _propeller_plane(model, rng, biplane=kind == "biplane")
    else:
        _airliner(model, rng, kind)
    return model


def _fuselage(stations: ArrayLike, colour: Colour, width: float = 1) -> Shell:
    """Stations are (y, radius, centre z). The shell's eight columns run from the spine to the belly."""
    y, radius, z = np.transpose(stations)[..., None]
    angle = np.linspace(0, np.pi, 9)
    return Shell(points(width * radius * np.sin(angle).round(12), y, z + radius * np.cos(angle)), colour)


def _wing(*sections: tuple[float, float, float, float]) -> Solid:
    """A left wing through sections of (leading edge x, y, z, chord)."""
    x, y, z, chord = np.transpose(sections)[..., None]
    return loft(points(x, y + chord * AEROFOIL[:, 0], z + 0.11 * chord * AEROFOIL[:, 1]))


def _fin(y: float, chord: float, top_y: float, top_chord: float, height: float) -> Solid:
    return turn(_wing((0, y, 0, chord), (height, top_y, 0, top_chord)), Y, -90)


def _propeller(rng: np.random.Generator, radius: float) -> Solid:
    blade = ellipsoid((0, 0, radius / 2), (radius / 9, radius / 30, radius / 2), 6)
    return radial(blade, Y, int(rng.integers(2, 5)), rng.uniform(0, 180))


def _airliner(model: Model, rng: np.random.Generator, kind: str) -> None:
    radius = rng.uniform(0.05, 0.06) * (1 if kind == "airliner" else 1.12)
    livery, paint = pick(rng, BRIGHTS), pick(rng, [WHITE])
    stations = [
        (0, 0, -0.3),
        (0.008, 0.24, -0.29),
        (0.03, 0.5, -0.23),
        (0.055, 0.66, -0.18),
        (0.085, 0.87, -0.07),
        (0.15, 1, 0),
        (0.68, 1, 0),
        (0.78, 0.87, 0.1),
        (0.9, 0.52, 0.35),
        (1, 0.12, 0.55),
        (1, 0, 0.55),
    ]
    shell = _fuselage(np.multiply(stations, (1, radius, radius)), paint)
    shell.paint(livery, slice(None), slice(4, 5) if rng.random() < 0.5 else slice(5, None))
    shell.paint(livery, slice(8, None))
    shell.paint(GLASS, 3, slice(0, 3))
    model.wrap(shell)
    window = box((0.8 * radius, 0.99 * radius), (0, 0.013), (0.16 * radius, 0.4 * radius))
    model.pair(GLASS, repeat(window, y=np.linspace(0.17, 0.68, 18 if kind == "airliner" else 9)))

    span, high = rng.uniform(0.44, 0.54), kind == "turboprop"
    sweep = 0.03 if high else rng.uniform(0.19, 0.27)
    root = np.array((0, 0.36, 0.85 * radius, 0.14) if high else (0, 0.33, -0.55 * radius, 0.24))
    tip = np.array((span, root[1] + sweep, root[2] + (0.01 if high else 0.05), 0.06))
    model.pair(CHROME, _wing(tuple(root), tuple(tip)))
    if not high:
        model.pair(livery, _wing(tuple(tip), (span + 0.02, tip[1] + 0.05, tip[2] + 0.045, 0.025)))
    height = rng.uniform(0.19, 0.23)
    model.add(livery, repeat(_fin(0.76, 0.19, 0.93, 0.08, height - 0.02), z=0.02))
    y, z = (0.86, 0.4 * radius) if kind == "airliner" else (0.925, height)
    model.pair(CHROME, _wing((0, y, z, 0.1), (0.18, y + (0.04 if high else 0.1), z + 0.01, 0.04)))

    if high:
        x, y, z = 0.17, 0.28, root[2] - 0.012
        model.pair(livery, ellipsoid((x, y + 0.1, z), (0.028, 0.12, 0.03)))
        model.pair(BLACK, repeat(_propeller(rng, 0.09), x, y, z))
        return
    if kind == "business":
        engines = np.array([(radius + 0.025, 0.68, 0.03)])
    else:
        shares = np.array([0.34] if rng.random() < 0.6 else [0.3, 0.58])[:, None]
        engines = (root + shares * (tip - root))[:, :3] + (0, -0.06, -0.032)
    model.pair(livery, repeat(lathe([(0.024, 0), (0.031, 0.02), (0.03, 0.07), (0.02, 0.12)], Y, 12), *engines.T))
    model.pair(BLACK, repeat(lathe([(0.024, 0), (0, 0.015)], Y, 12), *engines.T))
    model.pair(STEEL, repeat(lathe([(0.02, 0.12), (0, 0.155)], Y, 12), *engines.T))


def _propeller_plane(model: Model, rng: np.random.Generator, *, biplane: bool) -> None:
    trim = pick(rng, BRIGHTS)
    paint = pick(rng, BRIGHTS if biplane else [WHITE, CREAM])
    cabin = 0.076 if biplane else 0.1
    stations = [
        (0.03, 0, 0),
        (0.03, 0.05, 0),
        (0.08, 0.066, 0),
        (0.2, 0.074, 0),
        (0.29, cabin, cabin - 0.075),
        (0.38, cabin, cabin - 0.075),
        (0.395, cabin, cabin - 0.075),
        (0.5, 0.9 * cabin, cabin - 0.08),
        (0.63, 0.058, 0.008),
        (1, 0.014, 0.025),
        (1, 0, 0.025),
    ]
    shell = _fuselage(stations, paint, width=0.82)
    shell.paint(trim, slice(None), 4)
    shell.paint(CHROME if biplane else trim, 1)
    shell.paint(CHARCOAL, 0)
    span, chord = rng.uniform(0.55, 0.68), rng.uniform(0.17, 0.21)
    if biplane:
        wing_colour, decks = pick(rng, [CREAM, paint, trim]), [(0.24, -0.06), (0.19, 0.16)]
        model.add(GLASS, ellipsoid((0, 0.47, 0.065), (0.04, 0.08, 0.045)))
        struts = [[(x, y + 0.05, -0.055), (x, y, 0.165)] for x in (0.05, 0.72 * span) for y in (0.22, 0.32)]
        model.pair(CHARCOAL, tube(struts, 0.006, 4))
    else:
        shell.paint(GLASS, 3, slice(0, 3))
        shell.paint(GLASS, slice(4, 7, 2), slice(2, 4))
        high = rng.random() < 0.6
        wing_colour, decks = paint, [(0.29, 0.122 if high else -0.055)]
        if high:
            model.pair(STEEL, tube([(0.05, 0.34, -0.04), (0.5 * span, 0.35, 0.128)], 0.006, 4))
    model.wrap(shell)
    for y, z in decks:
        outer = (0.86 * span, y + 0.01, z + 0.018, 0.85 * chord)
        model.pair(wing_colour, _wing((0, y, z, chord), outer))
        model.pair(trim, _wing(outer, (span, y + 0.035, z + 0.022, 0.55 * chord)))
    model.pair(wing_colour, _wing((0, 0.84, 0.025, 0.14), (0.21, 0.89, 0.025, 0.08)))
    model.add(trim, repeat(_fin(0.8, 0.19, 0.93, 0.08, rng.uniform(0.15, 0.2)), z=0.025))
    model.add(trim, lathe([(0, -0.03), (0.018, -0.005), (0.025, 0.031)], Y, 12))
    model.add(BLACK, repeat(_propeller(rng, 0.15), y=0.012))
    y, third = (0.24, (0, 0.94, -0.015)) if biplane else (0.42, (0, 0.12, -0.15))
    model.pair(STEEL, tube([(0.03, y, -0.05), (0.12, y, -0.15)], 0.008, 4))
    model.add(STEEL, tube([(0, third[1], 0.02), third], 0.007, 4))
    model.pair(BLACK, ellipsoid((0.125, y, -0.15), (0.015, 0.036, 0.036)))
    model.add(BLACK, ellipsoid(third, (0.012, 0.028, 0.028)))


def _fighter(model: Model, rng: np.random.Generator) -> None:
    paint, trim = pick(rng, [STEEL, CHROME, (0.42, 0.47, 0.35), (0.48, 0.58, 0.68)]), pick(rng, BRIGHTS)
    stations = [
        (0, 0, -0.015),
        (0.05, 0.017, -0.011),
        (0.13, 0.033, -0.004),
        (0.3, 0.047, 0),
        (0.6, 0.054, 0),
        (0.92, 0.043, 0),
        (1, 0.03, 0),
        (0.97, 0, 0),
    ]
    shell = _fuselage(stations, paint, width=1.15)
    shell.paint(CHARCOAL, slice(0, 2))
    shell.paint(CHARCOAL, 5)
    shell.paint((0.9, 0.4, 0.1), 6)
    model.wrap(shell)
    model.add(GLASS, ellipsoid((0, 0.27, 0.036), (0.03, 0.11, 0.038)))
    span, tip = rng.uniform(0.3, 0.38), rng.uniform(0.64, 0.76)
    thin = (1, 1, 0.5)
    model.pair(paint, _wing((0, 0.25, 0, 0.55), (0.11, 0.47, 0, 0.33), (span, tip, 0, 0.07)) * thin)
    model.pair(shade(paint, 0.85), _wing((0.03, 0.81, 0, 0.16), (0.19, 0.95, 0, 0.05)) * thin)
    fin = _fin(0.7, 0.23, 0.89, 0.07, rng.uniform(0.18, 0.22))
    if rng.random() < 0.5:
        model.pair(trim, repeat(turn(fin, Y, 15), x=0.035))
    else:
        model.add(trim, fin)
    model.pair(paint, tube([(0.062, 0.38, -0.025), (0.045, 0.8, -0.02)], 0.032, 8))
    model.pair(BLACK, tube([(0.062, 0.377, -0.025), (0.062, 0.39, -0.025)], 0.026, 8))
    missile = lathe([(0, -0.1), (0.008, -0.07), (0.008, 0.09), (0, 0.09)], Y, 6)
    model.pair(WHITE, repeat(missile, [span, 0.6 * span], [tip, 0.58], [0, -0.015]))
