"""One pass over every image before training: which are broken, which are copies, and where each is used."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from raypipe.tables import write_table
from raypipe.training.checkpoints import read_tensors, write_tensors
from raypipe.web.inputs import WebInputs
from raypipe.web.lists import ImageList
from raypipe.web.parts import in_parts
from raypipe.web.reading import Map, problems_in, read_fingerprints, with_progress
from raypipe.web.splits import assign_parts
from renderers.errors import InputError
from renderers.storage import digest

log = logging.getLogger(__name__)

# An image's part is its fold, from 0, or one of these.
FIT, VAL, ALSO_IN_VAL, BROKEN = -1, -2, -3, -4
MOST_HELD_OUT = {FIT: 25_000, VAL: 50_000}
BATCH = 1024
NAMED = 10


@dataclass(frozen=True)
class Survey:
    fingerprints: np.ndarray  # (N,) uint64
    parts: np.ndarray  # (N,) int8
    val_rows: np.ndarray  # the readable rows of --val
    checksums: np.ndarray | None = None  # (N,) uint32; an older run has none
    val_checksums: np.ndarray | None = None

    @classmethod
    def take(cls, inputs: WebInputs, map_: Map, report: Path, kept: Path) -> "Survey":
        """Broken files are listed in `report`. What is `kept` serves a later survey of the same lists."""
        settings, images = inputs.settings, inputs.images
        kept /= digest(settings.data, settings.val, inputs.digests())
        prints, problems, checksums = scan(images, map_, kept / "data")
        parts = np.zeros(len(images), np.int8)
        val_rows, skipped = np.empty(0, np.int64), [(images.ids[row].as_py(), why) for row, why in problems.items()]
        val_checksums = checksums[:0].copy()
        if inputs.val:
            val_prints, val_problems, val_checksums = scan(inputs.val, map_, kept / "val")
            val_rows = np.delete(np.arange(len(inputs.val)), list(val_problems))
            skipped += [(inputs.val.ids[row].as_py(), why) for row, why in val_problems.items()]
            parts[np.isin(prints, val_prints)] = ALSO_IN_VAL
        parts[list(problems)] = BROKEN
        report.unlink(missing_ok=True)  # from an earlier try
        name_skipped(skipped, report)
        if shared := np.count_nonzero(parts == ALSO_IN_VAL):
            log.warning(f"{shared:,} training image(s) are also in --val, and are not trained on")

        usable = np.flatnonzero(parts == 0)
        if len(usable) < 2 * settings.models + 2 or (inputs.val and not len(val_rows)):
            raise InputError(
                f"Only {len(usable)} of {len(images)} training images can be used, for {settings.models} model(s)"
                f"{f', and {len(val_rows)} validation images' * bool(inputs.val)}. Give more readable images, and "
                "different ones to --val."
            )
        shares = {FIT: settings.fit_share * (settings.models > 1), VAL: settings.val_share * (inputs.val is None)}
        held_out = [min(int(np.ceil(shares[part] * len(usable))), MOST_HELD_OUT[part]) for part in (FIT, VAL)]
        parts[usable] = assign_parts(
            images.labels[usable], prints[usable], held_out=held_out, folds=settings.models, seed=settings.seed
        )
        if not inputs.val and VAL not in parts:
            raise InputError("The classes are too small to hold out images for validation. Give some with --val.")
        return cls(prints, parts, val_rows, checksums, val_checksums)

    @classmethod
    def read(cls, file: Path) -> "Survey":
        return cls(**{name: tensor.numpy() for name, tensor in read_tensors(file).items()})

    def write(self, file: Path) -> None:
        write_tensors(file, {name: torch.from_numpy(array) for name, array in vars(self).items()})

    def watched(self, inputs: WebInputs) -> WebInputs:
        """The same inputs, whose images are compared with the surveyed ones whenever they are read."""
        val = replace(inputs.val, checksums=self.val_checksums) if inputs.val else None
        if inputs.settings.data is None:  # each node renders the built-in images, and kinds of CPU round differently
            return replace(inputs, val=val) if inputs.settings.val else inputs
        return replace(inputs, images=replace(inputs.images, checksums=self.checksums), val=val)

    def parts_of(self, fingerprints: np.ndarray) -> np.ndarray:
        """The part that any images had in this run; VAL for those that it never saw."""
        order = np.argsort(self.fingerprints)
        nearest = order[np.searchsorted(self.fingerprints, fingerprints, sorter=order).clip(max=len(order) - 1)]
        return np.where(self.fingerprints[nearest] == fingerprints, self.parts[nearest], VAL).astype(np.int8)


def scan(images: ImageList, map_: Map, kept: Path | None = None) -> tuple[np.ndarray, dict[int, str], np.ndarray]:
    """Every image's fingerprint, why each broken one is, and every image's checksum."""
    log.info(f"Checking {len(images):,} images")
    prints, checksums = np.zeros(len(images), np.uint64), np.zeros(len(images), np.uint32)
    problems: dict[int, str] = {}
    read = partial(read_fingerprints, images)
    batches = in_parts(kept, np.arange(len(images)), lambda rows: map_(read, rows, BATCH))
    for batch in with_progress(batches, len(images), "Checked"):
        prints[batch["row"]], checksums[batch["row"]] = batch["fingerprint"], batch["checksum"]
        problems |= problems_in([batch])
    return prints, problems, checksums


def name_skipped(skipped: list[tuple[str, str]], report: Path | None) -> None:
    """Log (id, problem) pairs: all of them, or the first few if there is a file for the rest."""
    if not skipped:
        return
    lines = [f"Skipped {len(skipped):,} broken image(s){f', listed in {report}' if report else ''}:"]
    log.warning("\n  ".join(lines + [why for _, why in skipped[: NAMED if report else None]]))
    if report:
        write_table(report, ("id", "problem"), skipped)
