"""Finding the columns that a parameter names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skhv._data.column import to_python
from skhv._typing import Name
from skhv._validation import is_count, require


def find_columns(
    chosen: Any, names: list[Name], parameter: str, n_columns: int | None = None
) -> list[int]:
    """Resolve names, positions or a mask."""
    is_list = isinstance(chosen, Iterable) and not isinstance(chosen, str)
    require(is_list, parameter, chosen, "a list of column names or positions")
    keys = [to_python(key) for key in chosen]
    if keys and all(isinstance(key, bool) for key in keys):
        n_columns = n_columns or len(names)
        require(
            len(keys) == n_columns, f"The mask {parameter}", keys, f"{n_columns} long"
        )
        return np.flatnonzero(keys).tolist()
    for key in keys:
        if key not in names and not (is_count(key, 0) and key < len(names)):
            raise ValueError(
                f"{parameter} names {key!r}, which is not among the columns {names}."
            )
    return [names.index(key) if key in names else key for key in keys]
