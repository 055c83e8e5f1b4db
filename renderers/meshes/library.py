"""A numbered collection of packed meshes with their classes, read on demand from the cache."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from renderers.classes import PASCAL_CLASSES
from renderers.errors import InputError
from renderers.meshes import cache, upkeep
from renderers.meshes.axes import FILE_NAME, AxesFile, Symmetry, nearest_axes_file
from renderers.meshes.cache import BuiltInShape, Record, Source
from renderers.meshes.packed import PackedMesh
from renderers.meshes.sources import MeshSource, find_meshes
from renderers.meshes.workers import build_all

OPEN_MAPS = 2048  # two of the planner's windows; Linux allows a process 65,530 maps

Progress = Callable[[int, int], None]


class Entry(NamedTuple):
    source: Source
    key: str  # in the cache
    plain: bool
    content: str

    @classmethod
    def of(cls, source: Source, record: Record) -> "Entry":
        return cls(source, record.key, record.plain, record.content)


class MeshLibrary:
    """Make one with `open` or `built_in`. It pickles as names alone, so it can go to any process or node."""

    def __init__(self, entries: Sequence[Entry], notes: Sequence[str], skipped: Sequence[str]) -> None:
        self._entries = tuple(entries)
        present = {entry.source.class_name for entry in entries}
        pascal = [name for name in PASCAL_CLASSES if name in present]
        self.classes = (*pascal, *sorted(present.difference(pascal)))
        number = {name: index for index, name in enumerate(self.classes)}
        self.class_of = np.array([number[entry.source.class_name] for entry in entries], np.int64)  # (M,)
        self.plain = np.array([entry.plain for entry in entries], bool)  # (M,) the mesh brought no colours
        self.names = tuple(cache.name_of(entry.source) for entry in entries)
        self.notes = tuple(notes)  # a line per missing texture or material library
        self.skipped = tuple(skipped)  # a line per unreadable mesh

    @classmethod
    def open(
        cls,
        paths: Sequence[Path],
        *,
        up: str | None = None,
        front: str | None = None,
        progress: Progress | None = None,
    ) -> "MeshLibrary":
        """Find the meshes under `paths` and cache those that are new.

        `progress(done, total)` counts the meshes that have to be parsed; a warm cache never calls it.
        """
        sources = find_meshes(paths, up=up, front=front)
        found = list(zip(sources, _records(sources, progress), strict=True))
        readable = [(source, record) for source, record in found if not record.failure]
        failed = [(source, f"{source.path}: {record.failure}") for source, record in found if record.failure]

        classes = {source.class_name for source, _ in readable}
        for source, line in failed:
            if source.class_name not in classes and not source.named_by_file:
                raise InputError(
                    f"class {source.class_name!r} has no readable mesh. {line}. "
                    "Repair or replace its files, or remove its folder."
                )
        if not readable:
            raise InputError(f"no mesh can be read. {failed[0][1]}. Repair or replace it.")
        library = cls(
            [Entry.of(source, record) for source, record in readable],
            [note for _, record in readable for note in record.notes],
            [line for _, line in failed],
        )
        upkeep.hold(cache.cache_folder(), library)
        return library

    @classmethod
    def built_in(cls, per_class: int, *, first: int = 0) -> "MeshLibrary":
        """Variants `first` to `first + per_class - 1` of each of the 12 classes."""
        if per_class < 1 or first < 0:
            raise InputError(
                f"cannot make {per_class} built-in shapes a class from variant {first}. "
                "Ask for at least 1, from variant 0 or later."
            )
        shapes = [BuiltInShape(name, first + index) for name in PASCAL_CLASSES for index in range(per_class)]
        entries = []
        for shape, record in zip(shapes, _records(shapes, None), strict=True):
            if record.failure:
                raise RuntimeError(f"{cache.name_of(shape)}: {record.failure}")
            entries.append(Entry.of(shape, record))
        return cls(entries, (), ())

    def symmetries(self) -> tuple[Symmetry, ...]:
        """Each class's, read from the meshes.yaml files as they are now."""
        seen: dict[str, AxesFile | None] = {}
        found: dict[str, Symmetry] = {}
        for source, *_ in self._entries:
            name, declared = source.class_name, {}
            if isinstance(source, MeshSource) and (file := nearest_axes_file(str(source.path.parent), seen)):
                declared = file.axes_of(source.path, name)
            if found.setdefault(name, Symmetry.of(name, declared)) != Symmetry.of(name, declared):
                raise InputError(
                    f"{cache.name_of(source)}: its symmetry differs from that of other meshes of the class {name!r}. "
                    f"Declare the same for all of them in {FILE_NAME}, or make it a class of its own."
                )
        return tuple(found[name] for name in self.classes)

    def axes(self, index: int) -> tuple[str, str]:
        """The mesh's own axes that point up and to its front."""
        source = self._entries[index].source
        return (source.up, source.front) if isinstance(source, MeshSource) else ("+z", "-y")

    def identity(self) -> list[object]:
        """The meshes' classes, names, sizes and axes, which copying the files does not change."""
        sources = (entry.source for entry in self._entries)
        return [
            (s.class_name, s.path.name, s.path.stat().st_size, s.up, s.front) if isinstance(s, MeshSource) else name
            for s, name in zip(sources, self.names, strict=True)
        ]

    def contents(self) -> list[str]:
        """For each mesh, a digest of the bytes of its file, materials and textures."""
        return [entry.content for entry in self._entries]

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> PackedMesh:
        """The mesh, mapped read-only."""
        return _mapped(self._entries[index])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._entries, self.notes, self.skipped)


def _records(sources: Sequence[Source], progress: Progress | None) -> list[Record]:
    folder = cache.cache_folder()
    records = {source: record for source in sources if (record := cache.look_up(source, folder))}
    missing = [source for source in sources if source not in records]
    if progress and missing:
        progress(0, len(missing))
    for done, (source, record) in enumerate(build_all(missing), start=1):
        records[source] = record
        if progress:
            progress(done, len(missing))
    return [records[source] for source in sources]


@functools.lru_cache(maxsize=OPEN_MAPS)  # shared by all libraries, because the limit is the process's
def _mapped(entry: Entry) -> PackedMesh:
    if mesh := cache.map_words(entry.key):
        return mesh
    # The cache was cleared, or this is another node.
    record = cache.look_up(entry.source, cache.cache_folder())
    if not (record and cache.map_words(record.key)):
        record = cache.build(entry.source)
    if record.content == entry.content and (mesh := cache.map_words(record.key)):
        return mesh
    cause = record.failure or "its file, materials or textures have changed since the job began"
    raise InputError(
        f"{cache.name_of(entry.source)}: not in this machine's cache, and {cause}. "
        "Every node needs the meshes, unchanged, at the same path."
    )
