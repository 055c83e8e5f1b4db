"""Everything that a pose run reads, opened and checked before any training starts."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raypipe.pose.generator import RealMix
from raypipe.pose.photos import Photos, contents_of, find_copies, names_and_sizes, read_photos, refuse_shared_images
from raypipe.pose.scene import Scene
from raypipe.pose.settings import PoseSettings
from raypipe.pose.symmetry import flipped, warn_of_false_symmetry
from renderers.errors import InputError
from renderers.images import read_rgb
from renderers.meshes.axes import Symmetry
from renderers.storage import digest

log = logging.getLogger(__name__)

UPRIGHT_WITHIN_DEG = 30
MOST_UNDRAWN = 0.1  # the share of labelled photos that may lie outside the drawn views without a warning


@dataclass(frozen=True)
class PoseInputs:
    settings: PoseSettings
    scene: Scene
    real: RealMix | None
    val: Photos | None
    test: Photos | None
    target: Photos | None
    symmetries: tuple[Symmetry, ...]  # by class
    memorised: frozenset[Path] = frozenset()  # target images that are trained on too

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
        val, test = usable(val, settings.val), usable(test, settings.test)
        target, symmetries = usable(target, settings.target), scene.meshes.symmetries()
        warn_of_false_symmetry(scene.meshes, symmetries)
        _shared_with(target, val, "--val", "validation scores will be too good")
        memorised = _shared_with(target, real, "--real", "these count towards the prior, but not the failures")
        inputs = cls(settings, scene, mix, val, test, target, symmetries, memorised)
        for option, photos in (("--target", target), ("--val", val), ("--test", test)):
            if photos:
                inputs._warn_of_undrawn_views(option, photos)
        return inputs

    def _warn_of_undrawn_views(self, option: str, photos: Photos) -> None:
        (low, high), any_tilt = self.settings.buckets.elevation_deg, self.settings.views.any_tilt

        def drawn(angles: np.ndarray) -> np.ndarray:
            upright = abs((angles[:, 2] + 180) % 360 - 180) <= UPRIGHT_WITHIN_DEG
            return (low <= angles[:, 1]) & (angles[:, 1] <= high) & (upright | any_tilt)

        labelled = photos.take(~np.isnan(photos.angles_deg[:, 0]))
        flips = np.array([symmetry.flips for symmetry in self.symmetries])[labelled.class_indices(self.classes)]
        outside = ~(drawn(labelled.angles_deg) | (flips & drawn(flipped(labelled.angles_deg))))
        if outside.sum() > MOST_UNDRAWN * len(outside):
            tilted = "" if any_tilt else f" or are tilted by more than {UPRIGHT_WITHIN_DEG} degrees"
            log.warning(
                f"{option}: {outside.mean():.0%} of the labelled objects lie outside the elevations {low:g} to "
                f"{high:g}{tilted}, where few views or none are drawn. --whole-sphere draws them all."
            )

    @property
    def classes(self) -> Sequence[str]:
        return self.scene.meshes.classes

    def digests(self) -> dict[str, str]:
        """What each input holds, by name; copying the files does not change it."""
        real = self.real.photos if self.real else None
        photos = {"real": real, "target": self.target, "val": self.val, "test": self.test}
        by_class = zip(self.classes, self.symmetries, strict=True)
        declared = [(name, *symmetry) for name, symmetry in by_class if symmetry != Symmetry.of(name, {})]
        digests = {
            "meshes": digest(self.scene.meshes.identity(), *declared),
            "the content of meshes": digest(self.scene.meshes.contents()),
            "backgrounds": digest(names_and_sizes(self.scene.backgrounds.photos)),
            "the content of backgrounds": digest(self.scene.backgrounds.content),
            "view_prior": digest(self.scene.prior.astype(np.float32).tobytes()),
        }
        for name, p in photos.items():
            if p:
                digests[name] = digest(names_and_sizes(p.images), p.classes, p.boxes.tolist(), p.angles_deg.tolist())
                digests[f"the content of {name}"] = digest(contents_of(p.images))
        return digests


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


def _shared_with(target: Photos | None, other: Photos | None, option: str, outcome: str) -> frozenset[Path]:
    shared = frozenset(find_copies(target.images, other.images) if target and other else ())
    if shared:
        log.warning(f"--target and {option} share {len(shared):,} image(s), such as {min(shared)}: {outcome}")
    return shared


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
