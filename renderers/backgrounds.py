"""Pictures to put behind objects and onto them, decoded once into one memory-mapped file."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image

from renderers import images, scenery, textures
from renderers.errors import InputError
from renderers.stamps import content_digest, stamp
from renderers.storage import atomic_write, cache_folder, digest, source_digest

LOG_SIDE = 9
CHAIN_WORDS = (4 ** (LOG_SIDE + 1) - 1) // 3
MAX_PHOTOS = 2048  # 2.9 GB, all of which a GPU holds
BUILT_IN = 64


@dataclass(frozen=True)
class Backgrounds:
    """Photos, or built-in scenery where there are none, each stretched to a square."""

    photos: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    content: str = ""  # a digest of the photos' bytes

    @classmethod
    def open(cls, folder: Path | None) -> "Backgrounds":
        """The images under `folder`. Unreadable ones are named in `skipped`."""
        if folder is None:
            return cls()
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Name a folder of background photos.")
        photos = images.find_images(folder.absolute())
        if not photos:
            kinds = ", ".join(sorted(images.IMAGE_SUFFIXES))
            raise InputError(f"{folder}: holds no images ({kinds}). Name a folder of background photos.")
        notes: tuple[str, ...] = ()
        if len(photos) > MAX_PHOTOS:
            notes = (f"{folder}: using {MAX_PHOTOS:,} of its {len(photos):,} photos, evenly spread",)
            photos = [photos[index * len(photos) // MAX_PHOTOS] for index in range(MAX_PHOTOS)]
        backgrounds = cls(tuple(photos), notes)
        skipped, content = _record(backgrounds._file())
        if len(skipped) == len(photos):
            raise InputError(f"{folder}: none of its images can be read. The first: {skipped[0]}")
        return replace(backgrounds, skipped=tuple(skipped), content=content)

    def __len__(self) -> int:
        return len(self.photos) - len(self.skipped) if self.photos else BUILT_IN

    def __reduce__(self) -> tuple[type, tuple]:
        return Backgrounds, (self.photos, self.notes, self.skipped, self.content)  # without the map

    @cached_property
    def texels(self) -> np.ndarray:
        """The mip chains, CHAIN_WORDS apart."""
        file = self._file()
        if self.content and _record(file)[1] != self.content:
            raise InputError(
                f"The backgrounds in {os.path.commonpath(self.photos)} have changed since they were opened, or differ "
                "on this node. Put them back, and give every node the same files at the same path."
            )
        return np.asarray(np.memmap(file, np.int32, "r"))

    def picture(self, index: int) -> np.ndarray:
        return textures.top_level(self.texels[index * CHAIN_WORDS :], LOG_SIDE, LOG_SIDE)

    def window(self, view: np.void, width: int, height: int) -> np.ndarray:
        """A view's window of its background, (height, width, 3) uint8."""
        picture = Image.fromarray(self.picture(int(view["background"])))
        x, y, across, down = view["window"].astype(float) * picture.width
        box = np.clip([min(x, x + across), y, max(x, x + across), y + down], 0, picture.width)
        window = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR, tuple(box)))
        return window[:, ::-1] if across < 0 else window

    def _file(self) -> Path:
        stamps = [(str(path), stamp(path)) for path in self.photos]
        code = source_digest(__file__, images.__file__, scenery.__file__, textures.__file__)
        file = cache_folder("backgrounds") / f"{digest(code, stamps)}.texels"
        if not (file.exists() and file.with_suffix(".json").exists()):
            photos = [partial(images.read_rgb, path) for path in self.photos]
            drawn = [partial(scenery.draw_scenery, index, 1 << LOG_SIDE) for index in range(BUILT_IN)]
            _write(file, photos or drawn, digest(*map(content_digest, self.photos)))
        return file


def _record(file: Path) -> tuple[list[str], str]:
    """The photos that were skipped, and the digest of all."""
    return json.loads(file.with_suffix(".json").read_text())


def _write(file: Path, pictures: Sequence[Callable[[], Image.Image]], content: str) -> None:
    def chain(picture: Callable[[], Image.Image]) -> np.ndarray | str:
        try:
            return textures.mip_chain(picture(), LOG_SIDE, LOG_SIDE)
        except InputError as error:
            return str(error)

    skipped = []
    with atomic_write(file) as partial_file, partial_file.open("wb") as out, ThreadPoolExecutor() as pool:
        for result in pool.map(chain, pictures):
            if isinstance(result, str):
                skipped.append(result)
            else:
                result.tofile(out)
    with atomic_write(file.with_suffix(".json")) as partial_file:
        partial_file.write_text(json.dumps([skipped, content]))
