"""Stored labels, which may be names or numbers, as places in a list of classes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from raypipe.class_names import class_indices
from raypipe.web.locations import Location
from renderers.errors import InputError

_NUMERAL = re.compile(r"(-?[0-9]{1,18})(\.0*)?")


def read_class_names(folder: Location) -> list[str] | None:
    """The lines of the folder's classes.txt, if it has one."""
    file = folder / "classes.txt"
    return checked_names(file, file.read_lines()) if file.exists() else None


def checked_names(file: Location, names: list[str]) -> list[str]:
    """Refuse names that could not tell the classes apart."""
    remedy = "Give one distinct name a line, for labels 0, 1, 2 and so on."
    if not names or "" in names:
        raise InputError(f"{file}, line {[*names, ''].index('') + 1} is empty. {remedy}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{file} names {name!r} {count} times. {remedy}")
    return names


def find_classes(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each name's place in `classes`, or -1. Numerals also match by value, as spreadsheets turn 007 into 7."""
    places = class_indices(names, classes)
    values = _values(classes)
    if values and len(set(values)) == len(values):
        by_value = {value: place for place, value in enumerate(values)}
        for index in np.flatnonzero(places < 0).tolist():
            if value := _values([names[index]]):
                places[index] = by_value.get(value[0], -1)
    return places


def number_labels(
    stored: pa.Array, names: Sequence[str] | None, classes: Sequence[str] | None, place: Callable[[int], str]
) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes (`classes`, else `names`, else the labels found, sorted) and each row's int32 place in them."""
    encoded = stored.dictionary_encode(null_encoding="encode")
    codes = encoded.indices.to_numpy()
    found = [_spell(value) for value in encoded.dictionary.to_pylist()]

    def refuse(wrong: Sequence[bool] | np.ndarray, problem: str) -> None:
        if any(wrong):
            row = int(np.asarray(wrong)[codes].argmax())
            raise InputError(f"{place(row)}: the label {found[codes[row]]!r} {problem}")

    refuse([not label for label in found], "is empty. Fill it in or remove the row.")
    values = _values(found)
    if values and names is None and classes is not None and not _values(classes):
        # Some classes may be numerals although others are not.
        names = classes if (class_indices(found, classes) < 0).any() else None
    is_text = not pa.types.is_integer(stored.type)
    if values and names is not None and not (is_text and set(found) <= set(names)):
        refuse(
            [not 0 <= value < len(names) for value in values],
            f"is outside the {len(names)} classes, which count from 0. Correct it or remove the row.",
        )
        found = [names[value] for value in values]
    if classes is None:
        if names is not None and set(found) <= set(names):
            classes = names
        else:
            classes = sorted(set(found), key=lambda label: (_values([label]) if values else [], label))
    places = find_classes(found, classes)
    refuse(places < 0, f"is not among the {len(classes)} classes ({some_of(classes)}). Rename or remove it.")
    return tuple(classes), places.astype(np.int32)[codes]


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")


def _spell(value: object) -> str:
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _values(texts: Sequence[str]) -> list[int]:
    """The whole numbers that the texts spell, or nothing unless they all do."""
    matches = [_NUMERAL.fullmatch(text) for text in texts]
    return [int(match[1]) for match in matches if match] if all(matches) else []
