"""Sheets that show each mesh from the front, the left and the top, to check its axes by."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from raypipe.pose.scene import Scene
from renderers.camera import AXES, rotation, to_object_frame
from renderers.errors import InputError
from renderers.geometry import Geometry
from renderers.images import UNREADABLE, open_image
from renderers.staging import TO_OPENCV, Pinhole, Placed, Stage
from renderers.storage import atomic_write
from renderers.views import PALETTE, plain_views

SIDE, TITLE, GAP = 144, 22, 12
COLUMNS, PER_SHEET = 3, 48
DISTANCE, STEP = 6, 0.01  # in diagonals
VIEWS = ((0, 0, 0), (90, 0, 0), (0, 90, 0))
HEADING = (
    "Each mesh should stand upright. Its front should face you in the first picture, point left in the second, "
    "and point down in the third.\nEach picture names the file's axis that points at you. "
    "Correct them with --up and --front, or in meshes.yaml."
)
PAPER, PANEL, INK = (255, 255, 255), (226, 230, 236), (30, 30, 30)
PAINTS = np.resize([(0.85, 0.55, 0.25), (0.35, 0.55, 0.8), (0.45, 0.68, 0.45), (0.62, 0.5, 0.7)], (PALETTE, 3))


def write_previews(scene: Scene, out: Path) -> list[Path]:
    """preview.png, then preview-2.png and so on. Only an earlier sheet that nobody has changed is replaced."""
    starts = range(0, len(scene.meshes), PER_SHEET)
    files = [out / (f"preview-{page + 1}.png" if page else "preview.png") for page in range(len(starts))]
    for file in files:
        if file.exists() and not _is_untouched_sheet(file):
            raise InputError(f"{file} already exists, and is never overwritten. Name another folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    stage = Stage(scene.backgrounds, SIDE, 4)
    for file, start in zip(files, starts, strict=True):
        sheet, notes = _sheet(scene, stage, range(len(scene.meshes))[start : start + PER_SHEET]), PngInfo()
        notes.add_text("raypipe", _fingerprint(sheet))
        with atomic_write(file) as partial:
            sheet.save(partial, pnginfo=notes)
    return files


def three_views(scene: Scene, stage: Stage, index: int) -> np.ndarray:
    """Side by side and at one scale, (SIDE, 3 * SIDE, 3)."""
    mesh, (view,) = scene.meshes[index], plain_views(1)
    view["painted"], view["palette"], view["ambient"] = mesh.plain, PAINTS, 0.22
    view["light_direction"][:2], view["light_colour"][:2] = [(-0.48, 0.64, 0.6), (0.8, 0, 0.6)], [[0.75], [0.2]]
    reach = np.abs(mesh.hull).max()
    camera = Pinhole(SIDE, SIDE, np.full(2, 0.39 * SIDE * (DISTANCE - reach) / reach), np.full(2, SIDE / 2) - (0, 7))
    panel, pictures = np.full((SIDE, SIDE, 3), PANEL, np.uint8), []
    panel[:, -1] = PAPER
    for angles in VIEWS:
        view["angles_deg"] = angles
        placed = Placed(mesh, view, TO_OPENCV * rotation(*angles), np.array([0.0, 0, DISTANCE]), 1)
        pictures.append(stage.paint(camera, [placed], panel))
        if mesh.plain:
            pictures[-1][_steps(stage, camera, placed)] //= 2
    return np.hstack(pictures)


def _steps(stage: Stage, camera: Pinhole, placed: Placed) -> np.ndarray:
    """Where depth jumps. Seen head on, a pocket's floor has the very shade of the face around it."""
    geometry = Geometry.empty(camera)
    geometry.add(camera, placed, stage.trace(camera, placed).within(camera), np.zeros((3, 4)))
    depth = np.where(geometry.depth > 0, geometry.depth, DISTANCE + 1)
    bends = [np.roll(depth, 1, axis) + np.roll(depth, -1, axis) - 2 * depth for axis in (0, 1)]
    return (np.maximum(*bends) > STEP) & (geometry.depth > 0)


def _sheet(scene: Scene, stage: Stage, indices: range) -> Image.Image:
    from matplotlib import get_data_path

    # Pillow's own font has no accented letters.
    meshes, font = scene.meshes, ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    width, height, top = 3 * SIDE + GAP, TITLE + SIDE + GAP, 3 * TITLE
    columns = COLUMNS if len(indices) > 4 else 2
    sheet = Image.new("RGB", (GAP + columns * width, top + -(-len(indices) // columns) * height), PAPER)
    pen = ImageDraw.Draw(sheet)
    pen.text((GAP, GAP), HEADING, INK, font)
    for place, index in enumerate(indices):
        x, y = GAP + place % columns * width, top + place // columns * height
        sheet.paste(Image.fromarray(three_views(scene, stage, index)), (x, y + TITLE))
        name, path = meshes.classes[meshes.class_of[index]][:30], "/".join(Path(meshes.names[index]).parts[-3:])
        while len(path) > 4 and font.getlength(f"{name}:  {path}") > 3 * SIDE:
            path = "..." + path[4:]
        pen.text((x, y + 4), f"{name}:  {path}".replace("\n", " "), INK, font)
        up, front = meshes.axes(index)
        own_left = to_object_frame(up, front)[0]
        left = AXES[2 * np.abs(own_left).argmax() + (own_left.sum() < 0)]
        for column, caption in enumerate((f"front {front}", f"left {left}", f"top {up}")):
            pen.text((x + (column + 0.5) * SIDE, y + TITLE + SIDE - 3), caption, INK, font, anchor="md")
    return sheet


def _fingerprint(sheet: Image.Image) -> str:
    return hashlib.sha256(sheet.tobytes()).hexdigest()


def _is_untouched_sheet(file: Path) -> bool:
    try:
        with open_image(file) as sheet:
            return sheet.info.get("raypipe") == _fingerprint(sheet)
    except UNREADABLE:
        return False
