"""Choosing the kind of table for the user's input."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe
from pandas.api.types import is_list_like
from scipy import sparse
from sklearn.utils import check_array

from skhv._data.array_table import ArrayTable
from skhv._data.column import to_python
from skhv._data.frame_table import FrameTable
from skhv._data.pandas_table import PandasTable
from skhv._data.table import Table
from skhv._typing import Name


def is_named_row(X: Any) -> bool:
    """Tell whether ``X`` is one row: a dict, or a pandas Series with named values."""
    if isinstance(X, pd.Series):
        return X.index.inferred_type == "string"
    # A dict of arrays is not a row, although a row may hold a list among its values.
    return _is_dict(X) and not all(map(is_list_like, X.values()))


def has_named_rows(X: Any) -> bool:
    """Tell whether ``X`` is a named row or a list of dicts, with no column order."""
    is_records = isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)
    return is_records or is_named_row(X)


def as_table(X: Any, names: Sequence[Name] | None = None) -> Table:
    """Wrap an array, a frame, a list of rows, a dict of columns, or one named row.

    Of named rows, the table has the columns ``names`` in that order, or else all.
    """
    if has_named_rows(X):
        X = _build_frame([X] if is_named_row(X) else X, names)
    elif _is_dict(X):
        X = pd.DataFrame(X)
    # narwhals is slow to wrap a frame, and is left to refuse repeated names.
    if is_pandas_dataframe(X) and X.columns.is_unique:
        return PandasTable(X, [to_python(name) for name in X.columns.tolist()])
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return FrameTable(X, frame.columns)
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame. Call its collect method first.")
    if isinstance(X, list | tuple):
        # numpy would turn the numbers beside a string into strings.
        has_text = np.asarray(X).dtype.kind in "US"
        X = np.asarray(X, dtype=object if has_text else None)
    array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    return ArrayTable(array, [f"x{j}" for j in range(array.shape[1])])


def _is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # as a DOK matrix is


def _build_frame(rows: Sequence[Any], names: Sequence[Name] | None) -> pd.DataFrame:
    frame = pd.DataFrame([dict(row) for row in rows])
    if names is None:
        return frame
    for row in rows:
        if absent := [name for name in names if name not in row]:
            raise ValueError(
                f"A row lacks the columns {absent}; it has {list(row.keys())}."
            )
    return frame if list(frame.columns) == names else frame[names]
