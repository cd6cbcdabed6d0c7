"""Blocks of consecutive rows, which are resampled together if neighbors are dependent.

Repeated entities and time-ordered rows make neighbors dependent. Non-overlapping blocks
that are much longer than that dependence are nearly independent (Carlstein 1986, "The
use of subseries values for estimating the variance of a general statistic from a
stationary sequence").
"""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from scipy.special import chdtrc

from skhv._data.column import Column
from skhv._typing import Array, Floats, Indices

# A half-sample then has ten blocks, on which a test can still reach a z-score of 3.
_MIN_BLOCK_COUNT = 20
# Relative to the scale of the dependence. One entity in eight then spans two blocks.
_LENGTH_FACTOR = 8
# For each scale, so that about 2% of independent series get blocks.
_SIGNIFICANCE = 0.005
# On each side, the steps at one edge of a contiguous segment, which may split a block.
_WINSORIZED_COUNT = 2
# Below this, the steps between the classes of a table sorted by label would count.
_MIN_VARIANCE_FRACTION = 0.4
_MAX_COLUMNS = 8
# Neighboring second differences share terms, and so have correlations −4/6 and 1/6.
_VARIANCE_INFLATION = 1 + 2 * (4 / 6) ** 2 + 2 * (1 / 6) ** 2


def assign_blocks(
    values: Array, weights: Floats, group_ids: Indices, columns: Iterable[Column] = ()
) -> Indices:
    """Merge consecutive groups into blocks whose sums of ``values`` are independent.

    Parameters
    ----------
    values, weights : ndarray of shape (n_rows,)
    group_ids : ndarray of shape (n_rows,)
        Non-negative, and increasing with each group's first row.
    columns : iterable of Column
        The rows' features, of which the first few are read if ``values`` are sorted.

    Returns
    -------
    ndarray of shape (n_rows,)
        Each row's block, or ``group_ids`` if the groups are independent already.
    """
    has_weight = np.bincount(group_ids, weights) > 0
    if not has_weight.any():
        return group_ids
    deviations = weights * (values - np.average(values, weights=weights))
    deviations /= np.abs(deviations).max() or 1
    sums = np.bincount(group_ids, deviations)[has_weight].astype(float)
    length = _select_length(sums)
    if (
        length == 1
        and _compute_local_variance(sums) < _MIN_VARIANCE_FRACTION * sums.var()
    ):
        # Sorting by label hides entities from the labels, but not from their products
        # with the features, which a box's lift is made of.
        covariate = np.zeros(len(values))
        for column in islice(columns, _MAX_COLUMNS):
            ranks = column.compute_ranks()[1]
            covariate += (ranks - ranks.mean()) / (ranks.std() or 1)
        products = np.bincount(group_ids, deviations * covariate)[has_weight]
        length = _select_length(products.astype(float))
    if length == 1:
        return group_ids
    return ((has_weight.cumsum() - 1).clip(0) // length)[group_ids]


def _select_length(series: Floats) -> int:
    max_length = len(series) // _MIN_BLOCK_COUNT
    length = 1
    while length < max_length and (scale := _find_scale(_sum_blocks(series, length))):
        length = min(length * scale * _LENGTH_FACTOR, max_length)
    return length


def _compute_local_variance(series: Floats) -> float:
    """Return von Neumann's variance, which is low if neighbors are alike."""
    return float(np.square(np.diff(series)).sum() / (2 * len(series)))


def _find_scale(series: Floats) -> int | None:
    """Return the block length with the most significant excess variance, if any.

    The variance is Hadamard's, from second differences of the block sums. With the
    extreme steps winsorized, it ignores a smooth trend and one outlying segment, so a
    table that is only sorted by a column or by its label counts as independent.
    """
    if not (total_variance := series.var()):
        return None
    variance = np.clip(
        _compute_local_variance(series),
        _MIN_VARIANCE_FRACTION * total_variance,
        total_variance,
    )
    scales = 2 ** np.arange(1, (len(series) // _MIN_BLOCK_COUNT).bit_length())
    evidence_by_scale = {}
    for scale in scales.tolist():
        steps = np.diff(_sum_blocks(series, scale))
        ranks = [_WINSORIZED_COUNT, -1 - _WINSORIZED_COUNT]
        differences = np.diff(steps.clip(*np.partition(steps, ranks)[ranks]))
        ratio = np.mean(differences**2) / (6 * scale * variance)
        degrees = len(differences) / _VARIANCE_INFLATION
        if chdtrc(degrees, degrees * ratio) < _SIGNIFICANCE:
            # The log-likelihood ratio, since the p-value can underflow.
            evidence_by_scale[scale] = degrees * (ratio - 1 - np.log(ratio))
    return max(evidence_by_scale, key=evidence_by_scale.__getitem__, default=None)


def _sum_blocks(series: Floats, length: int) -> Floats:
    return series[: len(series) // length * length].reshape(-1, length).sum(axis=1)
