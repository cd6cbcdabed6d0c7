"""Where rows and rules meet the search, which knows only arrays."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skhv._data.features import Feature
from skhv._typing import Array, Floats, Mask, Name
from skhv._validation import is_count
from skhv.domains._goal import Goal
from skhv.domains._rules.conditions import Conditions
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._search.binning import N_BINS, BinnedRows
from skhv.domains._search.climbing import BOUND_COST, Limits
from skhv.domains._search.multistart import Box
from skhv.domains._search.problem import Problem
from skhv.domains._selection.axes import Axis
from skhv.domains._selection.phrasing import box_to_rule
from skhv.domains._selection.search_target import SearchTarget
from skhv.domains._statistics.half_sampling import draw_half_samples

# With fewer rows, even a pure box has an interval wider than a fifth of the range. In a
# tiny table, this share of the rows will do.
MIN_ROWS, _MAX_MIN_SHARE = 10, 0.1
_MADE_UP_SLACK = 0.005
_MAX_BINS = 512
# Twice as many pairs of halves pay only for noisy values in few rows, where the
# optimism is a large part of the error. They keep 2% more of the rules' quality.
_PAIR_COUNT, _MANY_ROWS = 4, 4000
# The weight of a row that an earlier box holds: enough to keep a later box out of it.
_COVERED_WEIGHT = 1e-3


@dataclass(frozen=True)
class SearchSettings:
    """What is asked for. ``min_mean`` is a mean utility, or None for the best trade.

    The output ``is_noisy`` if it depends on ``y``, and not on the columns alone.
    """

    goal: Goal
    min_mean: float | None
    n_boxes: int
    max_conditions: int
    max_row_conditions: int
    max_levels: int
    min_coverage: float | str
    is_noisy: bool = False
    bound_cost: float = BOUND_COST


class SearchSpace:
    """The rows that meet the constraints, binned once for all the searches.

    With a ``row``, the axes are anchored on it, and every rule holds it. ``on_repeat``
    is called whenever a search is repeated on one of the ``halves``.
    """

    halves: Mask
    on_repeat: Callable[[], object] = staticmethod(lambda: None)

    def __init__(
        self,
        rows: EvaluationSet,
        total_weight: float,
        axes: Sequence[Axis],
        features: Mapping[Name, Feature],
        settings: SearchSettings,
        row: Mapping[Name, Any] | None = None,
    ) -> None:
        self.rows, self.axes, self.settings = rows, axes, settings
        self._features, self._row = features, row
        ranked = [axis.ranked for axis in axes]
        # A fault can sit on one day of a year, where a model's own score seldom does.
        n_bins = min(len(rows) // MIN_ROWS, _MAX_BINS) * settings.is_noisy
        self._bins = BinnedRows.coarse(ranked, max(n_bins, N_BINS)) if axes else None
        self._sizes, self._min_size = _smallest_box(
            rows, total_weight, settings.min_coverage
        )

    def select_target(self, index: int) -> "SearchSpace":
        """Return the same space, whose rows have one target's values and blocks."""
        space = copy.copy(self)
        rows = self.rows.select_target(index)
        space.rows = rows.assign_blocks(rows.values[:, 0])
        return space

    def draw_halves(
        self, rng: np.random.Generator, pair_count: int | None = None
    ) -> None:
        """Set the half-samples on which every search is repeated."""
        if pair_count is None:
            is_small = np.count_nonzero(self.rows.mean_weights) < _MANY_ROWS
            pair_count = _PAIR_COUNT * (2 if is_small and self.settings.is_noisy else 1)
        self.halves = draw_half_samples(self.rows.group_ids, rng, pair_count)

    def create_target(self, values: Array) -> SearchTarget:
        """Return some values of these rows, ready to be searched and estimated."""
        return SearchTarget(values, self.rows, self.halves)

    def create_utility_target(self) -> SearchTarget:
        """Return the goal's utility of the rows' first column of values."""
        goal, rows, smoothed = self.settings.goal, self.rows, None
        # A threshold or a target value is in the metric's own units.
        is_unitless = self.settings.min_mean is None and not goal.is_target
        if is_unitless and rows.smoothed_values is not None:
            smoothed = goal.utility(rows.smoothed_values[:, 0])
        utility = goal.utility(rows.values[:, 0])
        return SearchTarget(utility, rows, self.halves, smoothed)

    def coverage(self, inside: Mask) -> float:
        """Return the weight of the real rows in a box."""
        return float(self.rows.real_weights @ inside)

    def extends(self, rule: Conditions, other: Conditions) -> bool:
        """Tell whether a rule's conditions widen another's; one may just adjoin."""
        n_shifted = 0
        for axis in (axis for axis in self.axes if axis.name in rule):
            if axis.name not in other:
                return False
            new, old = np.zeros((2, len(axis.distinct) + 1), dtype=bool)
            for ranks, condition in (new, rule[axis.name]), (old, other[axis.name]):
                ranks[axis.ranked.ranks[condition.mask(axis.column, axis.name)]] = True
            near = np.convolve(old[:-1], [1, 1, 1])[1:-1] > 0
            adjoins = axis.ranked.ordered and (new[:-1] & near & ~old[:-1]).any()
            if not (widens := new[old].all()) and not adjoins:
                return False
            n_shifted += not widens
        return n_shifted <= 1

    def problem(self, utility: SearchTarget, remaining: Mask) -> Problem:
        """Search the ``remaining`` rows for a high utility."""
        assert self._bins is not None
        values = utility.scores.values
        weights = utility.weights
        coverage = utility.coverage
        scale = np.where(remaining, 1, _COVERED_WEIGHT)
        weights = weights * scale / weights[weights > 0].mean()
        coverage = coverage * scale / coverage[coverage > 0].mean()
        sums = np.column_stack(
            [weights, weights * values * remaining, coverage, self._sizes * remaining]
        )
        settings = self.settings
        least = min(MIN_ROWS, np.count_nonzero(weights) * _MAX_MIN_SHARE)
        if is_count(settings.min_coverage):
            least = min(least, float(settings.min_coverage))
        limits = Limits(
            settings.max_conditions,
            settings.max_levels,
            float(least),
            0.0,
            self._min_size,
            bound_cost=settings.bound_cost,
        )
        return Problem(self._bins, sums, limits)

    def rule(self, box: Box, remaining: Mask) -> tuple[Conditions, Mask]:
        """Return a box in words, and the rows that those select."""
        sides = [
            (self.axes[j], ranks) for j, ranks in box.bins.by_rank(box.mask).items()
        ]
        for slack in _MADE_UP_SLACK * (self.rows.source != "real"), 0.0:
            rule = box_to_rule(
                sides, self._features, self.settings.max_levels, slack, self._row
            )
            inside = self.rows.select(rule)
            if self._sizes @ (inside & remaining) >= self._min_size:
                break
        return rule, inside


def _smallest_box(
    rows: EvaluationSet, total_weight: float, min_coverage: float | str
) -> tuple[Floats, float]:
    """Return what each row adds to a box's size, and the least that a box needs."""
    if isinstance(min_coverage, str):
        sizes = rows.is_real.astype(float)
        return sizes, float(min(MIN_ROWS, sizes.sum() * _MAX_MIN_SHARE))
    sizes, least = rows.counts, float(min_coverage)
    if not is_count(min_coverage):
        sizes, least = rows.real_weights, min_coverage * total_weight
    if not rows.is_complete:
        # The box must also be that large among the rows that were not sampled.
        least += 3 * np.sqrt(least * (sizes @ sizes) / sizes.sum())
    return sizes, float(min(least, sizes.sum()))
