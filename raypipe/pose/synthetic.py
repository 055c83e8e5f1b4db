"""Labelled renders on demand, in this process."""

import re
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

import torch
from torch.utils.data import IterableDataset, get_worker_info

from raypipe.pose.dataset import RenderSettings, plan_views
from raypipe.pose.scene import Scene
from raypipe.runs.copies import fetch_inputs
from raypipe.settings import build
from renderers.errors import InputError
from renderers.views import Renderer

CHUNK = 32
MAX_VIEWS, MAX_PIXELS = 1_000_000, 4_000_000_000  # in one batch


class Views(NamedTuple):
    """A batch of views, or one view without the first axis."""

    images: torch.Tensor  # (N, size, size, 3) uint8
    masks: torch.Tensor  # (N, size, size) bool
    classes: torch.Tensor  # (N,) int64, places in `SyntheticViews.classes`
    angles: torch.Tensor  # (N, 3) float32 degrees: azimuth, elevation, tilt


class SyntheticViews(IterableDataset):
    """An endless seeded stream of views; the same ones that `raypipe render` writes.

    Without meshes it draws the built-in shapes. Further keywords are the settings of `raypipe render`, such
    as `up`, `front`, `renderer`, `view_prior`, `azimuth` or `views={"crop": "square"}`.
    """

    def __init__(
        self,
        meshes: Sequence[str | PathLike] | str | PathLike | None = None,
        *,
        backgrounds: str | PathLike | None = None,
        size: int = 299,
        seed: int = 0,
        device: str | torch.device = "cpu",
        **settings: Any,
    ) -> None:
        paths = [meshes] if isinstance(meshes, str | PathLike) else list(meshes or ())
        named = {"meshes": paths, "backgrounds": backgrounds, "size": size, "seed": seed}
        self._settings = build(RenderSettings, settings, named)
        if not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
            raise InputError(f"device={str(device)!r}: use 'cpu', 'cuda' or 'cuda:N'.")
        self._device = torch.device(device)
        if self._device.type == "cuda" and not torch.cuda.is_available():
            raise InputError(f"device={str(device)!r}, but torch finds no GPU. Use device='cpu'.")
        fetch_inputs(self._settings)
        self._scene = Scene.open(self._settings)
        self._planner = self._scene.planner()
        self._renderer: Renderer | None = None
        self._next = 0
        self.classes = self._scene.meshes.classes

    def sample(self, count: int) -> Views:
        """The next `count` views."""
        views = self.at(self._next, count)
        self._next += count
        return views

    def at(self, start: int, count: int) -> Views:
        """Views `start` to `start + count` of the stream."""
        if start < 0 or count < 0:
            raise InputError(f"start ({start}) and count ({count}) cannot be negative.")
        if count > (most := min(MAX_VIEWS, MAX_PIXELS // self._settings.size**2)):
            raise InputError(f"count is {count:,}, and the limit for a batch at this size is {most:,}. Ask in parts.")
        if self._renderer is None:
            gpu = torch.empty(0, device=self._device).device.index if self._device.type == "cuda" else None
            self._renderer = self._scene.renderer(self._settings.size, gpu)
        rows = plan_views(self._scene, self._planner, self._settings, start, count)
        frames = self._renderer.render(rows)
        return Views(
            torch.as_tensor(frames.images, device=self._device),
            torch.as_tensor(frames.coverage, device=self._device) > 127,
            torch.tensor(self._scene.meshes.class_of[rows["mesh"]], dtype=torch.int64, device=self._device),
            torch.tensor(rows["angles_deg"].copy(), dtype=torch.float32, device=self._device),
        )

    def __iter__(self) -> Iterator[Views]:
        """Single views from the start of the stream. Ranks and DataLoader workers take turns at it."""
        worker = get_worker_info()
        turn, takers = (worker.id, worker.num_workers) if worker else (0, 1)
        if torch.distributed.is_initialized():
            turn, takers = (
                turn + takers * torch.distributed.get_rank(),
                takers * torch.distributed.get_world_size(),
            )
        while True:
            yield from map(Views._make, zip(*self.at(turn * CHUNK, CHUNK), strict=True))
            turn += takers

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_renderer": None}
