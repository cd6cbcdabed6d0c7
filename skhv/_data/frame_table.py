"""A polars frame as a table, through narwhals."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np

from skhv._data.column import Column, is_missing, to_python
from skhv._data.table import Changes, Table
from skhv._data.times import Time
from skhv._typing import Array, Indices


class FrameTable(Table):
    """A polars frame, or another that narwhals knows."""

    def select_columns(self, indices: Sequence[int]) -> Any:
        return self._frame[:, list(indices)].to_native()

    def to_matrix(self) -> Array:
        items = chain.from_iterable(self._frame.rows())
        return np.fromiter(items, object).reshape(len(self), -1)

    def list_non_numeric(self) -> list[int]:
        return [
            index
            for index, dtype in enumerate(self._frame.schema.values())
            if not (dtype.is_float() or dtype.is_integer())
        ]

    def has_categories(self, index: int) -> bool:
        return self._get_series(index).dtype in (nw.Categorical, nw.Enum)

    def mix(self, donors: Sequence[Indices], changes: Changes) -> Any:
        columns = [self._get_series(index)[rows] for index, rows in enumerate(donors)]
        for index, (where, values) in changes.items():
            old = columns[index]
            new = nw.new_series("", values, backend=old.implementation)
            if getattr(old.dtype, "time_zone", None):
                new = new.dt.replace_time_zone("UTC")
            columns[index] = old.scatter(
                np.flatnonzero(where).tolist(), new.cast(old.dtype)
            )
        return nw.from_dict({series.name: series for series in columns}).to_native()

    def list_items(self) -> list[list[Any]]:
        return [self._get_series(index).to_list() for index in range(len(self.names))]

    def has_form_of(self, X: Any) -> bool:
        return type(X) is type(self.native) and X.schema == self.native.schema

    def _concatenate_rows(self, native: Any) -> Any:
        old, new = self._frame, nw.from_native(native, eager_only=True)
        schema = old.schema
        casts = [
            nw.col(n).cast(dtype)
            for n, dtype in new.schema.items()
            if dtype != schema[n]
        ]
        return nw.concat([old.with_columns(casts) if casts else old, new]).to_native()

    def _from_items(self, items: Sequence[Sequence[Any]]) -> Any:
        columns = {}
        for index, column in enumerate(items):
            like = self._get_series(index)
            values = [
                None if is_missing(item) else _to_python_time(item) for item in column
            ]
            series = nw.new_series(like.name, values, backend=like.implementation)
            zone = getattr(like.dtype, "time_zone", None)
            if zone and getattr(series.dtype, "time_zone", None):
                series = series.dt.convert_time_zone(zone)
            with suppress(Exception):  # narwhals lets each library's own through
                cast = series.cast(like.dtype)
                series = (
                    cast
                    if like.dtype.is_float() or cast.to_list() == values
                    else series
                )
            columns[like.name] = series
        return nw.from_dict(columns).to_native()

    # Each of these two takes time for every column, so neither is made for each.
    @cached_property
    def _frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.native, eager_only=True)

    @cached_property
    def _labels(self) -> list[str]:
        return self._frame.columns

    def _get_series(self, index: int) -> nw.Series[Any]:
        return self._frame.get_column(self._labels[index])

    def _read(self, index: int) -> Column:
        return Column.from_series(self._get_series(index))

    def _take(self, rows: Indices) -> Any:
        return self._frame[rows].to_native()


def _to_python_time(item: Any) -> Any:
    if isinstance(item, Time):
        return item.astype(f"{item.dtype.kind}8[us]").item()
    return to_python(item)
