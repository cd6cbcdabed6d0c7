"""A pandas frame as a table."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe

from skhv._data.column import Column, is_missing
from skhv._data.table import Changes, Table
from skhv._data.times import get_zone_name
from skhv._typing import Array, Indices, Mask


class PandasTable(Table):
    """A pandas frame, whose index and object columns narwhals would not preserve."""

    def select_columns(self, indices: Sequence[int]) -> Any:
        return self.native.iloc[:, list(indices)]

    def to_matrix(self) -> Array:
        return self.native.to_numpy(object)

    def list_non_numeric(self) -> list[int]:
        dtypes = enumerate(self.native.dtypes)
        return [index for index, dtype in dtypes if dtype.kind not in "fiu"]

    def has_categories(self, index: int) -> bool:
        return self.native.iloc[:0, index].dtype.name == "category"

    def mix(self, donors: Sequence[Indices], changes: Changes) -> Any:
        columns = []
        for index, series in enumerate(self._all_series):
            array = series.array.take(donors[index])
            if index in changes:
                array = _replace_values(array, *changes[index])
            # Only a Series keeps objects from being inferred as text or as times.
            is_bare = series.dtype != object
            columns.append(
                array if is_bare else pd.Series(array, dtype=object, copy=False)
            )
        return self._create_frame(columns)

    def list_categories(self, index: int) -> list[Any]:
        return list(getattr(self.native.dtypes.iloc[index], "categories", ()))

    def list_items(self) -> list[list[Any]]:
        return [series.tolist() for _, series in self.native.items()]

    def has_form_of(self, X: Any) -> bool:
        if not is_pandas_dataframe(X) or not (new := X.dtypes).equals(
            self.native.dtypes
        ):
            return False
        # Equal dtypes may order their categories, and so their codes, differently.
        pairs = zip(new, self.native.dtypes, strict=True)
        return all(
            a.categories.equals(b.categories) for a, b in pairs if a.name == "category"
        )

    def _concatenate_rows(self, native: Any) -> Any:
        wider = {
            name: new
            for (name, old), new in zip(
                self.native.dtypes.items(), native.dtypes, strict=True
            )
            if new.name == "category" and new != old
        }
        old = self.native.astype(wider) if wider else self.native
        return pd.concat([old, native], ignore_index=True)

    def _from_items(self, items: Sequence[Sequence[Any]]) -> Any:
        return self._create_frame(list(map(_create_series, items, self.native.dtypes)))

    @cached_property
    def _all_series(self) -> list[Any]:
        return [series for _, series in self.native.items()]

    def _create_frame(self, columns: list[Any]) -> Any:
        frame = type(self.native)(dict(enumerate(columns)), copy=False)
        frame.columns = self.native.columns
        return frame

    def _read(self, index: int) -> Column:
        series = self.native.iloc[:, index]
        dtype = series.dtype
        if isinstance(dtype, np.dtype):
            return Column.from_array(series.to_numpy())
        if isinstance(dtype, pd.SparseDtype):
            return Column.from_array(series.sparse.to_dense().to_numpy())
        if isinstance(dtype, pd.CategoricalDtype):
            used = series.array.remove_unused_categories()
            column = Column.from_objects([*used.categories, None], infer=False)
            column = column.gather(used.codes.astype(np.intp))
            return column.order_levels(dtype.categories, is_ordered=dtype.ordered)
        if isinstance(dtype, pd.DatetimeTZDtype):
            times = Column.from_array(series.array.tz_convert(None).to_numpy())
            if zone_name := get_zone_name(dtype.tz):
                return replace(times, utc=True, time_zone=zone_name)
            local_times = series.array.tz_localize(None).to_numpy()
            return replace(times, utc=True, local_times=local_times)
        if isinstance(dtype, pd.StringDtype):
            return Column.from_objects(series.array, infer=False)
        return Column.from_series(nw.from_native(series, series_only=True))

    def _take(self, rows: Indices) -> Any:
        return self.native.take(rows)


def _replace_values(array: Any, where: Mask, values: Any) -> Any:
    """Replace some values of an array. New times are in UTC if it has a zone."""
    if isinstance(array.dtype, pd.SparseDtype):
        dense = _replace_values(
            pd.array(array.to_dense(), array.dtype.subtype), where, values
        )
        return type(array)(np.asarray(dense), dtype=array.dtype)
    old = next(iter(array[~array.isna()][:1]), None)
    if isinstance(old, dt.datetime):
        values = pd.DatetimeIndex(values)
        values = (
            values.tz_localize("UTC").tz_convert(old.tzinfo) if old.tzinfo else values
        )
    elif isinstance(old, dt.timedelta):
        values = pd.TimedeltaIndex(values)
    if array.dtype.kind == "O":
        values = np.asarray(values.astype(object))
    array[where] = values
    return array


def _create_series(items: Sequence[Any], dtype: Any) -> Any:
    """Return a Series of some items, in ``dtype`` unless that would change them."""
    values = [np.nan if is_missing(item) else item for item in items]
    if isinstance(dtype, pd.CategoricalDtype):
        known = set(dtype.categories)
        if unseen := dict.fromkeys(v for v in values if v == v and v not in known):
            dtype = pd.CategoricalDtype([*dtype.categories, *unseen])
    if dtype == np.dtype(bool) and any(item is pd.NA for item in items):
        dtype = pd.BooleanDtype()
    with suppress(TypeError, ValueError, OverflowError):
        series = pd.Series(values, dtype=dtype)
        if all(map(_is_lossless_cast, values, series)):
            return series
        if zone := getattr(series.dropna().iloc[0], "tzinfo", None):
            return pd.Series(values, dtype=pd.DatetimeTZDtype("ns", zone))
    return pd.Series(values)


def _is_lossless_cast(old: Any, new: Any) -> bool:
    """Tell whether a cast kept a value. Floats may round, and text may be parsed."""
    if isinstance(new, bool | np.bool_):
        return bool(old == new)
    if isinstance(new, float | np.floating | str) or is_missing(new):
        return True
    if isinstance(new, dt.date):
        old, new = pd.Timestamp(old), pd.Timestamp(new)
        return bool(old == (new if old.tz else new.tz_localize(None)))
    if isinstance(new, Decimal):
        return float(old) == float(new)
    return isinstance(old, str) or old is new or bool(old == new)
