"""Bicycles and motorbikes, in metres, standing on z = 0 with the front axle at y = 0."""

import numpy as np
from numpy.typing import ArrayLike

from renderers.meshes.surface import Colour
from renderers.shapes.model import Model
from renderers.shapes.palette import (
    BLACK,
    BRASS,
    BRIGHTS,
    CHARCOAL,
    CHROME,
    CREAM,
    GLASS,
    HEADLIGHT,
    PAINTS,
    STEEL,
    TAIL_LIGHT,
    WHITE,
    WOODS,
    pick,
)
from renderers.shapes.solids import (
    Solid,
    X,
    Y,
    arc,
    box,
    circle,
    cushion,
    ellipsoid,
    lathe,
    loft,
    points,
    repeat,
    sheet,
    tube,
    turn,
)

LEFT = np.array([1.0, 0, 0])


def _wheels(model: Model, hubs: np.ndarray, radius: float, tyre: float, spokes: int, spoke: float, rim: Colour) -> None:
    """`tyre` and `spoke` are the radii of their cross-sections."""
    out, across = circle(6)
    section = np.column_stack([radius - tyre + tyre * out, tyre * across])
    inner = radius - 1.8 * tyre
    model.add(BLACK, repeat(lathe([*section, section[0]], X, 20), *hubs.T))
    model.add(rim, repeat(lathe([(inner, -0.7 * tyre), (inner - 0.025, 0), (inner, 0.7 * tyre)], X, 20), *hubs.T))
    ends = points(0, *circle(spokes)) * (inner - 0.01)
    model.add(rim, repeat(tube(np.stack([0 * ends, ends], axis=1), spoke, 3), *hubs.T))
    model.add(STEEL, repeat(tube([-0.05 * LEFT, 0.05 * LEFT], 0.02 + spoke), *hubs.T))


def _mudguard(hub: np.ndarray, radius: float, half_width: float, start_deg: float, end_deg: float) -> Solid:
    edge, crown = (arc(hub, radius + lift * half_width, start_deg, end_deg) for lift in (-0.1, 0.3))
    return sheet(
        [
            edge - half_width * LEFT,
            crown - half_width * LEFT / 2,
            crown + half_width * LEFT / 2,
            edge + half_width * LEFT,
        ]
    )


def _pod(stations: ArrayLike) -> Solid:
    """A rounded body through stations of (y, centre z, half width, half height)."""
    y, z, half_width, half_height = np.transpose(stations)[..., None]
    cos, sin = circle(12)
    return loft(points(half_width * cos, y, z + half_height * sin))


def bicycle(rng: np.random.Generator, variant: int) -> Model:
    kind = ("road", "town", "mountain", "folding")[variant % 4]
    radius = rng.uniform(0.23, 0.26) if kind == "folding" else rng.uniform(0.33, 0.36)
    paint, leather = pick(rng, [*BRIGHTS, WHITE]), pick(rng, WOODS[1:4]) if kind == "town" else CHARCOAL
    base, gauge = rng.uniform(1.02, 1.12), 0.027 if kind in ("mountain", "folding") else 0.021
    front, rear = hubs = points(0, [0, base], radius)
    crank = np.array([0, base - 0.44, 0.28])
    steering, seat_line = np.array([0, rng.uniform(0.3, 0.38), 1]), np.array([0, 0.3, 1])
    crown, head = front + (radius + 0.05) * steering, front + (radius + 0.2) * steering
    cluster = crank + {"road": 0.55, "town": 0.5}.get(kind, 0.4) * seat_line
    saddle = crank + rng.uniform(0.64, 0.72) * seat_line
    stem = front + ({"road": 0.96, "mountain": 1.0}.get(kind, 1.06) - radius) * steering

    model = Model()
    _wheels(model, hubs, radius, {"road": 0.018, "mountain": 0.034}.get(kind, 0.025), 14, 0.004, CHROME)
    top_tube_end = crank + 0.2 * seat_line if kind == "town" else cluster - 0.03 * seat_line
    frame = [
        (crown - 0.02 * steering, head + 0.02 * steering),
        (head, top_tube_end),
        (crown, crank),
        (crank, cluster),
    ]
    model.add(paint, tube(frame, gauge, 8))
    model.pair(paint, tube([(rear + 0.055 * LEFT, end + 0.015 * LEFT) for end in (crank, cluster)], 0.013))
    fork = [front + 0.055 * LEFT, crown + 0.05 * LEFT - 0.05 * steering, crown]
    model.pair(CHARCOAL if kind == "mountain" else paint, tube(fork, 0.75 * gauge))
    bar = stem + np.array([0, -0.08, 0.02])
    model.add(CHROME, tube([cluster, saddle], 0.014), tube([head, stem, bar], 0.015))
    stations = [
        (-0.16, 0, 0.015, 0.012),
        (-0.04, 0, 0.035, 0.024),
        (0.06, 0.005, 0.085, 0.032),
        (0.12, 0.01, 0.06, 0.018),
    ]
    model.add(leather, _pod(stations) + saddle)

    if kind == "road":
        grip = np.vstack([(0.17, 0, 0), arc((0.21, -0.05, -0.08), 0.08, 90, -90, 5), (0.21, 0.06, -0.16)])
    elif kind == "town":
        grip = np.array([(0.16, 0, 0.04), (0.26, 0.06, 0.05), (0.29, 0.2, 0.04)])
    else:
        grip = np.array([(0.18, 0.01, 0.025), (rng.uniform(0.28, 0.35), 0.04, 0.03)])
    model.pair(CHROME, tube([bar, bar + grip[0]], 0.014))
    model.pair(leather, tube(bar + grip, 0.018))

    # The chain runs on the rider's right.
    model.add(STEEL, lathe([(0, -0.06), (0.1, -0.055), (0, -0.05)], X, 12) + crank)
    chain = [(crank + np.array([-0.055, 0, 0.1 * side]), rear + np.array([-0.04, 0, 0.04 * side])) for side in (-1, 1)]
    model.add(CHARCOAL, tube(chain, 0.007, 4))
    pedal = arc((0.075, 0, 0), 0.17, rng.uniform(0, 360), 0, 1)[0]
    for side in (-1, 1):
        model.add(CHROME, tube([crank, crank + side * 0.07 * LEFT, crank + side * pedal], 0.012, 4))
        model.add(BLACK, box((0, side * 0.1), (-0.04, 0.04), (-0.012, 0.012)) + crank + side * pedal)

    model.add(TAIL_LIGHT, box((-0.035, 0.035), (0.0, 0.05), (-0.13, -0.06)) + saddle)
    if kind in ("town", "folding"):
        model.add(
            paint,
            _mudguard(front, radius + 0.02, 0.035, 50, 185),
            _mudguard(rear, radius + 0.02, 0.035, 10, 185),
        )
        rack = 2 * radius + 0.06
        model.add(STEEL, box((-0.07, 0.07), (base - 0.24, base + 0.22), (rack, rack + 0.015)))
        model.pair(STEEL, tube([rear + 0.06 * LEFT, (0.06, base + 0.15, rack)], 0.007, 4))
    if kind == "town":
        cos, sin = circle(4)
        basket = [
            points(size * 1.3 * cos, size * sin - 0.15, z) for size, z in ((0, -0.27), (0.13, -0.27), (0.17, -0.05))
        ]
        model.add(WOODS[0], loft(basket, capped=False) + bar)
    else:
        model.add(HEADLIGHT, ellipsoid(bar + np.array([0, -0.04, -0.01]), 0.04, 8))
    return model


def motorbike(rng: np.random.Generator, variant: int) -> Model:
    kind = ("roadster", "sports", "scooter", "cruiser", "trail")[variant % 5]
    radius = {"scooter": 0.24, "trail": 0.36}.get(kind, 0.32) * rng.uniform(0.96, 1.04)
    base = {"scooter": 1.28, "cruiser": 1.68}.get(kind, 1.42) * rng.uniform(0.97, 1.04)
    paint, leather = pick(rng, PAINTS[:10]), pick(rng, [CHARCOAL, CHARCOAL, WOODS[2]])
    front, rear = hubs = points(0, [0, base], radius)
    head = np.array(
        [
            0,
            {"cruiser": 0.44, "scooter": 0.26}.get(kind, 0.32),
            {"trail": 1.08, "sports": 0.92}.get(kind, 0.98),
        ]
    )
    seat = {"cruiser": 0.66, "trail": 0.9}.get(kind, 0.78)

    model = Model()
    rim = BRASS if kind == "sports" else CHROME
    _wheels(model, hubs, radius, 0.055 if kind == "trail" else 0.07, int(rng.integers(5, 9)), 0.016, rim)
    model.pair(CHROME, tube([front + 0.09 * LEFT, head + 0.09 * LEFT], 0.026))
    lift = 0.1 if kind == "trail" else 0.02
    model.add(paint, _mudguard(front, radius + lift, 0.085, 40, 150))
    rise = {"cruiser": 0.16, "sports": 0.0}.get(kind, 0.08)
    grip = head + np.array([(0, 0, 0), (0.14, 0.02, rise), (0.24, 0.07, rise), (0.37, 0.12, rise)])
    model.pair(CHROME, tube(grip[:3], 0.016), tube([grip[2], grip[2] + (0.05, -0.03, 0.15)], 0.007, 4))
    model.pair(BLACK, tube(grip[2:], 0.023), ellipsoid(grip[2] + (0.06, -0.03, 0.17), (0.06, 0.015, 0.04), 6))
    tail = base + 0.3
    model.add(TAIL_LIGHT, box((-0.07, 0.07), (tail - 0.06, tail + 0.03), (seat - 0.08, seat)))

    if kind == "scooter":
        shield = [
            (0.12, 0.62, 0.05, 0.12),
            (0.2, 0.64, 0.18, 0.28),
            (0.32, 0.6, 0.25, 0.38),
            (0.37, 0.6, 0.24, 0.37),
        ]
        body = [
            (0.72, 0.5, 0.1, 0.2),
            (0.82, 0.5, 0.18, 0.25),
            (base - 0.1, 0.54, 0.25, 0.22),
            (base + 0.15, 0.57, 0.2, 0.18),
            (tail, 0.64, 0.08, 0.1),
        ]
        model.add(paint, _pod(shield), _pod(body), ellipsoid(head + np.array([0, 0, 0.06]), (0.17, 0.1, 0.08)))
        model.add(CHARCOAL, box((-0.2, 0.2), (0.3, 0.95), (0.2, 0.27)))
        model.add(pick(rng, [leather, CREAM]), cushion((-0.16, 0.16), (0.76, base + 0.17), (0.7, 0.84), 0.06))
        _headlamp(model, head + np.array([0, -0.11, 0.06]), 0.075)
        return model

    y, tank = head[1], head[2] - 0.14
    model.add(
        paint,
        _pod(
            [
                (y + 0.03, tank + 0.03, 0.05, 0.05),
                (y + 0.12, tank + 0.02, 0.14, 0.11),
                (y + 0.28, tank, 0.17, 0.13),
                (y + 0.46, (tank + seat) / 2 - 0.03, 0.13, 0.1),
                (y + 0.58, seat - 0.04, 0.07, 0.05),
            ]
        ),
    )
    model.add(leather, cushion((-0.14, 0.14), (y + 0.5, base + 0.05), (seat - 0.07, seat + 0.04), 0.05))
    model.add(
        paint,
        _pod(
            [
                (y + 0.55, seat - 0.16, 0.12, 0.14),
                (base - 0.2, seat - 0.08, 0.16, 0.08),
                (base + 0.1, seat - 0.02, 0.14, 0.075),
                (tail, seat - 0.03, 0.06, 0.04),
            ]
        ),
    )
    model.add(STEEL, cushion((-0.16, 0.16), (y + 0.15, y + 0.66), (0.2, 0.46), 0.07))
    fins = repeat(box((-0.14, 0.14), (y + 0.18, y + 0.44), (0, 0.025)), z=np.arange(0.46, tank - 0.14, 0.045))
    model.add(CHROME, fins)
    model.add(BLACK, box((-0.1, 0.1), (y + 0.21, y + 0.62), (0.4, tank - 0.1)))
    cradle = np.vstack([head, (0.09, y + 0.1, 0.24), (0.11, y + 0.68, 0.22), rear + 0.11 * LEFT])
    model.pair(CHARCOAL, tube(cradle, 0.024))
    model.pair(
        pick(rng, [CHROME, BRIGHTS[0], BRIGHTS[2]]),
        tube([rear + 0.11 * LEFT, (0.11, base - 0.2, seat - 0.1)], 0.028),
    )
    outlet = {"cruiser": 0.28, "trail": 0.66}.get(kind, 0.44)
    pipe = [
        (0.1, y + 0.2, 0.55),
        (0.15, y + 0.08, 0.42),
        (0.18, y + 0.18, 0.22),
        (0.2, base - 0.42, 0.24),
        (0.2, base - 0.3, (0.5 + outlet) / 3),
        (0.21, base + 0.2, outlet),
    ]
    model.pair(CHROME, tube(pipe, [0.024] * 4 + [0.045, 0.055]))

    if kind == "sports":
        model.add(paint, _pod([(-0.02, 0.8, 0.07, 0.05), (0.12, 0.82, 0.17, 0.12), (0.32, 0.79, 0.22, 0.16)]))
        model.add(
            pick(rng, [WHITE, paint]),
            _pod([(0.33, 0.56, 0.2, 0.33), (0.55, 0.48, 0.23, 0.32), (0.88, 0.3, 0.19, 0.14)]),
        )
        model.add(GLASS, turn(ellipsoid((0, 0.22, 0.96), (0.13, 0.19, 0.06)), X, 35, (0, 0.22, 0.96)))
        model.pair(HEADLIGHT, ellipsoid((0.06, 0.02, 0.81), (0.06, 0.07, 0.045), 8))
    else:
        _headlamp(model, head + np.array([0, -0.19, -0.07]), 0.1)
    if kind == "cruiser":
        model.add(paint, _mudguard(rear, radius + 0.02, 0.11, 40, 175))
        model.pair(leather, box((0.14, 0.28), (base - 0.18, base + 0.22), (0.37, 0.62)))
    return model


def _headlamp(model: Model, centre: np.ndarray, radius: float) -> None:
    model.add(HEADLIGHT, lathe([(0, -0.3), (0.55, -0.2), (0.88, 0)], Y, 12) * radius + centre)
    model.add(CHARCOAL, lathe([(0.88, 0), (1, 0), (0.9, 0.8), (0, 1.5)], Y, 12) * radius + centre)
