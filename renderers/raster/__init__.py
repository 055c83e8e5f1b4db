"""The compute rasteriser: one source, compiled by Numba for CPU and CUDA."""

import numpy as np

# numba-cuda 0.30 refers to this alias as it loads, and NumPy 2.5 removed it.
vars(np).setdefault("row_stack", np.vstack)
