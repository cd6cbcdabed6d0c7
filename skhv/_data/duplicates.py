"""Finding the rows that are copies of each other, and not equal by chance."""

from collections.abc import Collection

import numpy as np

from skhv._data.column import split_patterns
from skhv._data.table import Table
from skhv._typing import Indices

# So few distinct rows, each so often, are the cells of a cross-table, which new rows
# fall into as well.
MAX_CELLS, _MIN_CELL_ROWS = 32, 8
# Equal rows are copies if independent columns would give under this share of them.
_CHANCE = 0.05
_TRIAL_ROWS, _ID_ROWS = 256, 8192


def copy_ids(table: Table, ignored: Collection[int] = ()) -> Indices:
    """Return, for each row, the first that it is a copy of, or else itself.

    Copies may differ in the ``ignored`` columns.
    """
    n_rows = len(table)
    tied = np.arange(n_rows)
    pattern: Indices = np.zeros(n_rows, dtype=np.intp)
    expected = np.full(n_rows, float(n_rows))
    for index in _sort_by_distinct_count(table):
        if index in ignored:
            continue
        ranks = table.column(index).compute_ranks()[1]
        n_alike = np.bincount(ranks)[ranks[tied]]
        # A value of its own tells a row apart, with no need to sort it.
        if not (is_tied := n_alike > 1).any():
            return np.arange(n_rows)
        tied, expected = tied[is_tied], expected[is_tied] * n_alike[is_tied] / n_rows
        pattern = split_patterns(pattern[is_tied], ranks[tied])[1]
        is_tied = np.bincount(pattern)[pattern] > 1
        tied, pattern, expected = tied[is_tied], pattern[is_tied], expected[is_tied]
        if not len(tied):
            break

    ids = np.arange(n_rows)
    _, first, pattern, counts = np.unique(pattern, True, True, True)
    if n_rows - len(tied) + len(first) > min(MAX_CELLS, n_rows / _MIN_CELL_ROWS):
        is_copy = expected < _CHANCE * (counts[pattern] - 1)
        ids[tied[is_copy]] = tied[first[pattern[is_copy]]]
    return ids


def find_id_columns(table: Table) -> frozenset[int]:
    """Return the columns of text or whole numbers in which no value seems to repeat."""
    trial = table.take(np.arange(0, len(table), len(table) // _ID_ROWS + 1))
    columns = map(trial.column, range(len(table.names)))
    return frozenset(
        index
        for index, column in enumerate(columns)
        if column.is_whole and len(np.unique(column.values)) == len(trial)
    )


def _sort_by_distinct_count(table: Table) -> list[int]:
    """Order the columns so that, in most tables, the first tells all rows apart."""
    trial = table.take(np.arange(0, len(table), len(table) // _TRIAL_ROWS + 1))
    n_distinct = []
    for index in range(len(table.names)):
        n_distinct.append(len(np.unique(trial.column(index).values)))
        if n_distinct[-1] == len(trial):
            break
    n_distinct += [0] * (len(table.names) - len(n_distinct))
    return np.argsort(np.negative(n_distinct), kind="stable").tolist()
