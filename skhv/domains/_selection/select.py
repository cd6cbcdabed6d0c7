"""Choosing one target's boxes, and judging each by the same search on half-samples."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skhv._typing import Mask
from skhv.domains._rules.conditions import Conditions
from skhv.domains._search.multistart import Box
from skhv.domains._search.problem import Problem, Solution
from skhv.domains._selection.search_space import SearchSpace
from skhv.domains._selection.search_target import SearchTarget
from skhv.domains._statistics.intervals import Estimate
from skhv.domains._statistics.significance import SIGNIFICANCE

_MAX_AIMS = 5
# Without a threshold, a later box must add rows with this share of the first's lift.
_MIN_RELATIVE_LIFT = 0.3
# With fewer new rows than this, it only restates an earlier box.
_MIN_NEW_SHARE = 0.25
# A box that holds this share of an earlier one is the same finding with a looser bound.
_MAX_HELD_SHARE = 0.95
# The rows of so many such boxes are set aside, to look for something new beyond them.
_MAX_RESTATEMENTS = 2


class Candidate(NamedTuple):
    """A rule, with the mean utility of the whole of it and of the rows that it adds.

    ``resampled`` has the rows of the box that the same search found on each half.
    """

    rule: Conditions
    inside: Mask
    resampled: Mask
    whole: Estimate
    added: Estimate

    @property
    def lower_bound(self) -> float:
        """The mean utility that both the box and what it adds are assured of."""
        return min(self.whole.lower_bound, self.added.lower_bound)

    def meets(self, min_mean: float | None) -> bool:
        """Tell whether the box reaches a threshold, if there is one."""
        return min_mean is None or self.lower_bound >= min_mean - 1e-12 * abs(min_mean)


class Selector:
    """Finds the box of highest ``utility`` among the ``remaining`` rows."""

    def __init__(
        self, space: SearchSpace, utility: SearchTarget, remaining: Mask
    ) -> None:
        self._space, self._utility, self._remaining = space, utility, remaining

    def everything(self) -> Candidate:
        """Return the box without conditions."""
        inside = np.ones(len(self._remaining), dtype=bool)
        estimate = self._utility.estimate(inside)
        assert estimate is not None
        resampled = np.ones_like(self._utility.halves)
        return Candidate({}, inside, resampled, estimate, estimate)

    def can_search(self) -> bool:
        """Tell whether any box could be better than all the rows together."""
        is_above = self._utility.scores.values > 1e-9
        is_counted = self._remaining & (self._utility.weights > 0)
        return bool(self._space.axes) and bool((is_above & is_counted).any())

    def apparent_mean(self) -> float:
        """Return the mean utility of the best trade, with no correction."""
        inside = self._problem.solution.trade.contains() & self._remaining
        estimate = self._utility.estimate(inside)
        return -math.inf if estimate is None else estimate.apparent

    def best_trade(self) -> list[Candidate]:
        """Return the box of the highest ``sqrt(coverage) × lift``, if there is one."""
        resampled = _contents(half.box() for half in self._halves)
        return self._judge(self._problem.solution.box(), resampled)

    def near(self, min_mean: float, *, roughly: bool = False) -> list[Candidate]:
        """Return boxes that approach the widest one that is assured of a mean.

        The search aims above the mean, by what the last box lacked or had to spare.
        ``roughly`` searches the halves once, and not twice.
        """
        solution, scores = self._problem.solution, self._utility.scores
        box = solution.box(scores.of(min_mean))
        plain = self._utility.estimate(box.contains() & self._remaining)
        if plain is None or scores.of(min_mean) > box.mean + 1e-6:
            return []
        aim, found = scores.of(min_mean + plain.mean - plain.lower_bound), []
        for attempt in range(_MAX_AIMS):
            if attempt < 2 - roughly:  # later boxes are much like the second
                resampled = _contents(half.box(aim) for half in self._halves)
            box = solution.box(aim)
            if not (judged := self._judge(box, resampled)):
                break
            found += judged
            shortfall = min_mean - judged[0].lower_bound
            tolerance = judged[0].added.error / 20
            is_out_of_reach = aim > box.mean + 1e-6 and shortfall > 0
            last, aim = aim, scores.of(scores.mean_at(box.mean) + shortfall + tolerance)
            if -3 * tolerance <= shortfall <= 0 or is_out_of_reach or aim == last:
                break
        return found

    def propose(self, min_mean: float | None) -> list[Candidate]:
        """Return the boxes to choose from, for a threshold or without one."""
        return self.best_trade() if min_mean is None else self.near(min_mean)

    def curve(self) -> list[Candidate]:
        """Return boxes along the trade-off between coverage and mean."""
        points = zip(*(half.curve() for half in self._halves), strict=True)
        boxes: dict[bytes, tuple[Box, Iterable[Box]]] = {}
        for box, resampled in zip(self._problem.solution.curve(), points, strict=True):
            boxes.setdefault(box.mask.tobytes(), (box, resampled))
        return [
            candidate
            for box, resampled in boxes.values()
            for candidate in self._judge(box, _contents(resampled))
        ]

    @cached_property
    def _problem(self) -> Problem:
        return self._space.problem(self._utility, self._remaining)

    @cached_property
    def _halves(self) -> list[Solution]:
        solutions = []
        for half in self._utility.halves:
            solutions.append(self._problem.on_half(half))
            self._space.on_repeat()
        return solutions

    def _judge(self, box: Box, resampled: Mask) -> list[Candidate]:
        if box.value == -math.inf:
            return []
        rule, inside = self._space.rule(box, self._remaining)
        whole = added = self._utility.estimate(inside, resampled)
        if not self._remaining.all():
            added = self._utility.estimate(
                inside & self._remaining, resampled & self._remaining
            )
        if not rule or whole is None or added is None:
            return []
        return [Candidate(rule, inside, resampled, whole, added)]


class Selection(NamedTuple):
    """The boxes, and the curve that the first lies on.

    ``p_value`` is that of the first box, or 1 if there is none.
    """

    boxes: list[Candidate]
    curve: list[Candidate]
    everything: Candidate
    p_value: float = 1.0


def select_rules(space: SearchSpace, utility: SearchTarget) -> Selection:
    """Return the boxes for a target; there are none if noise could explain them."""
    min_mean = space.settings.min_mean
    selector = Selector(space, utility, np.ones(len(space.rows), dtype=bool))
    everything = selector.everything()
    nothing = Selection([], [], everything)
    has_threshold = min_mean is not None
    if (has_threshold and everything.meets(min_mean)) or not selector.can_search():
        return nothing

    curve = selector.curve()
    options = selector.propose(min_mean) + (curve if has_threshold else [])
    if not options:
        return nothing
    boxes = [choose(space, options, min_mean)]
    p_value = utility.compute_p_value(boxes[0].resampled)
    if p_value > SIGNIFICANCE or not utility.exceeds_overall(
        boxes[0].whole, boxes[0].inside
    ):
        return nothing
    restated: list[Candidate] = []
    while len(boxes) < space.settings.n_boxes and boxes[-1].meets(min_mean):
        if not (options := _later_boxes(space, utility, boxes + restated)):
            break
        if news := [c for c in options if _is_new(space, c, boxes)]:
            boxes.append(choose(space, news, min_mean))
        elif len(restated) < _MAX_RESTATEMENTS:
            restated.append(choose(space, options, min_mean))
        else:
            break
    return Selection(boxes, _frontier(space, curve, boxes[0]), everything, p_value)


def choose(
    space: SearchSpace, options: list[Candidate], min_mean: float | None
) -> Candidate:
    """Return the widest box that meets a threshold, or that is about the nearest."""
    good = [c for c in options if c.meets(min_mean)]
    if not good:
        highest = max(c.whole.mean for c in options)
        good = [c for c in options if c.whole.mean + c.whole.error >= highest]
    kept = 1 - space.settings.bound_cost
    return max(good, key=lambda c: space.coverage(c.inside) * kept ** len(c.rule))


def _later_boxes(
    space: SearchSpace, utility: SearchTarget, boxes: list[Candidate]
) -> list[Candidate]:
    """Return the boxes that could come next."""
    goal, min_mean, first = space.settings.goal, space.settings.min_mean, boxes[0]
    remaining = ~np.any([c.inside for c in boxes], axis=0)
    selector = Selector(space, utility, remaining)
    least = _MIN_RELATIVE_LIFT * goal.lift(first.whole.mean, utility.overall)

    def is_strong(mean: float) -> bool:
        return min_mean is not None or goal.lift(mean, utility.overall) >= least

    if not selector.can_search() or not is_strong(selector.apparent_mean()):
        return []
    return [
        c
        for c in selector.propose(min_mean)
        if c.meets(min_mean)
        and utility.exceeds_overall(c.added, c.inside & remaining)
        and is_strong(c.added.mean)
        and utility.compute_p_value(c.resampled & remaining) <= SIGNIFICANCE
    ]


def _is_new(space: SearchSpace, box: Candidate, earlier: list[Candidate]) -> bool:
    """Tell whether a box says more than that an earlier one could be a little wider."""
    added = box.inside & ~np.any([c.inside for c in earlier], axis=0)
    if space.coverage(added) < _MIN_NEW_SHARE * space.coverage(box.inside):
        return False
    return not any(
        space.coverage(box.inside & c.inside)
        > _MAX_HELD_SHARE * space.coverage(c.inside)
        or space.extends(box.rule, c.rule)
        for c in earlier
    )


def _frontier(
    space: SearchSpace, curve: list[Candidate], chosen: Candidate
) -> list[Candidate]:
    """Return the chosen box and those that no wider box beats, the widest first."""
    kept: list[Candidate] = []
    others = [c for c in curve if (c.inside != chosen.inside).any()]
    for c in sorted([chosen, *others], key=lambda c: -space.coverage(c.inside)):
        if c is chosen:
            kept = [k for k in kept if k.whole.mean < c.whole.mean]
        if not kept or c.whole.mean > kept[-1].whole.mean:
            kept.append(c)
    return kept


def _contents(boxes: Iterable[Box]) -> Mask:
    return np.array([box.contains() for box in boxes])
