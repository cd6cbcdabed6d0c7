"""Screening the words of free text, so that the search sees only a few of them.

The search is tested on the rows that were screened, so a word that passed by chance
would pass that test too. The screening therefore controls the familywise error rate
itself, by the Bonferroni correction of a Chernoff bound for each word. Unlike a normal
approximation, that bound holds for a rare event in a few rows.
"""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from skhv._data.column import Column
from skhv._data.inference import MIN_LEVEL_ROWS
from skhv._data.words import build_word_matrix
from skhv._typing import Floats, Indices
from skhv.domains._statistics.intervals import winsorize

# The search takes time for each word, and the strongest hold nearly all of its gain.
_MAX_WORDS = 32
_MIN_WORDS_PER_TARGET = 4
# The exponents at which the bound is evaluated, for standardized values.
_EXPONENTS = np.outer([-1, 1], np.geomspace(0.005, 20, 48)).ravel()


def screen_words(
    column: Column,
    values: Floats,
    weights: Floats,
    group_ids: Indices,
    significance: float,
) -> list[str]:
    """Return the words whose rows have a significantly different mean value.

    Parameters
    ----------
    column : Column
        The text of each row.
    values : ndarray of shape (n_rows, n_targets)
    weights : ndarray of shape (n_rows,)
    group_ids : ndarray of shape (n_rows,)
        Numbers from 0 that are equal for rows that are not independent.
    significance : float
        A bound on the probability that any word passes by chance.

    Returns
    -------
    list of str
        For each target the strongest words, of which the strongest of all is first.
    """
    matrix, words = build_word_matrix(column)
    row_counts = matrix.sum(axis=0)
    is_frequent = np.minimum(row_counts, len(weights) - row_counts) >= MIN_LEVEL_ROWS
    if not (candidates := np.flatnonzero(is_frequent)).size:
        return []
    weighted = sparse.csr_array(matrix[:, candidates].multiply(weights[:, None]))
    target_count = values.shape[1]
    threshold = np.log(len(candidates) * target_count / significance)
    word_limit = max(_MAX_WORDS // target_count, _MIN_WORDS_PER_TARGET)
    strongest = np.zeros(len(candidates))
    for evidence in _compute_evidence(weighted, values, weights, group_ids):
        top = np.argsort(-evidence, kind="stable")[:word_limit]
        strongest[top] = np.maximum(strongest[top], evidence[top])
    order = np.argsort(-strongest, kind="stable")
    return [words[index] for index in candidates[order[strongest[order] > threshold]]]


def _compute_evidence(
    weighted: sparse.csr_array, values: Floats, weights: Floats, group_ids: Indices
) -> list[Floats]:
    """Return, by target and word, minus the logarithm of the Chernoff bound.

    ``weighted`` has shape (n_rows, n_words), and a row's weight where it has the word.
    """
    membership = sparse.csr_array(
        (np.ones(len(weights)), (group_ids, np.arange(len(weights))))
    )
    inside_weights = weighted.sum(axis=0)
    outside_weights = weights.sum() - inside_weights
    row_squares = weighted.power(2).sum(axis=0)
    group_squares = (membership @ weighted).power(2).sum(axis=0)
    evidence = []
    for target_values in winsorize(values).T:
        deviations = target_values - np.average(target_values, weights=weights)
        if not np.ptp(target_values):
            continue
        deviations /= np.abs(deviations).max()
        deviations /= np.sqrt(np.average(deviations**2, weights=weights))
        correlation = _estimate_intraclass_correlation(deviations, weights, group_ids)
        # Kish's effective number of rows for each unit of weight.
        rows_per_weight = inside_weights / (
            (1 - correlation) * row_squares + correlation * group_squares
        )
        totals = deviations @ weighted
        means = np.array([totals / inside_weights, -totals / outside_weights])
        inside_rate, outside_rate = _compute_rate_function(means, deviations, weights)
        evidence.append(
            rows_per_weight
            * (inside_weights * inside_rate + outside_weights * outside_rate)
        )
    return evidence


def _compute_rate_function(means: Floats, values: Floats, weights: Floats) -> Floats:
    """Return ``max_λ λ·mean − log E exp(λ·value)`` for each of the ``means``."""
    grid, grid_indices = np.unique(values.round(2), return_inverse=True)
    masses = np.bincount(grid_indices, weights)
    grid = np.bincount(grid_indices, weights * values) / masses
    cumulants = logsumexp(np.outer(_EXPONENTS, grid), b=masses / masses.sum(), axis=1)
    return (means[..., None] * _EXPONENTS - cumulants).max(axis=-1).clip(0)


def _estimate_intraclass_correlation(
    deviations: Floats, weights: Floats, group_ids: Indices
) -> float:
    """Return the mean product of standardized values over pairs within a group."""

    def sum_pair_products(terms: Floats) -> float:
        return float(np.square(np.bincount(group_ids, terms)).sum() - terms @ terms)

    if group_ids.max() + 1 == len(group_ids):
        return 0.0
    ratio = sum_pair_products(weights * deviations) / sum_pair_products(weights)
    return float(np.clip(ratio, 0, 1))
