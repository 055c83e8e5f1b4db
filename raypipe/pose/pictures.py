"""Pictures for people: sample renders, bucket difficulty, and predicted axes on a photo."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from raypipe.pose.crops import clamp_box
from raypipe.pose.scene import Scene
from raypipe.randomness import Stream
from renderers.camera import project, rotation
from renderers.errors import InputError
from renderers.images import read_rgb

SHEET = (4, 12)
SHEET_PX = 128
MAPPED_CLASSES = 24
AXES = {"front": ((0, -1, 0), "#e6194b"), "left": ((1, 0, 0), "#3cb44b"), "up": ((0, 0, 1), "#4363d8")}


def draw_renders(scene: Scene, file: Path) -> None:
    """Views as training draws them, the classes taking turns."""
    rows, columns = SHEET
    per_class = scene.prior.reshape(len(scene.meshes.classes), -1)
    classes = np.arange(rows * columns) % len(per_class)
    rng = np.random.default_rng(scene.settings.seed)
    within = [rng.choice(per_class.shape[1], p=per_class[c] / per_class[c].sum()) for c in classes]
    with closing(scene.renderer(SHEET_PX)) as renderer:
        images = renderer.render(scene.planner().plan(Stream.TRAINING, 0, classes * per_class.shape[1] + within)).images
    sheet = images.reshape(rows, columns, SHEET_PX, SHEET_PX, 3).swapaxes(1, 2)
    Image.fromarray(sheet.reshape(rows * SHEET_PX, -1, 3)).save(file)


def draw_difficulty(scene: Scene, difficulty: np.ndarray, file: Path) -> None:
    """An azimuth x elevation map per class; of many classes, the hardest."""
    from matplotlib.figure import Figure

    grid, names = scene.settings.buckets, scene.meshes.classes
    maps = difficulty.reshape(len(names), grid.azimuths, grid.elevations)
    shown = np.sort(np.argsort(-maps.mean(axis=(1, 2)))[:MAPPED_CLASSES])
    columns = min(4, len(shown))
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(3 * columns + 2, 2 * rows + 1), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    half = 180 / grid.azimuths
    for panel, index in zip(panels, shown, strict=False):
        extent = (-half, 360 - half, *grid.elevation_deg)
        image = panel.imshow(maps[index].T, "magma", origin="lower", extent=extent, aspect="auto", vmin=0, vmax=1)
        panel.set_title(names[index], parse_math=False)
        panel.set_xticks([0, 90, 180, 270])
    for panel in panels[len(shown) :]:
        panel.set_visible(False)
    figure.colorbar(image, ax=panels, label="difficulty: 1 - Pr[azimuth within 15°]")
    figure.supxlabel("azimuth (degrees)")
    figure.supylabel("elevation (degrees)")
    figure.savefig(file, dpi=90)


def draw_axes(photo: Image.Image, box: np.ndarray, angles_deg: np.ndarray) -> Image.Image:
    """The object's front, left and up directions, from the middle of its box."""
    picture = photo.copy()
    pen = ImageDraw.Draw(picture)
    corners = np.reshape(clamp_box(box, photo.size), (2, 2))
    centre, length = corners.mean(axis=0), 0.42 * np.ptp(corners, axis=0).min()
    width, turned = max(2, round(length / 25)), rotation(*angles_deg)
    pen.rectangle(corners.ravel().tolist(), outline="white", width=width // 2)
    for name, (axis, colour) in sorted(AXES.items(), key=lambda item: turned[2] @ item[1][0]):  # far to near
        tip = project([axis], turned, 5, 5 * length, centre)[0].tolist()
        pen.line([*centre, *tip], fill=colour, width=width)
        pen.text(tip, name, "white", anchor="mm", font_size=max(12, 4 * width), stroke_width=2, stroke_fill=colour)
    return picture


def save_axes(images: Sequence[Path], boxes: np.ndarray, angles_deg: np.ndarray, folder: Path) -> None:
    """Write each photo with its objects' axes as `folder`/STEM.png, or nothing if a name is taken."""
    files = {image: folder / f"{image.stem}.png" for image in images}
    for file, count in Counter(files.values()).items():
        if count > 1:
            raise InputError(f"{count} photos would be drawn to {file}. Draw them to different folders.")
        if file.exists():
            raise InputError(f"{file} already exists, and is never overwritten. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    objects = defaultdict(list)
    for image, *placed in zip(images, boxes, angles_deg, strict=True):
        objects[image].append(placed)
    for image, file in files.items():
        picture = read_rgb(image)
        for box, angles in objects[image]:
            picture = draw_axes(picture, box, angles)
        picture.save(file)
