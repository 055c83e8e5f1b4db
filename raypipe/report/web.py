"""A web run's rounds, ensemble weights, class sizes and label noise."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypipe.report.gallery import add_gallery
from raypipe.report.parts import Page
from raypipe.report.thumbnails import Thumbnails
from raypipe.runs.folder import RunFolder
from raypipe.tables import stream_table
from raypipe.training.checkpoints import read_tensors
from raypipe.web.inputs import WebInputs
from raypipe.web.label_table import read_label_table
from raypipe.web.labels import find_classes
from raypipe.web.lists import ImageList, read_list
from raypipe.web.settings import WebSettings
from raypipe.web.sources import TEXT
from raypipe.web.stages import Round
from renderers.errors import InputError

MATRIX_CLASSES = 30


class _Gone:
    def read(self, rows: np.ndarray) -> list[bytes | InputError]:
        return [InputError("gone")] * len(rows)

    def name(self, row: int) -> str:
        return str(row)


def add_rounds(page: Page, run: RunFolder, config: dict[str, Any]) -> None:
    done = [(round_, results) for round_ in _rounds(run, config) if (results := round_.results())]
    if not done:
        return
    rows = [
        [
            number,
            *(f"{x[action]:,}" for action in ("kept", "relabelled", "dropped")),
            *(f"{score:.4f}" for score in (max(x["models_top1"]), x["top1"], x["top5"])),
        ]
        for number, (_, x) in enumerate(done)
    ]
    page.facts.append((f"{done[-1][1]['top1']:.1%}", "validation top-1"))
    text = "Scored on the images that also chose the checkpoints."
    if (run.results() or {}).get("val_is_noisy"):
        text += " They were held out of the training data, so their labels are noisy."
    header = ["round", "kept", "relabelled", "dropped", "best model's top-1", "ensemble's top-1", "top-5"]
    page.add("table", "Rounds", text, header=header, rows=rows)
    weights = read_tensors(done[-1][0].ensemble_file)[config["settings"]["checkpoint"]].numpy()
    text = f"Each model's part in each class's probability, after round {len(done) - 1}."
    page.add("weights", "Ensemble weights", text, rows=list(zip(config["classes"], weights.T.tolist(), strict=True)))


def add_labels(
    images: ImageList | None, thumbnails: Thumbnails, page: Page, run: RunFolder, config: dict[str, Any]
) -> None:
    """From the latest label table, with any edits made to it."""
    table = next((x.table_file for x in reversed(_rounds(run, config)) if x.table_file.exists()), None)
    settings, classes = WebSettings.model_validate(config["settings"]), config["classes"]
    try:
        images = images or _open_list(settings, classes, config["inputs"]["data"])
    except InputError as error:
        page.notes.append(f"The run's images cannot be opened, so only pictures kept earlier are shown. {error}")
    if table is None:
        if images:
            labels = read_label_table(settings.labels, images) if settings.labels else images.labels
            _add_sizes(page, classes, images.labels, labels, settings.balance)
        return
    ids, given, confidence = [], [], []
    for piece in stream_table(table, ("id", "given", "confidence")):
        ids.append(pa.array(piece.columns["id"], TEXT))
        given.append(find_classes(piece.columns["given"], classes).astype(np.int32))
        confidence.append(piece.numbers((), ("confidence",))[:, 0])
    listed = ImageList(tuple(classes), pa.concat_arrays(ids), np.concatenate(given), _Gone())
    if (listed.labels < 0).any():
        raise InputError(f"{table}: the column `given` names classes that the run does not have. Restore it.")
    images = images or listed
    labels, sureness = read_label_table(table, images), np.full(len(images), np.nan)
    sureness[pc.index_in(listed.ids, images.ids.cast(TEXT)).to_numpy()] = np.concatenate(confidence)
    page.facts += [
        (f"{np.mean((labels != images.labels) & (labels >= 0)):.1%}", "relabelled"),
        (f"{np.mean(labels < 0):.1%}", "dropped"),
    ]
    _add_sizes(page, classes, images.labels, labels, settings.balance)
    _add_noise(page, classes, images.labels, labels)
    add_gallery(page, images, labels, sureness, table.relative_to(run.path).as_posix(), thumbnails)


def _rounds(run: RunFolder, config: dict[str, Any]) -> list[Round]:
    return [Round.of(run, number) for number in range(int(config["settings"]["rounds"]) + 1)]


def _open_list(settings: WebSettings, classes: list[str], digest: str) -> ImageList:
    from raypipe.web.built_in import built_in_data

    data = settings.data or str(built_in_data(settings.built_in_images))
    images = read_list(data, "train", label_column=settings.label_column, mini=settings.mini, classes=classes)
    if WebInputs(settings, images, images.labels, None).digests()["data"] != digest:
        raise InputError(f"{data} has changed since the run was trained.")
    return images


def _add_sizes(page: Page, classes: list[str], given: np.ndarray, labels: np.ndarray, balance: float) -> None:
    before, after = (np.bincount(x[x >= 0], minlength=len(classes)) for x in (given, labels))
    weights = (after > 0) * after ** (1.0 - balance)
    drawn = np.rint(after.sum() * weights / max(weights.sum(), 1))
    rows = [(classes[c], int(before[c]), int(after[c]), int(drawn[c])) for c in np.argsort(-before, kind="stable")]
    text = "Images as given, after cleaning, and among as many balanced draws. Largest class first."
    page.add("sizes", "Class sizes", text, rows=rows, most=int(max(before.max(), after.max(), drawn.max())))


def noise_matrix(given: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes with most confusions, and for each the shares of its images that were given each one's label."""
    given, labels = given[labels >= 0], labels[labels >= 0]
    wrong = given != labels
    confused = np.bincount(given[wrong], minlength=count) + np.bincount(labels[wrong], minlength=count)
    shown = np.sort(np.argsort(-confused, kind="stable")[:MATRIX_CLASSES])
    places = np.full(count, len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1,) * 2)
    np.add.at(counts, (places[labels], places[given]), 1)
    return shown, (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[:-1, :-1]


def _add_noise(page: Page, classes: list[str], given: np.ndarray, labels: np.ndarray) -> None:
    shown, shares = noise_matrix(given, labels, len(classes))
    text = (
        "Estimated from the label table: of the images judged to show a row's class, the percentage given each label."
    )
    if len(shown) < len(classes):
        text += f" These are the {len(shown)} classes with most confusions."
    strongest = max(float((shares - np.diag(shares.diagonal())).max()), 0.01)
    page.add("noise", "Label noise", text, names=[classes[c] for c in shown], rows=shares.tolist(), most=strongest)
