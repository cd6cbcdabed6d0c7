"""The built-in network for tables."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from skhv._serialization.legacy_modules import LegacyObject
from skhv._serialization.versioning import Versioned, stored_as
from skhv._typing import Array
from skhv._validation import COUNT, Between, check_params, is_count, require
from skhv.hypervolume._calibration import Calibration
from skhv.hypervolume._embeddings import (
    LevelEmbedding,
    NumberEmbedding,
    SparseEmbedding,
)

# 0.1.0's pickles look for these here.
_Encoder, SmoothedCrossEntropy = nn.Module, LegacyObject

_ALLOWED = {
    "n_members": [COUNT],
    "n_bins": [Between(0, whole=True)],
    "gate_gain": [Between(0)],
    "averaging": [Between(0, 1)],
}


class TabularNetwork(Versioned, nn.Module):
    """The network that :class:`HypervolumeNetClassifier` builds by default.

    It is an ensemble in one module. Each member learns a short vector for each column,
    and feeds them to a perceptron. The network predicts with the mean of the members'
    logits, from a running average of their weights, and calibrated. Set its parameters
    through the classifier, as in ``module__hidden_layer_sizes``.

    Parameters
    ----------
    sample : array-like of shape (n_samples, n_features)
        Rows from which to take each column's scale and quantiles. NaN is a gap.
    n_classes : int
        The number of logits.
    n_members : int, default=1
        With several, the output in training has shape (n_rows, n_members, n_classes).
    hidden_layer_sizes : sequence of int, default=(96, 96)
        The width of each hidden layer. The classifier's default follows the data.
    n_bins : int, default=32
        The most linear pieces for a column with over two values. 0 adds none.
    gate_gain : float, default=5.0
        How many times faster than the weights the columns' gates learn. 0 turns them
        off.
    averaging : float, default=0.97
        The share of the running average that each training step keeps.
    n_levels : sequence of int, default=()
        The number of levels in each of the last columns, which hold codes from 0.
    sparse_sample : torch.Tensor of shape (n_samples, n_sparse), default=None
        More columns of the same rows, mostly 0. ``forward`` takes them as ``sparse``.
    n_stages : int, default=0
        The number of other models whose scores, ``n_classes`` columns each, start a
        row. The calibration adds them to the members' logits, with fitted weights.
    class_shares : array-like of shape (n_classes,), default=None
        The probabilities from which training starts. ``None`` is equal ones.
    seed : int, default=0
        Seeds the initial weights, with no use of torch's global generator.

    Examples
    --------
    >>> rows = torch.rand(100, 5)
    >>> TabularNetwork(rows, n_classes=3)(rows).shape
    torch.Size([100, 3])
    """

    steps: Tensor

    def __init__(
        self,
        sample: ArrayLike,
        n_classes: int,
        *,
        n_members: int = 1,
        hidden_layer_sizes: Sequence[int] = (96, 96),
        n_bins: int = 32,
        gate_gain: float = 5.0,
        averaging: float = 0.97,
        n_levels: Sequence[int] = (),
        sparse_sample: Tensor | None = None,
        n_stages: int = 0,
        class_shares: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        check_params(locals(), _ALLOWED)
        hidden = np.atleast_1d(hidden_layer_sizes).tolist()
        require(all(map(is_count, hidden)), "hidden_layer_sizes", hidden, "positive")
        super().__init__()
        self.n_members, self.averaging = n_members, averaging

        n_classes = max(n_classes, 2)
        values = np.asarray(sample)[:, n_stages * n_classes :].astype(float)
        numbers, codes = np.hsplit(values, [values.shape[1] - len(n_levels)])
        generator = torch.Generator().manual_seed(seed)
        embeddings: dict[str, nn.Module] = {}
        if numbers.size:
            embeddings["numbers"] = NumberEmbedding(numbers, n_members, n_bins)
        if codes.size:
            embeddings["levels"] = LevelEmbedding(codes, n_members, n_levels, generator)
        if sparse_sample is not None:
            n_rows, n_columns = sparse_sample.shape
            n_filled = len(sparse_sample.to_sparse().coalesce().values()) / n_rows
            embeddings["sparse"] = SparseEmbedding(n_columns, n_members, n_filled)
        self.members = Members(
            embeddings, [*hidden, n_classes], n_members, gate_gain, generator
        )
        self.average = copy.deepcopy(self.members).requires_grad_(False)
        self.is_ahead = False

        shares = (
            np.ones(n_classes) if class_shares is None else np.asarray(class_shares)
        )
        self.calibration = Calibration(
            log_prior=np.log(shares / shares.max()), n_stages=n_stages
        )
        self.register_buffer("steps", torch.tensor(0, dtype=torch.float32))

    def forward(
        self,
        X: Tensor,
        sparse: Tensor | None = None,
        member: Tensor | None = None,
        calibrated: bool = True,
    ) -> Tensor:
        """Return the logits: from the live weights in training, else the average.

        ``member`` names, for each row, the one member that is to score it. Outside
        training, ``calibrated=False`` returns the input of the calibration, of shape
        (n_rows, 1 + n_stages, n_classes).
        """
        log_prior = self.calibration.log_prior
        n_stages = len(self.calibration.stage_weights)
        stage_width = self._stage_width
        features = X[:, stage_width:]
        if self.training:
            self.update_average()
            self.is_ahead = torch.is_grad_enabled()
            return (self.members(features, sparse, member) + log_prior).squeeze(1)
        scores = self.average(features, sparse, member).mean(dim=1)
        stage_scores = X[:, :stage_width].unflatten(1, (n_stages, len(log_prior)))
        if calibrated:
            return self.calibration(scores, stage_scores)
        return torch.cat([scores[:, None], stage_scores], dim=1)

    def fit_constant_columns(self, get_sample: Callable[[], Array]) -> None:
        """Scale the columns that were constant so far by new rows, where they vary."""
        numbers: Any = getattr(self.members, "numbers", None)
        if numbers is None or not len(numbers.constant_indices):
            return
        sample = get_sample()[:, self._stage_width :].astype(float)
        for embedding in numbers, self.average.numbers:
            embedding.fit_constant_columns(sample)

    @property
    def _stage_width(self) -> int:
        return len(self.calibration.stage_weights) * len(self.calibration.log_prior)

    def train(self, mode: bool = True) -> Self:
        """Set the mode, once the running average has taken in the last step."""
        self.update_average()
        return super().train(mode)

    @torch.no_grad()
    def update_average(self) -> None:
        """Move the running average towards the weights, once for each training step."""
        if not self.is_ahead:
            return
        self.is_ahead = False
        # The short memory at first lets the average forget the initial weights.
        rate = (4 / (self.steps.add_(1) + 3)).clamp_(min=1 - self.averaging)
        averages, weights = self.average.parameters(), self.members.parameters()
        for average, current in zip(averages, weights, strict=True):
            average.lerp_(current, rate)


@stored_as("TabularNetwork.members")
class Members(nn.Module):
    """Perceptrons on the columns' embeddings, all in one batched product a layer."""

    numbers: NumberEmbedding

    def __init__(
        self,
        embeddings: dict[str, Any],
        sizes: Sequence[int],
        n_members: int,
        gate_gain: float,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.embeddings = list(embeddings)
        for name, embedding in embeddings.items():
            self.add_module(name, embedding)
        n_features = sum(embedding.n_features for embedding in embeddings.values())
        self.n_layers, self.gate_gain = len(sizes), gate_gain
        # hardswish(1.5·x) / 1.5 is close to GELU, and takes a third of the time.
        self.activation = "hardswish"
        self.activation_scale = 1.5
        # Weight decay on a gate and on the weights behind it amounts to a group lasso.
        gates = torch.full((n_members, 1, n_features), 1 / (gate_gain or 1))
        self.gates = nn.Parameter(gates.float(), requires_grad=gate_gain > 0)
        for layer, (n_in, n_out) in enumerate(pairwise([n_features, *sizes])):
            for name, width in ("weight", n_in), ("bias", 1):
                values = torch.empty(n_members, n_out, width, dtype=torch.float32)
                bound = 1 / math.sqrt(n_in)
                values.uniform_(-bound, bound, generator=generator)
                self.register_parameter(f"{name}{layer}", nn.Parameter(values))

    def forward(
        self, X: Tensor, sparse: Tensor | None, member: Tensor | None
    ) -> Tensor:
        """Return scores of shape (rows, members, classes), or of each row's member."""
        parts = [getattr(self, name)(X, sparse) for name in self.embeddings]
        features = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
        layers = self._get_layers()
        if member is None:
            return self._apply_layers(features, layers).permute(2, 0, 1)
        order = member.argsort()
        own = features[member[order], :, order]
        counts = member.bincount(minlength=len(features)).tolist()
        scores = [
            self._apply_layers(
                rows.T[None], [(w[m, None], b[m, None]) for w, b in layers]
            )
            for m, rows in enumerate(own.split(counts))
        ]
        return torch.cat(scores, dim=2).permute(2, 0, 1)[order.argsort()]

    def _get_layers(self) -> list[tuple[Tensor, Tensor]]:
        """Return each layer's weight and bias, with the gates and the scale folded in.

        Scaling those is less work than scaling the rows.
        """
        scale = self.activation_scale
        weights = [getattr(self, f"weight{index}") for index in range(self.n_layers)]
        biases = [getattr(self, f"bias{index}") for index in range(self.n_layers)]
        weights[0] = weights[0] * (self.gates * ((self.gate_gain or 1) * scale))
        weights[-1] = weights[-1] / scale
        biases[:-1] = [bias * scale for bias in biases[:-1]]
        return list(zip(weights, biases, strict=True))

    def _apply_layers(
        self, hidden: Tensor, layers: Sequence[tuple[Tensor, Tensor]]
    ) -> Tensor:
        """Map (members, features, rows) to (members, classes, rows)."""
        activate = getattr(functional, self.activation)
        for index, (weight, bias) in enumerate(layers):
            hidden = torch.baddbmm(bias, weight, activate(hidden) if index else hidden)
        return hidden
