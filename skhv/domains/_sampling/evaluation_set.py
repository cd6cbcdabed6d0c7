"""Rows with their values: all that the search and the estimates need from a model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from skhv._data.column import Column
from skhv._typing import Array, Floats, Indices, Mask, Name
from skhv.domains._metrics.metric import MetricValues
from skhv.domains._rules.conditions import Conditions, select
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._sampling.membership import Membership
from skhv.domains._statistics.blocks import assign_blocks


@dataclass(frozen=True)
class EvaluationSet:
    """Real rows, followed by any generated ones.

    Attributes
    ----------
    source
        Which rows a mean is over: the real ones, synthetic ones that stand in for those
        that the model has memorized, or rows drawn from a volume.
    influential
        The features that rules may use and the model does, the strongest first.
    values, metric_weights, smoothed_values, decisions
        A column for each label. The first three are those of a MetricValues.
    y_true
        Arbitrary for a generated row.
    counts
        How many of the user's rows each stands for, which is 0 if it is generated.
    is_complete
        Whether all the user's rows are among these.
    """

    source: Literal["real", "synthetic", "volume"]
    influential: list[Name]
    columns: dict[Name, Column]
    values: Floats
    metric_weights: Mask
    smoothed_values: Floats | None
    decisions: Mask | None
    y_true: Array | None
    weights: Floats
    counts: Floats
    group_ids: Indices
    has_user_groups: bool
    is_complete: bool
    membership: Membership

    @classmethod
    def from_sample(
        cls,
        sample: Dataset,
        influential: list[Name],
        columns: Mapping[Name, Column],
        values: MetricValues,
        decisions: Mask | None,
        membership: Membership,
    ) -> Self:
        """Return the real rows of a sample."""
        # Copies, since they outlive fit and the sample may be the user's own table.
        all_rows = np.arange(len(sample.table))
        return cls(
            source="real",
            influential=influential,
            columns={name: column.take(all_rows) for name, column in columns.items()},
            values=values.values,
            metric_weights=values.weights,
            smoothed_values=values.smoothed,
            decisions=decisions,
            y_true=sample.y_true,
            weights=sample.weights,
            counts=sample.counts,
            group_ids=sample.group_ids,
            has_user_groups=sample.has_user_groups,
            is_complete=sample.is_complete,
            membership=membership,
        )

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def is_real(self) -> Mask:
        """Which rows are the user's."""
        return self.counts > 0

    @cached_property
    def real_weights(self) -> Floats:
        """The weights of the user's rows, and 0 for the others."""
        return self.weights * self.is_real

    @cached_property
    def generated_weights(self) -> Floats:
        """The weights of the generated rows, and 0 for the user's."""
        return self.weights * ~self.is_real

    @cached_property
    def mean_weights(self) -> Floats:
        """Each row's weight in a mean. For a rate, select its target first."""
        weights = self.real_weights if self.source == "real" else self.generated_weights
        return weights * self.metric_weights.any(axis=1)

    @cached_property
    def coverage_weights(self) -> Floats:
        """Each row's weight in the coverage that the search aims for."""
        return self.real_weights if self.source == "volume" else self.mean_weights

    def take(self, rows: Any) -> Self:
        """Return some of the rows."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        arrays: dict[str, Any] = {k: v[rows] for k, v in self._get_arrays().items()}
        return replace(self, columns=columns, **arrays)

    def select_target(self, index: int) -> Self:
        """Return the rows with one label's values, weights and decisions."""
        arrays: dict[str, Any] = {
            name: array[:, [index]]
            for name, array in self._get_arrays().items()
            if array.ndim == 2
        }
        return replace(self, **arrays)

    def assign_blocks(self, values: Array) -> Self:
        """Return the rows with blocks as their groups, if ``values`` call for that."""
        if self.has_user_groups or self.source == "volume":
            return self
        weights = self.real_weights * self.metric_weights.any(axis=1)
        blocks = assign_blocks(values, weights, self.group_ids, self.columns.values())
        return replace(self, group_ids=blocks)

    def concatenate_rows(self, generated: Self) -> Self:
        """Return these rows and then others, under the others' source."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), value])
            for name, value in generated._get_arrays().items()
        }
        columns = {
            name: Column.concatenate([self.columns[name], column])
            for name, column in generated.columns.items()
        }
        return replace(generated, columns=columns, **arrays)

    def select(self, conditions: Conditions) -> Mask:
        """Return which rows meet the conditions."""
        return select(conditions, self.columns, len(self))

    def compute_coverage(self, conditions: Conditions) -> float:
        """Return the weighted fraction of the real rows that meet the conditions."""
        weights = self.real_weights
        return min(float(weights @ self.select(conditions) / weights.sum()), 1.0)

    def compute_mean(self, index: int) -> float:
        """Return the overall mean of one column of the values."""
        return float(np.average(self.values[:, index], weights=self.mean_weights))

    def _get_arrays(self) -> dict[str, Array]:
        return {
            field.name: value
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray)
        }
