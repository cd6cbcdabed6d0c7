"""The features that a search may restrict, as ranks."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skhv._data.column import Column
from skhv._data.features import Feature, get_cycle
from skhv._data.inference import MIN_LEVEL_ROWS
from skhv._typing import Array, Name
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._search.binning import N_BINS, RankedColumn


class Axis(NamedTuple):
    """A feature, with its ``distinct`` values in the order of their ranks."""

    name: Name
    column: Column
    distinct: Array
    ranked: RankedColumn
    is_whole: bool

    def anchored(self, value: Any) -> "Axis | None":
        """Return the axis for boxes that hold a value, if any of them can."""
        n = len(self.distinct)
        if value is None:
            span = n, n
        elif self.column.levels is not None:
            known = [self.column.levels[code] for code in self.distinct]
            if value not in known or self.ranked.is_rare[known.index(value)]:
                return None
            span = known.index(value), known.index(value)
        else:
            above = int(np.searchsorted(self.distinct, value, "left"))
            below = int(np.searchsorted(self.distinct, value, "right")) - 1
            span = max(below, 0), min(above, n - 1)
        return self._replace(ranked=self.ranked._replace(anchor=span))


def rank_features(
    rows: EvaluationSet, names: Iterable[Name], features: Mapping[Name, Feature]
) -> list[Axis]:
    """Return those of the features on which the rows can be split."""
    is_real, axes = rows.is_real, []
    for name in names:
        column = rows.columns[name]
        distinct, ranks = column.compute_ranks()
        is_rare = np.zeros(len(distinct), dtype=bool)
        is_many = len(distinct) > min(N_BINS, 0.75 * is_real.sum())
        # Among many levels, one with few rows may be an ID, which is never named.
        if not column.is_ordered and is_many:
            is_rare = np.bincount(ranks, is_real)[: len(distinct)] < MIN_LEVEL_ROWS
        if np.ptp(ranks) and not is_rare.all():
            is_cyclic = get_cycle(features[name]) is not None
            ranked = RankedColumn(
                ranks, column.is_ordered, is_rare, is_cyclic=is_cyclic
            )
            axes.append(Axis(name, column, distinct, ranked, column.is_whole))
    return axes
