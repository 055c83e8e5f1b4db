"""Cars, in metres, with the nose at y = 0."""

from typing import NamedTuple

import numpy as np

from renderers.meshes.surface import Colour
from renderers.shapes.model import FIRST_GAPS, NOSE, TAIL, Model, Shell, storeys
from renderers.shapes.palette import (
    BLACK,
    CHARCOAL,
    CHROME,
    GLASS,
    HEADLIGHT,
    PAINTS,
    TAIL_LIGHT,
    WHITE,
    pick,
)
from renderers.shapes.solids import Span, X, arc, box, ellipsoid, lathe, points, radial, repeat, sheet, tube


class Body(NamedTuple):
    length: float
    waist: float  # height of the windows' lower edge
    height: float
    wheel_radius: float
    cabin: Span  # shares of the length, at the waist
    roof: Span
    pillars: tuple[float, ...]


BODIES = {
    "saloon": Body(4.6, 0.92, 1.42, 0.33, (0.26, 0.86), (0.42, 0.73), (0.57,)),
    "hatchback": Body(3.9, 0.94, 1.48, 0.31, (0.23, 0.98), (0.42, 0.88), (0.6,)),
    "pickup": Body(5.2, 1.14, 1.8, 0.41, (0.24, 0.62), (0.34, 0.6), (0.49,)),
    "coupe": Body(4.4, 0.84, 1.22, 0.33, (0.3, 0.91), (0.48, 0.68), ()),
    "off-roader": Body(4.4, 1.14, 1.8, 0.41, (0.27, 0.985), (0.37, 0.95), (0.55, 0.76)),
    "van": Body(4.9, 1.16, 2.0, 0.35, (0.13, 0.995), (0.27, 0.98), (0.43, 0.7)),
    "estate": Body(4.7, 0.93, 1.46, 0.33, (0.25, 0.985), (0.4, 0.91), (0.55, 0.75)),
}


def car(rng: np.random.Generator, variant: int) -> Model:
    kind = list(BODIES)[variant % len(BODIES)]
    body = BODIES[kind]
    body = body._replace(
        length=body.length * rng.uniform(0.94, 1.06),
        height=body.height * rng.uniform(0.97, 1.05),
        roof=(body.roof[0] + rng.uniform(-0.02, 0.02), body.roof[1] - rng.uniform(0, 0.02)),
    )
    length, waist, half_width, paint = body.length, body.waist, rng.uniform(0.84, 0.95), pick(rng, PAINTS)
    axles = (0.48 + 1.25 * body.wheel_radius, length * rng.uniform(0.77, 0.79))

    model = Model()
    _lower_body(model, rng, body, half_width, axles, paint)
    _cabin(model, body, half_width, paint, BLACK if rng.random() < 0.15 else paint, panelled=kind == "van")
    spokes = int(rng.integers(5, 8))
    for y in axles:
        road_wheels(model, half_width + 0.01, y, body.wheel_radius, spokes)
    model.pair(
        paint,
        ellipsoid((half_width + 0.03, body.cabin[0] * length + 0.5, waist + 0.07), (0.12, 0.05, 0.07), 8),
    )

    if kind == "pickup":
        bed, rim, x = (
            (body.cabin[1] * length + 0.03, length - 0.2),
            (waist - 0.1, waist + 0.1),
            half_width - 0.14,
        )
        model.add(CHARCOAL, box((-x, x), bed, (waist - 0.08, waist + 0.035)))
        model.pair(paint, box((x, x + 0.08), bed, rim))
        model.add(paint, box((-x - 0.08, x + 0.08), (bed[1], bed[1] + 0.08), rim))
    elif kind == "coupe":
        model.add(CHARCOAL, box((-0.72, 0.72), (length - 0.34, length - 0.08), (waist + 0.1, waist + 0.13)))
        model.pair(CHARCOAL, box((0.45, 0.49), (length - 0.3, length - 0.2), (waist - 0.1, waist + 0.11)))
    elif kind in ("off-roader", "estate"):
        front, back, x, z = (
            body.roof[0] * length + 0.3,
            body.roof[1] * length - 0.2,
            0.6 * half_width,
            body.height,
        )
        rail = [
            (x, front, z - 0.03),
            (x, front + 0.15, z + 0.06),
            (x, back - 0.15, z + 0.06),
            (x, back, z - 0.03),
        ]
        model.pair(CHARCOAL, tube(rail, 0.025, 4))
    return model


def _lower_body(
    model: Model, rng: np.random.Generator, body: Body, half_width: float, axles: Span, paint: Colour
) -> None:
    length, waist, radius = body.length, body.waist, body.wheel_radius
    floor = 0.62 * radius
    levels = [
        (floor, half_width - 0.05, 0.08, length - 0.1),
        (floor + 0.11, half_width - 0.01, 0.01, length - 0.02),
        (waist - 0.33, half_width, 0, length),
        (waist - 0.13, half_width - 0.01, 0.05, length - 0.03),
        (waist - 0.04, half_width - 0.05, 0.13, length - 0.07),
        (waist, half_width - 0.14, 0.3, length - 0.17),
        (waist + 0.025, 0, 0.5, length - 0.3),
    ]
    arches = np.concatenate([arc((0, y, radius), radius + 0.05, 0, 180, 7) for y in axles])
    outside = np.add.outer(axles, [-radius - 0.06, radius + 0.06]).ravel()
    posts = np.sort([*arches[:, 1], *outside])
    shell = Shell(storeys(levels, posts, corner=rng.uniform(0.22, 0.34), bow=rng.uniform(0.04, 0.13)), paint)

    y, z = shell.grid[..., 1], shell.grid[..., 2]
    drop = rng.uniform(0.1, 0.2) * np.clip(1 - y / (body.cabin[0] * length + 0.2), 0, 1) ** 2
    z -= drop * (z - floor) / (waist - floor)
    in_arch = np.isin(posts, arches[:, 1])
    z[:4, 7:-7][:, in_arch] = np.maximum(z[:4, 7:-7][:, in_arch], arches[:, 2])

    shell.paint(CHARCOAL, 0)
    shell.paint(BLACK, 2, slice(0, 2))
    shell.paint(HEADLIGHT, 2, slice(2, 5))
    shell.paint(TAIL_LIGHT, 2, slice(-6, -2))
    if paint[0] > 2 * paint[1]:  # red lamps alone would be lost on red paint
        shell.paint(BLACK, 2, slice(-2, None))
    model.wrap(shell)
    model.add(
        BLACK,
        box((0.2 - half_width, half_width - 0.2), (0.4, length - 0.35), (floor - 0.02, 2 * radius + 0.04)),
    )
    model.add(WHITE, box((-0.24, 0.24), (-0.015, 0.05), (floor + 0.11, floor + 0.21)))
    model.add(WHITE, box((-0.24, 0.24), (length - 0.05, length + 0.015), (waist - 0.33, waist - 0.21)))


def _cabin(model: Model, body: Body, half_width: float, paint: Colour, roof: Colour, *, panelled: bool) -> None:
    base, top = np.multiply(body.cabin, body.length), np.multiply(body.roof, body.length)
    levels = [
        (body.waist - 0.06, half_width - 0.07, base[0] - 0.06, base[1] - 0.04),
        (body.waist + 0.02, half_width - 0.08, base[0], base[1] - 0.05),
        (body.height - 0.08, half_width - 0.21, top[0], top[1]),
        (body.height - 0.02, half_width - 0.28, top[0] + 0.15, top[1] - 0.12),
        (body.height + 0.01, 0, top[0] + 0.4, top[1] - 0.35),
    ]
    posts = np.add.outer(np.multiply(body.pillars, body.length), [-0.05, 0.05]).ravel()
    shell = Shell(storeys(levels, posts, corner=0.14, bow=0.14), paint)
    shell.paint(roof, slice(2, None))
    for window in (NOSE, TAIL, slice(6, 7) if panelled else FIRST_GAPS):
        shell.paint(GLASS, 1, window)
    model.wrap(shell)


def road_wheels(model: Model, outer_x: float, y: float, radius: float, spokes: int = 0) -> None:
    """The two wheels of an axle, standing on z = 0. With no spokes they have plain hubs."""
    tyre = lathe(np.multiply([(1, -0.7), (1, -0.1), (0.9, 0), (0.66, 0), (0, -0.08)], radius), X, 14)
    if spokes:
        spoke = sheet(points([[0.03], [0.01]], [[-0.1, 0.1], [-0.07, 0.07]], [[0.0], [0.6]]))
        hub = np.concatenate([lathe([(0.68, 0.005), (0.56, 0.025)], X, 14), radial(spoke, X, spokes)])
    else:
        hub = lathe([(0.6, -0.01), (0.5, 0.04), (0.25, 0), (0, 0.1)], X, 14)
    model.pair(BLACK, repeat(tyre, outer_x, y, radius))
    model.pair(CHROME, repeat(hub * radius, outer_x, y, radius))
