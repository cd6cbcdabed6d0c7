"""The rows that a picture draws, and how their values run along a column."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from skhv._data.column import Column
from skhv._data.table import Table
from skhv._typing import Array, Floats, Indices, Mask, Name
from skhv.domains._plots.scale import Scale
from skhv.domains._rules.conditions import Conditions, select, without
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.kinds import DomainKind
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._sampling.membership import Membership
from skhv.domains._state import FitState

_MAX_ROWS_SHOWN = 20_000
_MAX_POINTS, _ROWS_A_POINT, _MIN_ROWS = 14, 30, 5


class Profile(NamedTuple):
    """Means at some places of a scale. The first ``n_joined`` of them make a line."""

    places: Floats
    means: Floats
    observed: Floats | None
    n_joined: int


class ShownRows(NamedTuple):
    """Columns, and by class the ``outputs`` and what is ``observed``, where known.

    An output is NaN outside its metric's denominator. The columns may have one more
    row, to be marked, which has no values.
    """

    columns: Mapping[Name, Column]
    outputs: Mapping[Any, Array]
    observed: Mapping[Any, Array]
    weights: Floats

    @classmethod
    def of(cls, state: FitState, table: Table | None = None, y: Any = None) -> Self:
        """Return a table's rows with their values, or else the sample's.

        There are no values if they need ``y``, and a table comes without it.
        """
        metric = state.metric
        if table is None:
            real = state.rows.take(state.rows.is_real)
            columns, weights = real.columns, real.weights
            values, is_counted = real.values, real.metric_weights
            # On training rows the labels would flatter the model.
            y_true = real.y_true if real.membership < Membership.TRAINED else None
        else:
            rows = np.random.default_rng(0).permutation(len(table))[:_MAX_ROWS_SHOWN]
            y_true, weights = None, np.ones(len(rows))
            if y is not None:
                dataset = Dataset.from_arguments(table, metric, y)
                assert dataset.y_true is not None
                y_true, weights = dataset.y_true[rows], dataset.weights[rows]
            table = table.take(rows)
            columns = state.features.read(table, state.features.features)
            if y_true is None and metric.needs_y:
                return cls(columns, {}, {}, weights)
            values, is_counted, _ = metric.compute_values(table, y_true)
        values = np.where(is_counted, values, np.nan)
        observed = {
            c: metric.compute_observed(y_true, k) for k, c in enumerate(metric.labels)
        }
        known = {label: v for label, v in observed.items() if v is not None}
        return cls(
            columns, dict(zip(metric.labels, values.T, strict=True)), known, weights
        )

    def inside(self, rule: Conditions) -> Mask:
        """Return which rows meet a rule, as far as its columns are here."""
        known = {name: c for name, c in rule.items() if name in self.columns}
        n_rows = len(next(iter(self.columns.values())).missing)
        return select(known, self.columns, n_rows)[: len(self.weights)]

    def profile(self, domain: Domain, scale: Scale) -> Profile | None:
        """Follow a column through the rows that meet a domain's other conditions."""
        label, rule = domain.target_class, domain.conditions
        others = without(rule, scale.name)
        # Other rows' scores say nothing of what a change does to one row's.
        if label not in self.outputs or domain.kind == DomainKind.RECOURSE:
            return None
        is_counted = (self.weights > 0) & ~np.isnan(self.outputs[label])
        rows = np.flatnonzero(self.inside(others) & is_counted)
        places, is_inside = scale.place()[rows], self.inside(rule)[rows]
        is_point = scale.column.missing[rows] | (not scale.column.is_ordered)
        groups = _groups(places, is_inside, is_point | scale.is_discrete)
        is_shown = np.bincount(groups) >= _MIN_ROWS
        is_told = np.bincount(groups) >= _ROWS_A_POINT / 2  # labels are noisier
        if not is_shown.any():
            return None

        def means(values: Array) -> Floats:
            weights = self.weights[rows]
            totals = np.bincount(groups, weights * values)
            return (totals / np.bincount(groups, weights))[is_shown]

        observed = self.observed.get(label)
        return Profile(
            means(places),
            means(self.outputs[label][rows]),
            None
            if observed is None
            else np.where(is_told[is_shown], means(observed[rows]), np.nan),
            int(np.count_nonzero(means(is_point) == 0)),
        )


def _groups(places: Floats, is_inside: Mask, is_exact: Mask) -> Indices:
    """Group places in order: by quantile within each stretch in or out of a box."""
    keys, order = places.copy(), np.flatnonzero(~is_exact)
    order = order[places[order].argsort(kind="stable")]
    size = max(len(order) / _MAX_POINTS, _ROWS_A_POINT)
    for stretch in np.split(order, np.flatnonzero(np.diff(is_inside[order])) + 1):
        if len(stretch):
            values = places[stretch]
            n_groups = max(round(len(values) / size), 1)
            starts = values[np.linspace(0, len(values), n_groups, False).astype(int)]
            keys[stretch] = starts[starts.searchsorted(values, "right") - 1]
    return np.unique(keys, return_inverse=True)[1]
