"""Which part of a data set, and which of its columns, a role stands for."""

from collections.abc import Sequence
from typing import Literal

from raypipe.tables import column_key
from renderers.errors import InputError

Role = Literal["train", "val", "test"]

# The parts that can serve each role, best first.
PARTS: dict[Role, tuple[str, ...]] = {"train": ("train",), "val": ("val", "test"), "test": ("test", "val")}

_OTHER_LABEL_COLUMNS = frozenset({"class", "classname", "classid", "cls", "category", "target"})


def choose_label_column(file: object, columns: Sequence[str], wanted: str | None, role: Role) -> str:
    """`wanted`, else `label`, else the only column that looks like labels.

    Only training data must have `wanted`: validation data seldom has the column of noisy labels.
    """
    if wanted is not None:
        if found := find_column(columns, [wanted]):
            return found
        if role == "train":
            raise InputError(f"{file} has no column {wanted!r}. Give --label-column one of {', '.join(columns)}.")
    if found := find_column(columns, ["label"]):
        return found
    likely = [name for name in columns if "label" in column_key(name) or column_key(name) in _OTHER_LABEL_COLUMNS]
    if len(likely) == 1:
        return likely[0]
    if likely:
        raise InputError(f"{file} has several label columns: {', '.join(likely)}. Choose one with --label-column.")
    raise InputError(f"{file} has no label column among {', '.join(columns)}. Add one, or name it with --label-column.")


def find_column(columns: Sequence[str], names: Sequence[str]) -> str | None:
    """The first of `names` that is a column, as the file spells it."""
    spellings = {column_key(column): column for column in columns}
    for name in names:
        if found := (name if name in columns else spellings.get(column_key(name))):
            return found
    return None
