"""Conditions on the user's columns: the rows that they select, and their exports."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from skhv._data.array_table import ArrayTable
from skhv._data.column_spec import ColumnSpec, Kind
from skhv._data.date_parts import WEEKDAYS
from skhv._data.features import (
    DatePart,
    Feature,
    OneHotGroup,
    Presence,
    RawColumn,
    Word,
    parse_feature_name,
)
from skhv._data.reading import as_table
from skhv._data.table import Table
from skhv._typing import Mask, Name
from skhv._validation import require
from skhv.domains._exports.pandas import to_query
from skhv.domains._rules.conditions import Condition, Interval, Levels, OneHot, select

_PRESENCE_CONDITIONS = Interval(), Levels([], missing=True), Levels([], exclude=True)


class FrozenDict(Mapping[Name, Any]):
    """A read-only dict that, unlike a ``MappingProxyType``, pickles and hashes."""

    def __init__(self, items: Mapping[Name, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Name) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True, repr=False)
class Rule:
    """A conjunction of conditions, with no estimates. Domain documents the fields."""

    conditions: Mapping[Name, Condition]
    _: KW_ONLY
    positions: Mapping[Name, int] = field(default_factory=dict)
    features: Mapping[Name, Feature] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "conditions", FrozenDict(self.conditions))
        object.__setattr__(self, "positions", FrozenDict(self.positions))
        features = {name: self._resolve_feature(name) for name in self.conditions}
        object.__setattr__(self, "features", FrozenDict(features))

    def contains(self, X: Any) -> Any:
        """Return which rows are inside.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features), dict or Series
            A frame needs only the columns that the rule names. An array needs the
            order that they had in ``fit``. A dict or a Series is one row.

        Returns
        -------
        ndarray of bool of shape (n_samples,), or bool for one row
        """
        if isinstance(X, Table):
            return self._select_rows(X)
        is_row = isinstance(X, Mapping) or is_pandas_series(X)
        table = _wrap_row(X) if is_row else self._wrap_rows(X)
        self._check_spellings(table)
        inside = self._select_rows(table)
        return bool(inside[0]) if is_row else inside

    def to_query(self) -> str:
        """Return the rule as an expression for :meth:`pandas.DataFrame.query`."""
        return to_query(self.conditions, self.features)

    def to_polars(self) -> Any:
        """Return the rule as an expression for :meth:`polars.DataFrame.filter`."""
        from skhv.domains._exports.polars import to_polars

        return to_polars(self.conditions, self.features)

    def to_sql(self, dialect: str | None = None) -> str:
        """Return the rule as the condition of a ``WHERE`` clause.

        Parameters
        ----------
        dialect : str, default=None
            One that sqlglot knows, such as ``"postgres"``, ``"mysql"``, ``"bigquery"``
            or ``"duckdb"``. ``None`` is standard SQL. Name the dialect for an engine
            that reads double quotes or backslashes its own way, as MySQL does.

        Returns
        -------
        str

        Raises
        ------
        ValueError
            If the dialect cannot express a condition, such as a word in T-SQL.
        """
        from skhv.domains._exports.sql import to_sql

        return to_sql(self.conditions, self.features, dialect)

    def _resolve_feature(self, name: Name) -> Feature:
        """Return the given feature of a condition, or the one that its name spells."""
        condition = self.conditions[name]
        if isinstance(condition, OneHot):
            return OneHotGroup(name, tuple(condition.columns), condition.boolean)
        feature = self.features.get(name)
        if feature is None and name not in self.positions:
            feature = parse_feature_name(name)
        if isinstance(feature, Word):
            is_valid = (
                isinstance(condition, Levels) and sum(condition.admits([0, 1])) == 1
            )
            expected = "Levels([True]) or Levels([False])"
            require(is_valid, f"The condition on {name!r}", condition, expected)
        if isinstance(feature, DatePart) and isinstance(condition, Levels):
            values = list(feature.cycle or WEEKDAYS)
            is_valid = set(condition.levels) <= set(values)
            require(
                is_valid, f"The levels of {name!r}", condition.levels, f"among {values}"
            )
        if isinstance(feature, Presence) and condition not in _PRESENCE_CONDITIONS:
            feature = None
        if feature is None or getattr(feature, "is_categorical", False):
            return RawColumn(name)
        return feature

    def _wrap_rows(self, X: Any) -> Table:
        """Return a table in which an array's columns have their names from ``fit``."""
        table = as_table(X)
        if not isinstance(table, ArrayTable):
            return table
        names = [None if name in self.positions else name for name in table.names]
        for name, index in self.positions.items():
            if index < len(names):
                names[index] = name
        return ArrayTable(
            table.native, [f"_{j}" if n is None else n for j, n in enumerate(names)]
        )

    def _select_rows(self, table: Table) -> Mask:
        columns = {name: f.compute_values(table) for name, f in self.features.items()}
        return select(self.conditions, columns, len(table))

    def _check_spellings(self, table: Table) -> None:
        """Warn of levels that differ from a listed one only in case or in spaces."""
        for name, condition in self.conditions.items():
            if isinstance(self.features[name], RawColumn) and isinstance(
                condition, Levels
            ):
                listed = [*condition.levels, *condition.order]
                texts = frozenset(level for level in listed if isinstance(level, str))
                spec = ColumnSpec(Kind.CATEGORY, levels=texts)
                spec.check_spellings(table.get_column(name), name)


def _wrap_row(row: Any) -> Table:
    """Return a dict or a Series as a table, much faster than a frame is built."""
    items = dict(row.items())
    values = np.fromiter(items.values(), object, len(items))
    return ArrayTable(values[None], list(items))
