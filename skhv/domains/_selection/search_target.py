"""A number for each row, whose mean in a box is searched for or reported."""

import math
from functools import cached_property

import numpy as np

from skhv._typing import Array, Floats, Mask
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._statistics.half_sampling import Resampling
from skhv.domains._statistics.intervals import Estimate, MeanEstimator, winsorize
from skhv.domains._statistics.significance import compute_split_p_value


class SearchTarget:
    """Values of some rows, on whose ``halves`` each search is repeated.

    The search and its test see ``search_values``, which are by default the values.
    """

    def __init__(
        self,
        values: Array,
        rows: EvaluationSet,
        halves: Mask,
        search_values: Floats | None = None,
    ) -> None:
        self.values = values
        self.halves = halves
        self.weights = rows.mean_weights
        self.coverage = rows.coverage_weights
        self._search_values = values if search_values is None else search_values
        self._group_ids = group_ids = rows.group_ids

        synthetic_count = np.count_nonzero(rows.generated_weights)
        if rows.source == "volume" or not synthetic_count:
            self._estimators = [MeanEstimator(values, self.weights, group_ids)]
        else:
            # Synthetic rows have their own sampling error, and that of the real ones.
            factor = 1 + synthetic_count / np.count_nonzero(rows.real_weights)
            self._estimators = [
                MeanEstimator(values, rows.real_weights, group_ids),
                MeanEstimator(values, rows.generated_weights, group_ids, (), factor),
            ]
            if rows.source == "synthetic":
                self._estimators.reverse()
        self.overall = self._estimators[0].overall

    def estimate(self, inside: Mask, resampled: Mask | None = None) -> Estimate | None:
        """Estimate the mean in a box, given those that its search found on the halves.

        Real rows may be memorized, and synthetic ones may be unlike them. Where there
        are both, the interval allows for either fault.
        """
        searched, *others = self._estimators
        resampling = None if resampled is None else Resampling(self.halves, resampled)
        estimate = searched.estimate(inside, resampling)
        for estimator in others:
            if estimate is not None and (other := estimator.estimate(inside)):
                estimate = estimate.merge_intervals(other)
        return estimate

    def exceeds_overall(self, estimate: Estimate, inside: Mask) -> bool:
        """Tell whether a box's interval lies above the overall mean.

        If a few outliers put that mean beyond all other values, those outside the box
        are winsorized first.
        """
        overall = self.overall
        if overall > (winsorized := winsorize(self.values, self.weights > 0)).max():
            values = np.where(inside, self.values, winsorized)
            overall = float(np.average(values, weights=self.weights))
        return estimate.low > overall

    def compute_p_value(self, resampled: Mask) -> float:
        """Test whether the boxes of the halves are high on the other halves too."""
        resampling = Resampling(self.halves, resampled)
        return compute_split_p_value(
            self.scores.values, self.weights, self._group_ids, resampling
        )

    @cached_property
    def scores(self) -> "StandardScores":
        """The values as a search sees them."""
        values = winsorize(self._search_values, self.weights > 0)
        return StandardScores(values, self.weights)


class StandardScores:
    """Values as distances from their mean, in standard deviations."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self._centre = float(np.average(values, weights=weights))
        deviations = values - self._centre
        largest = float(np.abs(deviations).max()) or 1.0
        variance = np.average((deviations / largest) ** 2, weights=weights)
        is_constant = not np.ptp(values)
        self._spread = math.inf if is_constant else largest * math.sqrt(variance)
        self.values = deviations / self._spread

    def of(self, mean: float) -> float:
        """Return the score of a mean, or the highest that a box can have."""
        return min((mean - self._centre) / self._spread, self.values.max()) - 1e-9

    def mean_at(self, score: float) -> float:
        """Return the mean that a score stands for."""
        return self._centre + score * self._spread
