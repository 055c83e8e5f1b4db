"""The table of label decisions, which users review in a spreadsheet and feed back."""

import glob
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypipe.tables import Table, stream_table, write_columns
from raypipe.web.labels import find_classes, some_of
from raypipe.web.lists import ImageList
from raypipe.web.sources import TEXT
from renderers.errors import InputError
from renderers.storage import atomic_write, digest

COLUMNS = ("id", "given", "label", "action", "confidence")
ACTIONS = ("keep", "relabel", "drop")
KEEP, RELABEL, DROP = range(3)
EMPTY = -1
WRITE_ROWS = 250_000

log = logging.getLogger(__name__)

Refuse = Callable[[np.ndarray, str], None]


def write_label_table(path: Path, images: ImageList, labels: np.ndarray, confidence: np.ndarray) -> None:
    """Write one row per image, in order; a label of -1 drops the image.

    A hidden file beside the table records `labels`. Where a user's edit leaves a row's label and action
    at odds, only that record can tell which of the two was edited.
    """
    if not len(images) == len(labels) == len(confidence):
        raise ValueError(f"{len(images)} images, but {len(labels)} labels and {len(confidence)} confidences")
    classes, actions = pa.array(images.classes, pa.string()), pa.array(ACTIONS)

    def pieces() -> Iterator[list[pa.Array]]:
        for start in range(0, len(images), WRITE_ROWS):
            rows = slice(start, start + WRITE_ROWS)
            given, new = images.labels[rows], labels[rows]
            yield [
                images.ids[rows],
                pa.DictionaryArray.from_arrays(given, classes, mask=given < 0),
                pa.DictionaryArray.from_arrays(new, classes, mask=new < 0),
                pa.DictionaryArray.from_arrays(_actions(given, new), actions),
                pa.array(confidence[rows].astype(np.float64).round(6), from_pandas=True),
            ]

    write_columns(path, COLUMNS, pieces())
    with atomic_write(path.with_name(f".{path.stem}{_record_ending(images)}")) as partial:
        np.save(partial, labels.astype(np.min_scalar_type(-1 - len(classes))))


def read_label_table(path: Path, images: ImageList) -> np.ndarray:
    """(N,) int32 labels after the table's decisions, -1 for dropped images. Unlisted images keep theirs.

    With a column `amends`, they take their labels from the table that it names, relative to this one's folder.
    """
    pieces, id_pieces, amended = [], [], set()
    for table in stream_table(path, ("id", "label"), ("given", "action", "amends")):
        amended |= set(table.columns.get("amends", ())) - {""}
        has_actions = "action" in table.columns
        id_pieces.append(pa.array(table.texts("id"), TEXT))
        names = [_places(table, column, images.classes) for column in ("given", "label")]
        pieces.append([np.asarray(table.lines), *names, _places(table, "action", ACTIONS)])
    ids = pa.concat_arrays(id_pieces)
    lines, stated, label, action = map(np.concatenate, zip(*pieces, strict=True))

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"{path}, line {lines[row]}: {ids[row].as_py()!r} {problem}")

    rows = pc.index_in(ids, images.ids.cast(TEXT)).fill_null(-1).to_numpy()
    refuse(rows < 0, "is not an id in the data. Restore the id, or give the data that the table was made from.")
    given = images.labels[rows]
    if (differs := (stated != EMPTY) & (stated != given)).any():
        was, now = (images.classes[column[differs.argmax()]] for column in (given, stated))
        refuse(
            differs,
            f"is {was!r} in the data, but given is {now!r}. Make corrections in the label column, "
            "and give the data and --label-column that the table was made from.",
        )
    if has_actions:
        action = np.where(action == EMPTY, np.where(label == EMPTY, KEEP, _actions(given, label)), action)
        if (at_odds := action != _actions(given, label)).any():
            written = _read_record(path, images)
            if written is None:
                log.warning(
                    f"{path}: label and action disagree in {at_odds.sum()} row(s), first on line "
                    f"{lines[at_odds.argmax()]}. The action counts where it is drop or the label is empty, "
                    "and the label elsewhere."
                )
            label = _settle(given, label, action, None if written is None else written[rows], refuse)

    result = _amended(path, amended, images) if amended else images.labels.astype(np.int32)
    result[rows] = label
    refuse(result[rows] != label, "is listed again further down with another decision. Keep one of the rows.")
    return result


def _amended(path: Path, names: set[str], images: ImageList) -> np.ndarray:
    if len(names) > 1:
        raise InputError(f"{path} amends {some_of(sorted(names))}. Keep the corrections of one table.")
    base = path.parent / names.pop()
    if not base.is_file():
        raise InputError(
            f"{path} holds only corrections to {base}, which does not exist. "
            "Move it into the run's folder, beside the report.html that saved it."
        )
    if "amends" in next(stream_table(base, ("id", "label"), ("amends",), rows=1)).columns:
        raise InputError(f"{path} amends {base}, which holds only corrections too. Name a whole label table.")
    return read_label_table(base, images)


def _settle(
    given: np.ndarray, label: np.ndarray, action: np.ndarray, written: np.ndarray | None, refuse: Refuse
) -> np.ndarray:
    """The label meant in each row: of a label and an action that disagree, the edited one counts."""
    at_odds = action != _actions(given, label)
    if written is None:
        action_counts = at_odds & ((action == DROP) | (label == EMPTY))
    else:
        action_edited = at_odds & (action != _actions(given, written))
        action_counts = action_edited & ((label == written) | (label == EMPTY))
        refuse(
            action_edited & ~action_counts & (action == DROP),
            "has a new label and is also dropped. Empty the label, or set the action to relabel.",
        )
    refuse(action_counts & (action == RELABEL), "is to be relabelled but has no new label. Put a class in label.")
    return np.where(action_counts, np.where(action == KEEP, given, EMPTY), label)


def _actions(given: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(labels < 0, DROP, np.where(labels == given, KEEP, RELABEL)).astype(np.int8)


def _places(table: Table, column: str, known: Sequence[str]) -> np.ndarray:
    """Each cell's place in `known`; `EMPTY` for an empty cell or an absent column."""
    if column not in table.columns:
        return np.full(len(table), EMPTY, np.int32)
    encoded = pa.array(table.columns[column], TEXT).dictionary_encode()
    cells = encoded.dictionary.to_pylist()
    places = find_classes(cells, known)
    for cell, place in zip(cells, places, strict=True):
        if cell and place < 0:
            raise table.error(table.columns[column].index(cell), f"{column} is {cell!r}. Use one of {some_of(known)}.")
    return places.astype(np.int32)[encoded.indices.to_numpy()]


def _record_ending(images: ImageList) -> str:
    return f".{digest(images.classes, zlib.crc32(images.labels.astype(np.int32).data))}.npy"


def _read_record(path: Path, images: ImageList) -> np.ndarray | None:
    """The labels as written: this table's record or, for one saved under a new name, the folder's only one."""
    ending = _record_ending(images)
    records = list(path.parent.glob(f".{glob.escape(path.stem)}{ending}")) or list(path.parent.glob(f".*{ending}"))
    try:
        return np.load(records[0], allow_pickle=False) if len(records) == 1 else None
    except (ValueError, EOFError) as error:
        raise InputError(f"{records[0]}, the record of how {path.name} was written, is damaged. Delete it.") from error


def count_actions(given: np.ndarray, labels: np.ndarray) -> dict[str, int]:
    counts = np.bincount(_actions(given, labels), minlength=len(ACTIONS)).tolist()
    return dict(zip(("kept", "relabelled", "dropped"), counts, strict=True))
