"""Where a web run keeps its rounds, their models, and each model's best checkpoints."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.supply import Batch
from raypipe.training.checkpoints import read_tensors, write_tensors
from raypipe.training.precision import DEFAULT, place
from raypipe.training.settings import BackboneSettings, Placement
from raypipe.training.step import Tensors
from raypipe.web.model import Classifier, Ensemble
from raypipe.web.settings import Kept, WebSettings
from renderers.errors import InputError
from renderers.storage import atomic_write, discard

KINDS: tuple[Kept, ...] = get_args(Kept)


@dataclass(frozen=True)
class Member(RunFolder):
    """One model's training in one round. It keeps its best and second-best epochs by top-1 and by top-5."""

    def keep(self, epoch: int, scores: dict[str, float], weights: Tensors, probabilities: Batch) -> None:
        """Offer an epoch, with its predictions for the held-out images. Offering one again replaces it."""
        epochs = [entry for entry in self._epochs() if entry["epoch"] != epoch] + [{"epoch": epoch, **scores}]
        best = {_best(epochs, kind)["epoch"] for kind in KINDS}
        if epoch in best:
            write_tensors(self.path / f"epoch-{epoch}.safetensors", weights)
            # As square roots, so that half precision does not round small probabilities to zero.
            roots = {name: torch.from_numpy(array).sqrt().half() for name, array in probabilities.items()}
            write_tensors(self.path / f"epoch-{epoch}.held-out.safetensors", roots)
        with atomic_write(self.path / "kept.json", durable=True) as file:
            file.write_text(json.dumps([entry for entry in epochs if entry["epoch"] in best]))
        for file in self.path.glob("epoch-*"):
            if int(file.name.partition(".")[0].removeprefix("epoch-")) not in best:
                discard(file)

    def scores(self, kind: Kept) -> dict[str, Any]:
        if not self._epochs():
            raise InputError(f"{self.path} has no kept checkpoints. Restore the folder from a copy.")
        return _best(self._epochs(), kind)

    def weights(self, kind: Kept) -> Tensors:
        return read_tensors(self.weights_file(kind))

    def weights_file(self, kind: Kept) -> Path:
        return self.path / f"epoch-{self.scores(kind)['epoch']}.safetensors"

    def held_out(self, kind: Kept, part: str) -> np.ndarray:
        roots = read_tensors(self.path / f"epoch-{self.scores(kind)['epoch']}.held-out.safetensors")
        return roots[part].float().square().numpy()

    def _epochs(self) -> list[dict[str, Any]]:
        file = self.path / "kept.json"
        return json.loads(file.read_text()) if file.exists() else []


def _best(epochs: list[dict[str, Any]], kind: Kept) -> dict[str, Any]:
    """Ties go to the other score, then the later epoch. A lone epoch is also the second best."""
    score, _, second = kind.partition("-")
    ranked = sorted(epochs, key=lambda entry: (entry[score], entry["top1"], entry["top5"], entry["epoch"]))
    return ranked[-2:][0] if second else ranked[-1]


@dataclass(frozen=True)
class Round(RunFolder):
    """Round 0 trains on the given labels; each later one cleans, then fine-tunes. It has results once done."""

    @classmethod
    def of(cls, run: RunFolder, number: int) -> "Round":
        return cls(run.path / f"round-{number}")

    @property
    def table_file(self) -> Path:
        return self.path / "labels.csv"

    @property
    def labels_file(self) -> Path:
        """What training reads, so that editing the table does not change a run under way."""
        return self.path / "labels.safetensors"

    @property
    def ensemble_file(self) -> Path:
        """The layer's weights for each kind of checkpoint."""
        return self.path / "ensemble.safetensors"

    def member(self, index: int) -> Member:
        return Member(self.path / f"model-{index}")

    def check_whole(self, kind: Kept) -> None:
        for index in range(len(read_tensors(self.ensemble_file)[kind])):
            if not (file := self.member(index).weights_file(kind)).is_file():
                raise InputError(f"{file}: missing. Restore it from a copy.")

    def ensemble_state(self, kind: Kept) -> Tensors:
        weights = read_tensors(self.ensemble_file)[kind]
        members = (self.member(index).weights(kind) for index in range(len(weights)))
        return {"weights": weights} | {
            f"members.{index}.{name}": tensor for index, state in enumerate(members) for name, tensor in state.items()
        }


def last_round(run: RunFolder, settings: WebSettings) -> int:
    """The latest round that is done."""
    done = [number for number in range(settings.rounds + 1) if Round.of(run, number).results()]
    if not done:
        raise InputError(f"{run.path} has no finished round. Let it train, or restore its round-* folders.")
    return done[-1]


def load_ensemble(
    state: Tensors, backbone: BackboneSettings, device: torch.device, placement: Placement = DEFAULT
) -> Ensemble:
    models, classes = state["weights"].shape
    first = Classifier(backbone, classes, initialise=False)
    members = [first, *(copy.deepcopy(first) for _ in range(models - 1))]  # quicker than drawing random weights
    ensemble = Ensemble(members, np.zeros((models, classes)))
    ensemble.load_state_dict(state)
    place(ensemble, device, placement)
    return ensemble.eval()
