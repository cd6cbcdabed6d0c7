"""The built-in network's first step: a short vector for each column and member.

Every parameter has the members as its first axis. Each embedding takes the batch's
matrix and its sparse part, and returns features of shape (members, features, rows).
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skhv._serialization.versioning import stored_as
from skhv._typing import Array, Indices

_COLUMN_WIDTH = 2
_SPARSE_WIDTH = 16
# A level's vector moves alone, where a number's moves by the sum of many pieces.
_LEVEL_GAIN = 3.0
# The deviation at which it starts, which is about that of a column of 0 and 1.
_LEVEL_START = 0.5
# The difference of two such values still fits in a float32.
_LARGEST = 1e38
_PIECE_BUFFERS = "low", "slope", "mean"


@stored_as("TabularNetwork.numbers")
class NumberEmbedding(nn.Module):
    """Learns piecewise-linear functions of each of the first columns.

    They start as the robustly scaled column. The knots lie at quantiles, closer
    together in the tails, and a gap has a vector of its own.
    """

    center: Tensor
    scale: Tensor
    low: Tensor
    slope: Tensor
    mean: Tensor
    start: Tensor

    def __init__(self, sample: Array, n_members: int, n_bins: int) -> None:
        super().__init__()
        n_columns = sample.shape[1]
        self.n_features = n_columns * _COLUMN_WIDTH
        buffers = _fit_buffers(sample, n_bins)
        piece_count = int((buffers["slope"] > 0).sum(axis=1).max())
        for name in _PIECE_BUFFERS:
            buffers[name] = buffers[name][:, :piece_count]
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        self.linear = _zeros(n_members, n_columns, _COLUMN_WIDTH, 2)
        self.pieces = _zeros(n_members, n_columns, _COLUMN_WIDTH, piece_count)

    @property
    def constant_indices(self) -> Indices:
        """The columns that have not varied yet, and so have no scale."""
        return np.flatnonzero((self.start[:, 0, 0] == 0).cpu().numpy())

    @torch.no_grad()
    def fit_constant_columns(self, sample: Array) -> None:
        """Take the scales of ``constant_indices`` from later rows, where they vary.

        The weights of such a column are 0, so the output does not change.
        """
        indices = self.constant_indices
        # With the known value, one other value is enough to give a scale.
        known = self.center[indices].T.double().cpu().numpy()
        buffers = _fit_buffers(
            np.vstack([known, sample[:, indices]]), self.pieces.shape[3]
        )
        varies = buffers["start"][:, 0, 0] > 0
        indices = indices[varies]
        for name, values in buffers.items():
            buffer = self.get_buffer(name)
            buffer[indices] = buffer.new_tensor(values[varies])
        self.linear[:, indices] -= self.start[indices]

    def forward(self, X: Tensor, sparse: Tensor | None) -> Tensor:
        n_members, n_columns, width, _ = self.linear.shape
        values = X[:, :n_columns].T.contiguous()
        is_gap = values.isnan()
        values = torch.where(is_gap, self.center, values).clamp_(-_LARGEST, _LARGEST)
        scaled = soft_clip((values - self.center).div_(self.scale))
        # Each is (columns, functions, rows).
        plain = torch.stack([scaled, is_gap.to(scaled.dtype)], dim=1)
        ramps = (
            (values[:, None] - self.low).mul_(self.slope).clamp_(0, 1).sub_(self.mean)
        )
        linear, pieces = (
            weights.transpose(0, 1).flatten(1, 2)
            for weights in (self.linear + self.start, self.pieces)
        )
        features = torch.baddbmm(linear.bmm(plain), pieces, ramps)
        return features.unflatten(1, (n_members, width)).transpose(0, 1).flatten(1, 2)


@stored_as("TabularNetwork.levels")
class LevelEmbedding(nn.Module):
    """Learns a vector for each code in the last columns. Others get the average."""

    sizes: Tensor
    first: Tensor
    column: Tensor
    share: Tensor

    def __init__(
        self,
        sample: Array,
        n_members: int,
        n_levels: Sequence[int],
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.n_features = len(n_levels) * _COLUMN_WIDTH
        counts = [
            np.bincount(codes[(codes >= 0) & (codes < n)].astype(int), minlength=n)
            for codes, n in zip(sample.T, n_levels, strict=True)
        ]
        share = np.concatenate([count / max(count.sum(), 1) for count in counts])
        sizes = torch.tensor(n_levels)
        self.register_buffer("share", torch.tensor(share[:, None], dtype=torch.float32))
        self.register_buffer("sizes", sizes[:, None])
        self.register_buffer("first", (sizes.cumsum(0) - sizes)[:, None])
        self.register_buffer("column", torch.repeat_interleave(sizes))
        shape = n_members, sum(n_levels), _COLUMN_WIDTH
        values = torch.randn(shape, generator=generator, dtype=torch.float32)
        # A level that training may never move must not add noise to a prediction.
        values *= torch.from_numpy(np.concatenate(counts) > 0)[:, None]
        self.vectors = nn.Parameter(values * _LEVEL_START / _LEVEL_GAIN)

    def forward(self, X: Tensor, sparse: Tensor | None) -> Tensor:
        n_members, n_levels, width = self.vectors.shape
        n_columns = len(self.sizes)
        codes = X[:, X.shape[1] - n_columns :].T.long()
        is_known = (codes >= 0) & (codes < self.sizes)
        rows = torch.where(is_known, codes + self.first, n_levels)

        table = self.vectors.transpose(0, 1).flatten(1) * _LEVEL_GAIN
        means = table.new_zeros(n_columns, n_members * width)
        means = means.index_add(0, self.column, table * self.share)
        # Centred within each column, and then a row of zeros for the other codes.
        table = table - means.index_select(0, self.column)
        features = functional.pad(table, (0, 0, 0, 1)).index_select(0, rows.flatten())
        features = features.view(n_columns, -1, n_members, width)
        return features.permute(2, 0, 3, 1).flatten(1, 2)


@stored_as("TabularNetwork.sparse")
class SparseEmbedding(nn.Module):
    """Adds up a vector for each non-zero value, as fastText does for words."""

    def __init__(self, n_columns: int, n_members: int, n_filled: float) -> None:
        super().__init__()
        self.n_features, self.scale = _SPARSE_WIDTH, 1 / math.sqrt(max(n_filled, 1))
        self.vectors = _zeros(n_members, n_columns, _SPARSE_WIDTH)

    def forward(self, X: Tensor, sparse: Tensor) -> Tensor:
        sums = sparse @ self.vectors.transpose(0, 1).flatten(1)
        return sums.T.unflatten(0, (-1, self.n_features)) * self.scale


def soft_clip(values: Tensor) -> Tensor:
    """Squeeze values into (−3, 3), leaving small ones nearly as they are."""
    values = values.clamp(-1e6, 1e6)
    return values * (values * values).div_(9).add_(1).rsqrt_()


def _fit_buffers(sample: Array, n_bins: int) -> dict[str, Array]:
    """Return :class:`NumberEmbedding`'s buffers, with the columns as the first axis."""
    summaries = [_summarise(column, n_bins) for column in sample.T]
    center, scale, knots = map(np.array, zip(*summaries, strict=True))
    low, width = knots[:, :-1, None], np.diff(knots)[:, :, None]
    slope = (width > 0) / np.maximum(width, 1 / _LARGEST)
    filled = np.where(np.isnan(sample), center, sample).T
    mean = [
        ((column - low[j]) * slope[j]).clip(0, 1).mean(axis=1, keepdims=True)
        for j, column in enumerate(filled)
    ]
    start = np.zeros((len(center), _COLUMN_WIDTH, 2))
    # A column that training never moves must not add noise to a prediction.
    start[:, 0, 0] = scale > 0
    return {
        "center": center[:, None],
        "scale": np.where(scale > 0, scale, 1)[:, None],
        "low": low,
        "slope": slope,
        "mean": np.array(mean),
        "start": start,
    }


def _summarise(column: Array, n_bins: int) -> tuple[float, float, Array]:
    """Return a centre, a scale and rising knots, of which the last may repeat.

    The quantiles count no value for more than a 32nd of the rows, so a sentinel or a
    pile of zeros leaves the knots to the other values.
    """
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < 2:
        center = values[0] if len(values) else 0.0
        return center, 0.0, np.full(n_bins + 1, center)
    if len(values) == 2:
        center = np.average(values, weights=counts)
        return center, values[1] - values[0], np.full(n_bins + 1, center)
    weights = np.minimum(counts, max(len(column) / 32, 1))
    ranks = (weights.cumsum() - weights / 2) / weights.sum()
    center = np.interp(0.5, ranks, values)
    # For a normal column, this is the standard deviation.
    distances = np.abs(values - center)
    order = np.argsort(distances)
    within = weights[order].cumsum() / weights.sum()
    scale = distances[order][np.searchsorted(within, 0.68)]
    knots = values
    if len(values) > n_bins + 1:
        wanted = (1 - np.cos(np.linspace(0, np.pi, n_bins + 1))) / 2
        knots = np.unique(values[np.searchsorted(ranks[:-1], wanted)])
    return center, scale, np.pad(knots, (0, n_bins + 1 - len(knots)), mode="edge")


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=torch.float32))
