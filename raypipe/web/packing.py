"""Which pictures travel from a reader at their own size, in the room of a square of `side` pixels."""

MOST_STRETCH = 1.2  # so that 256 x 384, the usual 3:2 photo of a web set, passes for 328


def longest_side(side: int) -> int:
    return int(MOST_STRETCH * side)


def packed_size(width: int, height: int, side: int) -> tuple[int, int]:
    """A picture is never enlarged, and is shrunk only if it has to be."""
    if width * height <= side**2 and max(width, height) <= longest_side(side):
        return width, height
    return min(width, side), min(height, side)
