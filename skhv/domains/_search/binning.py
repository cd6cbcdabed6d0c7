"""Columns as small integers: coarse bins to search on, and fine ones to finish on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skhv._typing import Indices, Mask
from skhv.domains._search import climbing

# The bounds move from value to value at the end, so more bins only add time.
N_BINS = 32
# The sums of this many bins take 128 kB, and so stay in a processor's cache.
_CACHED_BINS = 4096


class RankedColumn(NamedTuple):
    """Each row's rank among a column's distinct values; missing values rank last.

    ``is_rare`` has an entry for each distinct value, and marks the levels that no
    condition may name. ``anchor`` is the lowest and highest rank that a box must hold.
    A range of a column that ``is_cyclic`` may wrap from its last rank to its first.
    """

    ranks: Indices
    ordered: bool
    is_rare: Mask
    anchor: tuple[int, int] | None = None
    is_cyclic: bool = False


@dataclass(frozen=True)
class BinnedRows:
    """Some of the ``columns``, by position, each with a map from its ranks to bins.

    Bins are numbered across the columns. Each column's last two hold its rare levels
    and its missing values.
    """

    columns: Sequence[RankedColumn]
    bin_of_rank: Mapping[int, Indices]
    layout: climbing.Layout

    @classmethod
    def coarse(cls, columns: Sequence[RankedColumn], n_bins: int = N_BINS) -> Self:
        """Bin ordered columns by their quantiles, and give each level its own bin."""
        return cls._of(
            columns, {j: _coarse_bins(c, n_bins) for j, c in enumerate(columns)}
        )

    @classmethod
    def _of(cls, columns: Sequence[RankedColumn], maps: Mapping[int, Indices]) -> Self:
        by_column = np.empty((len(maps), len(columns[0].ranks)), dtype=np.uint32)
        anchors, offsets, bin_of_rank = np.full((len(maps), 2), -1), [0], {}
        for i, (position, bins) in enumerate(maps.items()):
            column = columns[position]
            bin_of_rank[position] = shifted = bins + np.uint32(offsets[-1])
            shifted.take(column.ranks, out=by_column[i], mode="clip")
            if column.anchor is not None:
                anchors[i] = bins[list(column.anchor)]
            offsets.append(int(shifted[-1]) + 1)
        ordered = np.array([columns[position].ordered for position in maps])
        layout = climbing.Layout(
            _in_blocks(by_column, offsets[-1]),
            by_column,
            np.array(offsets),
            ordered,
            anchors,
            np.array([columns[position].is_cyclic for position in maps]),
        )
        return cls(columns, bin_of_rank, layout)

    def everything(self) -> Mask:
        """Return the box that holds every bin."""
        return np.ones(self.layout.offsets[-1], dtype=bool)

    def bins_of(self, i: int) -> slice:
        """Return where the bins of the ``i``-th column are."""
        return slice(*self.layout.offsets[i : i + 2])

    def restricted(self, box: Mask) -> Indices:
        """Return the columns on which a box has a condition."""
        return np.flatnonzero(np.logical_or.reduceat(~box, self.layout.offsets[:-1]))

    def contains(self, box: Mask) -> Mask:
        """Return which rows are in a box."""
        return climbing.contains(self.layout, box)

    def by_rank(self, box: Mask) -> dict[int, Mask]:
        """Return, for each column with a condition, which of its ranks are inside."""
        items = list(self.bin_of_rank.items())
        return {items[i][0]: box[items[i][1]] for i in self.restricted(box)}

    def zoom(self, box: Mask) -> tuple[Self, Mask]:
        """Return only a box's columns, with a bin for each value near a bound."""
        sides, maps = self.by_rank(box), {}
        for position, inside in sides.items():
            bins = self.bin_of_rank[position]
            if self.columns[position].ordered:
                maps[position] = _fine_bins(bins[:-1], inside[:-1])
            else:
                maps[position] = _coarse_bins(self.columns[position])
        fine = self._of(self.columns, maps)
        same = ~fine.everything()
        for position, inside in sides.items():
            same[fine.bin_of_rank[position][inside]] = True
        return fine, same


def _in_blocks(by_column: Indices, n_bins: int) -> Indices:
    """Lay the bins out row by row, in blocks of columns whose sums stay in cache."""
    d, n_rows = by_column.shape
    width = math.ceil(d / math.ceil(n_bins / _CACHED_BINS))
    blocks = np.zeros((math.ceil(d / width), n_rows, width), dtype=by_column.dtype)
    for block, first in zip(blocks, range(0, d, width), strict=True):
        block[:, : d - first] = by_column[first : first + width].T
    return blocks


def _coarse_bins(column: RankedColumn, n_bins: int = N_BINS) -> Indices:
    n_values = len(column.is_rare)
    if not column.ordered:
        n_named = n_values - int(column.is_rare.sum())
        bins = np.where(column.is_rare, n_named, np.cumsum(~column.is_rare) - 1)
        return np.append(bins, n_named + 1).astype(np.uint32)
    is_first = np.ones(n_values, dtype=bool)
    if n_values > n_bins:
        counts = np.bincount(column.ranks, minlength=n_values + 1)[:-1]
        middle = (np.cumsum(counts) - counts / 2) / counts.sum()
        # Narrower in the tails, where small boxes end.
        stretched = (middle + np.arccos(1 - 2 * middle) / np.pi) / 2
        is_first[1:] = np.diff((stretched * n_bins).astype(int))
    return _numbered(is_first)


def _fine_bins(coarse: Indices, inside: Mask) -> Indices:
    is_first = np.ones(len(coarse), dtype=bool)
    is_first[1:] = coarse[1:] != coarse[:-1]
    for end in np.flatnonzero(inside[1:] != inside[:-1]):
        start, stop = coarse.searchsorted([coarse[end], coarse[end + 1] + 1])
        is_first[start:stop] = True
    return _numbered(is_first)


def _numbered(is_first: Mask) -> Indices:
    """Number the runs that start where ``is_first``; then skip the rare levels' bin."""
    bins = np.empty(len(is_first) + 1, dtype=np.uint32)
    np.cumsum(is_first, out=bins[:-1])
    bins[:-1] -= 1
    bins[-1] = np.count_nonzero(is_first) + 1
    return bins
