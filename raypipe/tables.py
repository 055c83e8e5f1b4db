"""Users' CSV tables: read as people save them, written so that spreadsheets keep text as text."""

import csv
import io
import math
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal, Protocol, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from renderers.errors import InputError
from renderers.storage import atomic_write

DELIMITERS = ",;\t|"
HEADER_SEARCH_LINES = 100
MISSING_NUMBERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NEEDS_QUOTES = re.compile(f'["\r\n{DELIMITERS}]')
# Matches all text that `safe_cell` changes, and little else.
_MAY_NEED_CARE = f"^['=+@-]|^[^!-~]|[^!-~]$|{_NEEDS_QUOTES.pattern}"


class Openable(Protocol):
    """A `Path`, or anything else that opens and prints like one."""

    def open(self, mode: Literal["rb"], /) -> BinaryIO: ...


@dataclass(frozen=True)
class Table:
    """The columns that were asked for, under the names that they were asked for by."""

    path: Openable
    header: tuple[str, ...]  # every column, as the file spells it
    columns: Mapping[str, list[str]]
    lines: Sequence[int]  # the line on which each row starts

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, problem: str) -> InputError:
        """An error that points at a row's line in the file."""
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def texts(self, name: str) -> list[str]:
        """A column in which no cell may be empty."""
        cells = self.columns[name]
        if "" in cells:
            raise self.error(cells.index(""), f"{name} is empty. Fill it in or remove the row.")
        return cells

    def numbers(self, required: Sequence[str], optional: Sequence[str] = ()) -> np.ndarray:
        """Finite numbers (rows, required + optional), with NaN for an empty or absent optional cell.

        Ask for all numeric columns at once: together they settle what a cell such as 1,234 means.
        """
        names = [*required, *optional]
        values = np.full((len(self), len(names)), np.nan)
        unusual = []
        for index, name in enumerate(names):
            if name in self.columns:
                values[:, index] = [_plain_number(cell) for cell in self.columns[name]]
                unusual += [(int(row), index) for row in np.flatnonzero(~np.isfinite(values[:, index]))]
        decimal_commas = False
        for row, index in sorted(unusual):
            name, cell = names[index], self.columns[names[index]][row]
            if name in optional and cell.lower() in MISSING_NUMBERS:
                continue
            text = cell.replace("\N{MINUS SIGN}", "-").removesuffix("\N{DEGREE SIGN}").strip()
            values[row, index] = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan
            if not math.isfinite(values[row, index]):
                found = f"{cell!r}, which is not a finite number" if cell else "empty"
                raise self.error(row, f"{name} is {found}. Write a number such as 12.5, or remove the row.")
            decimal_commas |= "," in text
        if decimal_commas:
            self._refuse_ambiguous_numbers([name for name in names if name in self.columns])
        return values

    def _refuse_ambiguous_numbers(self, names: Sequence[str]) -> None:
        """1,234 and 1.234 are decimals only if the other cells use that decimal mark and no other."""
        decimal_marks: set[str] = set()
        doubtful: dict[str, tuple[int, str]] = {}
        for name in names:
            for row, cell in enumerate(self.columns[name]):
                for mark in {".", ","}.intersection(cell):
                    if _DECIMAL_OR_THOUSANDS.fullmatch(cell):
                        doubtful.setdefault(mark, (row, name))
                    else:
                        decimal_marks.add(mark)
        for mark, (row, name) in sorted(doubtful.items()):
            if decimal_marks != {mark}:
                raise self.error(
                    row,
                    f"{name} is {self.columns[name][row]!r}, where {mark!r} could mark decimals or "
                    "thousands. Write all numbers with a decimal point and no thousands separator.",
                )


def _plain_number(cell: str) -> float:
    try:
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        return math.nan


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]", "", _unguard(name).lstrip("# ")).casefold()


def path_as_stored(cell: str, exists: Callable[[str], bool]) -> str:
    """A path with forward slashes, and its accents as on disk: macOS stores one apart from its letter."""
    path = cell.replace("\\", "/")
    spellings = dict.fromkeys([path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)])
    return next(filter(exists, spellings), path) if len(spellings) > 1 else path


def read_table(
    path: Openable,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> Table:
    """Read the named columns of a UTF-8 table with at least one row.

    The header is the first line that names every required column. `aliases` maps another
    spelling to a column's name, and applies where the file lacks that name.
    """
    (table,) = stream_table(path, required, optional, aliases, rows=None)
    return table


def stream_table(
    path: Openable,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    rows: int | None = 100_000,
) -> Iterator[Table]:
    """`read_table` in pieces of at most `rows` rows, for tables too long to hold as Python strings."""
    empty = True
    try:
        with io.TextIOWrapper(path.open("rb"), encoding="utf-8-sig", newline="") as file:
            for table in _read_rows(path, file, required, optional, aliases or {}, rows):
                empty = False
                yield table
    except UnicodeDecodeError as error:
        around = error.object[max(error.start - 20, 0) : error.end + 10]
        raise InputError(f'{path} is not UTF-8 text (near {around!r}). Save it as "CSV UTF-8".') from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a CSV file.") from error
    if empty:
        raise InputError(f"{path} has a header but no rows. Add at least one.")


def _read_rows(
    path: Openable,
    file: TextIO,
    required: Sequence[str],
    optional: Sequence[str],
    aliases: Mapping[str, str],
    rows: int | None,
) -> Iterator[Table]:
    header_line, delimiter, header = _find_header(path, file, required, aliases)
    columns: dict[str, list[str]] = {}
    wanted = []
    for name in dict.fromkeys([*required, *optional]):
        positions = _positions(header, name, aliases)
        if len(positions) > 1:
            raise InputError(
                f"{path}, line {header_line}: {len(positions)} columns are named {name!r}. Keep one of them."
            )
        wanted += [(columns.setdefault(name, []), position) for position in positions]

    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    spelled = tuple(_unguard(name) for name in header)
    lines, next_line = array("q"), header_line + 1
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line, next_line = next_line, header_line + reader.line_num + 1
            # Joined files repeat their header.
            if not "".join(cells).strip() or (width > 1 and cells == header):
                continue
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            elif len(cells) > width and "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, line {line}: {delimiter.join(cells)!r} has more cells than the header's "
                    f"{width}. Put quotes around cells that hold {delimiter!r}, and name every column."
                )
            lines.append(line)
            for column, position in wanted:
                cell = cells[position]
                column.append(_unguard(cell) if "'" in cell else cell.strip())
            if len(lines) == rows:
                yield Table(path, spelled, {name: column[:] for name, column in columns.items()}, lines)
                lines = array("q")
                for column in columns.values():
                    column.clear()
    except csv.Error as error:
        raise InputError(
            f"{path}, line {next_line}: the row cannot be split into cells ({error}). Check its quotes."
        ) from error
    if lines:
        yield Table(path, spelled, columns, lines)


def _find_header(
    path: Openable, file: TextIO, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """The header's line, delimiter and cells; leaves `file` at the line after it."""
    nearest: tuple[list[str], int, str] | None = None
    for line, text in enumerate(islice(file, HEADER_SEARCH_LINES), 1):
        if not text.strip():
            continue
        for delimiter in sorted(DELIMITERS, key=text.count, reverse=True):
            start = text[: csv.field_size_limit()]
            cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
            missing = [name for name in required if not _positions(cells, name, aliases)]
            if not missing:
                return line, delimiter, cells
            if nearest is None or len(missing) < len(nearest[0]):
                nearest = missing, line, text.strip()[:200]
    remedy = f"The table needs a header row with {','.join(required)}."
    if nearest is None:
        raise InputError(f"{path} is empty. {remedy}")
    missing, line, text = nearest
    raise InputError(f"{path}, line {line}: {text!r} has no column {', '.join(missing)}. {remedy}")


def _positions(header: Sequence[str], name: str, aliases: Mapping[str, str]) -> list[int]:
    keys = [column_key(cell) for cell in header]
    for spelling in [name, *(alias for alias, target in aliases.items() if target == name)]:
        if (key := column_key(spelling)) in keys:
            return [index for index, found in enumerate(keys) if found == key]
    return []


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a comma-separated UTF-8 table, whole or not at all. None and NaN become empty cells.

    Text that a spreadsheet would run as a formula, or that has space at an end, gets a leading
    apostrophe, which `read_table` takes off again. Pass numbers as numbers, so that -5 stays -5.
    """
    with _new_table(path, columns) as file:
        file.writelines(",".join(map(safe_cell, row)) + "\n" for row in rows)


def write_columns(path: Path, columns: Sequence[str], pieces: Iterable[Sequence[pa.Array]]) -> None:
    """`write_table` for millions of rows. Each piece holds one Arrow array per column; nulls become empty cells."""
    with _new_table(path, columns) as file:
        for piece in pieces:
            lines = pc.binary_join_element_wise(*map(_cells, piece), ",", null_handling="replace")
            whole = pa.ListArray.from_arrays([0, len(lines)], lines)
            if len(lines):
                file.write(pc.binary_join(whole, "\n")[0].as_py() + "\n")


def _cells(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _cells(values.dictionary).take(values.indices)
    texts = values.cast(pa.string())
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return texts
    unusual = pc.match_substring_regex(texts, _MAY_NEED_CARE).fill_null(False)
    cells = [safe_cell(text) for text in texts.filter(unusual).to_pylist()]
    return pc.replace_with_mask(texts, unusual, pa.array(cells, pa.string())) if cells else texts


@contextmanager
def _new_table(path: Path, columns: Sequence[str]) -> Iterator[TextIO]:
    try:
        with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.write(",".join(map(safe_cell, columns)) + "\n")
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error


def safe_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float | np.number):
        return "" if value != value else str(value)
    text = str(value)
    if _needs_guard(text):
        text = "'" + text
    # The csv module would leave bare a semicolon, at which many spreadsheets start a new cell.
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _needs_guard(text: str) -> bool:
    """Looks past leading apostrophes, so that text which only seems guarded is guarded again."""
    bare = text.lstrip("'")
    return bare.startswith(("=", "+", "-", "@")) or bare != bare.strip()


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell.strip()


def tab_cell(value: object) -> str:
    """Text for a printed, tab-separated table, which may end up in a spreadsheet too."""
    text = str(value).replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")
    return "'" + text if _needs_guard(text) else text
