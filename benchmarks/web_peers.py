"""torchvision's DataLoader and a plain timm loop, on the web benchmarks' files."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from benchmarks.web_workload import CLASSES, CORES
from raypipe.web.augment import EIGENVALUES, EIGENVECTORS
from raypipe.web.settings import WebSettings


def loader_workers(settings: WebSettings) -> int:
    """A GPU's feeder keeps a core to itself."""
    return max(1, CORES - (settings.placement.device == "cuda"))


def _batches(data: Path, settings: WebSettings, transform: Callable, batch: int) -> Iterator[torch.Tensor]:
    """Endless uint8 batches on the device. On bytes, channels-last, torchvision resizes with AVX2."""
    device, files = settings.placement.device, ImageFolder(data, transform, loader=_decode)
    sampler = RandomSampler(files, num_samples=1 << 40)
    loader = DataLoader(
        files, batch, sampler=sampler, num_workers=loader_workers(settings), pin_memory=device == "cuda"
    )
    for images, _ in loader:
        yield images.to(device, non_blocking=True)


def _decode(path: str) -> torch.Tensor:
    with Image.open(path) as picture:
        return v2.functional.pil_to_tensor(picture if picture.mode == "RGB" else picture.convert("RGB"))


def augmented(data: Path, settings: WebSettings, batch: int) -> Iterator[int]:
    """One resampling and colour jitter on bytes in the workers; floats and lighting by the batch on the device."""
    own, device = settings.augment, settings.placement.device
    steps = [
        v2.RandomResizedCrop(settings.backbone.size, (own.min_area, 1), interpolation=v2.InterpolationMode.BICUBIC),
        torch.Tensor.contiguous,  # flips and colours are faster on planes
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(own.colour, own.colour, own.colour),
    ]
    components = (255 * own.lighting * torch.tensor(EIGENVECTORS) * torch.tensor(EIGENVALUES)).T.to(device)
    for images in _batches(data, settings, v2.Compose(steps), batch):
        shift = torch.randn(batch, 3, device=device) @ components
        yield len(images.float().add_(shift[..., None, None]))


def predicted(data: Path, settings: WebSettings, crops: Callable, batch: int) -> Iterator[int]:
    """bf16 weights, channels-last, cuDNN's autotuner, and no wait for results. `crops` gives (n, 3, size, size)."""
    device = settings.placement.device
    model: Any = timm.create_model(settings.backbone.name, num_classes=len(CLASSES)).eval().requires_grad_(False)
    model.to(device, torch.bfloat16, memory_format=torch.channels_last)
    found = []
    for images in _batches(data, settings, crops, batch):
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            inputs = images.flatten(0, 1).to(torch.bfloat16, memory_format=torch.channels_last).div_(127.5).sub_(1)
            for _ in range(settings.models):
                probabilities = model(inputs).float().softmax(dim=1).unflatten(0, images.shape[:2]).mean(dim=1)
            found.append(probabilities.topk(5))
        yield len(images)
