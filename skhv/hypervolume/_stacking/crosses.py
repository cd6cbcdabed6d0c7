"""Feature crosses: indicators of exact values, and of pairs of them."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from skhv._data.inference import FEW_LEVELS
from skhv._typing import Array, Indices
from skhv.hypervolume._stacking.boosting import MAX_BINS

# The columns with the most values, which give at most 36 crosses.
_MAX_COLUMNS = 8
_MAX_KEYS = 2**18
_MIN_TAIL_FRACTION = 0.25


@dataclass
class CrossEncoder:
    """Turns the encoder's matrix into a sparse one, with a column for each key.

    Attributes
    ----------
    column_pairs : ndarray of shape (n_crosses, 2)
        Column indices. A column that is crossed with itself gives its own values.
    keys : ndarray of shape (n_keys,)
        The sorted hashes of the pairs of values that occur more than once.
    """

    column_pairs: Indices
    keys: NDArray[np.uint64]

    @classmethod
    def fit(cls, matrix: Array, column_pairs: Indices) -> Self:
        """Keep the most frequent pairs of values."""
        keys, counts = np.unique(_hash_pairs(matrix, column_pairs), return_counts=True)
        frequent = np.argsort(-counts, kind="stable")[:_MAX_KEYS]
        # One key at least, so that the linear model has a column.
        repeated_count = max(np.count_nonzero(counts > 1), 1)
        return cls(column_pairs, np.sort(keys[frequent[:repeated_count]]))

    def transform(self, matrix: Array) -> sparse.csr_array:
        """Return a 0/1 matrix of shape (n_rows, n_keys)."""
        hashes = _hash_pairs(matrix, self.column_pairs)
        indices = self.keys.searchsorted(hashes).clip(max=len(self.keys) - 1)
        is_known = self.keys[indices] == hashes
        offsets = np.concatenate([[0], is_known.sum(axis=1).cumsum()])
        return sparse.csr_array(
            (np.ones(offsets[-1], np.float32), indices[is_known], offsets),
            shape=(len(matrix), len(self.keys)),
        )


def select_column_pairs(matrix: Array, level_column_count: int) -> Indices:
    """Return the crosses that the network and the trees could not learn.

    Each has a column of high cardinality. Many of its rows have a repeated value
    beyond the ``FEW_LEVELS`` most frequent levels, which the network embeds, or beyond
    the ``MAX_BINS`` most frequent integers, which the trees tell apart.
    """
    first_level = matrix.shape[1] - level_column_count
    cardinalities, high = {}, set()
    for index, values in enumerate(matrix.T):
        is_level = index >= first_level
        if not is_level and (values % 1 > 0).any():
            continue
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        repeated = np.sort(counts[counts > 1])
        tail = repeated[: -(FEW_LEVELS if is_level else MAX_BINS)]
        if tail.sum() > _MIN_TAIL_FRACTION * len(values):
            high.add(index)
        if is_level or index in high:
            cardinalities[index] = len(repeated)
    columns = sorted(cardinalities, key=lambda j: -cardinalities[j])
    columns = columns[:_MAX_COLUMNS]
    pairs = [pair for pair in combinations(columns, 2) if high & set(pair)]
    singles = [(index, index) for index in columns if high]
    return np.array([*singles, *pairs], np.intp).reshape(-1, 2)


def _hash_pairs(matrix: Array, column_pairs: Indices) -> NDArray[np.uint64]:
    """Return a hash of shape (n_rows, n_crosses) for each pair of float32 values."""
    values = matrix.take(column_pairs.ravel(), axis=1)
    # One bit pattern for every NaN, and one for both zeros.
    values = np.where(np.isnan(values), np.inf, values + 0).astype(np.float32)
    bits = np.ascontiguousarray(values).view(np.uint64)
    hashes = pd.util.hash_array(bits.ravel()).reshape(bits.shape)
    return hashes + np.arange(len(column_pairs), dtype=np.uint64)
