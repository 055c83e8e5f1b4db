"""The file lists of WebVision 1.0 and 2.0 (Li et al., arXiv:1708.02862).

Paths and labels come from the lists alone: a folder such as q0001 is a search query, not a class.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from raypipe.web.columns import Role
from raypipe.web.labels import checked_names
from raypipe.web.locations import Location
from raypipe.web.sources import TEXT, FileSource, Listing
from renderers.errors import InputError

MINI_CLASSES = 50


def is_webvision(root: Location) -> bool:
    return any("_filelist" in name for name in (root / "info").children()[1])


def read_webvision(root: Location, role: Role, mini: bool) -> Listing:
    """The training lists, or for other roles the validation list, since the test labels are withheld."""
    synsets = root / "info/synsets.txt"
    names = checked_names(synsets, ["".join(line.split()[:1]) for line in synsets.read_lines()])
    files = _training_lists(root, mini) if role == "train" else [root / "info/val_filelist.txt"]
    lists = [_read_labelled(file, len(names)) for file in files]
    paths, labels = (pa.concat_arrays(column) for column in zip(*lists, strict=True))
    if mini:
        chosen = pc.less(labels, MINI_CLASSES)
        if role == "train":
            chosen = pc.and_(chosen, pc.match_substring(paths, "google"))
        paths, labels, names = paths.filter(chosen), labels.filter(chosen), names[:MINI_CLASSES]
    source = FileSource(_image_folder(root, "train" if role == "train" else "val", paths), paths)
    return Listing(paths, source, labels, names)


def read_webvision_test(root: Location) -> Listing:
    paths, _ = _read_lines(root / "info/test_filelist.txt")
    return Listing(paths, FileSource(_image_folder(root, "test", paths), paths))


def _training_lists(root: Location, mini: bool) -> list[Location]:
    google, flickr, both = (root / f"info/train_filelist_{source}.txt" for source in ("google", "flickr", "all"))
    if mini:
        return [both if both.exists() and not google.exists() else google]
    return [both] if both.exists() else [file for file in (google, flickr) if file.exists()] or [both]


def _image_folder(root: Location, part: str, paths: pa.Array) -> Location:
    """Copies differ in where they unpack the images, so look for where the first path starts."""
    folders = [root / f"{part}_images{ending}" for ending in ("_256", "_resized", "")]
    present = [*filter(Location.is_folder, folders), root]
    start = paths[0].as_py().split("/")[0] if len(paths) else ""
    return next((folder for folder in present if (folder / start).exists()), present[0])


def _read_labelled(file: Location, classes: int) -> tuple[pa.Array, pa.Array]:
    lines, numbers = _read_lines(file)

    def refuse(wrong: pa.Array) -> None:
        if (row := pc.index(wrong, True).as_py()) >= 0:
            raise InputError(
                f"{file}, line {numbers[row]}: {lines[row].as_py()!r} is not a path and a label from 0 to "
                f"{classes - 1} (one for each line of synsets.txt). Correct or remove the line."
            )

    cells = pc.ascii_split_whitespace(lines, max_splits=1, reverse=True)
    refuse(pc.not_equal(pc.list_value_length(cells), 2))
    digits = pc.list_element(cells, 1)
    refuse(pc.or_(pc.invert(pc.ascii_is_decimal(digits)), pc.greater(pc.binary_length(digits), 9)))
    labels = digits.cast(pa.int32())
    refuse(pc.greater_equal(labels, classes))
    return pc.list_element(cells, 0), labels


def _read_lines(file: Location) -> tuple[pa.Array, np.ndarray]:
    """The stripped lines that are not empty, and their numbers."""
    try:
        with file.open() as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(column_names=["line"], use_threads=False),
                # No path holds this delimiter, so each line is one cell.
                pyarrow.csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types={"line": TEXT}),
            )
    except FileNotFoundError as error:
        raise InputError(f"{file} does not exist. Unpack WebVision's info.tar in {file.parent.parent}.") from error
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{file} cannot be read ({error}). It must be UTF-8 text, one image a line.") from error
    lines = pc.ascii_trim_whitespace(table["line"]).combine_chunks()
    filled = pc.not_equal(lines, "")
    return lines.filter(filled), np.flatnonzero(filled) + 1
