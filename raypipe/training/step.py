"""The gradient of one global batch.

Forward and backward add into one flat buffer; on a GPU they are compiled block by block and replayed as a
CUDA graph. The all-reduce stays outside the graph, so CPU workers exercise the same multi-worker logic.
"""

import gc
from collections.abc import Callable, Iterator

import torch
from torch import nn

from raypipe.training.group import Group
from raypipe.training.memory import PIXELS_PER_PASS
from raypipe.training.precision import autocast
from raypipe.training.settings import Placement
from renderers.errors import InputError

Tensors = dict[str, torch.Tensor]
Loss = Callable[[nn.Module, Tensors], torch.Tensor]  # a value per sample

MEMORY_SHARE = 0.65  # of a card; the optimiser, evaluation and rendering take theirs later
CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


class Step:
    """Call it with this worker's shard, which must keep its size. It leaves the global mean in every `.grad`."""

    def __init__(self, model: nn.Module, loss: Loss, group: Group, placement: Placement, batch: int) -> None:
        self._model, self._loss, self._group, self._placement, self._batch = (
            model,
            loss,
            group,
            placement,
            batch,
        )
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        # Padding keeps each gradient aligned for vector loads. The last value is the loss.
        sizes = [-(-parameter.numel() // 4) * 4 for parameter in self._parameters]
        self._flat = torch.zeros(sum(sizes) + 1, device=group.device)
        self._gradients = [
            part.as_strided(parameter.shape, parameter.stride())
            for parameter, part in zip(self._parameters, self._flat[:-1].split(sizes), strict=True)
        ]
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient
        self._inputs: Tensors = {}
        self._run: Callable[[], None] = self._accumulate

    @property
    def micro_batch(self) -> int:
        return len(self._weights)

    def prepare(self, shard: Tensors) -> None:
        """Settle on a micro-batch that fits, and compile. The model is left as it was."""
        rows = len(next(iter(shard.values())))
        # A GPU says when a pass is too large; on a CPU, the process would just be killed.
        values = max(tensor[0].numel() for tensor in shard.values())
        fitting = rows if self._group.device.type == "cuda" else max(2, 3 * PIXELS_PER_PASS // values)
        passes = -(-rows // (self._placement.micro_batch or fitting))
        while True:
            size = -(-rows // passes)
            self._inputs = {name: tensor[:size].clone() for name, tensor in shard.items()}
            self._weights = torch.zeros(size, device=self._group.device)
            if self._group.device.type != "cuda" or self._capture():
                return
            if size <= 2:
                raise InputError("The model does not fit on this GPU. Choose a smaller backbone or size.")
            passes *= 2
            gc.collect()
            torch.cuda.empty_cache()

    def __call__(self, shard: Tensors) -> torch.Tensor:
        """Returns the global batch's mean loss."""
        rows, size = len(next(iter(shard.values()))), self.micro_batch
        self._flat.zero_()
        for start in range(0, rows, size):
            # A short last pass reaches back over rows already counted, and gives them no weight.
            repeated = max(0, start + size - rows)
            for name, tensor in self._inputs.items():
                tensor.copy_(shard[name][start - repeated :][:size])
            self._weights.fill_(1 / self._batch)[:repeated] = 0
            self._run()
        self._group.add_up(self._flat)
        return self._flat[-1]

    def _accumulate(self) -> None:
        with autocast(self._group.device, self._placement.precision):
            losses = self._loss(self._model, self._inputs)
        loss = losses @ self._weights
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        # With equal strides throughout, down to axes of length one, the sum is a few fused kernels.
        torch._foreach_add_(
            self._gradients, [_laid_out_like(*pair) for pair in zip(gradients, self._gradients, strict=True)]
        )
        self._flat[-1] += loss.detach()

    def _capture(self) -> bool:
        """Warm up and record the graph; False if the GPU's memory is too small."""
        torch.backends.cudnn.benchmark = True
        buffers = [buffer.clone() for buffer in self._model.buffers()]
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(stream), torch._dynamo.config.patch(recompile_limit=256):
                self._accumulate()  # compiles, and tries convolution algorithms that need much memory
                torch.cuda.reset_peak_memory_stats()
                self._accumulate()
                if torch.cuda.max_memory_allocated() > MEMORY_SHARE * _usable_memory():
                    return False
                # The thread that stages batches goes on using CUDA meanwhile.
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    self._accumulate()
        except torch.OutOfMemoryError:
            return False
        except torch._dynamo.exc.ShortenTraceback as error:
            raise InputError(
                f"The model could not be compiled ({str(error).splitlines()[0]}). Install a C compiler and Python's "
                "headers, or train with --set placement.compile=false."
            ) from error
        finally:
            torch.cuda.synchronize()
            for buffer, saved in zip(self._model.buffers(), buffers, strict=True):
                buffer.copy_(saved)
        self._run = graph.replay
        return True


def _usable_memory() -> float:
    total = torch.cuda.get_device_properties(None).total_memory
    return total * torch.cuda.get_per_process_memory_fraction(torch.cuda.current_device())


def _laid_out_like(tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    same = all(a == b or n == 1 for a, b, n in zip(tensor.stride(), other.stride(), other.shape, strict=True))
    return tensor.as_strided(other.shape, other.stride()) if same else torch.empty_like(other).copy_(tensor)


def compile_blocks(backbone: nn.Module) -> None:
    """Repeated blocks share their compiled code, which makes this far quicker than compiling the whole."""
    for block in _blocks(backbone):
        block.compile(dynamic=False)


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(child, CONTAINERS) or isinstance(getattr(child, "blocks", None), CONTAINERS):
            yield from _blocks(child)
        elif any(child.children()) and any(True for _ in child.parameters()):
            yield child
