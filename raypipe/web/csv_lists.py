"""Lists from a table of image paths."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypipe.tables import path_as_stored, stream_table
from raypipe.web.columns import Role, choose_label_column
from raypipe.web.labels import read_class_names
from raypipe.web.locations import Location
from raypipe.web.sources import TEXT, FileSource, Listing

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})

_ALIASES = dict.fromkeys(["image_path", "path", "file", "file_name", "file_path"], "image")


def read_csv_list(file: Location, role: Role, label_column: str | None) -> Listing:
    header = next(stream_table(file, ["image"], aliases=_ALIASES, rows=1)).header
    column = choose_label_column(file, header, label_column, role)
    (paths, labels), lines = _read_columns(file, ["image", column])
    names = read_class_names(file.parent)
    return Listing(paths, _source(file, paths), labels, names, lambda row: f"{file}, line {lines[row]}")


def read_csv_paths(file: Location) -> Listing:
    (paths,), _ = _read_columns(file, ["image"])
    return Listing(paths, _source(file, paths))


def _read_columns(file: Location, names: list[str]) -> tuple[list[pa.Array], np.ndarray]:
    pieces, lines = [], []
    for table in stream_table(file, names, aliases=_ALIASES):
        pieces.append([pa.array(table.texts(name), TEXT) for name in names])
        lines.append(np.asarray(table.lines))
    return [pa.concat_arrays(column) for column in zip(*pieces, strict=True)], np.concatenate(lines)


def _source(file: Location, paths: pa.Array) -> FileSource:
    forward = pc.replace_substring(paths, "\\", "/")
    accented = pc.invert(pc.string_is_ascii(paths))
    if file.is_local and accented.true_count:
        folder, cells = file.parent.path, paths.filter(accented).to_pylist()
        stored = [path_as_stored(cell, lambda name: os.path.lexists(Path(folder, name))) for cell in cells]
        forward = pc.replace_with_mask(forward, accented, pa.array(stored, TEXT))
    # Sharing the ids' array halves the list's size.
    return FileSource(file.parent, paths if forward.equals(paths) else forward)
