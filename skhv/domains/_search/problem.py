"""One question for the search, which can be put again to a part of the rows."""

import numpy as np

from skhv._typing import Floats, Mask
from skhv.domains._search import starts
from skhv.domains._search.binning import BinnedRows
from skhv.domains._search.climbing import COVERAGE, SIZE, TOTAL, WEIGHT, Limits
from skhv.domains._search.multistart import Box, Search, best_of

_N_SUMMITS = 4
# At the noise's own temperature, one of the 2d possible bounds is expected to pay for
# itself by chance. At this multiple of it, that expectation is 1 / sqrt(2d).
_TEMPERATURE_FACTOR = 1.5


class Solution:
    """The best trade that a search reached, and the boxes that follow from it."""

    def __init__(self, search: Search, summits: list[Box]) -> None:
        self._search, self._summits = search, summits
        self.trade = search.improve(best_of(summits))

    def box(self, min_mean: float | None = None) -> Box:
        """Return the widest box with this mean or, without one, the best trade."""
        if min_mean is None:
            return self._search.finish(self.trade)
        return self._search.widest([self.trade, *self._summits], min_mean)

    def curve(self) -> list[Box]:
        """Return a fixed number of boxes along the trade-off, the widest first."""
        return self._search.curve(self.trade)


class Problem:
    """Rows with their sums, and the search from every start on all of them."""

    def __init__(self, bins: BinnedRows, sums: Floats, limits: Limits) -> None:
        self._bins, self._sums = bins, sums
        self._counted = sums[:, WEIGHT] + sums[:, COVERAGE] + sums[:, SIZE] > 0
        search = self._search(sums, self._counted, limits)
        splits = list(starts.splits(search))
        summits = search.climb_each([*_usual_starts(search), *splits])
        best = best_of(summits)
        self._winning_split = [
            split for split, box in zip(splits, summits[2:], strict=True) if box is best
        ]
        if 0 < (share := best.coverage / sums[:, COVERAGE].sum()) < 1:
            summits += search.climb_each([starts.relaxation(search, share)])

        # Only now is there a box that shows how noisy the values are.
        distinct = {box.mask.tobytes(): box for box in summits}.values()
        summits = sorted(distinct, key=lambda box: -box.value)
        temperature = _TEMPERATURE_FACTOR * self._temperature(summits[0])
        search.limits = self._limits = limits._replace(temperature=temperature)
        self.solution = Solution(
            search, [search.climb(box.mask) for box in summits[:_N_SUMMITS]]
        )

    def on_half(self, half: Mask) -> Solution:
        """Repeat the search on half of the rows, from the starts that can matter."""
        limits = self._limits._replace(
            min_weight=self._limits.min_weight / 2, min_size=self._limits.min_size / 2
        )
        search = self._search(self._sums, self._counted & half, limits)
        summits = search.climb_each([*_usual_starts(search), *self._winning_split])
        return Solution(search, summits)

    def _search(self, sums: Floats, among: Mask, limits: Limits) -> Search:
        return Search(self._bins, sums, np.flatnonzero(among).astype(np.uint32), limits)

    def _temperature(self, box: Box) -> float:
        """Return the gain that noise alone yields for each nat of freedom.

        A bound moving into a box passes rows of mean gain μ and variance σ². The most
        that it can gain is then exponential, with mean σ²/2μ. A choice among k bounds
        or levels multiplies that by about log k.
        """
        inside = self._sums[box.contains() & (self._sums[:, WEIGHT] > 0)]
        if box.mean < 1e-6:
            return 0.0
        residuals = inside[:, TOTAL] - box.mean * inside[:, WEIGHT]
        variance = residuals @ residuals / inside[:, WEIGHT].sum()
        return float(variance / box.mean)  # μ is half of the mean


def _usual_starts(search: Search) -> list[Mask]:
    return [search.bins.everything(), starts.peak(search)]
