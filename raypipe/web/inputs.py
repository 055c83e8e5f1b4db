"""The lists that a web run reads, opened and checked before any training starts."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raypipe.web.label_table import read_label_table
from raypipe.web.lists import ImageList, read_list
from raypipe.web.settings import WebSettings
from renderers.storage import digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WebInputs:
    settings: WebSettings
    images: ImageList
    labels: np.ndarray  # what the run starts from: the given labels, or a label table's, with -1 for a drop
    val: ImageList | None

    @classmethod
    def open(cls, settings: WebSettings) -> "WebInputs":
        data, val = settings.data, settings.val
        if data is None:
            from raypipe.web.built_in import BuiltInImages, built_in_data

            log.info("No data was named: using built-in renders with planted noise and imbalance")
            data = str(built_in_data(settings.built_in_images))
            val = val or data
        column, mini = settings.label_column, settings.mini
        images = read_list(data, "train", label_column=column, mini=mini)
        held = read_list(val, "val", label_column=column, mini=mini, classes=images.classes) if val else None
        if settings.data is None:
            images = replace(images, source=BuiltInImages(settings.built_in_images, "train"))
            if held and not settings.val:
                held = replace(held, source=BuiltInImages(settings.built_in_images, "val"))
        labels = read_label_table(settings.labels, images) if settings.labels else images.labels
        return cls(settings, images, labels, held)

    @property
    def classes(self) -> Sequence[str]:
        return self.images.classes

    def digests(self) -> dict[str, str]:
        lists = {"data": self.images, "val": self.val}
        found = {name: _digest(images) for name, images in lists.items() if images}
        return found | {"labels": hashlib.sha256(self.labels.astype(np.int32).data).hexdigest()[:24]}


def _digest(images: ImageList) -> str:
    content = hashlib.sha256(images.labels.astype(np.int32).data)
    for start in range(0, len(images), 1 << 18):
        content.update("\n".join(images.ids[start : start + (1 << 18)].to_pylist()).encode())
    return digest(images.classes, content.hexdigest())
