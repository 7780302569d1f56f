"""Narrows a MobileNetV3 to one product, without training.

Most of a block's hidden channels are there for other sights than this product. On its images they follow from the
rest, so they are cut, and the block's last convolution is solved again from those that stay.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

LOSS = 0.035
"""The share of the variance of a block's output that the cut channels may take with them."""
LANES = 16
"""Channels are kept in groups that fill a CPU's vector registers."""
CELLS_PER_PICTURE = 400


class Cut(NamedTuple):
    """All of a block's hidden channels are about `mix @ hidden[kept] + offset`."""

    kept: Tensor
    mix: Tensor
    offset: Tensor


def _blocks(body: nn.Module) -> list[Any]:
    return [block for block in body.modules() if hasattr(block, "conv_pwl")]


def _needed(covariance: Tensor, weight: Tensor) -> Tensor:
    """The channels that explain all but `LOSS` of `weight @ hidden`, picked greedily by a pivoted Cholesky."""
    shared, own = weight @ covariance, covariance.diagonal().clone()
    left, factors = float((shared * weight).sum()), torch.zeros_like(covariance)
    kept: list[int] = []
    while len(kept) < len(own) and (not kept or len(kept) % LANES or left > LOSS):
        gains = shared.square().sum(0) / own.clamp(min=1e-12)
        gains[kept] = -1
        best, done = int(gains.argmax()), factors[: len(kept)]
        factors[len(kept)] = factor = (covariance[best] - done[:, best] @ done) / own[best].sqrt()
        shared -= torch.outer(shared[:, best] / own[best].sqrt(), factor)
        own, left = own - factor.square(), left - float(gains[best])
        kept.append(best)
    return torch.tensor(sorted(kept))


def _cut(weight: Tensor, hidden: Tensor, outputs: Tensor) -> Cut:
    """From the block's last weights (outputs, hidden), and samples (channels, n) of their input and of its output."""
    mean, covariance = hidden.mean(1).double(), hidden.cov().double()
    covariance.diagonal().add_(1e-4 * covariance.diagonal().mean() + 1e-9)
    variances, axes = torch.linalg.eigh(outputs.cov().double())
    # Half way to white, as the memory will see it: a defect often shows where good parts vary least.
    spreads = (variances.clamp(min=0) + 1e-3 * variances.mean() + 1e-9).sqrt()
    kept = _needed(covariance, (axes / (spreads * spreads.sum()).sqrt()).T @ weight.double())
    mix = torch.linalg.solve(covariance[kept][:, kept], covariance[kept]).T
    return Cut(kept, mix.float(), (mean - mix @ mean[kept]).float())


@torch.no_grad()
def find_cuts(body: nn.Module, pictures: Iterable[Tensor]) -> list[Cut]:
    """One for each block of a body whose normalisations are folded, from the planes of varied images."""
    blocks, generator = _blocks(body), torch.Generator().manual_seed(0)
    samples: dict[nn.Module, list[Tensor]] = {layer: [] for block in blocks for layer in (block.conv_pwl, block)}

    def note(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        cells = (inputs[0] if isinstance(layer, nn.Conv2d) else output)[0].flatten(1)
        samples[layer].append(cells[:, torch.randperm(cells.shape[1], generator=generator)[:CELLS_PER_PICTURE]])

    hooks = [layer.register_forward_hook(note) for layer in samples]
    for pixels in pictures:
        body(pixels)
    for hook in hooks:
        hook.remove()
    return [
        _cut(block.conv_pwl.weight.flatten(1), torch.cat(samples[block.conv_pwl], 1), torch.cat(samples[block], 1))
        for block in blocks
    ]


@torch.no_grad()
def narrow(body: nn.Module, cuts: list[Cut]) -> None:
    """A shorter body takes the first cuts. Its normalisations need not be folded."""
    for block, (kept, mix, offset) in zip(_blocks(body), cuts, strict=False):
        for layer in nn.ModuleList([block.conv_pw, block.bn1, block.conv_dw, block.bn2]).modules():
            for tensor in (*layer.parameters(recurse=False), *layer.buffers(recurse=False)):
                tensor.data = tensor[kept] if tensor.ndim else tensor
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.groups = len(kept)
        last, weight = block.conv_pwl, block.conv_pwl.weight.flatten(1)
        if last.bias is None:
            block.bn3.running_mean -= weight @ offset
        else:
            last.bias += weight @ offset
        last.weight.data = (weight @ mix)[..., None, None]
