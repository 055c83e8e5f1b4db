"""Buses and trains, in metres, with the nose at y = 0."""

import numpy as np

from renderers.shapes.cars import road_wheels
from renderers.shapes.model import NOSE, SECOND_GAPS, SIDE, TAIL, Model, Shell, storeys, window_posts
from renderers.shapes.palette import (
    AMBER,
    BLACK,
    BRASS,
    BRIGHTS,
    CHARCOAL,
    CHROME,
    CREAM,
    GLASS,
    HEADLIGHT,
    STEEL,
    TAIL_LIGHT,
    WHITE,
    pick,
)
from renderers.shapes.solids import X, Y, Z, arc, box, cushion, ellipsoid, extrusion, lathe, repeat, tube

WINDSCREEN = slice(0, 5)


def bus(rng: np.random.Generator, variant: int) -> Model:
    kind = ("city", "double-decker", "coach", "school")[variant % 4]
    length, half_width = (
        rng.uniform(7, 9) if kind == "school" else rng.uniform(9, 11.5),
        rng.uniform(1.2, 1.3),
    )
    paint = pick(rng, [AMBER, AMBER, *BRIGHTS[:2]] if kind == "school" else BRIGHTS)
    trim = BLACK if kind == "school" else pick(rng, [WHITE, CREAM, CHROME])
    if kind in ("city", "coach") and rng.random() < 0.4:
        paint, trim = trim, paint
    sill = {"coach": 1.9, "school": 1.75}.get(kind, 1.5) + rng.uniform(-0.05, 0.1)
    rake = rng.uniform(0.35, 0.7) if kind == "coach" else rng.uniform(0.08, 0.25)

    heights = [0.38, 0.7, 1.0, 1.25, sill, sill + (0.75 if kind == "school" else 1.0)]
    if kind == "double-decker":
        heights += [heights[-1] + 0.55, heights[-1] + 1.35]
    top = heights[-1] + 0.36
    levels = [(z, half_width, rake * max(z - 1.25, 0) / (top - 1.25), length) for z in heights]
    levels += [
        (top - 0.1, half_width - 0.07, rake + 0.03, length - 0.04),
        (top - 0.02, half_width - 0.3, rake + 0.25, length - 0.25),
        (top, 0, rake + 0.6, length - 0.6),
    ]
    posts = window_posts(rake + 0.45, length - 0.4, int(rng.integers(6, 9)), rng.uniform(0.08, 0.2))
    shell = Shell(storeys(levels, posts, corner=rng.uniform(0.14, 0.26), bow=0.08), paint)
    shell.paint(CHARCOAL, 0, slice(0, 6))
    shell.paint(CHARCOAL, 0, slice(-6, None))
    shell.paint(trim, 2, SIDE)
    shell.paint(BLACK, 1, 0)
    shell.paint(HEADLIGHT, 1, slice(2, 4))
    shell.paint(TAIL_LIGHT, slice(1, 3), slice(-5, -2))
    shell.paint(CHARCOAL, 2, slice(-2, None))
    shell.paint(GLASS, slice(4 if kind == "school" else 3, 5), WINDSCREEN)
    shell.paint(GLASS, slice(4, len(heights) - 1, 2), SECOND_GAPS)
    shell.paint(GLASS, len(heights) - 2, slice(-2, None))
    shell.paint(BLACK, 5, NOSE)
    shell.paint(AMBER, 5, slice(0, 2))
    if kind == "double-decker":
        shell.paint(GLASS, 6, WINDSCREEN)
        shell.paint(trim, 5, SIDE)
    if rng.random() < 0.5:
        shell.paint(WHITE, slice(-2, None))

    model = Model()
    model.wrap(shell)
    model.add(BLACK, box((-1.1, 1.1), (0.3, length - 0.3), (0.33, 0.5)))
    axles = [-0.45 if kind == "school" else 2.3, 0.76 * length] + [0.76 * length + 1.25] * (kind == "coach")
    for y in axles:
        road_wheels(model, half_width + 0.05, y, 0.5)
        model.pair(CHARCOAL, extrusion(arc((0, y, 0.5), 0.6, -13, 193, 9)[:, 1:], (0.9, half_width + 0.015)))
    model.pair(
        BLACK,
        tube([(half_width - 0.1, rake + 0.3, sill + 0.8), (half_width + 0.25, -0.1, sill + 0.7)], 0.035, 4),
        box((half_width + 0.15, half_width + 0.37), (-0.16, -0.06), (sill + 0.25, sill + 0.73)),
    )
    if kind == "school":
        model.add(paint, cushion((-0.95, 0.95), (-1.45, 0.4), (0.55, 1.7), 0.22))
        model.add(
            BLACK,
            box((-0.45, 0.45), (-1.48, -1.4), (0.85, 1.45)),
            box((-1.15, 1.15), (-1.6, -1.3), (0.45, 0.7)),
        )
        model.pair(HEADLIGHT, ellipsoid((0.7, -1.43, 1.1), (0.19, 0.1, 0.19), 8))
        return model
    kerb = rng.choice([-1, 1])
    door = box((kerb * 1.1, kerb * (half_width + 0.02)), (0, 0.44), (0.48, sill + 0.02))
    model.add(GLASS, repeat(door, y=np.add.outer([0.65] if kind == "coach" else [0.65, length / 2], [0, 0.5])))
    if kind != "double-decker":
        model.add(CHROME, cushion((-0.75, 0.75), (0.55 * length, 0.8 * length), (top - 0.15, top + 0.22), 0.14))
    return model


def train(rng: np.random.Generator, variant: int) -> Model:
    model = Model()
    kind = ("express", "steam", "commuter", "diesel")[variant % 4]
    if kind == "steam":
        _steam_engine(model, rng)
    elif kind == "diesel":
        _diesel(model, rng)
    else:
        _railcar(model, rng, streamlined=kind == "express")
    return model


def _railcar(model: Model, rng: np.random.Generator, *, streamlined: bool) -> None:
    length, stripe, paint = rng.uniform(15, 19), pick(rng, BRIGHTS), pick(rng, [WHITE, CHROME, CREAM])
    if rng.random() < 0.4:
        paint, stripe = stripe, paint
    reach, bow = (rng.uniform(3, 4.5), 1.2) if streamlined else (rng.uniform(0.4, 1.1), 0.2)
    levels = [
        (z, half_width, reach * setback, length)
        for z, half_width, setback in [
            (0.7, 1.35, 0.08),
            (1.15, 1.45, 0),
            (1.55, 1.48, 0.05),
            (1.9, 1.48, 0.17),
            (2.2, 1.47, 0.31),
            (3.05, 1.38, 0.72),
            (3.5, 1.2, 1),
            (3.75, 0.75, 1.3),
            (3.82, 0, 1.6),
        ]
    ]
    posts = window_posts(0.72 * reach + bow + 1, length - 0.6, int(rng.integers(7, 11)), 0.4)
    shell = Shell(storeys(levels, posts, corner=0.3, bow=bow), paint)
    shell.paint(CHARCOAL, 0)
    shell.paint(stripe if streamlined or rng.random() < 0.5 else AMBER, slice(1, 4), slice(0, 6))
    shell.paint(stripe, 2)
    shell.paint(STEEL, slice(6, None), slice(6, None))
    shell.paint(GLASS, 4, SECOND_GAPS)
    shell.paint(GLASS, 4, slice(0, 4))
    shell.paint(BLACK, 2, slice(1, 4))
    shell.paint(HEADLIGHT, 2, 2)
    shell.paint(TAIL_LIGHT, 2, TAIL)
    if not streamlined:
        for door in (9, -10):
            shell.paint(stripe, slice(1, 4), door)
    model.wrap(shell)
    model.add(BLACK, box((-0.6, 0.6), (length - 0.1, length + 0.4), (0.9, 3.2)))
    model.add(CHROME, repeat(box((-0.6, 0.6), (0, 1.8), (3.6, 4.0)), y=[0.5 * length]))
    y = 0.82 * length
    model.pair(CHARCOAL, tube([(0.3, y, 3.7), (0.2, y + 0.9, 4.3), (0.1, y, 4.85)], 0.05, 4))
    model.add(CHARCOAL, box((-0.8, 0.8), (y - 0.1, y + 0.1), (4.82, 4.9)))
    _running_gear(model, bow + 2.3, length - 2.2)


def _diesel(model: Model, rng: np.random.Generator) -> None:
    length, nose, paint, trim = (
        rng.uniform(13, 16),
        rng.uniform(1.8, 2.6),
        pick(rng, BRIGHTS),
        pick(rng, [AMBER, WHITE]),
    )
    back = nose + 2.6
    levels = [(z, 1.45, nose, back) for z in (1.4, 2.0, 2.4, 3.0)]
    levels += [(3.7, 1.4, nose + 0.15, back), (4.05, 1.0, nose + 0.25, back), (4.15, 0, nose + 0.5, back)]
    cab = Shell(storeys(levels, window_posts(nose + 0.4, back - 0.3, 2, 0.15), corner=0.12, bow=0.15), paint)
    cab.paint(trim, 1)
    cab.paint(GLASS, 3, NOSE)
    cab.paint(GLASS, 3, SECOND_GAPS)
    model.wrap(cab)
    model.add(paint, cushion((-1, 1), (back - 0.4, length - 0.5), (1.1, 3.8), 0.25))
    model.add(trim, cushion((-1, 1), (0.5, nose + 0.5), (1.1, 2.85), 0.25))
    model.add(trim, box((-1.5, 1.5), (0, length), (1.2, 1.45)))
    model.add(CHARCOAL, repeat(box((-1.02, 1.02), (0, 1.1), (2.7, 3.4)), y=np.linspace(back + 0.8, length - 2.2, 4)))
    model.add(
        CHARCOAL,
        repeat(lathe([(0.6, 3.7), (0.6, 3.98), (0, 4)], Z, 12), y=length - np.array([1.7, 3.2, 4.7])),
    )
    model.add(BLACK, extrusion([(-0.5, 0.2), (0.4, 0.2), (0.4, 1.21), (0.05, 1.21)], (-1.35, 1.35)))
    model.add(BLACK, box((-0.78, 0.78), (0.46, 0.6), (1.95, 2.55)))
    model.pair(HEADLIGHT, ellipsoid((0.45, 0.46, 2.25), (0.24, 0.1, 0.24), 8))
    model.pair(TAIL_LIGHT, ellipsoid((0.5, length - 0.5, 2.3), (0.2, 0.1, 0.2), 8))
    rails = repeat(box((1.38, 1.45), (0, 0.07), (1.4, 2.4)), y=np.linspace(back + 1, length - 0.2, 6))
    model.pair(WHITE, rails, box((1.37, 1.46), (back, length - 0.1), (2.38, 2.46)))
    _running_gear(model, 2.5, length - 2.5)


def _running_gear(model: Model, front: float, back: float) -> None:
    """Two bogies centred at these y, and the tanks that hang between them."""
    wheel = lathe([(0.48, 0.8), (0.48, 1.1), (0, 1.1)], X, 12)
    model.pair(STEEL, repeat(wheel, y=np.add.outer([front, back], [-0.95, 0.95]), z=0.48))
    model.add(BLACK, repeat(box((-1.18, 1.18), (-1.3, 1.3), (0.42, 0.68)), y=[front, back]))
    model.add(BLACK, box((-0.9, 0.9), (front - 1.2, back + 1.2), (0.6, 1.25)))
    model.add(CHARCOAL, box((-1.25, 1.25), (front + 2.2, back - 2.2), (0.3, 1.1)))


def _steam_engine(model: Model, rng: np.random.Generator) -> None:
    paint, frame = pick(rng, [BRIGHTS[3], BRIGHTS[7], BRIGHTS[1], CHARCOAL]), pick(rng, [BRIGHTS[0]])
    cab, radius, wheel = rng.uniform(6, 7.5), rng.uniform(0.8, 0.95), rng.uniform(0.72, 0.85)
    axis, end = (0, 0, 1.65 + radius), cab + rng.uniform(5.5, 7)
    top = axis[2] + radius
    model.add(paint, lathe([(radius, 1.9), (radius, cab + 0.1)], Y) + axis)
    model.add(CHARCOAL, lathe([(0, 0.35), (0.7 * radius, 0.48), (radius, 0.65), (radius, 1.9)], Y) + axis)
    band = lathe([(radius + 0.02, 0), (radius + 0.02, 0.12)], Y) + axis
    model.add(BRASS, repeat(band, y=np.linspace(1.85, cab - 1, 3)))
    funnel = [(0.36, -0.2), (0.27, 0.15), (rng.uniform(0.3, 0.5), 0.9), (0.38, 1.05), (0, 0.9)]
    model.add(BLACK, repeat(lathe(funnel, Z, 12), y=1.25, z=top))
    model.add(BRASS, ellipsoid((0, 0.55 * cab, top), (0.42, 0.42, 0.6)))
    model.add(HEADLIGHT, ellipsoid((0, 0.45, axis[2] + 0.3), (0.28, 0.2, 0.28), 8))
    model.add(frame, box((-1.35, 1.35), (0, 0.3), (0.9, 1.55)), box((-1.3, 1.3), (0.3, end), (1.55, 1.7)))
    model.add(BLACK, extrusion([(-0.8, 0.15), (0.25, 0.15), (0.25, 0.91), (0.05, 0.91)], (-1, 1)))
    model.add(BLACK, box((-0.85, 0.85), (0.35, end - 0.2), (0.55, 1.6)))
    model.pair(CHARCOAL, tube([(1.05, 0.6, 0.95), (1.05, 1.7, 0.95)], 0.38, 12))

    levels = [(z, 1.27, cab, cab + 2.2) for z in (1.7, top - 0.5, top + 0.2)]
    levels += [
        (top + 0.3, 1.4, cab - 0.15, cab + 2.6),
        (top + 0.6, 0.8, cab - 0.15, cab + 2.6),
        (top + 0.7, 0, cab - 0.15, cab + 2.6),
    ]
    shell = Shell(storeys(levels, window_posts(cab + 0.2, cab + 2, 2, 0.2), corner=0.08), paint)
    shell.paint(GLASS, 1, SECOND_GAPS)
    shell.paint(GLASS, 1, 2)
    shell.paint(CHARCOAL, slice(2, None))
    model.wrap(shell)
    model.add(paint, box((-1.25, 1.25), (cab + 2.6, end - 0.05), (1.65, 3.0)))
    model.add(BLACK, ellipsoid((0, (cab + 2.6 + end) / 2, 2.95), (1.1, (end - cab - 3) / 2, 0.5), 8))
    model.pair(TAIL_LIGHT, box((0.7, 1.1), (end - 0.1, end + 0.03), (2.0, 2.4)))

    drivers = 2.75 + np.arange(3) * (2 * wheel + 0.12)
    y = np.array([*drivers, end - 2.4, end - 0.9])
    size = np.array([wheel] * 3 + [0.55] * 2)
    for colour, profile in ((STEEL, [(1, 0.9), (1, 1.1), (0.85, 1.1)]), (frame, [(0.85, 1.1), (0, 1.14)])):
        disc = lathe(profile, X, 14)
        model.pair(colour, *(repeat(disc * (1, r, r), y=at, z=r) for at, r in zip(y, size, strict=True)))
    model.pair(CHROME, tube([(1.2, 1.6, 0.95), (1.2, drivers[0], 0.5), (1.2, drivers[2], 0.5)], 0.09, 4))
