"""Small pictures for the page. They are kept in the run, so they are made once and outlive their images."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from renderers.storage import atomic_write


def encode(picture: Image.Image, side: int, quality: int = 70) -> str:
    """A JPEG in base 64."""
    picture.thumbnail((side, side))
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality, optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


class Thumbnails:
    def __init__(self, file: Path) -> None:
        self._file, self._changed = file, False
        self._known: dict[str, str] = {}
        with suppress(OSError, ValueError):
            self._known = json.loads(file.read_text())

    def get(self, keys: Sequence[str], make: Callable[[list[int]], Iterable[str | None]]) -> list[str | None]:
        """`make` gets the places of the keys that are new, and gives None for an image that cannot be read."""
        new = [place for place, key in enumerate(keys) if key not in self._known]
        if made := {keys[place]: picture for place, picture in zip(new, make(new), strict=True) if picture}:
            self._known, self._changed = self._known | made, True
        return [self._known.get(key) for key in keys]

    def store(self) -> None:
        if self._changed:
            with atomic_write(self._file) as file:
                file.write_text(json.dumps(self._known))
