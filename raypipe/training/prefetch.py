"""Ask for batches ahead of their use and move them to the device on a second thread; read results back late."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise

import numpy as np
import torch

from raypipe.sampleahead.supply import AHEAD, Batch, Pending
from raypipe.training.step import Tensors

# Arrays from Ray's object store are read-only, and are only ever copied from.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class Prefetcher:
    """One thread collects every batch, so a generator in this process is never entered twice at once."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        # The current CUDA device is per thread, and a new thread would open a context on the first.
        self._thread = ThreadPoolExecutor(
            1, "prefetch", partial(torch.cuda.set_device, device) if self._stream else None
        )

    def __call__(self, requests: Iterable[Pending]) -> Iterator[Tensors]:
        """`requests` is advanced by the caller's thread, exactly AHEAD beyond the batch that it yields."""
        queue: deque[Future[Tensors]] = deque()
        for pending in requests:
            queue.append(self._thread.submit(self._stage, pending))
            if len(queue) > AHEAD:
                yield self._claim(queue.popleft())
        while queue:
            yield self._claim(queue.popleft())

    def fetch(self, batch: Batch) -> Tensors:
        """One batch, moved without holding up the device. Any thread may call it."""
        return self._claim(self._thread.submit(self._stage, lambda: batch))

    def _stage(self, pending: Pending) -> Tensors:
        batch = {name: torch.from_numpy(array) for name, array in pending().items()}
        if self._stream is None:
            return batch
        with torch.cuda.stream(self._stream):
            batch = {name: x.pin_memory().to(self._device, non_blocking=True) for name, x in batch.items()}
        self._stream.synchronize()
        return batch

    def _claim(self, staged: Future[Tensors]) -> Tensors:
        batch = staged.result()
        if self._stream is not None:
            for tensor in batch.values():
                tensor.record_stream(torch.cuda.current_stream())
        return batch

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def copy_back(result: torch.Tensor) -> Callable[[], np.ndarray]:
    """Queue a copy to the host. The function returned waits for it, and for no later work."""
    copy = result.to("cpu", non_blocking=True, copy=True)
    copied = torch.cuda.current_stream().record_event() if result.is_cuda else None

    def wait() -> np.ndarray:
        if copied is not None:
            copied.synchronize()
        return copy.numpy().copy()  # pinned memory is scarce, and the caller may keep it

    return wait


def read_back(results: Iterable[torch.Tensor]) -> Iterator[np.ndarray]:
    """Each result, once the work for the next is queued, so that a GPU never waits for its reader."""
    for wait, _ in pairwise(chain(map(copy_back, results), [None])):
        assert wait
        yield wait()
