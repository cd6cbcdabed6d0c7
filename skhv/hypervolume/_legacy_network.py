"""The network that 0.1.0's pickles hold, as the one member of today's ensemble."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from skhv._serialization.versioning import stored_as
from skhv.hypervolume._embeddings import soft_clip


@stored_as("TabularNetwork.0.1.0")
class LegacyNetwork(nn.Module):
    """A gated perceptron on soft-clipped columns and fixed pieces of them."""

    center: Tensor
    scale: Tensor
    binned: Tensor
    slope: Tensor
    offset: Tensor

    def __init__(
        self, weights: Iterable[Tensor], buffers: Mapping[str, Tensor], gate_gain: float
    ) -> None:
        super().__init__()
        self.weights, self.gate_gain = nn.ParameterList(weights), gate_gain
        for name, values in buffers.items():
            self.register_buffer(name, values)

    def forward(self, X: Tensor, sparse: None, member: None) -> Tensor:
        scaled = soft_clip((X - self.center).div_(self.scale))
        columns = scaled.index_select(1, self.binned).unsqueeze(1)
        pieces = torch.addcmul(self.offset, columns, self.slope).clamp_(-0.25, 0.25)
        gate, first, bias, *rest = self.weights
        first = torch.addcmul(first, first, gate, value=self.gate_gain)
        hidden = functional.linear(
            torch.cat([scaled, pieces.flatten(1)], 1), first, bias
        )
        for weight, bias in zip(rest[::2], rest[1::2], strict=True):
            hidden = functional.linear(functional.silu(hidden), weight, bias)
        return hidden.unsqueeze(1)
