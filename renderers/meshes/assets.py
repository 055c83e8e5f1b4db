"""The files that a mesh names: material libraries and textures."""

import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from renderers.images import to_rgb

NEARBY_FOLDERS = (".", "textures", "images", "../textures", "../images")


def locate(named_in: Path, name: str) -> Path | None:
    """The file that `named_in` means by `name`, which was often written on Windows or before a move."""
    path = named_in.parent / name
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return path
    written = PurePosixPath(name.strip('"').replace("\\", "/"))
    for folder in dict.fromkeys([named_in.parent, Path(os.path.realpath(named_in)).parent]):
        for relative in (written, *(PurePosixPath(nearby, written.name) for nearby in NEARBY_FOLDERS)):
            if found := _in_any_case(folder, relative):
                return found
    return None


def _in_any_case(folder: Path, relative: PurePosixPath) -> Path | None:
    path = folder
    try:
        for part in relative.parts:
            if (path / part).exists():
                path /= part
            else:
                path = min(entry for entry in path.iterdir() if entry.name.lower() == part.lower())
        return path if path.is_file() else None
    except (OSError, ValueError):
        return None


def stamp(path: Path | None) -> str:
    """Changes when the file is edited, replaced, made readable, or comes or goes."""
    try:
        status = path.stat() if path else None
    except OSError:
        status = None
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_mode}" if status else "missing"


class Assets:
    """Reads one mesh's files, and records which it looked for and which it had to do without."""

    def __init__(self, mesh: Path) -> None:
        self.mesh = mesh
        self.notes: list[str] = []
        self.stamps: dict[tuple[str, str], str] = {}  # by the arguments of `locate`
        self._pictures: dict[object, np.ndarray | None] = {}

    def find(self, named_in: Path, name: str) -> Path | None:
        path = locate(named_in, name)
        self.stamps[str(named_in), name] = stamp(path)
        return path

    def fall_back(self, cause: str) -> None:
        """Note that some faces lose their look."""
        note = f"{self.mesh}: {cause}; using a plain colour"
        if note not in self.notes:
            self.notes.append(note)

    def texture(self, named_in: Path, name: str) -> np.ndarray | None:
        """The picture in a texture file, or None and a note."""
        path = self.find(named_in, name)
        if path is None:
            self.fall_back(f"texture {name} is missing")
            return None
        return self.picture(path.resolve(), name, lambda: Image.open(path))

    def picture(self, key: object, name: str, open_image: Callable[[], Image.Image]) -> np.ndarray | None:
        """(H, W, 3) uint8, the same array for the same `key`; or None and a note."""
        if key not in self._pictures:
            try:
                with open_image() as image:
                    self._pictures[key] = _opaque(image)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                self._pictures[key] = None
                self.fall_back(f"texture {name} cannot be read ({error})")
        return self._pictures[key]


def _opaque(image: Image.Image) -> np.ndarray:
    """Unlike a photo, a texture is not turned by its EXIF tag, and shows the colour under its alpha."""
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA").convert("RGB"))
    return np.asarray(to_rgb(image))
