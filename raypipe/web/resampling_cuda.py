"""`resampling.resample` on a GPU: each thread sums a pixel's sixteen sources, so nothing passes through memory."""

import torch
import triton
import triton.language as tl

BLOCK = 128


def resample_on_gpu(*arrays: torch.Tensor) -> None:
    pixels, result = arrays[0], arrays[-1]
    count, size = result.shape[:2]
    _resample[(count * triton.cdiv(size * size, BLOCK),)](*arrays, pixels.shape[1], size, BLOCK)


@triton.jit
def _resample(  # type: ignore[no-untyped-def]
    pixels, strides, lines, weights, mix, result, room: tl.constexpr, size: tl.constexpr, block: tl.constexpr
):
    blocks = (size * size + block - 1) // block
    image = (tl.program_id(0) // blocks).to(tl.int64)
    # The last block's spare threads repeat the last pixel.
    place = tl.minimum(tl.program_id(0) % blocks * block + tl.arange(0, block), size * size - 1)
    down, across = place // size * 4, (size + place % size) * 4
    pixels += image * room
    lines += image * 8 * size
    weights += image * 8 * size
    stride = tl.load(strides + image)
    red, green, blue = tl.zeros([block], tl.float32), tl.zeros([block], tl.float32), tl.zeros([block], tl.float32)
    for y in tl.static_range(4):
        row, row_weight = tl.load(lines + down + y) * stride, tl.load(weights + down + y)
        for x in tl.static_range(4):
            source = pixels + (row + 3 * tl.load(lines + across + x))
            weight = row_weight * tl.load(weights + across + x)
            red += weight * tl.load(source).to(tl.float32)
            green += weight * tl.load(source + 1).to(tl.float32)
            blue += weight * tl.load(source + 2).to(tl.float32)
    for channel in tl.static_range(3):
        factors = mix + image * 9 + 3 * channel
        value = tl.load(factors) * red + tl.load(factors + 1) * green + tl.load(factors + 2) * blue
        tl.store(result + image * (3 * size * size) + (3 * place + channel), value)
