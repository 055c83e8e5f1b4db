"""Procedural backgrounds with the edges, gradients and grain of photographs, for when there are none."""

import colorsys
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageChops, ImageDraw

from renderers.errors import InputError

SIDE = 384  # every scene is drawn at this size; resizing it also softens the stepped edges
STREAM = 0x5CE9E  # keeps these draws apart from other generators seeded with small numbers

SKIES = (  # overhead, and at the horizon
    ((70, 125, 205), (190, 215, 235)),
    ((115, 160, 215), (225, 230, 235)),
    ((150, 158, 170), (220, 222, 224)),
    ((70, 85, 140), (245, 180, 120)),
    ((200, 210, 222), (245, 245, 240)),
)
GROUNDS = ((85, 120, 55), (130, 140, 70), (190, 165, 115), (55, 100, 135), (105, 105, 108), (220, 225, 232))
WALLS = ((160, 90, 70), (205, 190, 160), (140, 142, 148), (225, 220, 210), (105, 90, 80), (110, 135, 155))
LEAVES = ((60, 100, 45), (95, 125, 50), (40, 75, 50), (160, 115, 45))


class _Canvas:
    """A picture drawn in coordinates from 0 to 1, with y downward."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.image = Image.new("RGB", (SIDE, SIDE))
        self._draw = ImageDraw.Draw(self.image)

    def polygon(self, corners: ArrayLike, colour: ArrayLike) -> None:
        self._draw.polygon((np.ravel(corners) * SIDE).tolist(), _ink(colour))

    def rectangle(self, left: float, top: float, width: float, height: float, colour: ArrayLike) -> None:
        self._draw.rectangle([SIDE * edge for edge in (left, top, left + width, top + height)], _ink(colour))

    def line(self, points: ArrayLike, width: float, colour: ArrayLike) -> None:
        self._draw.line((np.ravel(points) * SIDE).tolist(), _ink(colour), max(1, round(width * SIDE)))

    def blobs(self, centres: np.ndarray, radii: np.ndarray, colours: np.ndarray) -> None:
        """Ellipses: centres (N, 2), radii (N, 2) and colours (N, 3)."""
        boxes = np.hstack([centres - radii, centres + radii]) * SIDE
        for box, colour in zip(boxes.tolist(), colours.clip(0, 255).astype(int).tolist(), strict=True):
            self._draw.ellipse(box, tuple(colour))

    def gradient(self, top: float, bottom: float, upper: ArrayLike, lower: ArrayLike) -> None:
        first, last = round(top * SIDE), round(bottom * SIDE)
        column = np.linspace(np.asarray(upper), np.asarray(lower), last - first).clip(0, 255).astype(np.uint8)
        self.image.paste(
            Image.fromarray(column[:, None]).resize((SIDE, last - first), Image.Resampling.NEAREST),
            (0, first),
        )

    def mist(self, colour: ArrayLike, opacity: np.ndarray, top: float = 0, bottom: float = 1) -> None:
        """Lay a colour over a band of the picture, through a mask (H, W) of any size."""
        first, last = round(top * SIDE), round(bottom * SIDE)
        mask = _grey(255 * opacity).resize((SIDE, last - first), Image.Resampling.BILINEAR)
        self.image.paste(_ink(colour), (0, first, SIDE, last), mask)

    def pick(self, colours: Sequence[ArrayLike]) -> np.ndarray:
        return np.asarray(colours[int(self.rng.integers(len(colours)))]) * self.rng.uniform(0.8, 1.1) + self.rng.normal(
            0, 5, 3
        )

    def any_colour(self, saturation: float = 1, darkest: float = 0.1) -> np.ndarray:
        """Mostly muted and more often warm, as the colours of photographs are."""
        hue, vividness, value = self.rng.random(3)
        hue = hue if self.rng.random() < 0.5 else 0.04 + 0.1 * hue
        return 255 * np.array(colorsys.hsv_to_rgb(hue, saturation * vividness**1.5, darkest + (0.95 - darkest) * value))


def draw_scenery(index: int, size: int) -> Image.Image:
    """An RGB picture, size x size. An index shows the same scene at every size."""
    if index < 0 or size < 1:
        raise InputError(f"cannot draw scenery {index} at {size} px; count from 0 and use at least 1 px.")
    rng = np.random.default_rng([STREAM, index])
    canvas = _Canvas(rng)
    scenes = (_landscape, _room, _street, _foliage, _clutter, _masonry, _open_sky)
    scenes[index % len(scenes)](canvas)
    light = _noise(rng, SIDE // 2, rng.uniform(0.75, 0.95)) * rng.uniform(5, 11)
    grain = _grey(128 + light).resize((SIDE, SIDE), Image.Resampling.BILINEAR).convert("RGB")
    return ImageChops.add(canvas.image, grain, offset=-128).resize((size, size), Image.Resampling.BILINEAR)


def _ink(colour: ArrayLike) -> tuple[int, ...]:
    return tuple(min(max(int(channel), 0), 255) for channel in np.asarray(colour).tolist())


def _grey(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def _noise(rng: np.random.Generator, side: int, persistence: float) -> np.ndarray:
    """Fractal noise of unit variance; each octave is `persistence` times as strong as the coarser one."""
    field, strength = rng.random((3, 3), np.float32), 1.0
    while len(field) < side:
        finer = 2 * len(field)
        strength *= persistence
        field = np.asarray(Image.fromarray(field).resize((finer, finer), Image.Resampling.BILINEAR))
        field = field + strength * rng.random((finer, finer), np.float32)
    return (field - field.mean()) / field.std()


def _sky(canvas: _Canvas, horizon: float) -> np.ndarray:
    """Returns the colour of the haze."""
    rng = canvas.rng
    overhead, haze = canvas.pick(SKIES)
    canvas.gradient(0, horizon, overhead, haze)
    canvas.mist(0.4 * haze + 150, 0.45 * _noise(rng, 96, 0.6) + rng.uniform(-0.2, 0.4), 0, horizon)
    return haze


def _ground(canvas: _Canvas, horizon: float, colour: np.ndarray, haze: np.ndarray) -> None:
    canvas.gradient(horizon, 1, 0.75 * colour + 0.25 * haze, 0.8 * colour)
    # Squeezing the noise into the band foreshortens it.
    canvas.mist(0.5 * colour, 0.2 * _noise(canvas.rng, 192, 0.95)[:, :64] + 0.2, horizon, 1)


def _tree(canvas: _Canvas, x: float, foot: float, height: float) -> None:
    rng = canvas.rng
    canvas.line([(x, foot), (x, foot - 0.6 * height)], 0.05 * height, (60, 45, 35))
    offsets = rng.normal(0, 0.13, (60, 2))
    brightness = rng.uniform(0.6, 1.2, (60, 1)) - 1.2 * offsets[:, 1:]
    radii = height * rng.uniform(0.025, 0.08, (60, 2))
    canvas.blobs(height * offsets + (x, foot - 0.68 * height), radii, canvas.pick(LEAVES) * brightness)


def _landscape(canvas: _Canvas, horizon_range: tuple[float, float] = (0.3, 0.65)) -> None:
    rng = canvas.rng
    horizon = rng.uniform(*horizon_range)
    haze, rock = _sky(canvas, horizon), canvas.pick([*LEAVES[:3], (90, 90, 100)])
    x = np.linspace(0, 1, 96)
    for distance in (0.65, 0.4, 0.1)[rng.integers(3) :]:
        walk = rng.normal(0, 0.012 * distance + 0.002, len(x)).cumsum()
        ridge = np.column_stack([x, horizon - (walk - walk.min()) - 0.1 * distance])
        canvas.polygon([(0, horizon), *ridge, (1, horizon)], rock + distance * (haze - rock))
    _ground(canvas, horizon, canvas.pick(GROUNDS), haze)
    if rng.random() < 0.4:
        far, near = rng.uniform(0.2, 0.8), rng.uniform(0, 1)
        canvas.polygon([(far, horizon), (near + 0.5, 1), (near - 0.5, 1)], canvas.pick([(110, 108, 106)]))
        canvas.line([(far, horizon), (near, 1)], 0.006, (215, 210, 190))
    for nearness in np.sort(rng.random(rng.integers(0, 6))) ** 2:
        _tree(canvas, rng.random(), horizon + 0.4 * nearness * (1 - horizon), 0.1 + 0.4 * nearness)


def _open_sky(canvas: _Canvas) -> None:
    _landscape(canvas, (0.75, 0.97))


def _street(canvas: _Canvas) -> None:
    rng = canvas.rng
    kerb, left = rng.uniform(0.5, 0.75), -rng.uniform(0, 0.1)
    _ground(canvas, kerb, canvas.pick([(100, 100, 104), (135, 130, 125)]), _sky(canvas, kerb))
    while left < 1:
        width, height, wall = rng.uniform(0.14, 0.36), rng.uniform(0.2, 0.7), canvas.pick(WALLS)
        canvas.rectangle(left, kerb - height, width, height, wall)
        canvas.rectangle(left, kerb - height, width, 0.012, 0.6 * wall)
        canvas.rectangle(left + 0.88 * width, kerb - height, 0.12 * width, height, 0.7 * wall)
        columns, glass = rng.integers(2, 5), canvas.pick([(50, 62, 78), (95, 120, 145)])
        step = 0.82 * width / columns
        for y in np.arange(kerb - height + 0.035, kerb - 0.13, rng.uniform(0.06, 0.1)):
            for x in left + 0.02 + step * np.arange(columns):
                canvas.rectangle(x, y, 0.55 * step, 0.04, glass * rng.uniform(0.6, 1.4))
        canvas.rectangle(left + 0.02, kerb - 0.07, 0.65 * width, 0.07, 0.6 * glass)
        canvas.rectangle(left + 0.01, kerb - 0.09, 0.75 * width, 0.025, canvas.any_colour())
        left += width + rng.choice([0, 0, 0.05])
    slope = rng.uniform(-0.06, 0.06)
    canvas.polygon([(0, kerb), (1, kerb), (1, kerb + 0.07 + slope), (0, kerb + 0.07 - slope)], canvas.pick(WALLS[1:4]))
    for x in np.arange(-rng.uniform(0, 0.2), 1, 0.3):
        canvas.line([(at, kerb + 0.2 + slope * (3 * at - 1.5)) for at in (x, x + 0.15)], 0.01, (220, 218, 205))
    for x in rng.random(rng.integers(1, 4)):
        if rng.random() < 0.5:
            _tree(canvas, x, kerb + 0.03, rng.uniform(0.2, 0.45))
        else:
            canvas.line([(x, kerb + 0.03), (x, kerb - 0.3), (x + 0.05, kerb - 0.32)], 0.007, (50, 52, 56))


def _room(canvas: _Canvas) -> None:
    rng = canvas.rng
    wall, floor = canvas.any_colour(0.4, 0.65), canvas.pick([(150, 105, 65), (95, 65, 45), *WALLS[1:3]])
    corner, skirting = rng.uniform(0.05, 0.4), rng.uniform(0.55, 0.75)
    canvas.gradient(0, skirting, wall, 0.8 * wall)
    canvas.gradient(skirting, 1, 0.7 * floor, 1.1 * floor)
    vanishing = np.array([rng.uniform(0.5, 0.8), skirting - 0.4])
    for x in np.arange(-0.2, 1.2, rng.uniform(0.04, 0.1)):
        start = np.array([x, skirting])
        canvas.line([start, start + 2 * (start - vanishing)], 0.003, floor * rng.uniform(0.5, 0.8))
    foot = (0, skirting + 0.4 * corner / (vanishing[0] - corner))
    canvas.polygon([(0, 0), (corner, 0), (corner, skirting), foot], wall * rng.uniform(0.6, 0.85))
    canvas.line([foot, (corner, skirting), (1, skirting)], 0.015, (220, 216, 208))
    for x in np.arange(corner + 0.04, 1, 0.28):
        top, width, height = rng.uniform(0.05, 0.25), rng.uniform(0.1, 0.22), rng.uniform(0.12, 0.28)
        frame, window = canvas.any_colour(0.3), rng.random() < 0.4
        canvas.rectangle(x, top, width, height, frame)
        canvas.rectangle(
            x + 0.012,
            top + 0.012,
            width - 0.024,
            height - 0.024,
            (225, 236, 245) if window else canvas.any_colour(),
        )
        if window:
            canvas.line([(x + width / 2, top), (x + width / 2, top + height)], 0.008, frame)
    for x in rng.uniform(corner, 0.95, rng.integers(1, 4)):
        _shelves(canvas, x, skirting + rng.uniform(0.02, 0.07))
    if rng.random() < 0.5:
        x, y = rng.uniform(0.3, 0.6), skirting + 0.12
        canvas.polygon([(x, y), (x + 0.4, y), (x + 0.55, y + 0.2), (x - 0.15, y + 0.2)], canvas.any_colour())
    canvas.mist((20, 15, 10), 0.12 * _noise(rng, 12, 0.4) + 0.12)
    if rng.random() < 0.5:
        canvas.image = canvas.image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


def _shelves(canvas: _Canvas, left: float, foot: float) -> None:
    rng = canvas.rng
    wood, width, rows = canvas.any_colour(0.7), rng.uniform(0.14, 0.3), rng.integers(2, 6)
    canvas.rectangle(left, foot - 0.09 * rows - 0.01, width, 0.09 * rows + 0.01, wood)
    for top in foot - 0.09 * np.arange(1, rows + 1):
        canvas.rectangle(left + 0.01, top, width - 0.02, 0.078, 0.4 * wood)
        for x in rng.uniform(left + 0.01, left + width - 0.03, 6):
            gap = rng.uniform(0.005, 0.035)
            canvas.rectangle(x, top + gap, 0.018, 0.078 - gap, canvas.any_colour())


def _foliage(canvas: _Canvas) -> None:
    rng = canvas.rng
    leaf = canvas.pick(LEAVES)
    canvas.gradient(0, 1, canvas.pick([leaf, SKIES[1][1]]), 0.3 * leaf)
    canvas.mist(0.35 * leaf, 0.5 * _noise(rng, 96, 0.9) + 0.6)
    for x in rng.random(rng.integers(2, 9)):
        canvas.line([(x, 1), (x + rng.normal(0, 0.06), 0)], rng.uniform(0.006, 0.05), canvas.pick([(75, 58, 42)]))
    clumps = np.column_stack([rng.random((24, 2)), rng.uniform(0.6, 1.5, 24)]).repeat(40, axis=0)
    spread = rng.normal(0, 0.07, (len(clumps), 2))
    colours = leaf * (clumps[:, 2:] - 3 * spread[:, 1:]) * rng.uniform(0.7, 1.3, (len(clumps), 1))
    radii = rng.uniform(0.3, 1, spread.shape) * rng.uniform(0.012, 0.03)
    canvas.blobs(clumps[:, :2] + spread, radii, colours + rng.normal(0, 5, colours.shape))


def _clutter(canvas: _Canvas) -> None:
    """The dead-leaves model: shapes of all scales that hide one another have natural images' spectrum."""
    rng = canvas.rng
    palette = np.array([canvas.any_colour() for _ in range(8)])
    canvas.gradient(0, 1, palette[0], palette[1])
    count = int(rng.integers(80, 200))
    sizes = np.sort(np.minimum(0.018 / np.sqrt(rng.uniform(0.002, 1, count)) ** 1.3, 0.4))[::-1]
    colours = palette[rng.integers(8, size=count)] * rng.uniform(0.7, 1.2, (count, 1))
    angle = rng.uniform(0, np.pi) + rng.normal(0, rng.choice([0.03, 1]), (count, 1))
    sides = 4 if rng.random() < 0.7 else 12
    outline = np.exp(2j * np.pi * (np.arange(sides) + 0.5) / sides)
    stretch = rng.uniform(0.5, 2, (count, 1))
    corners = (outline.real * stretch + 1j * outline.imag / stretch) * np.exp(1j * angle) * sizes[:, None]
    shapes = np.stack([corners.real, corners.imag], axis=2) + rng.random((count, 1, 2))
    for shape, colour in zip(shapes, colours, strict=True):
        canvas.polygon(shape + 0.006, 0.45 * colour)
        canvas.polygon(shape, colour)
    canvas.mist((15, 15, 20), 0.15 * _noise(rng, 24, 0.5) + 0.12)


def _masonry(canvas: _Canvas) -> None:
    """A wall of bricks, tiles or planks, above a strip of ground."""
    rng = canvas.rng
    wall, height = canvas.pick(WALLS), rng.uniform(0.04, 0.1)
    width, stagger = height * rng.choice([1.6, 2.4, 9]), rng.choice([0, 0.5, 0.5])
    canvas.rectangle(0, 0, 1, 1, wall * rng.choice([0.5, 1.25]))
    for row, y in enumerate(np.arange(0, 1, height)):
        for x in np.arange(-width * (row * stagger % 1), 1, width):
            canvas.rectangle(x, y, width - 0.008, height - 0.008, wall * rng.uniform(0.8, 1.1))
    canvas.mist(0.4 * wall, 0.18 * _noise(rng, 96, 0.75) + 0.12)
    _ground(canvas, rng.uniform(0.6, 0.92), canvas.pick(GROUNDS), 0.2 * wall)
