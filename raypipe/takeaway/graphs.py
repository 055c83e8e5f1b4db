"""Each task's whole prediction as one module on the CPU, with the words that tell a caller how to feed it."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from raypipe.pose.angles import BINS, CORRECT_WITHIN_DEG
from raypipe.pose.model import ViewpointModel
from raypipe.pose.settings import PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import Overlay, build
from raypipe.training.checkpoints import read_tensors
from raypipe.web.crops import stored_side
from raypipe.web.settings import WebSettings
from raypipe.web.stages import load_ensemble

UPRIGHT = "Turn the picture by its EXIF orientation, and make it 8-bit RGB with any transparency over white."
RELATIVE, ABSOLUTE = 5e-3, 1e-6  # between two probabilities that agree
TIE_NOISE, TIE_DRAWS = 1e-3, 64

Arrays = list[np.ndarray]


class Graph(nn.Module):
    """`description` names the inputs and outputs in order. The first output is always probabilities."""

    size: int
    description: dict[str, Any]

    def examples(self, count: int, seed: int) -> tuple[torch.Tensor, ...]:
        """Blotches with grain: to a network, all pictures of pure noise look alike."""
        generator = torch.Generator().manual_seed(seed)
        blotches = functional.interpolate(torch.rand((count, 3, 3, 3), generator=generator), self.size, mode="bicubic")
        grainy = blotches + 0.05 * torch.randn(blotches.shape, generator=generator)
        return ((255 * grainy).clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous(),)

    def agrees(self, inputs: tuple[torch.Tensor, ...], expected: Arrays, found: Arrays) -> bool:
        return np.allclose(found[0], expected[0], RELATIVE, ABSOLUTE)

    def _images(self) -> dict[str, Any]:
        return _tensor("uint8", [self.size, self.size, 3], "RGB from 0 to 255, prepared as `preprocessing` says")


class WebGraph(Graph):
    def __init__(self, run: RunFolder, stored: Overlay) -> None:
        super().__init__()
        self.backbone = build(WebSettings, stored["settings"]).backbone
        self.ensemble = load_ensemble(read_tensors(run.model_file), self.backbone, torch.device("cpu"))
        self.size = size = self.backbone.size
        side, classes = stored_side(size), list(stored["classes"])
        start = (side - size) // 2
        self.description = {
            "task": "web",
            "classes": classes,
            "inputs": {"images": self._images()},
            "outputs": {
                "probabilities": _tensor("float32", [len(classes)], "In the order of `classes`; they sum to 1")
            },
            "preprocessing": {
                "steps": [
                    UPRIGHT,
                    "Cut out the central square: its side is min(width, height), its left (width - side) // 2, "
                    "and its top (height - side) // 2.",
                    f"Resize it to {side} x {side} with Pillow's BICUBIC filter, which anti-aliases.",
                    f"Keep the {size} x {size} pixels from column {start} and row {start} on, counted from 0.",
                ],
                "region": "central square",
                "resize": [side, side],
                "filter": "bicubic",
                "crop": [start, start, start + size, start + size],
            },
        }

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.ensemble.probabilities(images[:, None].float()),)


class PoseGraph(Graph):
    def __init__(self, run: RunFolder, stored: Overlay) -> None:
        super().__init__()
        settings, classes = build(PoseSettings, stored["settings"]), list(stored["classes"])
        self.model = ViewpointModel(settings.backbone, settings.head, len(classes), initialise=False)
        self.model.load_state_dict(read_tensors(run.model_file))
        self.size = size = settings.backbone.size
        heads = ["azimuth", "elevation", "tilt", "azimuth - tilt", "azimuth + tilt"][
            : len(self.model.known.log_prior[0])
        ]
        self.description = {
            "task": "pose",
            "classes": classes,
            "inputs": {"images": self._images(), "classes": _tensor("int64", [], "Places in `classes`, from 0")},
            "outputs": {
                "probabilities": _tensor(
                    "float32", [len(heads), BINS], f"Of {', '.join(heads)}; bin b is b degrees, modulo {BINS}"
                ),
                "angles": _tensor(
                    "float32",
                    [3],
                    "Degrees. Azimuth: 0 is from the front, and at 90 the front points left. Elevation: positive "
                    "is from above. Tilt: positive turns the picture anticlockwise",
                ),
                "confidence": _tensor(
                    "float32", [], f"The probability that each angle is within {CORRECT_WITHIN_DEG} degrees"
                ),
            },
            "preprocessing": {
                "steps": [
                    UPRIGHT,
                    "Cut out the object's tight box, with no margin.",
                    f"Stretch it to {size} x {size} with Pillow's BILINEAR filter, which anti-aliases.",
                ],
                "region": "box",
                "resize": [size, size],
                "filter": "bilinear",
                "crop": [0, 0, size, size],
            },
        }

    def forward(self, images: torch.Tensor, classes: torch.Tensor) -> tuple[torch.Tensor, ...]:
        evidence = self.model.evidence(images.float(), classes)
        answer = self.model.answer(evidence, classes)
        return (evidence + self.model.known.log_prior[classes]).softmax(dim=2), answer[:, :3], answer[:, 3]

    def examples(self, count: int, seed: int) -> tuple[torch.Tensor, ...]:
        classes = torch.arange(seed, seed + count) % len(self.description["classes"])
        return *super().examples(count, seed), classes

    def agrees(self, inputs: tuple[torch.Tensor, ...], expected: Arrays, found: Arrays) -> bool:
        """Rounding may tip a tie between two angles, so an answer also stands if a nudge makes torch give it."""
        if not super().agrees(inputs, expected, found):
            return False
        evidence, generator = self.model.evidence(*inputs), torch.Generator().manual_seed(0)
        answers, matched = np.column_stack(found[1:]), np.zeros(len(evidence), bool)
        for noise in (0, *[TIE_NOISE] * TIE_DRAWS):
            nudged = self.model.answer(evidence + noise * torch.randn(evidence.shape, generator=generator), inputs[1])
            matched |= np.isclose(answers, nudged.numpy(), 0, 1e-3).all(axis=1)
            if matched.all():
                return True
        return False


def _tensor(kind: str, shape: list[int], meaning: str) -> dict[str, Any]:
    return {"type": kind, "shape": ["batch", *shape], "meaning": f"{meaning}."}
