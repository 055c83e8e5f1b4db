"""How much memory a pass takes, and keeping it between steps."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
PIXELS_PER_PASS = 1 << 22  # where the device is not asked: 46 images at 299 px, a few GB in training


def images_per_pass(size: int) -> int:
    return min(256, max(2, PIXELS_PER_PASS // size**2))


def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the kernel, and faulting it in again takes a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(M_MMAP_MAX, 0)
