"""How each convolution is cut into tiles. Every distinct tile of a kind is one more kernel to compile."""

from functools import cache
from typing import Literal, NamedTuple

# A convolution's kind is what it does besides the product; `weights` is the weight's gradient.
Kind = Literal["plain", "sums", "folded", "residual", "signs", "skip", "gate", "weights"]
NONE, OPERANDS, ALL = range(3)  # which tiles move by Hopper's tensor memory accelerator


class Tile(NamedTuple):
    rows: int  # pixels
    columns: int  # output channels
    extra: int  # more of them: sides are powers of two, and this network's widths seldom are
    depth: int  # taps times input channels
    warps: int
    stages: int
    tma: int
    programs: int = 0  # among which a weight's gradient is shared out

    @property
    def registers(self) -> int | None:
        """A product's limit per thread, where that is all that lets two of its programs share a multiprocessor."""
        shared = 2 * self.stages * self.depth * (self.rows + self.columns + self.extra)
        return 128 if (self.warps, self.rows, self.columns) == (8, 128, 128) and shared < 113 * 1024 else None


# By kind, whether the window is larger than a pixel, outputs and depth. None leaves a weight's gradient to torch.
MEASURED: dict[tuple[Kind, bool, int, int], Tile | None] = {
    ("folded", False, 32, 32): Tile(128, 32, 0, 32, 4, 3, 0, 0),
    ("folded", False, 64, 192): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("folded", False, 80, 64): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", False, 96, 320): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", False, 208, 192): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", False, 256, 320): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", False, 320, 1088): Tile(128, 128, 32, 64, 4, 3, 2, 0),
    ("folded", False, 384, 2080): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", False, 768, 1088): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", False, 1536, 2080): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", True, 32, 288): Tile(256, 32, 0, 32, 4, 3, 0, 0),
    ("folded", True, 48, 288): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("folded", True, 64, 288): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("folded", True, 64, 432): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("folded", True, 64, 1200): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("folded", True, 96, 576): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", True, 96, 864): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", True, 160, 896): Tile(128, 128, 32, 64, 8, 3, 0, 0),
    ("folded", True, 192, 720): Tile(128, 128, 64, 64, 4, 2, 2, 0),
    ("folded", True, 192, 1120): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("folded", True, 224, 576): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", True, 256, 672): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", True, 256, 2304): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", True, 288, 2304): Tile(128, 128, 32, 64, 8, 3, 0, 0),
    ("folded", True, 320, 2592): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("folded", True, 384, 2304): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("folded", True, 384, 2880): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("gate", False, 320, 96): Tile(128, 64, 0, 64, 8, 2, 2, 0),
    ("gate", False, 320, 256): Tile(128, 64, 0, 64, 8, 2, 2, 0),
    ("gate", False, 1088, 320): Tile(128, 64, 0, 64, 8, 2, 2, 0),
    ("gate", False, 1088, 768): Tile(128, 64, 0, 64, 8, 2, 2, 0),
    ("gate", False, 2080, 384): Tile(128, 64, 0, 64, 8, 2, 2, 0),
    ("plain", False, 64, 80): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("plain", False, 128, 320): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("plain", False, 192, 64): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("plain", False, 384, 1088): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("plain", False, 448, 2080): Tile(128, 128, 32, 64, 4, 3, 2, 0),
    ("plain", True, 32, 288): Tile(256, 32, 0, 32, 4, 3, 2, 0),
    ("plain", True, 32, 432): Tile(256, 32, 0, 64, 8, 2, 2, 0),
    ("plain", True, 32, 576): Tile(256, 32, 0, 64, 8, 2, 2, 0),
    ("plain", True, 48, 576): Tile(128, 64, 0, 64, 4, 3, 0, 0),
    ("plain", True, 48, 1600): Tile(128, 64, 0, 64, 4, 3, 0, 0),
    ("plain", True, 64, 864): Tile(128, 64, 0, 64, 4, 3, 0, 0),
    ("plain", True, 80, 1728): Tile(256, 64, 16, 32, 4, 3, 2, 0),
    ("plain", True, 96, 864): Tile(256, 64, 32, 32, 4, 3, 2, 0),
    ("plain", True, 128, 1120): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("plain", True, 160, 1344): Tile(128, 128, 32, 64, 4, 3, 2, 0),
    ("plain", True, 192, 672): Tile(128, 64, 0, 64, 4, 3, 0, 0),
    ("plain", True, 224, 768): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("plain", True, 256, 2304): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("plain", True, 256, 2592): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("residual", False, 320, 128): Tile(128, 64, 0, 64, 8, 2, 2, 0),
    ("residual", False, 1088, 384): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("residual", False, 2080, 448): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("signs", False, 320, 128): Tile(128, 64, 0, 64, 8, 2, 2, 0),
    ("signs", False, 1088, 384): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("signs", False, 2080, 448): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("sums", False, 32, 32): Tile(256, 32, 0, 32, 4, 3, 2, 0),
    ("sums", False, 64, 192): Tile(256, 64, 0, 32, 4, 3, 2, 0),
    ("sums", False, 80, 64): Tile(128, 128, 0, 32, 4, 4, 2, 0),
    ("sums", False, 96, 320): Tile(128, 128, 0, 32, 4, 4, 2, 0),
    ("sums", False, 208, 192): Tile(128, 128, 0, 32, 4, 4, 2, 0),
    ("sums", False, 256, 320): Tile(128, 128, 0, 32, 4, 4, 2, 0),
    ("sums", False, 320, 1088): Tile(128, 128, 32, 64, 4, 3, 2, 0),
    ("sums", False, 384, 2080): Tile(256, 128, 0, 64, 8, 4, 1, 0),
    ("sums", False, 768, 1088): Tile(128, 128, 0, 32, 4, 4, 2, 0),
    ("sums", False, 1536, 2080): Tile(256, 128, 0, 64, 8, 4, 1, 0),
    ("sums", False, 2080, 1536): Tile(128, 128, 32, 64, 4, 3, 2, 0),
    ("sums", True, 32, 288): Tile(256, 32, 0, 32, 4, 3, 2, 0),
    ("sums", True, 48, 288): Tile(256, 32, 16, 32, 4, 3, 2, 0),
    ("sums", True, 64, 288): Tile(128, 64, 0, 32, 4, 3, 2, 0),
    ("sums", True, 64, 432): Tile(128, 64, 0, 64, 4, 3, 2, 0),
    ("sums", True, 64, 1200): Tile(128, 64, 0, 64, 4, 3, 2, 0),
    ("sums", True, 96, 576): Tile(256, 64, 32, 32, 4, 3, 2, 0),
    ("sums", True, 96, 864): Tile(256, 64, 32, 32, 4, 3, 2, 0),
    ("sums", True, 160, 896): Tile(128, 128, 32, 64, 4, 3, 2, 0),
    ("sums", True, 192, 720): Tile(128, 128, 64, 32, 4, 4, 2, 0),
    ("sums", True, 192, 1120): Tile(128, 128, 64, 32, 4, 4, 2, 0),
    ("sums", True, 224, 576): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("sums", True, 256, 672): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("sums", True, 256, 2304): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("sums", True, 288, 2304): Tile(256, 64, 32, 32, 4, 3, 2, 0),
    ("sums", True, 320, 2592): Tile(128, 128, 32, 64, 4, 3, 2, 0),
    ("sums", True, 384, 2304): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("sums", True, 384, 2880): Tile(128, 128, 0, 64, 4, 3, 2, 0),
    ("weights", False, 32, 32): None,
    ("weights", False, 64, 192): None,
    ("weights", False, 80, 64): Tile(128, 64, 16, 64, 4, 3, 1, 132),
    ("weights", False, 96, 320): Tile(64, 64, 32, 128, 4, 3, 0, 264),
    ("weights", False, 208, 192): Tile(64, 128, 0, 128, 8, 3, 1, 132),
    ("weights", False, 320, 128): Tile(64, 128, 32, 128, 8, 5, 1, 132),
    ("weights", False, 320, 1088): None,
    ("weights", False, 384, 2080): Tile(64, 128, 0, 128, 8, 3, 1, 264),
    ("weights", False, 768, 1088): None,
    ("weights", False, 1088, 384): None,
    ("weights", False, 1536, 2080): None,
    ("weights", False, 2080, 448): None,
    ("weights", True, 32, 288): Tile(64, 32, 0, 64, 4, 4, 1, 528),
    ("weights", True, 96, 864): Tile(64, 64, 32, 128, 4, 3, 1, 528),
    ("weights", True, 160, 896): Tile(64, 128, 32, 128, 4, 3, 1, 264),
    ("weights", True, 192, 720): Tile(64, 128, 64, 128, 8, 3, 1, 132),
    ("weights", True, 192, 1120): Tile(64, 128, 64, 128, 8, 3, 1, 132),
    ("weights", True, 224, 576): Tile(64, 256, 0, 128, 8, 4, 1, 132),
    ("weights", True, 256, 672): Tile(64, 256, 0, 128, 8, 4, 1, 132),
    ("weights", True, 256, 2304): None,
    ("weights", True, 288, 2304): Tile(64, 128, 32, 128, 4, 3, 1, 264),
    ("weights", True, 320, 2592): Tile(64, 128, 32, 128, 4, 3, 1, 264),
    ("weights", True, 384, 2304): None,
    ("weights", True, 384, 2880): None,
}


@cache
def choose(kind: Kind, spatial: bool, outputs: int, depth: int) -> Tile | None:
    if (kind, spatial, outputs, depth) in MEASURED:
        return MEASURED[kind, spatial, outputs, depth]
    if kind in ("residual", "signs", "skip", "gate"):
        return Tile(128, 128, 0, 64, 8, 3, ALL)
    splits = [(32, 0), (64, 0), (64, 32)] * (outputs <= 96) + [(128, 0), (128, 32), (128, 64)]
    columns, extra = min(splits, key=lambda split: -(-outputs // sum(split)) * (sum(split) + 64))
    warps = 8 if columns == 128 else 4
    if kind == "weights":
        return Tile(64, columns, extra, 128, warps, 3, OPERANDS, 264)
    return Tile(128, columns, extra, 64, warps, 3, OPERANDS if kind == "sums" else ALL)
