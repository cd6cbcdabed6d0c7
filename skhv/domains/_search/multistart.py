"""The search for one box: climbs from several starts, finished value by value."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from skhv._typing import Floats, Indices, Mask
from skhv.domains._search import climbing
from skhv.domains._search.binning import BinnedRows
from skhv.domains._search.climbing import Limits, State

# Either side of the best trade, as shares of its lift and as powers of the coverage.
_WIDER_PRICES = (0.25, 0.0, -0.3)
_NARROWER_POWERS = (0.35, 0.24, 0.15, 0.08, 0.02)
_BISECTIONS = 6
_FINEST_STEP = 0.004


class Objective(NamedTuple):
    """``coverage^power · (mean − base)``; with a power of 1, the gain at a price."""

    power: float
    base: float = 0.0


BEST_TRADE = Objective(0.5)


class Box(NamedTuple):
    """A mask over some bins, with its figures on the rows that were searched."""

    value: float
    coverage: float
    mean: float
    n_bounds: float
    bins: BinnedRows
    mask: Mask

    def contains(self) -> Mask:
        """Return which rows are inside, searched or not."""
        return self.bins.contains(self.mask)


class Search:
    """Finds boxes of high value among some ``rows``.

    ``sums`` has the four columns that :mod:`climbing` names, for all the binned rows.
    Values are measured from the overall mean, in standard deviations.
    """

    def __init__(
        self, bins: BinnedRows, sums: Floats, rows: Indices, limits: Limits
    ) -> None:
        self.bins, self.sums, self.rows, self.limits = bins, sums, rows, limits
        box, failures = bins.everything(), np.zeros(len(sums), dtype=np.int32)
        self._state = State(rows, sums, box, failures, np.zeros((len(box), 4)))
        climbing.fill(bins.layout, self._state)
        self.histogram = self._state.histogram.copy()

    def climb(
        self, start: Mask, objective: Objective = BEST_TRADE, barred: int = -1
    ) -> Box:
        """Return the local optimum that is reached from a box."""
        state = self._state
        figures = climbing.climb(
            self.bins.layout, state, self.limits, start, *objective, barred
        )
        return Box(*figures, self.bins, state.box.copy())

    def climb_each(self, starts: Iterable[Mask]) -> list[Box]:
        """Climb the best trade from each start."""
        boxes = []
        for start in starts:
            # Quicker than letting the rows back in one by one.
            self._state.box[:], self._state.failures[:] = True, 0
            self._state.histogram[:] = self.histogram
            boxes.append(self.climb(start))
        return boxes

    def improve(self, box: Box, objective: Objective = BEST_TRADE) -> Box:
        """Return the best among a box and those that restarts reach from it."""
        return best_of([box, *self._restarts(box, objective)])

    def finish(self, box: Box, objective: Objective = BEST_TRADE) -> Box:
        """Move the bounds of a box from bins to the best single values."""
        search, start = self._zoom(box)
        return search.climb(start, objective)

    def curve(self, box: Box) -> list[Box]:
        """Follow the trade-off from its best point; return the widest box first."""
        wider, narrower = [box], [box]
        for share in _WIDER_PRICES:
            wider.append(self.climb(wider[-1].mask, Objective(1.0, share * box.mean)))
        for power in _NARROWER_POWERS:
            narrower.append(self.climb(narrower[-1].mask, Objective(power)))
        return wider[:0:-1] + narrower

    def widest(self, starts: Sequence[Box], min_mean: float) -> Box:
        """Return the widest box with this mean or, if there is none, the nearest.

        ``starts`` has the best trade first. A price is the constraint's Lagrange
        multiplier, and near the right one it gives boxes of a good shape. Each of
        those is then cut to the size that the mean allows.
        """
        gap = max(starts[0].mean, 1e-6) / 2
        shapes, price = self._bisect_price(starts[0], min_mean, gap)
        at_price = Objective(1.0, price)
        shapes += [self.climb(start.mask, at_price) for start in starts]
        box = self._cut_to_size(shapes, min_mean, price)
        box = self._cut_to_size([box, *self._restarts(box, at_price)], min_mean, price)

        search, start = self._zoom(box)
        shapes, price = search._bisect_price(
            box._replace(mask=start), min_mean, min_mean - price
        )
        fine = search._cut_to_size(
            [search._with_floor(start, box.coverage, min_mean), *shapes],
            min_mean,
            price,
        )
        return max(fine, box, key=partial(self._merit, min_mean))

    def _restarts(self, box: Box, objective: Objective) -> Iterator[Box]:
        """Climb without each condition in turn, so that another can replace it."""
        for j in self.bins.restricted(box.mask):
            start = box.mask.copy()
            start[self.bins.bins_of(j)] = True
            yield (other := self.climb(start, objective, barred=j))
            yield self.climb(other.mask, objective)

    def _bisect_price(
        self, box: Box, min_mean: float, gap: float
    ) -> tuple[list[Box], float]:
        """Seek the lowest price that keeps the mean, starting ``gap`` below that."""
        enough, too_much, tried = 0.0, math.inf, []
        for _ in range(_BISECTIONS):
            tried.append(found := self.climb(box.mask, Objective(1.0, min_mean - gap)))
            if found.mean >= min_mean:
                box, enough = found, gap
            else:
                box, too_much = box if enough else found, gap
            gap = min((enough + too_much) / 2, 2 * gap)
        return tried, min_mean - gap

    def _cut_to_size(self, shapes: list[Box], min_mean: float, price: float) -> Box:
        """Return the widest box with the mean that any of these can be made into."""
        kept = 1 - self.limits.bound_cost
        best = max(shapes, key=partial(self._merit, min_mean))
        if best.mean < min_mean or best.value == -math.inf:
            return best
        for shape in {box.mask.tobytes(): box for box in [best, *shapes]}.values():
            # What it takes to win, and then more, in growing steps until one fails.
            floor = best.coverage * kept ** (best.n_bounds - shape.n_bounds)
            step, growth = _FINEST_STEP, 4.0
            while step >= _FINEST_STEP:
                wider = self._with_floor(shape.mask, floor * (1 + step), min_mean)
                if wider.value > -math.inf and wider.mean >= min_mean:
                    floor = wider.coverage
                    best = max(best, wider, key=partial(self._merit, min_mean))
                else:
                    growth = 0.5
                step *= growth
        return best

    def _merit(self, min_mean: float, box: Box) -> tuple[bool, bool, float]:
        reaches = box.mean >= min_mean
        width = box.coverage * (1 - self.limits.bound_cost) ** box.n_bounds
        return box.value > -math.inf, reaches, width if reaches else box.mean

    def _with_floor(self, start: Mask, coverage: float, min_mean: float) -> Box:
        """Climb to the highest mean among boxes of at least this coverage."""
        limits = self.limits
        self.limits = limits._replace(min_coverage=coverage)
        box = self.climb(start, Objective(1.0, min_mean))
        self.limits = limits
        return box

    def _zoom(self, box: Box) -> tuple["Search", Mask]:
        if box.mask.all():
            return self, box.mask
        bins, mask = self.bins.zoom(box.mask)
        return Search(bins, self.sums, self.rows, self.limits), mask


def best_of(boxes: Iterable[Box]) -> Box:
    """Return the box of the highest value, and of equal ones the first."""
    return max(boxes, key=lambda box: box.value)
