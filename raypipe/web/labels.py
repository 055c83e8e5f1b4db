"""Stored labels, which may be names or numbers, as places in a list of classes."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from raypipe.class_names import class_indices
from raypipe.tables import MISSING_NUMBERS
from raypipe.web.locations import Location
from renderers.errors import InputError

_NUMERAL = re.compile(r"(-?[0-9]{1,18})(\.0*)?")
_NAMES_FILES = ("classes.txt", "classes.TXT", "Classes.txt", "CLASSES.TXT")  # listing a folder of images can take long

log = logging.getLogger(__name__)


def read_class_names(folder: Location) -> list[str] | None:
    """The lines of the folder's classes.txt, if it has one."""
    file = next(filter(Location.exists, (folder / name for name in _NAMES_FILES)), None)
    return checked_names(file, file.read_lines()) if file else None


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
            if doubt := _doubt(found, np.bincount(codes), names):
                row = int((codes == doubt[0]).argmax())
                log.warning(f"{place(row)}: the label {found[doubt[0]]!r} {doubt[1]}, and is a class of its own")
    places = find_classes(found, classes)
    refuse(places < 0, f"is not among the {len(classes)} classes ({some_of(classes)}). Rename or remove it.")
    return tuple(classes), places.astype(np.int32)[codes]


def _doubt(found: list[str], counts: np.ndarray, names: Sequence[str] | None) -> tuple[int, str] | None:
    """The place in `found` of a label that may be a slip, and why. It could also be meant, so it is not refused."""
    numerals = sum(bool(_values([label])) for label in found)
    first_like: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        label = found[index]
        plain = unicodedata.normalize("NFKC", label).casefold()
        like = first_like.setdefault(str(_values([plain]) or re.sub(r"[\s\0._]", "", plain)), label)
        if like != label:
            return index, f"looks like {like!r}"
        if re.fullmatch(r"#.*[!?]", label) or plain in MISSING_NUMBERS - {"none"}:
            return index, "looks like a missing value"
        if 2 * numerals > len(found) and not _values([label]):
            return index, "is not a whole number, as the others are"
    named = set(names or found)
    unnamed = [index for index, label in enumerate(found) if label not in named]
    return (unnamed[0], "is not among the names given for the classes") if unnamed else None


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
