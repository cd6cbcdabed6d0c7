"""What ``fit`` learns about a model, kept to answer later questions about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from skhv._data.column import Column
from skhv._data.table import Table
from skhv._typing import Indices, Name
from skhv.domains._metrics.metric import Metric
from skhv.domains._model_adapter.adapter import ModelAdapter
from skhv.domains._rules.conditions import Conditions, select
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._sampling.examples import Examples
from skhv.domains._sampling.pool import Pool
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._selection.axes import Axis, rank_features
from skhv.domains._selection.search_space import SearchSettings
from skhv.domains._statistics.intervals import Estimate, MeanEstimator

_MAX_ROWS_SEARCHED = 8192
_MAX_CANDIDATES = 256


@dataclass(frozen=True)
class FitState:
    """``rows`` are on the data's own measure, whichever the domains are on."""

    metric: Metric
    features: FeatureSpace
    settings: SearchSettings
    rows: EvaluationSet
    examples: Examples
    is_weighted: bool

    @property
    def model(self) -> ModelAdapter:
        """The model whose own score is explained, which a local rule needs."""
        if self.metric.model is None or not self.metric.is_score:
            raise TypeError(
                "A row is explained by one model's own score, and not by an error, a "
                "difference or y. Fit with output='score' and no baseline."
            )
        return self.metric.model

    @cached_property
    def few_rows(self) -> EvaluationSet:
        """Those of the rows on which a rule for one row is sought."""
        order = np.random.default_rng(0).permutation(len(self.rows))
        return self.rows.take(np.sort(order[:_MAX_ROWS_SEARCHED]))

    @cached_property
    def axes(self) -> dict[Name, Axis]:
        """The features that a rule on those rows may use."""
        axes = rank_features(
            self.few_rows, self.rows.influential, self.features.features
        )
        return {axis.name: axis for axis in axes}

    @cached_property
    def pool(self) -> Pool:
        """The examples, ready to make variants of a row from."""
        return Pool.of(self.examples, self.features)

    @cached_property
    def candidates(self) -> list[Name]:
        """The features that a row's rule may use: one may matter for that row alone."""
        columns = self.pool.mixer.columns
        names = dict.fromkeys([*self.rows.influential, *self.features.searchable])
        blanked = self.examples.blanked
        usable = [
            name
            for name in names
            if not columns[name].opaque
            and self.features.get_base_name(name) not in blanked
        ]
        varying = (n for n in usable if np.ptp(self.pool.source(n).axis.ranked.ranks))
        # Constant ones get any room that is left, since a new row may differ in them.
        ordered = dict.fromkeys([*islice(varying, _MAX_CANDIDATES), *usable])
        return list(ordered)[:_MAX_CANDIDATES]

    @cached_property
    def probes(self) -> Indices:
        """By block, a few examples that differ in it."""
        return self.pool.probes(self.candidates)

    def coverage(self, rule: Conditions) -> float:
        """Return the share of the real rows that meet a rule over any features."""
        if rule.keys() <= self.rows.columns.keys():
            return self.rows.compute_coverage(rule)
        weights = self.examples.weights
        inside = select(rule, self.pool.mixer.columns, len(weights))
        return float(np.average(inside, weights=weights))

    def estimate_coverage(self, rule: Conditions) -> Estimate | None:
        """Return the interval of a rule's coverage, if ``fit`` kept its features."""
        if not rule.keys() <= self.rows.columns.keys():
            return None
        inside = self.rows.select(rule)
        group_ids = self.rows.assign_blocks(inside).group_ids
        estimator = MeanEstimator(inside, self.rows.real_weights, group_ids)
        return estimator.estimate(self.rows.is_real)

    def read_rows(
        self, table: Table, names: Iterable[Name] | None = None
    ) -> dict[Name, Column]:
        """Return features of new rows, or else the candidates, as in ``fit``."""
        columns = self.features.read(table, self.candidates if names is None else names)
        for name, column in columns.items():
            like = self.pool.mixer.columns[name]
            if like.levels is not None:
                self.features.schema.check_spellings(name, column)
                columns[name] = column.as_levels()
            elif column.levels is None and column.is_time == like.is_time:
                continue
            elif like.missing.all():  # an empty column had no type of its own
                columns[name] = like.take(np.zeros(len(table), dtype=int))
            elif not column.missing.all():
                raise ValueError(
                    f"A row has {column.item(int(column.missing.argmin()))!r} in the "
                    f"column {name!r}, which had another type in fit."
                )
        return columns
