"""The columns of the table that an estimator was fitted on, and their kinds."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from skhv._data.array_table import ArrayTable
from skhv._data.column import Column, is_missing
from skhv._data.column_spec import ColumnSpec, Kind
from skhv._data.features import (
    DatePart,
    DerivedFeature,
    Feature,
    Presence,
    RawColumn,
    parse_feature_name,
)
from skhv._data.inference import Inference, describe_levels, infer_column
from skhv._data.messages import warn_about_data
from skhv._data.selection import find_columns
from skhv._data.table import Table
from skhv._data.time_format import TimeFormat
from skhv._typing import Name
from skhv._validation import require

_NUMBER_SPEC = ColumnSpec()
# A date part adds to a range of the times only if the times span more than its cycle.
_CYCLE_DAYS = {"hour": 1, "weekday": 7, "day": 31, "month": 366}


@dataclass(frozen=True)
class Schema:
    """The names of the columns, and the spec of each.

    Attributes
    ----------
    names : list of str or int
    specs : dict
        By column index. A column that is not listed holds plain numbers.
    declared_indices : frozenset of int
        The columns that ``categorical_features`` lists.
    uncertain_inferences : dict
        By column index, the inferences that have a warning. They are not stored.
    """

    names: list[Name]
    specs: dict[int, ColumnSpec] = field(default_factory=dict)
    declared_indices: frozenset[int] = frozenset()
    uncertain_inferences: dict[int, Inference] = field(default_factory=dict)

    @classmethod
    def infer(
        cls,
        table: Table,
        categorical_features: Any,
        text_features: Any,
        max_rows: int | None = None,
    ) -> Self:
        """Infer the kind of each column that the estimator's parameters do not state.

        Parameters
        ----------
        table : Table
        categorical_features, text_features : list, mask, str or None
            The estimator's parameters.
        max_rows : int, default=None
            The size of a sample that suffices. A format is checked on all rows.
        """
        categorical, text = _find_declared(table, categorical_features, text_features)
        sample = table
        if max_rows is not None and len(table) > max_rows:
            rows = np.random.default_rng(0).choice(len(table), max_rows, replace=False)
            sample = table.take(np.sort(rows))

        def infer_at(rows: Table, index: int) -> Inference:
            if index in text:
                return Inference(ColumnSpec(Kind.TEXT))
            if index in categorical or table.has_categories(index):
                return Inference(describe_levels(rows.column(index)))
            return infer_column(
                rows.column(index),
                table.names[index],
                allows_text=isinstance(text_features, str),
                allows_codes=not isinstance(table, ArrayTable),
            )

        inferences = {}
        for index in sorted({*categorical, *text, *_list_undetermined(table)}):
            inference = infer_at(sample, index)
            if sample is not table and _depends_on_all_rows(inference):
                inference = infer_at(table, index)
            inferences[index] = inference
        return cls(
            table.names,
            {j: found.spec for j, found in inferences.items()},
            frozenset(categorical),
            {j: found for j, found in inferences.items() if found.warning},
        )

    @classmethod
    def from_names(cls, names: list[Name]) -> Self:
        """Return the schema that leaves each column as it is."""
        return cls(names, dict.fromkeys(range(len(names)), ColumnSpec(Kind.CATEGORY)))

    def expect_new_levels(self) -> Self:
        """Return the schema of a stream, whose later chunks may bring any level."""
        specs = {j: replace(s, unseen_fraction=1.0) for j, s in self.specs.items()}
        uncertain_inferences = {
            index: inference
            for index, inference in self.uncertain_inferences.items()
            if inference.spec.kind is not Kind.IDENTIFIER
        }
        return replace(self, specs=specs, uncertain_inferences=uncertain_inferences)

    def get_spec(self, index: int) -> ColumnSpec:
        """Return the spec of a column."""
        return self.specs.get(index, _NUMBER_SPEC)

    def get_kind(self, name: Name) -> Kind:
        """Return the kind of the column with this name."""
        return self.get_spec(self.index_by_name[name]).kind

    @cached_property
    def index_by_name(self) -> dict[Name, int]:
        """The index of each column."""
        return {name: index for index, name in enumerate(self.names)}

    def check_order(self, names: list[Name]) -> None:
        """Raise if columns are reordered, which scikit-learn checks only for text."""
        if names != self.names and set(names) == set(self.names):
            raise ValueError(
                f"The columns of X are in another order than in fit, {self.names}."
            )

    def conform(self, table: Table) -> Table:
        """Return a table whose columns, when they are read, are converted as in fit."""
        return type(table)(table.native, self.names, self._convert_column)

    def check_spellings(self, name: Name, column: Column) -> None:
        """Warn of recased or padded levels, which a model is to get as they are."""
        if name in self.index_by_name:
            self.get_spec(self.index_by_name[name]).check_spellings(column, name)

    def warn_about_columns(self, indices: Iterable[int], *, for_rules: bool) -> None:
        """Issue the warnings on how rules, or else the network, read some columns."""
        for index in sorted(self.uncertain_inferences.keys() & indices):
            if for_rules or not self.uncertain_inferences[index].is_for_rules:
                warn_about_data(str(self.uncertain_inferences[index].warning))

    def create_column_feature(self, index: int) -> Feature:
        """Return the feature by which a rule names a column itself."""
        spec = self.get_spec(index)
        if spec.kind in (Kind.TEXT, Kind.IDENTIFIER):
            return Presence(self.names[index])
        is_parsed = spec.kind in (Kind.NUMBER, Kind.TIME)
        return RawColumn(
            self.names[index],
            spec.text_format if is_parsed else None,
            index in self.declared_indices,
        )

    def list_date_parts(self, table: Table, index: int) -> list[DatePart]:
        """Return the date parts of a column that repeat within its range of times."""
        kind = self.get_spec(index).kind
        if kind is Kind.TIME_OF_DAY:
            return [self._create_date_part(index, "hour")]
        if kind is not Kind.TIME:
            return []
        column = self.create_column_feature(index).compute_values(table)
        times = column.values[~column.missing]
        days = pd.unique(times.astype("M8[D]").view(np.int64))
        parts = [part for part, size in _CYCLE_DAYS.items() if np.ptp(days) >= size]
        # A part that is finer than the times would only describe how they are rounded.
        if (times == times.astype("M8[D]")).all():
            parts = [part for part in parts if part != "hour"]
        if len(np.unique(days.view("M8[D]").astype("M8[M]"))) == len(days):
            parts = [part for part in parts if part not in ("weekday", "day")]
        features = [self._create_date_part(index, part) for part in parts]
        return [feature for feature in features if feature.name not in self.names]

    def find_derived_feature(self, name: Any) -> DerivedFeature | None:
        """Return the date part or the word of a column that a name spells, if any."""
        if not isinstance(name, str) or name in self.index_by_name:
            return None
        feature = parse_feature_name(name)
        texts = list(map(str, self.names))
        if feature is None or feature.column not in texts:
            return None
        index = texts.index(str(feature.column))
        if not isinstance(feature, DatePart):
            return replace(feature, column=self.names[index])
        kind = self.get_spec(index).kind
        has_part = kind is Kind.TIME or (kind, feature.part) == (
            Kind.TIME_OF_DAY,
            "hour",
        )
        require(has_part, f"The column of {name!r}", str(kind), "of the kind 'time'")
        return self._create_date_part(index, feature.part)

    def _create_date_part(self, index: int, part: str) -> DatePart:
        spec = self.get_spec(index)
        assert spec.text_format is None or isinstance(spec.text_format, TimeFormat)
        return DatePart(
            self.names[index],
            part,
            spec.text_format,
            spec.has_zone,
            spec.time_zone,
            spec.utc_offset,
        )

    def _convert_column(self, index: int, column: Column) -> Column:
        return self.get_spec(index).read(column, self.names[index])


def _find_declared(
    table: Table, categorical_features: Any, text_features: Any
) -> tuple[set[int], set[int]]:
    """Return the indices of the declared categorical columns and text columns."""
    found = []
    for parameter, value, default in [
        ("categorical_features", categorical_features, "from_dtype"),
        ("text_features", text_features, "auto"),
    ]:
        is_default = value is None or (isinstance(value, str) and value == default)
        found.append(
            set(() if is_default else find_columns(value, table.names, parameter))
        )
    categorical, text = found
    if both := [table.names[index] for index in sorted(categorical & text)]:
        raise ValueError(
            f"The columns {both} are in both categorical_features and text_features."
        )
    return categorical, text


def _depends_on_all_rows(inference: Inference) -> bool:
    """Tell whether one row outside a sample could change the inference from it."""
    spec = inference.spec
    is_ambiguous = spec.kind is Kind.CATEGORY and inference.warning is not None
    return is_ambiguous or spec.kind is Kind.EMPTY or spec.text_format is not None


def _list_undetermined(table: Table) -> list[int]:
    """Return the columns whose dtype and first row do not show them to be numbers."""
    first_row = table.take(np.arange(1)).to_matrix()[0]
    may_be_empty = [index for index, item in enumerate(first_row) if is_missing(item)]
    return table.list_non_numeric() + may_be_empty
