"""A backbone's starting weights reach the workers through the run's folder, so only the driver has to get them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from raypipe.training.settings import BackboneSettings
from renderers.storage import digest


@contextmanager
def leaving_weights(folder: Path, backbones: Iterable[BackboneSettings]) -> Iterator[None]:
    from raypipe.training.backbones import build_backbone
    from raypipe.training.checkpoints import write_tensors

    files = {_file(folder, backbone): backbone for backbone in backbones if backbone.pretrained or backbone.weights}
    try:
        for file, backbone in files.items():
            write_tensors(file, build_backbone(backbone, initialise=True).state_dict())
        yield
    finally:
        for file in folder.glob(".start-*.safetensors"):
            file.unlink()


def with_left_weights(inputs: Any, folder: Path) -> Any:
    """The inputs, starting from the weights that were left for them, if any were."""
    backbone = getattr(inputs.settings, "backbone", None)
    if backbone is None or not _file(folder, backbone).exists():
        return inputs
    left = backbone.model_copy(update={"weights": _file(folder, backbone)})
    return replace(inputs, settings=inputs.settings.model_copy(update={"backbone": left}))


def _file(folder: Path, backbone: BackboneSettings) -> Path:
    return folder / f".start-{digest(backbone.model_dump(mode='json'))}.safetensors"
