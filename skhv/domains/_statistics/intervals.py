"""The mean in a box on new rows, with a cluster-robust confidence interval."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from skhv._typing import Array, Floats, Indices, Mask
from skhv.domains._statistics.half_sampling import Resampling, estimate_optimism

# A box meets a threshold if it does so with this one-sided confidence.
_THRESHOLD_CONFIDENCE = 0.95
# Just under half of the smallest box, so that no box can rest on these rows alone.
_WINSORIZED_ROW_COUNT = 4
# An estimated optimism has an error of its own, which grows with the mean's variance
# and with its own square. Without both, intervals on errors hold in 90% of runs.
_SEARCH_VARIANCE_FACTOR, _SQUARED_BIAS_WEIGHT = 1.3, 0.5
_Z_95 = ndtri(0.975)


class Estimate(NamedTuple):
    """A mean on new rows, its 95% interval, and its one-sided 95% ``lower_bound``.

    ``apparent`` is the uncorrected mean of the rows, with its standard ``error``.
    """

    mean: float
    low: float
    high: float
    lower_bound: float
    apparent: float
    error: float

    def merge_intervals(self, other: "Estimate") -> "Estimate":
        """Widen the bounds, so that they hold if either estimate is the valid one."""
        return self._replace(
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            lower_bound=min(self.lower_bound, other.lower_bound),
        )


class MeanEstimator:
    """Estimates the weighted mean of some values, in a box, on new groups of rows.

    Parameters
    ----------
    values : ndarray of shape (n_rows,)
        Booleans are a rate, whose range is [0, 1] whichever of them occur.
    weights, group_ids : ndarray of shape (n_rows,)
        At least one weight is positive.
    extremes : sequence of float
        Values that are possible, though no row may have them.
    variance_factor : float
        Multiplies the variance, for rows that were derived from others.
    """

    def __init__(
        self,
        values: Array,
        weights: Floats,
        group_ids: Indices,
        extremes: Sequence[float] = (),
        variance_factor: float = 1.0,
    ) -> None:
        self._weights = weights
        self._group_ids = group_ids
        self._is_counted = weights > 0
        self._variance_factor = variance_factor
        self._is_rate = values.dtype == bool
        possible = np.append(values[self._is_counted], extremes)
        if self._is_rate:
            possible = np.array([0.0, 1.0])
        self._minimum = float(possible.min())
        self._range = float(np.ptp(possible))
        # All the work is on a scale from 0 to 1.
        self._values = (values - self._minimum) / (self._range or 1)
        self.overall = self._unscale(np.average(self._values, weights=weights))

    def estimate(
        self, inside: Mask, resampling: Resampling | None = None, bias: float = 0.0
    ) -> Estimate | None:
        """Return the estimate for the rows inside, if there are any.

        It is corrected by the optimism that a resampling shows, or by a known ``bias``.
        """
        rows = np.flatnonzero(inside & self._is_counted)
        if not len(rows):
            return None
        weights = self._weights[rows] / self._weights[rows].sum()
        values = self._values[rows]
        apparent = min(float(weights @ values), 1.0)
        variance, group_count, size = _compute_variance(
            values - apparent, weights, self._group_ids[rows]
        )
        variance *= self._variance_factor

        bias /= self._range or 1
        lift = apparent - self._winsorized_mean
        floor, ceiling = 0.0, 1.0
        if resampling is not None:
            optimism, overfitting_rate = estimate_optimism(self._lift_sums, resampling)
            outlier_part = apparent - float(weights @ self._winsorized_values[rows])
            bias = optimism + overfitting_rate * outlier_part
            variance *= _SEARCH_VARIANCE_FACTOR
            if not self._is_rate:
                # A row that the box admits by mistake is an ordinary one, or is like
                # those that the searches on the halves admitted.
                is_near = (resampling.boxes.any(axis=0) | inside) & self._is_counted
                near = np.append(self._values[is_near], self._winsorized_mean)
                floor, ceiling = (near.min(), 1.0) if lift >= 0 else (0.0, near.max())
        # A bias can undo the box's lift, but no more.
        bias = sorted([0.0, bias, lift])[1]
        mean = apparent - bias

        spread = variance, group_count, size, bias, ceiling - floor
        low, lower_bound, low_error = _compute_lower_bounds(mean - floor, *spread)
        distance, _, high_error = _compute_lower_bounds(ceiling - mean, *spread)
        return Estimate(
            self._unscale(mean),
            self._unscale(min(floor + low, apparent)),
            self._unscale(max(ceiling - distance, apparent)),
            self._unscale(floor + lower_bound),
            self._unscale(apparent),
            self._range * max(low_error, high_error),
        )

    @cached_property
    def _winsorized_values(self) -> Floats:
        if self._is_rate:
            return self._values
        return winsorize(self._values, self._is_counted)

    @cached_property
    def _winsorized_mean(self) -> float:
        return float(np.average(self._winsorized_values, weights=self._weights))

    @cached_property
    def _lift_sums(self) -> Floats:
        lifts = self._weights * (self._winsorized_values - self._winsorized_mean)
        return np.array([self._weights, lifts], dtype=np.float32).T

    def _unscale(self, value: float) -> float:
        return float(self._minimum + self._range * value)


def estimate_mean(
    values: Array, group_ids: Indices | None = None, extremes: Sequence[float] = ()
) -> Estimate:
    """Return the mean of unweighted values that had no part in any search.

    Each of any ``group_ids`` counts as a single observation, however many rows it has.
    """
    weights = np.ones(len(values))
    if group_ids is not None:
        extremes = (0, 1) if values.dtype == bool else extremes
        indices = np.unique(group_ids, return_inverse=True)[1]
        weights = np.bincount(indices, weights).astype(float)
        values = np.bincount(indices, values) / weights
    estimator = MeanEstimator(values, weights, np.arange(len(values)), extremes)
    estimate = estimator.estimate(np.ones(len(values), dtype=bool))
    assert estimate is not None
    return estimate


def winsorize(values: Array, is_counted: Mask | slice = slice(None)) -> Floats:
    """Clip the few most extreme values, which are too few to make a box of.

    A search would enclose them, or exclude them, whatever the other rows show.
    """
    counted = values[is_counted].astype(float)
    count = min(_WINSORIZED_ROW_COUNT, len(counted) // 50)
    ranks = [count, -1 - count]
    return np.clip(values, *np.partition(counted, ranks, axis=0)[ranks])


def count_effective_groups(weights: Floats, group_ids: Indices) -> float:
    """Return Kish's effective number of groups."""
    fractions = np.bincount(group_ids, weights / weights.sum())
    return 1 / float(fractions @ fractions)


def _compute_variance(
    residuals: Floats, weights: Floats, group_ids: Indices
) -> tuple[float, float, float]:
    """Return a mean's cluster-robust variance, its groups and its sample size.

    ``weights`` sum to 1. The sample size is Korn and Graubard's effective one, limited
    to the range between the effective numbers of groups and of rows.
    """
    group_count = count_effective_groups(weights, group_ids)
    group_sums = np.bincount(group_ids, weights * residuals)
    variance = float(group_sums @ group_sums) * group_count / max(group_count - 1, 1)
    size = float(weights @ residuals**2) / variance if variance > 1e-24 else 0.0
    row_count = 1 / float(weights @ weights)
    return variance, group_count, max(min(size, row_count), group_count)


def _compute_lower_bounds(
    mean: float,
    variance: float,
    group_count: float,
    size: float,
    bias: float,
    span: float,
) -> tuple[float, float, float]:
    """Return the 2.5% and 5% bounds of a mean in [0, span], and its standard error.

    They are those of a beta distribution, so they stay in range and follow any skew
    (Korn and Graubard 1998). As in Jeffreys' interval, half a row at 0 says that a box
    may be less pure than it looks. The subtracted ``bias`` widens them in quadrature.
    """
    center = size * mean / (size + 0.5)
    variance = (size**2 * variance + center**2 / 2) / ((size + 0.5) * (size + 1.5))
    if center < 1e-100:
        return 0.0, 0.0, variance**0.5
    t_quantile = stdtrit(max(group_count - 1, 1), 0.975)
    widened = (t_quantile**2 * variance + _SQUARED_BIAS_WEIGHT * bias**2) / _Z_95**2
    concentration = max(center * (span - center) / widened - 1, 1e-3) / span
    low, lower_bound = span * betaincinv(
        center * concentration,
        (span - center) * concentration,
        [0.025, 1 - _THRESHOLD_CONFIDENCE],
    )
    return min(low, mean), min(lower_bound, mean), variance**0.5
