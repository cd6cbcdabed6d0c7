"""All the user's rows, and the bounded sample of them that the model is shown."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skhv._data.column import Column
from skhv._data.duplicates import copy_ids
from skhv._data.table import Table
from skhv._typing import Array, Floats, Indices, Mask
from skhv._validation import check_groups, check_weights
from skhv.domains._metrics.labels import encode_y
from skhv.domains._metrics.metric import Metric
from skhv.domains._rules.conditions import Conditions, select
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._statistics.blocks import assign_blocks
from skhv.domains._statistics.intervals import MeanEstimator

# Within these limits, a sample has enough rows for the smallest box or event.
SAMPLE_ROWS = 24_000, 240_000
_MIN_STRATUM_ROWS = 32


@dataclass(frozen=True)
class Dataset:
    """The arguments of one call, or a sample of their rows.

    Attributes
    ----------
    table : Table
    weights : ndarray of shape (n_rows,)
    y_true : ndarray of shape (n_rows,) or None
        The result of ``encode_y``.
    groups : ndarray of shape (n_rows,) or None
        With ``None``, the copies of a row are a group, which a sample merges.
    has_user_groups : bool
        Whether ``groups`` are the user's, and so are known to be independent.
    source_indices, counts : ndarray of shape (n_rows,)
        Each row's index in ``X``, and the number of rows there that it stands for.
    is_complete : bool
        Whether no row of ``X`` was left out by sampling.
    ignored_indices : frozenset of int
        The columns, such as an identifier, in which copies of a row may differ.
    """

    table: Table
    weights: Floats
    y_true: Array | None
    groups: Indices | None
    has_user_groups: bool
    source_indices: Indices
    counts: Floats
    is_complete: bool = True
    ignored_indices: frozenset[int] = frozenset()

    @classmethod
    def from_arguments(
        cls,
        table: Table,
        metric: Metric,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Check the arguments. A blank line of a spreadsheet gets no weight."""
        if y is None and metric.needs_y:
            raise ValueError(f"The {metric.quantity} needs y; got y=None.")
        weights = check_weights(sample_weight, len(table))
        if len(empty := _blank_rows(table, y)) not in (0, len(table)):
            weights = np.where(np.isin(np.arange(len(table)), empty), 0, weights)
        if groups is not None:
            groups = check_groups(groups, len(table))
            if (n_groups := len(np.unique(groups[weights > 0]))) < 3:
                raise ValueError(
                    f"groups has {n_groups} group(s); checking a box on other groups "
                    "needs 3 or more."
                )
        y_true = None if y is None else encode_y(y, metric.classes, weights > 0)
        return cls(
            table,
            weights,
            y_true,
            groups,
            has_user_groups=groups is not None,
            source_indices=np.arange(len(table)),
            counts=np.ones(len(table)),
        )

    @cached_property
    def group_ids(self) -> Indices:
        """Numbers that differ between independent rows."""
        return (
            copy_ids(self.table, self.ignored_indices)
            if self.groups is None
            else self.groups
        )

    @cached_property
    def is_weighted(self) -> bool:
        """Whether the rows that count have unequal weights."""
        return bool(np.ptp(self.weights[self.weights > 0]))

    def assign_blocks(self, values: Array, weights: Floats) -> Indices:
        """Return the user's groups, or else any blocks that ``values`` call for."""
        if self.has_user_groups:
            return self.group_ids
        columns = map(self.table.column, range(len(self.table.names)))
        return assign_blocks(values, weights, self.group_ids, columns)

    def create_estimator(
        self, values: Array, is_counted: Mask | bool = True
    ) -> MeanEstimator | None:
        """Return the estimator of a value for each row, unless no row counts."""
        weights = self.weights * is_counted
        if not weights.any():
            return None
        return MeanEstimator(values, weights, self.assign_blocks(values, weights))

    def compute_mean(
        self, values: Array | None, rows: Mask | bool = True
    ) -> float | None:
        """Return the weighted mean of any values over some rows, if those count."""
        weights = self.weights * rows
        if values is None or not weights.any():
            return None
        return float(np.average(values, weights=weights))

    def compute_coverage(self, inside: Mask) -> float:
        """Return the weighted fraction of the rows that are inside."""
        return min(float(self.weights @ inside / self.weights.sum()), 1.0)

    def select(self, space: FeatureSpace, rule: Conditions) -> Mask:
        """Return which rows meet a rule."""
        return select(rule, space.read(self.table, rule), len(self.table))

    def check_constraints(self, space: FeatureSpace) -> None:
        """Raise unless some row meets the constraints."""
        if not self.weights[self.select(space, space.constraints)].any():
            raise ValueError(
                f"No row meets the constraints on {list(space.constraints)}. Loosen "
                "them, or use measure='uniform' to set these values in made-up rows."
            )

    def sample(
        self, space: FeatureSpace, size: int, rng: np.random.Generator
    ) -> "Dataset":
        """Draw rows, and as many again that meet the constraints; merge any copies."""
        rows: Indices = np.flatnonzero(self.weights)
        counts: Array = np.ones(len(rows))
        if not (is_complete := len(rows) <= size):
            rows, counts = self._draw(rows, space, size, rng)
        is_all = is_complete and len(rows) == len(self.table)
        table = self.table if is_all else self.table.take(rows)
        weights: Array = self.weights[rows] * counts
        if self.groups is None:
            ids = self.group_ids if is_all else copy_ids(table, self.ignored_indices)
            if len(first := np.unique(ids)) < len(rows):
                weights, counts = (
                    np.bincount(ids, v)[first] for v in (weights, counts)
                )
                table, rows = table.take(first), rows[first]
        groups = rows if self.groups is None else self.groups[rows]
        return Dataset(
            table,
            weights / weights.mean(),
            None if self.y_true is None else self.y_true[rows],
            np.unique(groups, return_inverse=True)[1],
            self.has_user_groups,
            self.source_indices[rows],
            counts,
            is_complete,
        )

    def _draw(
        self, rows: Indices, space: FeatureSpace, size: int, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """Sample by strata, so that a rare constraint and heavy rows are not lost."""
        # The first bit marks a weight that is a whole share of the sample.
        strata = (self.weights[rows] * size >= self.weights.sum()).astype(int)
        for bit, item in enumerate(space.constraints.items()):
            strata |= ~self.select(space, dict([item]))[rows] << 1 + bit % 16
        drawn, counts = [], []
        for stratum in np.flatnonzero(np.bincount(strata)):
            members = rows[strata == stratum]
            in_proportion = max(size * len(members) // len(rows), _MIN_STRATUM_ROWS)
            n = min(in_proportion if stratum > 1 else size, len(members))
            drawn.append(rng.choice(members, n, replace=False))
            counts.append(np.full(n, len(members) / n))
        order = np.concatenate(drawn).argsort()
        return np.concatenate(drawn)[order], np.concatenate(counts)[order]


def _blank_rows(table: Table, y: Any) -> Indices:
    """Find the rows that are empty and have no label or, without labels, pad the ends.

    Other empty rows are cases of which nothing is known, as they may be by chance among
    few columns.
    """
    if len(table.names) < 4:
        return np.arange(0)
    rows = np.flatnonzero(table.column(0).missing)
    for position in range(1, len(table.names)):
        if not len(rows):
            break
        rows = rows[table.column(position).missing[rows]]
    if not len(rows):
        return rows
    if y is not None and np.size(y) == len(table):
        return rows[Column.from_array(np.ravel(y)[rows]).missing]
    filled = np.delete(np.arange(len(table)), rows)
    return rows if (np.diff(filled) == 1).all() else rows[:0]
