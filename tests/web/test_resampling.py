import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from raypipe.web.packing import packed_size
from raypipe.web.resampling import TORCH_SLOPE, bicubic_taps, resample, squares

SIDE = 14
SIZES = st.tuples(st.integers(1, 20), st.integers(1, 20)).map(lambda size: packed_size(*size, SIDE))


def case(sizes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    pixels = torch.randint(256, (len(sizes), 3 * SIDE**2), generator=generator, dtype=torch.uint8)
    shapes = torch.tensor(sizes, dtype=torch.int32)
    start, end = (0.01 + 0.99 * torch.rand(2, len(sizes), 2, generator=generator)) * shapes
    return pixels, shapes, bicubic_taps(start, end, 13, TORCH_SLOPE), torch.rand(len(sizes), 3, 3, generator=generator)


@given(st.lists(SIZES, min_size=1, max_size=4), st.integers(0, 100))
def test_the_cpu_kernel_matches_plain_torch(sizes, seed):
    arguments = case(sizes, seed)
    torch.testing.assert_close(resample(*arguments, True), resample(*arguments, False), atol=1e-3, rtol=0)


def test_the_gpu_kernel_matches_plain_torch(gpu):
    pixels, shapes, taps, mix = case([(12, 16), (16, 9), (1, 1)])
    result = resample(pixels.to(gpu), shapes.to(gpu), [tensor.to(gpu) for tensor in taps], mix.to(gpu), True)
    torch.testing.assert_close(result.cpu(), resample(pixels, shapes, taps, mix, False), atol=1e-3, rtol=0)


def test_the_gpu_kernel_matches_plain_torch_in_tritons_interpreter():
    pytest.importorskip("triton")
    program = """
import torch
from tests.web.test_resampling import case, resample
arguments = case([(12, 16), (16, 9), (1, 1)])
torch.Tensor.is_cuda = True
torch.testing.assert_close(resample(*arguments, True), resample(*arguments, False), atol=1e-3, rtol=0)
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@given(st.integers(1, SIDE))
def test_squares_are_enlarged_as_pillow_does(side):
    picture = np.random.default_rng(side).integers(100, 156, (side, side, 3), dtype=np.uint8)
    pixels = torch.from_numpy(np.resize(picture, (1, 3 * SIDE**2)))
    result = squares(pixels, torch.tensor([[side, side]], dtype=torch.int32), True)[0].numpy()
    expected = np.asarray(Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    edge = int(1.5 * SIDE / side + 0.5)  # where Pillow drops the taps outside, and torch repeats the last pixel
    np.testing.assert_allclose(result[edge:-edge, edge:-edge], expected[edge:-edge, edge:-edge], atol=1.2)
    np.testing.assert_allclose(result, expected, atol=5)
