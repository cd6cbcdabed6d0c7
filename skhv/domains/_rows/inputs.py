"""One row, in any form that a user may have it."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from skhv._data.table import Table


def as_row(x: Any, like: Table, required_indices: Sequence[int] | None = None) -> Table:
    """Return a Series, dict, 1-D array or one-row frame in the form of a table.

    A named row may lack the columns outside ``required_indices``, which then have the
    first row's values of ``like``.
    """
    names = like.names
    frame = nw.from_native(x, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if len(frame) != 1:
            raise ValueError(f"This method takes one row; got {len(frame)}.")
        if like.has_form_of(x):
            return type(like)(x, names)
        x = dict(zip(frame.columns, frame.row(0), strict=True))
    elif nw.dependencies.is_pandas_series(x):
        x = x.to_dict()

    if isinstance(x, Mapping):
        absent = [name for name in names if name not in x]
        if absent and required_indices is not None:
            required = {names[index] for index in required_indices}
            if required <= x.keys():
                first_row = like.take(np.arange(1)).to_matrix()[0]
                return as_row(dict(zip(names, first_row, strict=True)) | dict(x), like)
        # A Series made from a bare array is numbered, and is read by position.
        if absent and list(x) != list(range(len(names))):
            raise ValueError(f"The row lacks the columns {absent}.")
        items = list(x.values()) if absent else [x[name] for name in names]
    else:
        # As objects, times in nanoseconds would turn into integers.
        is_times = isinstance(x, np.ndarray) and x.dtype.kind in "mM"
        values = x if is_times else np.array(x, dtype=object)
        if values.shape not in ((len(names),), (1, len(names))):
            raise ValueError(
                f"This method takes one row of {len(names)} values; got shape "
                f"{values.shape}."
            )
        items = list(values.ravel())
    return like.from_items([[item] for item in items])


def in_form_of(table: Table, like: Table) -> Table:
    """Return a table's rows in the library and the dtypes of another, unconverted."""
    if like.has_form_of(table.native):
        return type(like)(table.native, like.names)
    return like.from_items(table.list_items())
