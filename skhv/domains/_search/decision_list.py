"""An ordered list of boxes that gives rows their classes, found a box at a time.

Given the other rules, a row gains 1 if a new rule puts it right, and loses 1 if that
puts it wrong. So the best rule at any place in the list is a box of the highest gain.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from skhv._typing import Floats, Indices, Mask
from skhv.domains._search.binning import N_BINS, BinnedRows
from skhv.domains._search.climbing import TOTAL, WEIGHT, Limits
from skhv.domains._search.multistart import Box, Objective, Search, best_of

N_STARTS = 3

_GAIN = Objective(1.0)
# Where no one condition gains, a climb gets there by way of a wide or a narrow trade.
_POWERS = (0.5, 0.25)
_CLASSES_TRIED = 3


class Entry(NamedTuple):
    """A box, the rows inside it, and the class that it gives them."""

    box: Box
    inside: Mask
    label: int


class DecisionList(NamedTuple):
    """The first entry that holds a row decides."""

    entries: list[Entry]
    default: int

    def predict(self, n_rows: int) -> Indices:
        """Return each row's class."""
        labels = np.full(n_rows, self.default)
        for entry in reversed(self.entries):
            labels[entry.inside] = entry.label
        return labels

    def splice(self, start: int, stop: int, *entries: Entry) -> "DecisionList":
        """Return the list with a stretch of its entries replaced."""
        spliced = [*self.entries[:start], *entries, *self.entries[stop:]]
        return self._replace(entries=spliced)


class ListSearch:
    """Minimises the weight of the rows put wrong, plus a cost for each bound.

    A weight of 1 is an independent row, and rows of weight 0 have no part.
    """

    def __init__(
        self, bins: BinnedRows, labels: Indices, weights: Floats, limits: Limits
    ) -> None:
        self._bins, self._labels, self._weights = bins, labels, weights
        self._limits, self._n_classes = limits, int(labels.max()) + 1

    def run(self, n_rules: int, on_start_done: Callable[[], object]) -> DecisionList:
        """Grow a list from each of ``N_STARTS`` starts, and finish the best."""
        grown = []
        for start in self._starts(n_rules):
            grown.append(self._grow(start, n_rules))
            on_start_done()
        self._set_temperature(min(grown, key=self._error))
        best = self._reinsert(min(grown, key=self._cost))
        return self._prune(self._refit(best, finely=True))

    def _starts(self, n_rules: int) -> Iterator[DecisionList]:
        totals = np.bincount(self._labels, self._weights)
        commonest = np.argsort(-totals, kind="stable")[:2].tolist()
        yield DecisionList([], commonest[0])
        yield DecisionList([], commonest[-1])
        yield self._balanced_start(commonest[-1], n_rules)

    def _balanced_start(self, default: int, n_rules: int) -> DecisionList:
        """Grow a list as if the classes were equally large, and refit it as they are.

        A rare class's rule may gain only after others that gain nothing by themselves.
        """
        shares = np.bincount(self._labels, self._weights) / self._weights.sum()
        weights = self._weights / np.where(shares > 0, shares, 1)[self._labels]
        weights /= np.count_nonzero(shares)
        search = ListSearch(self._bins, self._labels, weights, self._limits)
        rules = search._grow(DecisionList([], default), n_rules)
        self._set_temperature(rules)
        return self._with_default(self._refit(self._refit(rules)))

    def _grow(self, rules: DecisionList, n_rules: int) -> DecisionList:
        # A refit may drop rules, so the number of steps has its own limit.
        for _ in range(2 * n_rules):
            self._set_temperature(rules)
            if len(rules.entries) == n_rules or (more := self._insert(rules)) is rules:
                break
            rules = self._refit(more)
        return self._with_default(rules)

    def _reinsert(self, rules: DecisionList) -> DecisionList:
        """Trade each rule for the best new one, since the later ones may replace it."""
        for i in reversed(range(len(rules.entries))):
            others = self._refit(rules.splice(i, i + 1))
            if len(others.entries) < len(rules.entries):
                traded = self._with_default(self._refit(self._insert(others)))
                rules = min(rules, traded, key=self._cost)
        return rules

    def _insert(self, rules: DecisionList) -> DecisionList:
        """Add the best rule for an often missed class, at one of three places."""
        is_wrong = rules.predict(len(self._labels)) != self._labels
        missed = np.bincount(self._labels, self._weights * is_wrong)
        n, options = len(rules.entries), [rules]
        for label in np.argsort(-missed, kind="stable")[:_CLASSES_TRIED].tolist():
            for place in dict.fromkeys([0, n // 2, n]):
                if search := self._search(rules, place, label):
                    entry = _entry(self._from_scratch(search), label)
                    options.append(rules.splice(place, place, *entry))
        return min(options, key=self._cost)

    def _refit(self, rules: DecisionList, finely: bool = False) -> DecisionList:
        """Climb from each rule given the others, and drop any that no longer pays."""
        for i in reversed(range(len(rules.entries))):
            (old, _, label), others = rules.entries[i], rules.splice(i, i + 1)
            entry: list[Entry] = []
            if search := self._search(others, i, label):
                box = search.climb(old.mask, _GAIN)
                box = (
                    search.finish(box, _GAIN) if finely else search.improve(box, _GAIN)
                )
                entry = _entry(box, label)
            rules = others.splice(i, i, *entry)
        return rules

    def _prune(self, rules: DecisionList) -> DecisionList:
        """Drop each rule whose gain is less surprising than its bounds are to name.

        Without it, the rows that it changes would be wrong at the other rules' rate.
        """
        n_rows, nats = len(self._labels), math.log(2 * len(self._bins.columns) * N_BINS)
        # The weight of one independent row, by Kish's effective sample size.
        unit = self._weights @ self._weights / self._weights.sum()
        for i in reversed(range(len(rules.entries))):
            others = self._with_default(rules.splice(i, i + 1))
            chance = (self._error(others) + 0.5) / (self._weights.sum() + 1)
            fixed, was_right = (
                r.predict(n_rows) == self._labels for r in (rules, others)
            )
            weights = self._weights * (fixed != was_right)
            total = weights.sum()
            share = weights @ fixed / (total or 1)
            surprise = rel_entr([share, 1 - share], [chance, 1 - chance]).sum()
            if total / unit * surprise < nats * rules.entries[i].box.n_bounds:
                return self._prune(others)
        return rules

    def _search(self, rules: DecisionList, place: int, label: int) -> Search | None:
        """Set up the search for a rule, on the rows that it could change."""
        otherwise = rules.splice(0, place).predict(len(self._labels))
        gains = (self._labels == label).astype(float) - (self._labels == otherwise)
        weights = self._weights * self._reach(rules.entries[:place])
        if not (weights * gains > 0).any():
            return None
        sums = np.column_stack([weights, weights * gains, weights, weights])
        rows = np.flatnonzero(sums[:, TOTAL]).astype(np.uint32)
        return Search(self._bins, sums, rows, self._limits)

    def _from_scratch(self, search: Search) -> Box:
        sums = search.histogram[self._bins.bins_of(0)].sum(axis=0)
        base = min(sums[TOTAL] / sums[WEIGHT], 0.0)
        start = self._bins.everything()
        boxes = [search.climb(start, _GAIN)]
        for power in _POWERS:
            start = search.climb(start, Objective(power, base)).mask
            boxes.append(search.climb(start, _GAIN))
        return search.improve(best_of(boxes), _GAIN)

    def _with_default(self, rules: DecisionList) -> DecisionList:
        left = self._weights * self._reach(rules.entries)
        return rules._replace(default=int(np.bincount(self._labels, left).argmax()))

    def _reach(self, entries: list[Entry]) -> Mask:
        passed = np.ones(len(self._labels), dtype=bool)
        for entry in entries:
            passed &= ~entry.inside
        return passed

    def _error(self, rules: DecisionList) -> float:
        return float(self._weights @ (rules.predict(len(self._labels)) != self._labels))

    def _cost(self, rules: DecisionList) -> float:
        per_bound = self._limits.temperature * math.log(2 * len(self._bins.columns))
        n_bounds = sum(entry.box.n_bounds for entry in rules.entries)
        return self._error(rules) + per_bound * n_bounds

    def _set_temperature(self, rules: DecisionList) -> None:
        """Set the rows that a nat is worth: by MDL, one over an error's log-odds."""
        total, wrong = float(self._weights.sum()), self._error(rules) + 0.5
        odds = (total + 1 - wrong) * max(self._n_classes - 1, 1) / wrong
        # A climb charges a bound for its column and side. It also has a place to name.
        n_sides = 2 * len(self._bins.columns)
        temperature = math.log(n_sides * N_BINS, n_sides) / max(math.log(odds), 1)
        self._limits = self._limits._replace(temperature=temperature)


def _entry(box: Box, label: int) -> list[Entry]:
    pays = box.value > 0 and box.n_bounds > 0
    return [Entry(box, box.contains(), label)] if pays else []
