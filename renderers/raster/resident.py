"""The meshes that a GPU holds."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from renderers.meshes.packed import FACES
from renderers.views import Meshes

RESIDENT_SHARE = 0.2  # of the card; beyond it meshes are dropped and loaded again as needed


class Resident(NamedTuple):
    """All that the host needs of a mesh, so that drawing it again opens no file."""

    base: int  # where it starts in `words`
    faces: int
    hull: np.ndarray


class ResidentMeshes:
    """One array on the GPU, to which meshes are appended as views ask for them."""

    words: Any
    floats: Any

    def __init__(self, meshes: Meshes) -> None:
        self._meshes, self._used = meshes, 0
        self._held: dict[int, Resident] = {}
        self._most_words = RESIDENT_SHARE * min(cuda.current_context().get_memory_info().total, 2**40) / 4
        self._allocate(1)

    def _allocate(self, capacity: int) -> None:
        self.words = self.floats = None  # let go of the old array first
        self.words = cuda.device_array(capacity, np.int32)
        self.floats = self.words.view(np.float32)

    def hold(self, indices: list[int]) -> list[Resident]:
        """These meshes, after uploading those that are not there."""
        new = {index: self._meshes[index] for index in set(indices).difference(self._held)}
        needed = self._used + sum(len(mesh.words) for mesh in new.values())
        if needed > len(self.words):
            new |= {index: self._meshes[index] for index in set(indices).difference(new)}
            self._held, self._used = {}, 0
            capacity = max(sum(len(mesh.words) for mesh in new.values()), int(min(2 * needed, self._most_words)))
            if capacity > len(self.words):
                self._allocate(capacity)
        for index, mesh in new.items():
            self.words[self._used : self._used + len(mesh.words)].copy_to_device(mesh.words)
            hull = mesh.hull.copy()
            hull.flags.writeable = False  # like a mapped one, so that framing compiles once
            self._held[index] = Resident(self._used, int(mesh.words[FACES + 1]), hull)
            self._used += len(mesh.words)
        return [self._held[index] for index in indices]
