"""Setting rows aside for validation, with dependent rows kept together."""

import copy
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor

from skhv._data.duplicates import copy_ids, find_id_columns
from skhv._data.messages import warn_about_data
from skhv._data.reading import as_table
from skhv._typing import Array, Indices
from skhv._validation import check_groups, require
from skhv.hypervolume._batching import KeptSparse, Lazy, Rows

# Fewer rows than this say too little to choose an epoch by.
_MIN_VALIDATION_ROWS = 5
# Enough for each of six folds to sample the whole table, and each class.
_MIN_BLOCK_COUNT = 40
_BLOCKS_PER_CLASS = 10
# A row is hashed in this many parts, enough for copy_ids to tell copies from chance.
_HASHES = 8
_CHUNK_VALUES = 2**19


def find_units(rows: Rows, groups: Any) -> Indices:
    """Number the sets of rows that must stay in one fold.

    They are the ``groups``, or else blocks of consecutive rows with all their copies.
    Blocks keep repeated entities and close times together (Roberts et al. 2017, "Cross-
    validation strategies for data with temporal, spatial, hierarchical, or phylogenetic
    structure"), and cost independent rows nothing.
    """
    assert rows.codes is not None
    if groups is not None:
        return pd.factorize(check_groups(groups, len(rows.codes))[rows.index])[0]
    hashes = hash_rows(rows, ignores_ids=True)
    originals = np.arange(len(rows)) if hashes is None else copy_ids(as_table(hashes))
    original_indices, inverse = np.unique(originals, return_inverse=True)
    if hashes is not None:
        # Sorted cases of a cross-table: a block would hold a cell out, or its label.
        is_repeat = (np.diff(hashes[original_indices], axis=0) == 0).all(axis=1)
        if is_repeat.sum() > len(original_indices) / 2:
            return inverse
    return _assign_blocks(rows.y[original_indices])[inverse]


def split_by_share(
    rows: Rows, share: float, units: Indices, n_members: int, seed: int
) -> tuple[Rows, Rows | None]:
    """Hold a different share of the rows out from each member.

    Return training rows and validation rows, or None if too few can be spared. For an
    ensemble, all rows train, with a weight of 0 for the member that validates on them.
    The same seed gives the same folds, so a warm start never validates a member on rows
    that it has trained on.
    """
    rng = np.random.default_rng(seed)
    folds = assign_folds(rows.y, units, min(share, 1 / n_members), n_members, rng)
    is_held = folds >= 0
    if is_held.sum() < _MIN_VALIDATION_ROWS:
        if units.max() + 1 < _MIN_VALIDATION_ROWS <= share * len(rows):
            warn_about_data(
                f"The rows form {units.max() + 1} groups, which leave too few to "
                "validate on. Training runs for max_epochs without validation, and may "
                "overfit. Pass finer groups, or X_val."
            )
        return rows, None
    if n_members == 1:
        return rows.subset(~is_held), rows.subset(is_held)
    assert rows.codes is not None
    members = np.full(len(rows.codes), -1)
    members[rows.index] = folds
    kept = (members[:, None] != np.arange(n_members)).astype(np.float32)
    if rows.weights is not None:
        kept *= rows.weights[:, None]
    return replace(rows, weights=kept), replace(rows.subset(is_held), members=members)


def split_by_splitter(rows: Rows, splitter: Any, groups: Any, seed: int) -> Any:
    """Return a skorch splitter's two parts: rows, or any dataset of its own."""
    given, splitter = splitter, copy.copy(splitter)
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = seed
    extra = {} if groups is None else {"groups": find_units(rows, groups)}
    train, valid = (
        rows.subset(part.indices) if getattr(part, "dataset", None) is rows else part
        for part in splitter(rows, rows.y, **extra)
    )
    if extra and isinstance(valid, Rows):
        is_train, is_valid = (np.isin(rows.index, p.index) for p in (train, valid))
        is_shared = np.isin(extra["groups"][is_train], extra["groups"][is_valid])
        needed = "a share, or a splitter that keeps each group on one side"
        require(not is_shared.any(), "With groups, train_split", given, needed)
    return train, valid


def _assign_blocks(codes: Indices) -> Indices:
    """Return each row's block, given the class codes in the rows' order.

    Each class has the same total length, so even in a table that is sorted by label, a
    rare class is spread over several blocks.
    """
    counts = np.bincount(codes)
    class_count = int(np.count_nonzero(counts))
    block_count = max(_MIN_BLOCK_COUNT, _BLOCKS_PER_CLASS * class_count)
    lengths = block_count / class_count / counts[codes]
    return pd.factorize((lengths.cumsum() - lengths / 2).astype(np.intp))[0]


def assign_folds(
    codes: Indices, units: Indices, share: float, n_folds: int, rng: np.random.Generator
) -> Indices:
    """Return each row's fold, or -1 for a row that is in none.

    scikit-learn's splitters refuse a class of one row, and their folds cover all rows.
    Here the units are sorted by their rarest class and dealt out in turn, and no fold
    takes the whole of a class.
    """
    n_units, counts = units.max() + 1, np.bincount(codes)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    stratum = np.full(n_units, len(counts))
    np.minimum.at(stratum, units, rarity[codes])
    order = rng.permutation(n_units)
    order = order[np.argsort(stratum[order], kind="stable")]

    is_held = np.diff(np.ceil(np.arange(n_units + 1) * share * n_folds - 1e-9)) > 0
    of_unit = np.full(n_units, -1)
    of_unit[order[is_held]] = np.arange(is_held.sum()) % n_folds
    for code in np.flatnonzero(counts):
        owners = units[codes == code]
        if np.ptp(of_unit[owners]) == 0:
            of_unit[owners[0]] = -1
    return of_unit[units]


def hash_rows(rows: Rows, ignores_ids: bool = False) -> Any:
    """Hash the rows, unless they are a dataset's, which may be costly or random.

    ``ignores_ids`` leaves out a table's columns of distinct integers.
    """
    parts = enumerate(_matrices(rows.source))
    hashes = [_hash_matrix(part, rows.index, seed, ignores_ids) for seed, part in parts]
    return reduce(np.add, hashes) if hashes else None


def _matrices(source: Any) -> list[Any]:
    if isinstance(source, dict):
        return [matrix for part in source.values() for matrix in _matrices(part)]
    if isinstance(source, Lazy | KeptSparse):
        return _matrices(source.source if isinstance(source, Lazy) else source.matrix)
    is_matrix = sparse.issparse(source) or isinstance(source, np.ndarray | Tensor)
    return [source] if is_matrix else []


def _hash_matrix(matrix: Any, index: Indices, seed: int, ignores_ids: bool) -> Array:
    """Return sums of hashed values, each over its own columns. Zeros add nothing."""
    width = int(np.prod(matrix.shape[1:]))
    rng = np.random.default_rng(seed)
    factors = rng.integers(2**63, size=width, dtype="u8") * 2 + 1
    if ignores_ids and isinstance(matrix, np.ndarray) and matrix.ndim == 2:
        factors[list(find_id_columns(as_table(matrix)))] = 0
    parts = np.arange(width), np.arange(width) % _HASHES
    adder = sparse.csr_array((factors, parts), (width, _HASHES))
    if sparse.issparse(matrix):
        cells = sparse.csr_array(matrix[index])
        cells.data = _hash_values(cells.data)
        return ((cells @ adder).toarray() >> 32).astype(np.uint32)
    hashes = []
    for rows in np.array_split(index, len(index) * width // _CHUNK_VALUES + 1):
        chunk = matrix[rows]
        values = chunk.cpu().float().numpy() if isinstance(chunk, Tensor) else chunk
        sums = _hash_values(values.ravel()).reshape(len(rows), width) @ adder
        hashes.append((sums >> 32).astype(np.uint32))
    return np.concatenate(hashes)


def _hash_values(values: Array) -> Array:
    return pd.util.hash_array(values.astype(float)) * (values != 0)
