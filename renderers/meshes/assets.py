"""The files that a mesh names: material libraries, textures and buffers."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from renderers import limits, textures
from renderers.images import UNREADABLE, check_pixels, open_image, to_rgb
from renderers.stamps import content_digest, stamp

NEARBY_FOLDERS = (".", "textures", "images", "../textures", "../images")


def locate(named_in: Path, name: str, within: Sequence[str]) -> Path | str:
    """The file that `named_in` means by `name`, or why there is none. With links resolved, it lies `within`."""
    cause = "is missing"
    for path in _candidates(named_in, name):
        if not os.path.realpath(path).startswith(tuple(f"{folder.rstrip('/')}/" for folder in within)):
            cause = "lies outside the meshes' folder, and has to be copied into it"
        elif path.stat().st_size > limits.MAX_FILE_BYTES:
            return f"is over the limit of {limits.MAX_FILE_BYTES:,} bytes"
        else:
            return path
    return cause


def stamp_of(located: Path | str) -> str:
    return stamp(located) if isinstance(located, Path) else located


def _candidates(named_in: Path, name: str) -> Iterator[Path]:
    """A name was often written on Windows, or before a move."""
    if os.path.isfile(path := named_in.parent / name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        yield path
    written = PurePosixPath(name.strip('"').replace("\\", "/"))
    for folder in dict.fromkeys([named_in.parent, Path(os.path.realpath(named_in)).parent]):
        for relative in (written, *(PurePosixPath(nearby, written.name) for nearby in NEARBY_FOLDERS)):
            if found := _in_any_case(folder, relative):
                yield found


def _in_any_case(folder: Path, relative: PurePosixPath) -> Path | None:
    path = folder
    try:
        for part in relative.parts:
            if (path / part).exists():
                path /= part
            else:
                path = min(entry for entry in path.iterdir() if _folded(entry.name) == _folded(part))
        return path if path.is_file() else None
    except (OSError, ValueError):
        return None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()  # macOS stores an accent apart from its letter


class Assets:
    """Reads one mesh's files, and records which it looked for and which it had to do without."""

    def __init__(self, mesh: Path, within: Sequence[str]) -> None:
        self.mesh, self._within = mesh, within
        self.notes: list[str] = []
        self.stamps: dict[tuple[str, str], str] = {}  # by the file that names one, and the name
        self.contents: set[tuple[str, str]] = set()  # the name and digest of each that was found
        self._pictures: dict[object, np.ndarray | None] = {}
        self._texels = 0

    def find(self, named_in: Path, name: str) -> Path | str:
        """The file, or why there is none."""
        located = locate(named_in, name, self._within)
        if (str(named_in), name) not in self.stamps:
            self.stamps[str(named_in), name] = stamp_of(located)
            if isinstance(located, Path):
                self.contents.add((name, content_digest(located)))
        return located

    def fall_back(self, cause: str) -> None:
        """Note that some faces lose their look."""
        note = f"{self.mesh}: {cause}; using a plain colour"
        if note not in self.notes:
            self.notes.append(note)

    def texture(self, named_in: Path, name: str) -> np.ndarray | None:
        """The picture in a texture file, or None and a note."""
        path = self.find(named_in, name)
        if isinstance(path, str):
            self.fall_back(f"texture {name} {path}")
            return None
        return self.picture(path.resolve(), name, lambda: open_image(path))

    def picture(self, key: object, name: str, opened: Callable[[], Image.Image]) -> np.ndarray | None:
        """(H, W, 3) uint8, the same array for the same `key`; or None and a note."""
        if key not in self._pictures:
            try:
                with closing(opened()) as image:
                    self._pictures[key] = self._decode(image)
            except UNREADABLE as error:
                self._pictures[key] = None
                self.fall_back(f"texture {name} cannot be read ({error})")
        return self._pictures[key]

    def _decode(self, image: Image.Image) -> np.ndarray:
        """Unlike a photo, a texture is not turned by its EXIF tag, and shows the colour under its alpha."""
        check_pixels(image)
        sides = textures.log_sides(*image.size)
        if self._texels + (1 << sum(sides)) > limits.MAX_TEXELS:
            raise ValueError(f"the mesh's textures pass the limit of {limits.MAX_TEXELS:,} pixels in all")
        rgb = image.convert("RGBA").convert("RGB") if image.has_transparency_data else to_rgb(image)
        self._texels += 1 << sum(sides)
        # Packing would shrink it likewise, but only once all of the mesh's were in memory.
        return np.asarray(textures.resized(rgb, *sides) if max(rgb.size) > 1 << textures.MAX_LOG_SIDE else rgb)
