"""Lists from Parquet shards of encoded images."""

import json
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from raypipe.web.columns import PARTS, Role, choose_label_column, find_column
from raypipe.web.labels import read_class_names
from raypipe.web.locations import Location
from raypipe.web.sources import TEXT, Listing
from renderers.errors import InputError
from renderers.storage import atomic_write, cache_folder, digest

PARQUET_SUFFIXES = (".parquet", ".pq")
UNPACK_ROWS = 256


@dataclass(frozen=True)
class Shard:
    file: Location
    column: str  # of the images
    rows: int
    size: int
    stamp: str  # changes when the file does


@dataclass(frozen=True)
class ParquetSource:
    """Parquet gives up whole pages, not rows, so each machine unpacks the images once into its cache.

    The unpacked file holds every image's bytes, then rows + 1 int64 offsets.
    """

    shards: tuple[Shard, ...]

    def __reduce__(self) -> tuple[type, tuple]:
        return ParquetSource, (self.shards,)  # without the memory map

    def read(self, rows: np.ndarray) -> list[bytes | InputError]:
        data, offsets = self._unpacked
        rows = np.asarray(rows, np.int64)
        return [
            data[start:end] or InputError(f"{self.name(row)}: holds no image bytes. Fill in or remove the row.")
            for row, start, end in zip(rows, offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)
        ]

    def name(self, row: int) -> str:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        return f"{self.shards[index].file}, row {row - self._starts[index]}"

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(shard.rows for shard in self.shards)])

    @cached_property
    def _unpacked(self) -> tuple[mmap.mmap, np.ndarray]:
        path = cache_folder("parquet") / f"{digest(*(shard.stamp for shard in self.shards))}.images"
        if not path.exists():
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    self._unpack(path)
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        count = int(self._starts[-1]) + 1
        return data, np.frombuffer(data, np.int64, count, len(data) - 8 * count)

    def _unpack(self, path: Path) -> None:
        try:
            with atomic_write(path) as partial, partial.open("wb") as file:
                lengths = [_append(images, file) for shard in self.shards for images in _images(shard)]
                file.write(bytes(-file.tell() % 8))
                file.write(np.concatenate([[0], *lengths]).cumsum(dtype=np.int64).data)
        except OSError as error:
            raise InputError(
                f"{path.parent} cannot take the unpacked images ({error.strerror}). "
                "Set RAYPIPE_CACHE to a folder with room for them."
            ) from error


def find_shards(folder: Location, role: Role) -> list[Location]:
    """The shards for `role` in a folder or, as Hugging Face lays them out, in its data/. Empty if it has none."""
    for place in (folder, folder / "data"):
        names = [name for name in place.children()[1] if name.lower().endswith(PARQUET_SUFFIXES)]
        if not names:
            continue
        parts = {part: [name for name in names if name.lower().startswith(part)] for part in map(str, PARTS)}
        chosen = next((parts[part] for part in PARTS[role] if parts[part]), [] if any(parts.values()) else names)
        if not chosen:
            raise InputError(
                f"{place} has no shards named {'* or '.join(PARTS[role])}*. "
                f"To use others, name them with a glob such as '{place}/*.parquet'."
            )
        return [place / name for name in chosen]
    return []


def read_parquet(files: Sequence[Location], role: Role | None, label_column: str | None = None) -> Listing:
    """Read everything but the images; with no role, no labels either."""
    with _opened(files[0]) as parquet:
        schema = parquet.schema_arrow
    image = _image_column(files[0], schema)
    others = [name for name in schema.names if name != image]
    id_column = find_column(others, ["id"])
    label = role and choose_label_column(files[0], others, label_column, role)
    columns = list(dict.fromkeys(filter(None, [id_column, label])))
    shards, tables = zip(*files[0].each(lambda file: _read_shard(file, image, columns), files), strict=True)

    def joined(name: str, kind: pa.DataType) -> pa.ChunkedArray:
        try:
            return pa.chunked_array([part for table in tables for part in table[name].cast(kind).chunks], kind)
        except pa.ArrowException as error:
            raise InputError(
                f"{files[0]}: the column {name!r} must hold one name or number a row, of the same kind in "
                f"every shard ({error}). Convert it."
            ) from error

    ids = pa.array(np.arange(sum(shard.rows for shard in shards))).cast(TEXT)
    if id_column:
        stored = joined(id_column, TEXT).combine_chunks()
        ids = pc.if_else(pc.not_equal(stored, "").fill_null(False), stored, ids)
    if not label:
        return Listing(ids, ParquetSource(shards))
    kind = schema.field(label).type
    kind = pa.int64() if pa.types.is_integer(kind) else pa.float64() if pa.types.is_floating(kind) else TEXT
    names = read_class_names(files[0].parent) or _hugging_face_names(schema, label)
    return Listing(ids, ParquetSource(shards), joined(label, kind).combine_chunks(), names)


def _read_shard(file: Location, image: str, columns: list[str]) -> tuple[Shard, pa.Table]:
    with _opened(file) as parquet:
        for name in [image, *columns]:
            if name not in parquet.schema_arrow.names:
                raise InputError(f"{file} lacks the first shard's column {name!r}. Give shards of one kind.")
        if not _holds_bytes(parquet.schema_arrow.field(image).type):  # Ray has a type that unpickles as it is read
            raise InputError(f"{file}: the column {image!r} does not hold encoded images. Give shards of one kind.")
        details = file.filesystem.info(file.path)
        stamp = digest(str(file), image, sorted(details.items()))
        return Shard(file, image, parquet.metadata.num_rows, details["size"], stamp), parquet.read(columns)


def _image_column(file: Location, schema: pa.Schema) -> str:
    encoded = [field.name for field in schema if _holds_bytes(field.type)]
    if found := (encoded[0] if len(encoded) == 1 else find_column(encoded, ["image", "img"])):
        return found
    raise InputError(
        f"{file} has no single column of encoded images among {', '.join(schema.names)}. "
        "Store the files' bytes in a binary column named image."
    )


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in kind)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _hugging_face_names(schema: pa.Schema, label: str) -> list[str] | None:
    try:
        names = [str(name) for name in json.loads(schema.metadata[b"huggingface"])["info"]["features"][label]["names"]]
    except (KeyError, TypeError, ValueError):
        return None
    # ImageNet has two classes called crane, which must not become one.
    return [name if names.index(name) == number else f"{name} ({number})" for number, name in enumerate(names)]


def _images(shard: Shard) -> Iterator[pa.Array]:
    with _opened(shard.file) as parquet:
        if (parquet.metadata.num_rows, shard.file.filesystem.size(shard.file.path)) != (shard.rows, shard.size):
            raise InputError(f"{shard.file} has changed since its labels were read. Run the command again.")
        for batch in parquet.iter_batches(UNPACK_ROWS, columns=[shard.column], use_threads=False):
            images = batch.column(0)
            yield pc.struct_field(images, "bytes") if pa.types.is_struct(images.type) else images


def _append(images: pa.Array, file: BinaryIO) -> np.ndarray:
    """Write the images end to end, and return their lengths."""
    encoded = [image or b"" for image in images.to_pylist()]
    file.writelines(encoded)
    return np.fromiter(map(len, encoded), np.int64)


@contextmanager
def _opened(file: Location) -> Iterator[pq.ParquetFile]:
    try:
        with file.open() as stream:
            # Without a buffer size, a row group's images would all be read at once.
            yield pq.ParquetFile(stream, buffer_size=1 << 22, pre_buffer=False)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file} cannot be read as Parquet ({error}). Replace it or leave it out.") from error
