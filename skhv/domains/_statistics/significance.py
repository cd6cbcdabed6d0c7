"""The test that a box is no artifact of its search, and tests between estimates."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import false_discovery_control

from skhv._typing import Floats, Indices, Mask
from skhv.domains._statistics.half_sampling import Resampling

# A mean of z-scores varies far less than one does, so few runs on noise pass this.
SIGNIFICANCE = 0.15
# With three estimates for each rule, 3% of the unchanged rules then show a change.
_CHANGE_SIGNIFICANCE = 0.01


def compute_split_p_value(
    values: Floats, weights: Floats, group_ids: Indices, resampling: Resampling
) -> float:
    """Test whether a search finds rows with high values, by multiple sample splitting.

    Each half-sample's box is fixed with respect to the other half, where it gets a
    one-sided score test. The z-scores are averaged, as in DiCiccio, DiCiccio and Romano
    2020, "Exact tests via multiple data splitting".

    Parameters
    ----------
    values, weights, group_ids : ndarray of shape (n_rows,)
    resampling : Resampling
        Each group lies within one half.
    """
    z_scores = []
    for half, box in zip(*resampling, strict=True):
        rows = np.flatnonzero(~half & (weights > 0))
        z_scores.append(
            _compute_box_z_score(
                values[rows], weights[rows], group_ids[rows], box[rows]
            )
        )
    return float(ndtr(-np.mean(z_scores)))


def select_discoveries(p_values: Sequence[float]) -> Mask:
    """Return which of several classes' tests pass the Benjamini-Hochberg procedure."""
    return false_discovery_control(p_values) <= SIGNIFICANCE


def compute_sum_z_score(terms: Floats, group_ids: Indices) -> float:
    """Return the cluster-robust z-score of a sum whose expectation may be 0."""
    return float(terms.sum() / (np.linalg.norm(np.bincount(group_ids, terms)) or 1))


def differ_significantly(
    first: tuple[float, float, float], second: tuple[float, float, float]
) -> bool:
    """Test whether two independent estimates, each (mean, low, high), differ.

    This is the method of variance estimates recovery (Zou and Donner 2008), which keeps
    the skew of each 95% interval.
    """
    (low_mean, _, high), (high_mean, low, _) = sorted([first, second])
    margin = math.hypot(high - low_mean, high_mean - low)
    margin *= ndtri(_CHANGE_SIGNIFICANCE / 2) / ndtri(0.025)
    return high_mean - low_mean > margin and not math.isclose(low_mean, high_mean)


def _compute_box_z_score(
    values: Floats, weights: Floats, group_ids: Indices, inside: Mask
) -> float:
    """Return the z-score of the contrast between the rows inside a box and all rows."""
    if inside.all() or not inside.any():
        return 0.0
    deviations = weights * (values - np.average(values, weights=weights))
    terms = deviations * (inside - np.average(inside, weights=weights))
    # The cluster-robust variance holds for dependent rows and for unequal spreads. The
    # permutation variance holds for a rare event of which the box has no case.
    robust_variance = np.square(np.bincount(group_ids, terms)).sum()
    permutation_variance = inside.var() * (deviations @ deviations)
    return float(
        terms.sum() / math.sqrt(max(robust_variance, permutation_variance) or 1)
    )
