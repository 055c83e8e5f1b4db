"""`resampling.resample` on a CPU: across the source rows that a crop uses, then down.

Only sums of whole lines vectorise, so for the pass across, a band of rows is turned on its side and back.
"""

import numba
import numpy as np

BAND = 64

kernel = numba.njit(cache=True, nogil=True, fastmath={"contract"})


@kernel
def resample_on_cpu(
    pixels: np.ndarray, strides: np.ndarray, lines: np.ndarray, weights: np.ndarray, mix: np.ndarray, result: np.ndarray
) -> None:
    size = lines.shape[2]
    turned, crossed = np.zeros((strides.max(), BAND), np.uint8), np.empty((3, BAND), np.float32)
    for image in range(len(pixels)):
        rows, columns, stride = lines[image, 0], lines[image, 1], strides[image]
        top, left, right = rows.min(), 3 * columns.min(), 3 * columns.max() + 3
        wide = np.empty((rows.max() + 1 - top, 3 * size), np.float32)
        for first in range(0, len(wide), BAND):
            band = wide[first : first + BAND]
            for row in range(len(band)):
                source = pixels[image, (top + first + row) * stride + left :]
                for place in range(right - left):
                    turned[place, row] = source[place]
            _across(turned, left, columns, weights[image, 1], mix[image], crossed, band)
        _down(wide, top, rows, weights[image, 0], result[image].reshape(size, 3 * size))


@kernel
def _across(
    turned: np.ndarray,
    left: int,
    columns: np.ndarray,
    weights: np.ndarray,
    mix: np.ndarray,
    crossed: np.ndarray,
    band: np.ndarray,
) -> None:
    for x in range(len(columns)):
        wa, wb, wc, wd = weights[x, 0], weights[x, 1], weights[x, 2], weights[x, 3]
        for channel in range(3):
            at = channel - left
            a, b, c, d = at + 3 * columns[x, 0], at + 3 * columns[x, 1], at + 3 * columns[x, 2], at + 3 * columns[x, 3]
            for row in range(turned.shape[1]):
                crossed[channel, row] = (
                    wa * turned[a, row] + wb * turned[b, row] + wc * turned[c, row] + wd * turned[d, row]
                )
        (rr, rg, rb), (gr, gg, gb), (br, bg, bb) = mix
        for row in range(turned.shape[1]):
            red, green, blue = crossed[0, row], crossed[1, row], crossed[2, row]
            crossed[0, row] = rr * red + rg * green + rb * blue
            crossed[1, row] = gr * red + gg * green + gb * blue
            crossed[2, row] = br * red + bg * green + bb * blue
        for row in range(len(band)):
            for channel in range(3):
                band[row, 3 * x + channel] = crossed[channel, row]


@kernel
def _down(wide: np.ndarray, top: int, rows: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    for y in range(len(rows)):
        a, b, c, d = rows[y, 0] - top, rows[y, 1] - top, rows[y, 2] - top, rows[y, 3] - top
        wa, wb, wc, wd = weights[y, 0], weights[y, 1], weights[y, 2], weights[y, 3]
        for x in range(result.shape[1]):
            result[y, x] = wa * wide[a, x] + wb * wide[b, x] + wc * wide[c, x] + wd * wide[d, x]
