"""Records a training step as a CUDA graph. Launching its small kernels one by one takes longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

from linelens.networks.base import Batch

WARM_UP_STEPS = 3
"""These run as they are, so that libraries and the optimiser can make what they keep."""


class Replay:
    """Stands for `step`, which must get batches of one shape, and must neither wait for the GPU nor copy to it."""

    def __init__(self, step: Callable[[Batch, Tensor], Tensor], device: torch.device) -> None:
        self._step, self._stream, self._calls = step, torch.cuda.Stream(device), 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, batch: Batch, rows: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            torch.cuda.synchronize(rows.device)
            with torch.cuda.stream(self._stream):
                answer = self._step(batch, rows)
            self._stream.synchronize()
            return answer
        inputs = [tensor for tensor in (*batch, rows) if isinstance(tensor, Tensor)]
        if self._calls == WARM_UP_STEPS + 1:
            self._inputs = inputs
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._answer = self._step(batch, rows)
        for recorded, fresh in zip(self._inputs, inputs, strict=True):
            recorded.copy_(fresh)
        self._graph.replay()
        return self._answer.clone()
