"""Boats, one unit long, with the bow at y = 0 and the waterline at z = 0."""

import numpy as np

from renderers.meshes.surface import Colour
from renderers.shapes.model import SECOND_GAPS, Model, Shell, storeys, window_posts
from renderers.shapes.palette import (
    AMBER,
    BLACK,
    BRIGHTS,
    CHARCOAL,
    CHROME,
    CREAM,
    GLASS,
    STEEL,
    WHITE,
    WOODS,
    pick,
    shade,
)
from renderers.shapes.solids import Span, X, Y, Z, box, cushion, lathe, points, repeat, sheet, tube, turn


def boat(rng: np.random.Generator, variant: int) -> Model:
    model = Model()
    kinds = (_sailing_boat, _motor_yacht, _trawler, _dinghy, _ship)
    kinds[variant % len(kinds)](model, rng)
    return model


def _hull(
    model: Model,
    rng: np.random.Generator,
    beam: float,
    height: float,
    paint: Colour,
    deck: Colour,
    *,
    well: float = 0.1,
) -> None:
    """`beam` is the half width, and the deck lies below the rail by `well`, a share of the height."""
    y = np.array([0, 0.04, 0.1, 0.18, 0.28, 0.4, 0.6, 0.8, 0.985, 1])[:, None]
    stern = rng.uniform(0.1, 0.28) * np.clip(2 * y - 1, 0, 1) ** 2
    breadth = beam * (1 - np.clip(1 - y / 0.45, 0, 1) ** 2.2 - stern)
    sheer = 1 + rng.uniform(0.25, 0.5) * np.clip(1 - y / 0.6, 0, 1) ** 2
    across, up = np.transpose(
        [
            (0, -0.4),
            (0.55, -0.25),
            (0.8, 0.1),
            (0.95, 0.65),
            (0.98, 0.82),
            (1, 1),
            (0.9, 1),
            (0.78 if well > 0.3 else 0.89, 1 - well),
            (0, 1 - well),
        ]
    )
    rake = rng.uniform(0.06, 0.11) * (1 - up) * (1 - y) ** 3
    grid = points(breadth * across, y + rake, height * up * sheer)
    # The deck rises to the rail just short of the stern, and the transom closes the hull below the rail.
    grid[-3, :, Y] = 0.96
    grid[-2:, 7:, Z] = height
    transom = grid[-1:] * (0, 1, 1)
    shell = Shell(np.concatenate([grid, transom]), paint)
    shell.paint(pick(rng, [BRIGHTS[7], BRIGHTS[8], CHARCOAL]), slice(None), slice(0, 2))
    shell.paint(pick(rng, BRIGHTS) if min(paint) > 0.7 else WHITE, slice(0, -1), 3)
    shell.paint(WHITE, slice(0, -1), 5)
    shell.paint(deck, slice(0, -1), slice(6, None))
    model.wrap(shell)


def _deckhouse(
    model: Model, half_width: float, y: Span, z: Span, rake: float, windows: int, roof: Colour = WHITE
) -> None:
    height = z[1] - z[0]
    levels = [(z[0] + up * height, half_width * (1 - 0.1 * up), y[0] + rake * up, y[1]) for up in (0, 0.48, 0.86)]
    levels += [(z[1], share * half_width, y[0] + 0.8 * rake, y[1] + 0.01) for share in (0.95, 0)]
    posts = window_posts(y[0] + rake + 0.5 * half_width, y[1] - 0.35 * half_width, windows, 0.012)
    shell = Shell(storeys(levels, posts, corner=0.25, bow=0.2 * half_width), WHITE)
    shell.paint(GLASS, 1, slice(0, 5))
    shell.paint(GLASS, 1, SECOND_GAPS)
    shell.paint(roof, slice(2, None))
    model.wrap(shell)


def _sailing_boat(model: Model, rng: np.random.Generator) -> None:
    beam, top = rng.uniform(0.13, 0.16), rng.uniform(0.95, 1.2)
    _hull(model, rng, beam, 0.08, pick(rng, [WHITE, WHITE, *BRIGHTS]), pick(rng, WOODS))
    _deckhouse(model, 0.6 * beam, (0.3, 0.68), (0.06, 0.135), 0.06, 3)
    model.add(
        CHROME,
        tube([(0, 0.42, 0.1), (0, 0.42, top)], 0.008),
        tube([(0, 0.01, 0.1), (0, 0.42, 0.93 * top)], 0.003, 4),
    )
    swing = rng.uniform(-18, 18)
    up, aft = np.linspace(0, 1, 7)[:, None], np.linspace(0, 1, 5)
    belly = np.copysign(0.05, -swing) * np.sin(np.pi * aft) * (1 - up) ** 0.7
    main = points(belly, 0.43 + 0.5 * aft * (1 - up**1.4), 0.2 + (top - 0.21) * up)
    main = turn(main, Z, swing, (0, 0.42, 0))
    canvas, colour = pick(rng, [WHITE, CREAM]), pick(rng, BRIGHTS)
    model.add(canvas, sheet(main[:3]), sheet(main[3:]))
    model.add(colour, sheet(main[2:4]))
    model.add(CHROME, tube(main[0, [0, -1]] - (0, 0, 0.006), 0.007))
    jib = points(belly, 0.04 + 0.36 * (up + 0.92 * aft * (1 - up)), 0.16 + (0.9 * top - 0.16) * up)
    model.add(colour if rng.random() < 0.6 else canvas, sheet(jib))


def _motor_yacht(model: Model, rng: np.random.Generator) -> None:
    beam, front = rng.uniform(0.13, 0.16), rng.uniform(0.26, 0.33)
    _hull(model, rng, beam, 0.09, pick(rng, [WHITE, WHITE, BRIGHTS[8], BRIGHTS[0]]), pick(rng, WOODS))
    _deckhouse(model, 0.72 * beam, (front, 0.78), (0.07, 0.18), 0.14, 3)
    _deckhouse(model, 0.55 * beam, (front + 0.18, 0.72), (0.165, 0.24), 0.08, 1)
    model.pair(WHITE, tube([(0.45 * beam, 0.65, 0.23), (0.35 * beam, 0.71, 0.29), (0, 0.71, 0.295)], 0.01, 4))
    model.add(pick(rng, [CREAM, *BRIGHTS]), cushion((-0.6 * beam, 0.6 * beam), (0.88, 0.95), (0.07, 0.115), 0.012))
    rail = np.array(
        [(0, 0.005, 0.165), (0.4 * beam, 0.1, 0.155), (0.82 * beam, 0.27, 0.14), (0.94 * beam, 0.45, 0.125)]
    )
    model.pair(CHROME, tube(rail, 0.003, 4), tube(np.stack([rail[1:], rail[1:] - (0, 0, 0.05)], axis=1), 0.003, 4))


def _trawler(model: Model, rng: np.random.Generator) -> None:
    beam, front, paint = rng.uniform(0.15, 0.18), rng.uniform(0.27, 0.36), pick(rng, BRIGHTS)
    _hull(model, rng, beam, 0.11, paint, pick(rng, WOODS), well=0.25)
    _deckhouse(model, 0.6 * beam, (front, front + 0.24), (0.07, 0.29), 0.015, 2, paint)
    y = front + 0.3
    model.add(AMBER, tube([(0, y, 0.07), (0, y, 0.5)], 0.009), tube([(0, y, 0.2), (0, 0.97, 0.38)], 0.007))
    model.add(BLACK, tube([[(0, y, 0.49), (0, 0.96, 0.38)], [(0, y, 0.49), (0, 0.02, 0.14)]], 0.0025, 4))
    model.add(CHARCOAL, tube([(0, front + 0.17, 0.28), (0, front + 0.18, 0.36)], 0.022, 12))
    model.add(
        pick(rng, BRIGHTS),
        repeat(box((-0.035, 0.035), (0, 0.08), (0.07, 0.135)), [-0.05, 0.045], [0.74, 0.82]),
    )
    fender = lathe([(0.012, 0), (0.016, 0.012), (0.026, 0.012), (0.03, 0)], X, 8)
    model.pair(BLACK, repeat(fender, 0.97 * beam, [0.42, 0.54, 0.66], 0.075))


def _dinghy(model: Model, rng: np.random.Generator) -> None:
    beam, wood = rng.uniform(0.17, 0.21), pick(rng, WOODS)
    _hull(model, rng, beam, 0.12, pick(rng, [WHITE, *BRIGHTS]), shade(wood, 0.75), well=0.75)
    for y, share in ((0.25, 0.72), (0.52, 0.9), (0.8, 0.76)):
        model.add(wood, box((-share * beam, share * beam), (y, y + 0.08), (0.085, 0.1)))
    model.add(pick(rng, [CHARCOAL, WHITE]), cushion((-0.04, 0.04), (0.97, 1.09), (0.13, 0.22), 0.025))
    model.add(
        STEEL,
        box((-0.012, 0.012), (1.005, 1.045), (-0.08, 0.14)),
        tube([(0, 1, 0.16), (0.03, 0.86, 0.18)], 0.008),
    )


def _ship(model: Model, rng: np.random.Generator) -> None:
    beam = rng.uniform(0.075, 0.095)
    _hull(model, rng, beam, 0.055, pick(rng, [CHARCOAL, BRIGHTS[8], BRIGHTS[0], WHITE]), STEEL)
    if rng.random() < 0.5:
        for deck in range(3):
            y, z = (0.22 + 0.05 * deck, 0.92 - 0.07 * deck), 0.045 + 0.035 * deck
            _deckhouse(model, beam * (0.74 - 0.08 * deck), y, (z - 0.002, z + 0.035), 0.02, 7)
        funnels = [0.52, 0.66]
    else:
        _deckhouse(model, 0.72 * beam, (0.77, 0.92), (0.04, 0.11), 0, 2)
        _deckhouse(model, 0.9 * beam, (0.765, 0.85), (0.108, 0.16), 0, 1)
        for y in np.arange(0.24, 0.7, 0.085):
            for x in (-0.7 * beam, 0.02 * beam):
                top = 0.05 + 0.028 * rng.integers(1, 4)
                model.add(pick(rng, BRIGHTS), box((x, x + 0.68 * beam), (y, y + 0.08), (0.045, top)))
        funnels = [0.885]
    stack = (1, 1.4, 1)
    model.add(pick(rng, BRIGHTS), repeat(lathe([(0.022, 0.1), (0.019, 0.19)], Z, 12) * stack, y=funnels))
    model.add(BLACK, repeat(lathe([(0.019, 0.19), (0.018, 0.205), (0, 0.205)], Z, 12) * stack, y=funnels))
    model.add(WHITE, tube([(0, 0.13, 0.05), (0, 0.13, 0.15)], 0.004, 4))
