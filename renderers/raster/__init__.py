"""The compute rasteriser: one source, compiled by Numba for CPU and CUDA."""
