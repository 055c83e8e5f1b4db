"""A mesh as one flat array of 32-bit words: the form that is cached, memory-mapped and sent to a GPU.

The header holds the positions named below. Offsets count words from the start of the mesh.
"""

from dataclasses import dataclass

import numpy as np

# Header words. Each section has its offset here and its row count in the next word.
VERTICES = 0  # rows of x, y, z (float); the bounding box is centred and its diagonal is 1
FACES = 2  # rows of three vertex numbers
LOOKS = 4  # a row per face, see below
DETAILS = 6  # rows of three (u, v) pairs (float) and three corner colours
MATERIALS = 8  # a row per material, largest area first, see below
HULL = 10  # the vertices of the convex hull, for framing
TEXELS = 12  # mip chains
PLAIN = 14  # 1 if the mesh brought no colours
PLACEMENT = 16  # four float64: the bounding box's centre and diagonal before they were normalised
HEADER_WORDS = 24

# A row of LOOKS: three corner normals (10 bits an axis), then these for the front and for the back.
LOOK_MATERIAL = 3
LOOK_DETAIL = 5  # a row of DETAILS, or -1
LOOK_WORDS = 7

DETAIL_COLOURS = 6
DETAIL_WORDS = 9

# A row of MATERIALS. Colours have red in the low byte.
MATERIAL_COLOUR = 0
MATERIAL_TEXTURE = 1  # the offset of a mip chain within TEXELS, or -1
MATERIAL_LOG_WIDTH = 2
MATERIAL_LOG_HEIGHT = 3
MATERIAL_WORDS = 4

ROW_WORDS = {
    VERTICES: 3,
    FACES: 3,
    LOOKS: LOOK_WORDS,
    DETAILS: DETAIL_WORDS,
    MATERIALS: MATERIAL_WORDS,
    HULL: 3,
    TEXELS: 1,
}


@dataclass(frozen=True)
class PackedMesh:
    """Named views of a packed mesh."""

    words: np.ndarray  # (N,) int32

    @classmethod
    def join(cls, sections: dict[int, np.ndarray], *, plain: bool, placement: np.ndarray) -> "PackedMesh":
        """Lay int32 or float32 sections out behind a header."""
        header = np.zeros(HEADER_WORDS, np.int32)
        offset = HEADER_WORDS
        for section, rows in sections.items():
            header[section : section + 2] = offset, len(rows)
            offset += rows.size
        header[PLAIN] = plain
        header[PLACEMENT:].view(np.float64)[:] = placement
        words = np.concatenate([header, *(rows.ravel().view(np.int32) for rows in sections.values())])
        words.flags.writeable = False  # like a memory-mapped one, so that kernels compile once
        return cls(words)

    def section(self, section: int) -> np.ndarray:
        """The rows of a section, as int32."""
        offset, rows = self.words[section : section + 2].tolist()
        return self.words[offset : offset + rows * ROW_WORDS[section]].reshape(rows, ROW_WORDS[section])

    @property
    def vertices(self) -> np.ndarray:
        return self.section(VERTICES).view(np.float32)

    @property
    def faces(self) -> np.ndarray:
        return self.section(FACES)

    @property
    def hull(self) -> np.ndarray:
        return self.section(HULL).view(np.float32)

    @property
    def plain(self) -> bool:
        return bool(self.words[PLAIN])

    @property
    def placement(self) -> np.ndarray:
        """Centre x, y, z and diagonal of the bounding box, in the source's own units."""
        return self.words[PLACEMENT:HEADER_WORDS].view(np.float64)
