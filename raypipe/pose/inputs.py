"""Everything that a pose run reads, opened and checked before any training starts."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raypipe.pose.generator import RealMix
from raypipe.pose.photos import Photos, read_photos, refuse_shared_images
from raypipe.pose.scene import Scene
from raypipe.pose.settings import PoseSettings
from renderers.errors import InputError
from renderers.images import read_rgb
from renderers.meshes.axes import Symmetry
from renderers.storage import digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PoseInputs:
    settings: PoseSettings
    scene: Scene
    real: RealMix | None
    val: Photos | None
    test: Photos | None
    target: Photos | None
    symmetries: tuple[Symmetry, ...]  # by class

    @classmethod
    def open(cls, settings: PoseSettings) -> "PoseInputs":
        real = read_photos(settings.real, "real") if settings.real else None
        val = read_photos(settings.val, "val") if settings.val else None
        test = read_photos(settings.test, "test") if settings.test else None
        target = _read_target(settings)
        for option, other in (("--real", real), ("--target", target), ("--val", val)):
            if test and other:
                refuse_shared_images(test, other, option)
        scene = Scene.open(settings)

        def usable(photos: Photos | None, path: Path | None) -> Photos | None:
            return _decodable(with_known_classes(photos, scene.meshes.classes, path)) if photos and path else None

        real = usable(real, settings.real)
        mix = RealMix(real, settings.real_share) if real else None
        scored = usable(val, settings.val), usable(test, settings.test)
        return cls(settings, scene, mix, *scored, usable(target, settings.target), scene.meshes.symmetries())

    @property
    def classes(self) -> Sequence[str]:
        return self.scene.meshes.classes

    def digests(self) -> dict[str, str]:
        """What each input holds, by name; copying the files does not change it."""
        real = self.real.photos if self.real else None
        photos = {"real": real, "target": self.target, "val": self.val, "test": self.test}
        by_class = zip(self.classes, self.symmetries, strict=True)
        declared = [(name, *symmetry) for name, symmetry in by_class if symmetry != Symmetry.of(name, {})]
        return {
            "meshes": digest(self.scene.meshes.identity(), *declared),
            "backgrounds": digest(_files(self.scene.backgrounds.photos)),
            "view_prior": digest(self.scene.prior.astype(np.float32).tobytes()),
        } | {
            name: digest(_files(p.images), p.classes, p.boxes.tolist(), p.angles_deg.tolist())
            for name, p in photos.items()
            if p
        }


def _read_target(settings: PoseSettings) -> Photos | None:
    policy, at_prediction = settings.sampler.policy, settings.head.prior_at_prediction
    if settings.target is None:
        return None
    target = read_photos(settings.target, "target")
    if not settings.target_angles:
        target = replace(target, angles_deg=np.full_like(target.angles_deg, np.nan))
    if policy != "adaptive" and not at_prediction and (policy == "uniform" or np.isnan(target.angles_deg).any()):
        ignored = "--target" if policy == "uniform" else "--target photos without angles"
        log.warning(f"sampler.policy={policy} ignores {ignored}")
    return target


def _files(paths: Sequence[Path]) -> list[tuple[str, int]]:
    return [(path.name, path.stat().st_size) for path in paths if path.exists()]


def with_known_classes(photos: Photos, classes: Sequence[str], path: Path) -> Photos:
    """The objects of these classes, spelt as they are. A table may not name another class; a release may."""
    indices = photos.class_indices(classes)
    unknown = ", ".join(sorted({name for name, index in zip(photos.classes, indices, strict=True) if index < 0}))
    if unknown and (path.is_file() or (indices < 0).all()):
        raise InputError(
            f"{path}: there are no meshes for the class {unknown}. The classes with meshes are "
            f"{', '.join(classes)}. Train with meshes for it, or correct or remove its rows."
        )
    if unknown:
        log.warning(f"{path}: leaving out {np.sum(indices < 0):,} objects of classes without meshes: {unknown}")
    known = photos.take(indices >= 0)
    return Photos(known.images, tuple(classes[i] for i in indices[indices >= 0]), known.boxes, known.angles_deg)


def _decodable(photos: Photos) -> Photos:
    """A file that was cut short has a sound header; find it now, not hours into the run."""
    with ThreadPoolExecutor() as pool:
        for _ in pool.map(lambda path: read_rgb(path).size, dict.fromkeys(photos.images)):
            pass
    return photos
