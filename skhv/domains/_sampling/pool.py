"""The examples as ranks, and the place of a user's row among them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from skhv._data.column import Column
from skhv._typing import Floats, Indices, Mask, Name
from skhv.domains._sampling.examples import Examples
from skhv.domains._sampling.mixing import Mixer
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._search.binning import RankedColumn
from skhv.domains._selection.axes import Axis
from skhv.domains._selection.search_space import MIN_ROWS

_N_PROBES = 4


class Source(NamedTuple):
    """A feature of the examples, with a donor and a share for each of its ranks.

    The last rank is that of missing values. It has no share if there are none.
    """

    axis: Axis
    block: int
    donors: Indices
    shares: Floats

    @classmethod
    def of(cls, name: Name, column: Column, block: int, weights: Floats) -> Self:
        """Rank a column."""
        distinct, ranks = column.compute_ranks()
        ranked = RankedColumn(ranks, column.is_ordered, np.zeros(len(distinct), bool))
        donors = np.zeros(len(distinct) + 1, dtype=np.intp)
        donors[ranks] = np.arange(len(ranks))
        shares = np.bincount(ranks, weights, len(donors)) / weights.sum()
        return cls(
            Axis(name, column, distinct, ranked, column.is_whole), block, donors, shares
        )

    def span(self, value: Any) -> tuple[int, int]:
        """Return the range of the ranks that equal a value, which may be empty."""
        distinct, levels = self.axis.distinct, self.axis.column.levels
        if value is None:
            return len(distinct), len(distinct) + 1
        if levels is not None:
            value = levels.index(value) if value in levels else -1
        start = int(distinct.searchsorted(value))
        return start, int(distinct.searchsorted(value, "right"))

    def compute_distances(self, value: Any) -> Floats:
        """Return how far each example is from a value, from 0 to 1."""
        start, stop = self.span(value)
        ranks = self.axis.ranked.ranks
        steps = np.maximum(start - ranks, ranks - stop + 1).clip(0)
        return steps / len(self.shares) if self.axis.ranked.ordered else np.sign(steps)

    def is_novel(self, column: Column) -> Mask:
        """Tell which new rows have a gap or a level that is hardly known.

        Where a column never varied, so is any other number.
        """
        axis = self.axis
        *counts, n_gaps = np.bincount(axis.ranked.ranks, minlength=len(self.shares))
        is_novel = column.missing & (n_gaps < MIN_ROWS)
        # Among many levels of one row each, an unseen one is just another.
        if axis.column.levels and column.levels and counts.count(1) < MIN_ROWS:
            known = set(axis.column.levels)
            is_unseen = np.array([level not in known for level in column.levels])
            is_novel |= is_unseen[column.values] & ~column.missing
        elif not (column.levels or column.missing.all()) and len(axis.distinct) < 2:
            is_novel |= ~np.isin(column.values, axis.distinct) & ~column.missing
        return is_novel

    def far_apart(self) -> Indices:
        """Return donors of the two ends, of a value between, and of any gap."""
        ranks = np.linspace(0, len(self.shares) - 2, _N_PROBES).round().astype(int)
        ranks[1] = -1 if self.shares[-1] else ranks[1]
        return self.donors[ranks]


@dataclass(frozen=True)
class Pool:
    """The examples, of which every row has some weight."""

    mixer: Mixer
    weights: Floats
    _sources: dict[Name, Source] = field(default_factory=dict)

    @classmethod
    def of(cls, examples: Examples, space: FeatureSpace) -> Self:
        """Read the examples."""
        mixer = Mixer.of(examples.table, space, examples.blocks)
        # A row that is there for its level must be drawn if no other has that level.
        weights = examples.weights + 1e-3 * examples.weights.mean()
        return cls(mixer, weights)

    @cached_property
    def cumulative_weights(self) -> Floats:
        """The weight of the examples up to each."""
        return self.weights.cumsum()

    def source(self, name: Name) -> Source:
        """Return a feature, ranking it on first use."""
        if name not in self._sources:
            column, block = self.mixer.columns[name], self.mixer.block_of[name]
            self._sources[name] = Source.of(name, column, block, self.weights)
        return self._sources[name]

    def probes(self, names: Iterable[Name]) -> Indices:
        """Return, by block, a few examples that differ in those of these features."""
        found: dict[int, list[int]] = {}
        for source in map(self.source, names):
            found.setdefault(source.block, []).extend(source.far_apart()[::-1])
        donors = np.zeros((len(self.mixer.blocks), _N_PROBES), dtype=np.int32)
        for block, rows in found.items():
            donors[block] = np.resize(list(dict.fromkeys(rows)), _N_PROBES)
        return donors
