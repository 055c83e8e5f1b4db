"""Procedural models of the twelve PASCAL3D+ classes, so that everything runs with no download."""

import zlib
from collections.abc import Callable

import numpy as np

from renderers.errors import InputError
from renderers.meshes.surface import Surface
from renderers.shapes import aeroplanes, boats, bottles, cars, cycles, furniture, screens, transit
from renderers.shapes.model import Model

# A builder takes its sub-type from the variant, in turn, so that even a few variants differ in kind.
BUILDERS: dict[str, Callable[[np.random.Generator, int], Model]] = {
    "aeroplane": aeroplanes.aeroplane,
    "bicycle": cycles.bicycle,
    "boat": boats.boat,
    "bottle": bottles.bottle,
    "bus": transit.bus,
    "car": cars.car,
    "chair": furniture.chair,
    "diningtable": furniture.dining_table,
    "motorbike": cycles.motorbike,
    "sofa": furniture.sofa,
    "train": transit.train,
    "tvmonitor": screens.tv_monitor,
}


def build_shape(class_name: str, variant: int) -> list[Surface]:
    """One surface per colour, in the object frame. The same arguments always give the same shape."""
    if class_name not in BUILDERS:
        raise InputError(f"there is no built-in shape for {class_name!r}; use one of {', '.join(BUILDERS)}.")
    if variant < 0:
        raise InputError(f"there is no variant {variant} of {class_name}; variants count from 0.")
    rng = np.random.default_rng([zlib.crc32(class_name.encode()), variant])
    return BUILDERS[class_name](rng, variant).surfaces(scale=(1, 1, rng.uniform(0.96, 1.04)))
