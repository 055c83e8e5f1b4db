"""A folder of detector output in R-CNN's form: one MATLAB file per class, one cell per image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raypipe.pose.pascal3d import read_ids, read_mat
from renderers.errors import InputError


def read_image_order(folder: Path, default: Sequence[str] | None) -> list[str]:
    """The image id of each cell: from the folder's own list if it has one, else `default`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds one .mat file per class.")
    lists = [path for path in sorted(folder.glob("*[iI][dD][sS].[tT][xX][tT]")) if not path.name.startswith(".")]
    if not lists and default is not None:
        return list(default)
    if len(lists) != 1:
        raise InputError(
            f"{folder} has {len(lists)} files named *ids.txt. It needs one, such as voc2012_val_ids.txt, "
            "with an image id on each line in the order of the detection files' cells."
        )
    ids = read_ids(lists[0])
    if len(set(ids)) < len(ids):
        repeated = next(image_id for row, image_id in enumerate(ids) if ids.index(image_id) < row)
        raise InputError(f"{lists[0]} lists {repeated} twice. List each image once.")
    return ids


def read_class_detections(folder: Path, class_name: str, ids: Sequence[str]) -> dict[str, np.ndarray]:
    """Per image id that has any, rows (n, 5) of 0-based pixel edges and a score, in the file's order."""
    path = _class_file(folder, class_name)
    variables = read_mat(path, simplify_cells=False)
    # Scored files put views between the box and the score.
    cells = variables.get("boxes", variables.get("dets"))
    if not isinstance(cells, np.ndarray) or cells.dtype != object:
        raise InputError(f"{path} has no cell array named boxes. Save one, with a cell for each image.")
    if cells.size != len(ids):
        raise InputError(
            f"{path} has {cells.size} cells, but the image list has {len(ids)} ids. "
            f"Put the list that the detector ran on in {folder}, as ids.txt."
        )
    detections = {}
    for number, (image_id, cell) in enumerate(zip(ids, cells.ravel(), strict=True), 1):
        if not cell.size:
            continue
        if cell.dtype.kind not in "fiu" or cell.ndim != 2 or cell.shape[1] < 5 or not np.isfinite(cell).all():
            raise InputError(
                f"{path}: cell {number} ({image_id}) must hold rows of finite numbers x1, y1, x2, y2, score."
            )
        detections[image_id] = cell[:, [0, 1, 2, 3, -1]].astype(np.float64) - (1, 1, 0, 0, 0)
    return detections


def _class_file(folder: Path, class_name: str) -> Path:
    files = sorted(folder.glob("*.[mM][aA][tT]"))
    name = class_name.casefold()
    # The narrower starts come first, so that "car" does not take the file of "car_seat".
    for start in (f"{name}.mat", f"{name}_pruned_boxes_", f"{name}_"):
        found = [path for path in files if path.name.casefold().startswith(start)]
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(path.name for path in found)
            raise InputError(f"{folder} has several files for the class {class_name!r}: {names}. Keep one.")
    raise InputError(
        f"{folder} has no detections for the class {class_name!r}. "
        f"Add {class_name}.mat or {class_name}_pruned_boxes_voc_2012_val_bbox_reg.mat."
    )
