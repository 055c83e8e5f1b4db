"""A dataset's folder: claimed by dataset.yaml, filled part by part, and finished by labels.csv."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import yaml

from raypipe.datasets.formats import WRITERS
from raypipe.datasets.formats.writer import UNFINISHED, Writer
from raypipe.datasets.inputs import DatasetInputs
from raypipe.datasets.labels import COLUMNS, cells
from raypipe.datasets.samples import Sample, Studio
from raypipe.datasets.settings import DatasetSettings
from raypipe.runs.changes import changed_inputs
from raypipe.runs.copies import fetch_inputs
from raypipe.runs.folder import FORMAT, exclusive
from raypipe.runs.progress import counter
from raypipe.settings import Overlay, build, flatten, read_yaml
from raypipe.tables import write_table
from renderers.errors import InputError

MANIFEST, LABELS = "dataset.yaml", "labels.csv"

# Runs `write_part` for these parts, and yields once as each is done.
RunParts = Callable[[Writer, list[int]], Iterable[object]]

log = logging.getLogger(__name__)


def write_part(writer: Writer, part: int) -> None:
    """Its table of labels appears last, and marks it as done."""
    written = writer.write(part, Studio(writer.inputs).draw(numbers_of(writer, part)))
    rows = (cells(image, each.labels) for image, sample in written for each in sample.objects)
    write_table(writer.scratch(part, "csv"), COLUMNS, rows)


def numbers_of(writer: Writer, part: int) -> range:
    settings, size = writer.inputs.settings, writer.part_size()
    return range(settings.start, settings.start + settings.count)[part * size : (part + 1) * size]


def in_this_process(writer: Writer, parts: list[int]) -> Iterator[None]:
    for part in parts:
        write_part(writer, part)
        yield None


def write_dataset(settings: DatasetSettings, out: Path, run_parts: RunParts = in_this_process) -> Path:
    """Begin or continue a dataset. Returns its table of labels, which appears last."""
    _check_place(settings, out.resolve())
    writer = WRITERS[settings.format](DatasetInputs.open(settings), out.resolve())
    if _is_complete(writer):
        log.info(f"{out} is already complete")
    else:
        # Before anything is written: it finds a renderer's faults, and compiles once for all workers.
        next(Studio(writer.inputs).draw(range(1)))
        with exclusive(writer.out, f"{UNFINISHED}/lock"):
            if not _is_complete(writer):
                _fill(writer, run_parts)
    shutil.rmtree(writer.out / UNFINISHED, ignore_errors=True)
    return out / LABELS


def redraw(folder: str | os.PathLike, sample: int) -> Sample:
    """Any sample of a dataset, by the `sample` of its row, as it was before it was encoded."""
    stored = _stored(Path(folder))
    if stored is None or sample < 0:
        raise InputError(
            f"{folder} has no sample {sample}. Give a folder that `raypipe render` wrote, and a number in it."
        )
    fetch_inputs(settings := build(DatasetSettings, stored["settings"]))
    inputs = DatasetInputs.open(settings)
    _check_inputs(Path(folder), stored, inputs)
    return next(Studio(inputs).draw(range(sample, sample + 1)))


def _fill(writer: Writer, run_parts: RunParts) -> None:
    count, size = writer.inputs.settings.count, writer.part_size()
    parts = -(-count // size)
    if not all((writer.out / name).exists() for name in (MANIFEST, writer.names()[0])):
        for table in (writer.out / UNFINISHED).glob("*.csv"):  # what `rm out/*` leaves of an earlier render
            table.unlink()
    missing = [part for part in range(parts) if not writer.scratch(part, "csv").exists()]
    if missing:  # these are written after every part, so one that is there now is not ours
        _refuse_taken(writer.out, [LABELS, *(name for name in writer.names() if name.endswith(".json"))])
    done = count - sum(len(numbers_of(writer, part)) for part in missing)
    if done:
        log.info(f"Continuing after {done:,} of {count:,} views")
    _store(writer, complete=False)
    show = counter("Rendered {done} of {total} views")
    for finished, _ in enumerate(run_parts(writer, missing), start=1):
        show(min(count, done + finished * size), count)
    writer.finish(parts)
    joined = writer.out / UNFINISHED / LABELS
    with joined.open("wb") as file:
        for part in range(parts):
            header, newline, rows = writer.scratch(part, "csv").read_bytes().partition(b"\n")
            file.write(rows if part else header + newline + rows)
    joined.replace(writer.out / LABELS)
    _store(writer, complete=True)


def _check_place(settings: DatasetSettings, out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder with --out.")
    if any(out == folder or (settings.format == "bop" and out.is_relative_to(folder)) for folder in settings.meshes):
        raise InputError(
            f"{out} holds the meshes or lies among them, and its folders would be taken for classes. "
            "Name another --out."
        )
    if settings.backgrounds and out.is_relative_to(settings.backgrounds):
        log.warning(f"{out} lies among the backgrounds and will change them, so this render could not be continued")


def _is_complete(writer: Writer) -> bool:
    """Refuses a folder in which anything but this very dataset has its names."""
    out, stored = writer.out, _stored(writer.out)
    if stored is None:
        _refuse_taken(out, [LABELS, MANIFEST, *writer.names()])
        return False
    old, new = (
        dict(flatten(settings.model_dump(mode="json")))
        for settings in (build(DatasetSettings, stored["settings"]), writer.inputs.settings)
    )
    if changes := [f"\n  {key}: {old.get(key)} -> {new.get(key)}" for key in old | new if old.get(key) != new.get(key)]:
        raise InputError(
            f"{out} holds a dataset with other settings, which is never overwritten:{''.join(changes)}\n"
            "Leave these as they were to continue it, or name another folder with --out."
        )
    _check_inputs(out, stored, writer.inputs)
    if stored.get("complete") != "true":
        return False
    if gone := [name for name in (LABELS, *writer.names()) if not (out / name).exists()]:
        raise InputError(f"{out} was complete, but {gone[0]} is gone. Delete the rest, or name another --out.")
    return True


def _check_inputs(out: Path, stored: Overlay, inputs: DatasetInputs) -> None:
    if changed := changed_inputs(stored["inputs"], inputs.digests()):
        raise InputError(
            f"These inputs have changed since {out} was rendered: {', '.join(changed)}. "
            "Put them back, or render to another folder."
        )


def _refuse_taken(out: Path, names: Iterable[str]) -> None:
    for path in (out / name for name in names):
        if os.path.lexists(path):
            raise InputError(f"{path} already exists, and is never overwritten. Name another folder with --out.")


def _stored(out: Path) -> Overlay | None:
    """The manifest, unless the folder has none of ours."""
    stored = read_yaml(out / MANIFEST) if (out / MANIFEST).is_file() else {}
    sections = all(isinstance(stored.get(name), dict) for name in ("settings", "inputs"))
    return stored if sections and stored.get("raypipe_format") == str(FORMAT) else None


def _store(writer: Writer, *, complete: bool) -> None:
    inputs, partial = writer.inputs, writer.out / UNFINISHED / MANIFEST
    manifest = {"raypipe_format": FORMAT, "complete": complete, "classes": list(inputs.scene.meshes.classes)}
    manifest |= {"inputs": inputs.digests(), "settings": inputs.settings.model_dump(mode="json")}
    partial.write_text(yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True), "utf-8")
    partial.replace(writer.out / MANIFEST)
