"""Chairs, sofas and dining tables, in metres, standing on z = 0."""

import numpy as np

from renderers.meshes.surface import Colour
from renderers.shapes.model import Model
from renderers.shapes.palette import (
    BLACK,
    BRASS,
    BRIGHTS,
    CHARCOAL,
    CHROME,
    CREAM,
    FABRICS,
    WHITE,
    WOODS,
    pick,
    shade,
)
from renderers.shapes.solids import (
    Solid,
    X,
    Y,
    Z,
    box,
    cushion,
    ellipsoid,
    lathe,
    loft,
    points,
    radial,
    repeat,
    tube,
    turn,
)

# A turned leg of unit height and radius, from the floor up.
TURNED_LEG = [(0, 0), (0.5, 0), (0.65, 0.08), (0.5, 0.12), (1.1, 0.6), (0.6, 0.7), (1.1, 0.76), (1, 1)]


def _legs(rng: np.random.Generator, x: float, y: float, height: float, radius: float) -> Solid:
    """The two left legs of four, at (x, -y) and (x, y): square, splayed or turned."""
    style = rng.integers(3)
    if style == 0:
        return repeat(box((-radius, radius), (-radius, radius), (0, height)), x, [-y, y])
    if style == 1:
        splay = 0.08 * height
        paths = [[(x + splay, side * (y + splay), 0), (x, side * y, height)] for side in (-1, 1)]
        return tube(paths, [0.6 * radius, 1.15 * radius], 12)
    return repeat(lathe(np.multiply(TURNED_LEG, (1.2 * radius, height)), Z, 12), x, [-y, y])


def chair(rng: np.random.Generator, variant: int) -> Model:
    model = Model()
    kind = ("ladder", "office", "spindle", "armchair", "padded", "cantilever")[variant % 6]
    if kind == "office":
        _office_chair(model, rng)
    elif kind == "armchair":
        _upholstered(model, rng, seats=1, rolled=rng.random() < 0.5, back=rng.uniform(0.92, 1.1))
    elif kind == "cantilever":
        _cantilever_chair(model, rng)
    else:
        _wooden_chair(model, rng, kind)
    return model


def _wooden_chair(model: Model, rng: np.random.Generator, kind: str) -> None:
    wood, fabric = pick(rng, [*WOODS, *WOODS, WHITE, *BRIGHTS[:2]]), pick(rng, FABRICS)
    x, y, seat, top = rng.uniform(0.19, 0.23), rng.uniform(0.18, 0.21), 0.44, rng.uniform(0.85, 1.05)
    model.pair(wood, _legs(rng, x - 0.01, y - 0.01, seat - 0.01, 0.02))
    model.add(wood, box((-x - 0.025, x + 0.025), (-y - 0.035, y + 0.025), (seat - 0.035, seat)))
    model.add(wood, box((-x, x), (-y, y), (seat - 0.08, seat - 0.03)))
    if rng.random() < 0.6:
        model.pair(wood, tube([(x + 0.003, -y, 0.2), (x + 0.003, y, 0.2)], 0.011))
        model.add(wood, tube([(-x, 0, 0.2), (x, 0, 0.2)], 0.01))
    if kind == "padded" or rng.random() < 0.5:
        model.add(fabric, cushion((-x - 0.01, x + 0.01), (-y - 0.025, y - 0.02), (seat - 0.02, seat + 0.045), 0.03))

    post = box((-0.019, 0.019), (y - 0.018, y + 0.018), (seat - 0.02, top))
    back = [repeat(post, [-x, x]), _rail(x, y, top - 0.085, top - 0.01)]
    lean, hinge = -rng.uniform(5, 13), (0, y, seat)
    if kind == "ladder":
        back += [_rail(x, y, z, z + 0.05) for z in np.linspace(seat + 0.13, top - 0.19, rng.integers(2, 4))]
    elif kind == "spindle":
        across = np.linspace(-1, 1, rng.integers(5, 8))[1:-1, None]
        back.append(tube(points(x * across, y + 0.03 * (1 - across**2) * [0, 1], [seat - 0.01, top - 0.05]), 0.011))
    else:
        pad = cushion((0.01 - x, x - 0.01), (y - 0.04, y + 0.025), (seat + 0.14, top - 0.03), 0.03)
        model.add(fabric, turn(pad, X, lean, hinge))
    model.add(wood, turn(np.concatenate(back), X, lean, hinge))
    if rng.random() < 0.3:
        model.pair(
            wood,
            tube(
                [
                    (x, -y + 0.03, seat - 0.01),
                    (x + 0.02, -y + 0.03, 0.64),
                    (x + 0.02, -y + 0.08, 0.67),
                    (x, y + 0.035, 0.67),
                ],
                0.019,
            ),
        )


def _rail(half_width: float, y: float, bottom: float, top: float) -> Solid:
    """A slat of a chair's back, curved to fit the sitter."""
    across = np.linspace(-1, 1, 7)[:, None]
    curve = y + 0.03 * (1 - across**2)
    return loft(points(half_width * across, curve + np.array([-1, 1, 1, -1]) * 0.012, [bottom, bottom, top, top]))


def _office_chair(model: Model, rng: np.random.Generator) -> None:
    fabric, x, seat, top = (
        pick(rng, [*FABRICS, CHARCOAL]),
        rng.uniform(0.22, 0.26),
        rng.uniform(0.44, 0.52),
        rng.uniform(0.95, 1.2),
    )
    start = rng.uniform(0, 72)
    model.add(CHROME, radial(tube([(0, 0, 0.13), (0.31, 0, 0.07)], [0.028, 0.018]), Z, 5, start))
    model.add(BLACK, radial(ellipsoid((0.3, 0, 0.03), 0.032, 8), Z, 5, start))
    model.add(CHARCOAL, tube([(0, 0, 0.09), (0, 0, seat - 0.03)], 0.028, 12))
    model.add(fabric, cushion((-x, x), (-0.26, 0.22), (seat - 0.05, seat + 0.04), 0.045))
    back = cushion((0.02 - x, x - 0.02), (0.21, 0.29), (seat + 0.11, top), 0.07)
    model.add(fabric, turn(back, X, -8, (0, 0.25, seat)))
    model.add(
        BLACK,
        tube(
            [(0, 0, seat - 0.06), (0, 0.25, seat - 0.06), (0, 0.31, seat + 0.02), (0, 0.34, seat + 0.35)],
            0.032,
            4,
        ),
    )
    if rng.random() < 0.8:
        model.pair(
            BLACK,
            tube([(0.1, 0.03, seat - 0.06), (x + 0.03, 0.03, seat - 0.04), (x + 0.04, 0.03, seat + 0.2)], 0.017),
        )
        model.pair(BLACK, cushion((x + 0.005, x + 0.075), (-0.14, 0.14), (seat + 0.19, seat + 0.225), 0.02))


def _cantilever_chair(model: Model, rng: np.random.Generator) -> None:
    colour, x, top = pick(rng, [*BRIGHTS, *FABRICS]), rng.uniform(0.21, 0.25), rng.uniform(0.8, 0.92)
    y, z = np.transpose(
        [
            (0.25, 0),
            (-0.19, 0),
            (-0.23, 0.04),
            (-0.23, 0.39),
            (-0.19, 0.43),
            (0.18, 0.43),
            (0.22, 0.47),
            (0.28, top - 0.02),
        ]
    )
    model.pair(CHROME, tube(points(x, y, z), 0.015, 8))
    model.add(CHROME, tube([(-x, 0.25, 0), (x, 0.25, 0)], 0.015, 8))
    model.add(colour, cushion((-x - 0.01, x + 0.01), (-0.23, 0.19), (0.425, 0.485), 0.025))
    back = cushion((-x - 0.02, x + 0.02), (0.185, 0.23), (top - rng.uniform(0.18, 0.28), top), 0.025)
    model.add(colour, turn(back, X, -9, (0, 0.22, 0.47)))


def sofa(rng: np.random.Generator, variant: int) -> Model:
    model = Model()
    seats, rolled, chaise = [
        (3, False, False),
        (2, True, False),
        (3, False, True),
        (2, False, False),
        (3, True, False),
    ][variant % 5]
    _upholstered(model, rng, seats=seats, rolled=rolled, back=rng.uniform(0.78, 0.95), chaise=chaise)
    return model


def _upholstered(
    model: Model, rng: np.random.Generator, *, seats: int, rolled: bool, back: float, chaise: bool = False
) -> None:
    fabric, scatter = pick(rng, FABRICS), pick(rng, [CREAM, *BRIGHTS])
    frame, width = shade(fabric, 0.86), rng.uniform(0.52, 0.62) if seats != 2 else rng.uniform(0.62, 0.78)
    x, arm, arm_top = seats * width / 2, rng.uniform(0.1, 0.2), rng.uniform(0.54, 0.66)
    y, floor = rng.uniform(0.38, 0.45), rng.uniform(0.05, 0.17)
    model.add(frame, cushion((-x - 0.03, x + 0.03), (0.02 - y, y - 0.03), (floor + 0.005, 0.33), 0.025))
    model.add(
        frame,
        cushion((-x - 0.6 * arm, x + 0.6 * arm), (y - 0.16, y + 0.01), (floor + 0.01, back - 0.07), 0.05),
    )
    model.pair(frame, cushion((x, x + arm), (-y, y), (floor, arm_top), rng.uniform(0.03, 0.06)))
    if rolled:
        roll = lathe(
            [
                (0, -y - 0.02),
                (0.6 * arm, -y - 0.02),
                (0.72 * arm, 0.01 - y),
                (0.66 * arm, y - 0.03),
                (0, y - 0.02),
            ],
            Y,
            12,
        )
        model.pair(frame, repeat(roll, x + 0.65 * arm, z=arm_top - 0.04))
    foot, wood = lathe([(0, 0), (0.018, 0), (0.032, floor + 0.03)], Z, 8), pick(rng, WOODS)
    model.pair(wood, repeat(foot, x + arm / 2, [0.07 - y, y - 0.07]))

    long_seat = rng.choice([0, seats - 1]) if chaise else None
    for index in range(seats):
        across = (index * width - x + 0.004, (index + 1) * width - x - 0.004)
        front = -y - (0.55 if index == long_seat else 0.01)
        model.add(fabric, cushion(across, (front, y - 0.2), (0.31, 0.46), 0.05))
        model.add(
            fabric,
            turn(cushion(across, (y - 0.33, y - 0.15), (0.43, back), 0.07), X, -11, (0, y - 0.2, 0.43)),
        )
        if index == long_seat:
            model.add(frame, cushion(across, (front + 0.02, 0), (floor, 0.325), 0.025))
            model.add(wood, repeat(foot, np.add(across, (0.06, -0.06)), front + 0.08))
    if seats > 1 and rng.random() < 0.75:
        pillow = turn(turn(cushion((-0.17, 0.17), (-0.055, 0.055), (0, 0.33), 0.07), X, -24), Z, -25)
        model.pair(scatter, repeat(pillow, x - 0.19, y - 0.49, 0.44))


def dining_table(rng: np.random.Generator, variant: int) -> Model:
    kind = ("farmhouse", "trestle", "oval", "painted", "steel")[variant % 5]
    wood = pick(rng, WOODS)
    frame = {"painted": pick(rng, [WHITE, CREAM, *FABRICS[2:5]]), "steel": CHARCOAL}.get(kind, shade(wood, 0.85))
    x, y, under = rng.uniform(0.65, 1.0), rng.uniform(0.4, 0.5), 0.75 - rng.uniform(0.03, 0.055)
    model = Model()
    if kind == "oval":
        model.add(
            wood,
            lathe([(0, under), (0.97, under), (1, under + 0.015), (1, 0.75), (0, 0.75)], Z, 32) * (x, y + 0.08, 1),
        )
        inner_x, inner_y = 0.55 * x, 0.78 * y
    else:
        edges = np.linspace(-y, y, rng.integers(3, 6) + 1 if kind in ("farmhouse", "trestle") else 2)
        for index in range(len(edges) - 1):
            plank = box((-x, x), (edges[index], edges[index + 1] - 0.003), (under, 0.75))
            model.add(shade(wood, 1 - 0.07 * (index % 2)), plank)
        inner_x, inner_y = x - rng.uniform(0.08, 0.16), y - 0.06

    model.add(frame, box((-inner_x, inner_x), (-inner_y, inner_y), (under - 0.14, under + 0.005)))
    if kind == "trestle":
        at = inner_x - 0.1
        cross = [
            [
                (at + 0.003 * side, side * inner_y, 0.02),
                (at + 0.003 * side, -side * 0.75 * inner_y, under - 0.1),
            ]
            for side in (-1, 1)
        ]
        model.pair(frame, tube(cross, 0.05, 4))
        model.add(frame, tube([(-at - 0.08, 0, 0.35), (at + 0.08, 0, 0.35)], 0.035, 4))
    elif kind == "oval":
        column = lathe([(0.09, 0.1), (0.1, 0.2), (0.05, 0.28), (0.09, 0.42), (0.06, under - 0.1)], Z, 12)
        feet = radial(tube([(0.03, 0, 0.18), (0.18, 0, 0.12), (0.3, 0, 0.02)], 0.035, 4), Z, 4, 45)
        model.pair(frame, repeat(np.concatenate([column, feet]), 0.7 * inner_x))
    elif kind == "steel":
        model.pair(frame, repeat(box((-0.03, 0.03), (-0.02, 0.02), (0.04, under)), inner_x, [-inner_y, inner_y]))
        model.pair(frame, box((inner_x - 0.03, inner_x + 0.03), (-inner_y - 0.02, inner_y + 0.02), (0, 0.04)))
    else:
        model.pair(frame, _legs(rng, inner_x - 0.01, inner_y - 0.01, under + 0.002, rng.uniform(0.03, 0.042)))
    face = wood if kind in ("painted", "steel") else CREAM if sum(wood) < 1.5 else shade(wood, 0.5)
    _drawers(model, int(rng.integers(1, 4)), inner_x - 0.07, -inner_y, under, face)
    _lay_table(model, rng, inner_x, inner_y)
    return model


def _drawers(model: Model, count: int, half_width: float, y: float, top: float, colour: Colour) -> None:
    half = half_width / count
    centres = np.linspace(half - half_width, half_width - half, count)
    model.add(
        colour,
        repeat(box((0.025 - half, half - 0.025), (y - 0.015, y + 0.01), (top - 0.125, top - 0.02)), centres),
    )
    model.add(
        BRASS if sum(colour) < 1.5 else BLACK,
        repeat(ellipsoid((0, y - 0.025, top - 0.075), (0.045, 0.02, 0.02), 8), centres),
    )


def _lay_table(model: Model, rng: np.random.Generator, half_width: float, half_depth: float) -> None:
    """Places on the front side only, since the top hides the drawers from a high camera."""
    places = [0.0] if half_width < 0.55 else [-0.5 * half_width, 0.5 * half_width]
    mat = box((-0.2, 0.2), (-half_depth - 0.02, 0.28 - half_depth), (0.745, 0.756))
    model.add(pick(rng, BRIGHTS), repeat(mat, places))
    plate = lathe([(0, 0.762), (0.075, 0.762), (0.12, 0.777), (0.07, 0.755)], Z, 16)
    model.add(WHITE, repeat(plate, places, 0.13 - half_depth))
