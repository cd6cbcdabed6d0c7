"""A numpy array as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skhv._data.column import Column, is_missing
from skhv._data.table import Changes, Table
from skhv._typing import Array, Indices


class ArrayTable(Table):
    """A numpy array."""

    def select_columns(self, indices: Sequence[int]) -> Array:
        return self.native[:, indices]

    def to_matrix(self) -> Array:
        return self.native

    def list_non_numeric(self) -> list[int]:
        return [] if self.native.dtype.kind in "fiu" else list(range(len(self.names)))

    def mix(self, donors: Sequence[Indices], changes: Changes) -> Array:
        mixed = np.empty((len(donors[0]), len(donors)), self.native.dtype)
        for index, rows in enumerate(donors):
            mixed[:, index] = self.native[rows, index]
        for index, (where, values) in changes.items():
            mixed[where, index] = values
        return mixed

    def list_items(self) -> list[list[Any]]:
        return list(map(list, self.native.T))

    def has_form_of(self, X: Any) -> bool:
        return isinstance(X, np.ndarray) and X.dtype == self.native.dtype

    def _concatenate_rows(self, native: Array) -> Array:
        return np.concatenate([self.native, native])

    def _from_items(self, items: Sequence[Sequence[Any]]) -> Array:
        if self.native.dtype.kind in "OUS":
            return np.array(items, dtype=object).T
        numbers = np.array(
            [[np.nan if is_missing(v) else v for v in c] for c in items]
        ).T
        with np.errstate(invalid="ignore"):
            cast = numbers.astype(self.native.dtype)
        return cast if cast.dtype.kind == "f" or (cast == numbers).all() else numbers

    def _read(self, index: int) -> Column:
        return Column.from_array(self.native[:, index])

    def _take(self, rows: Indices) -> Array:
        return self.native[rows]
