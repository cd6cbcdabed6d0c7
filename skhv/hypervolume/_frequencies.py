"""Frequency tables, whose rows are a cell and a label, and whose weights are counts.

One is trained on as the cases that it counts. Its own few rows would give an epoch too
few steps, make every level look rare, and lose a cell's label to a validation fold.
"""

from functools import reduce

import numpy as np
import pandas as pd

from skhv._data.column import split_patterns
from skhv._data.duplicates import MAX_CELLS
from skhv._typing import Array, Floats, Indices
from skhv.hypervolume._batching import Rows
from skhv.hypervolume._splitting import hash_rows

# More cases than this, and than this many a row, give way to fewer with weights.
_MAX_CASES, _MAX_CASES_A_ROW = 2**15, 4


def find_cases(rows: Rows, counts: Floats) -> tuple[Indices, Floats] | None:
    """Return each case's row and weight, or None if these are no frequency table."""
    hashes = hash_rows(rows)
    if hashes is None or not _is_frequency_table(hashes, rows.y, counts):
        return None
    share = min(max(_MAX_CASES, _MAX_CASES_A_ROW * len(rows)) / counts.sum(), 1)
    repeats = np.rint(share * counts).clip(1).astype(np.intp)
    return rows.index.repeat(repeats), (counts / repeats).repeat(repeats)


def _is_frequency_table(hashes: Array, labels: Indices, counts: Floats) -> bool:
    """Tell whether no cell has a label twice, and most rows share theirs with another.

    With one label a cell, a table looks like a panel with survey weights, which would
    be overfitted as cases. So it must then be a tiny cross-table, with whole counts.
    """
    columns = [pd.factorize(part)[0] for part in hashes.T]
    cells = reduce(lambda cells, column: split_patterns(cells, column)[1], columns)
    if len(split_patterns(cells, labels)[0]) < len(labels):
        return False
    if np.median(np.bincount(cells)[cells]) >= 2:
        return True
    is_crossed = all(column.max() < len(labels) / 2 for column in columns)
    is_whole = np.allclose(counts, counts.round(), rtol=1e-9)
    return bool(cells.max() < MAX_CELLS and is_crossed and is_whole)
