"""The order in which to narrow a box around a row, from each column's effects.

If effects add up, the share of a box that loses the row's class is at most the Chernoff
bound ``Σ_margins exp(−θ·margin)·Π_columns E exp(−θ·effect)``. Each step lowers its
logarithm most for the coverage that it costs. Only the order is used, since the model
itself then judges the boxes.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from skhv._typing import Floats, Indices, Mask

# How far from the row's own value a column is tried, in log-odds of its quantile.
_OFFSETS = np.array([0.15, 0.4, 0.8, 1.3, 2, 3.2, np.inf])
# A class can be kept by a bound at the row's own value. A band needs one on each side,
# and so does a class that a narrow window gives.
_FINE_OFFSETS = np.array([0.005, 0.015, 0.05, *_OFFSETS])
_MAX_LEVELS_TRIED = 16
# A further condition must save as much as dividing the coverage by e⁵ would.
_CONDITION_COST = 5.0
# θ, over the effects' standard deviation or the reach of a narrow band. Values from 2
# to 8 give about the same rules.
_THETA = 4.0
_MAX_STEPS = 64
# Another box is tried in place of one that passed if it is this much wider.
_WORTH_A_TRIAL = 1.2


class Slots(NamedTuple):
    """A column's values in a few groups, for each of which one value is tried.

    The last slot has the missing values. ``tried`` has that value's rank, or −1 for
    the row's ``own`` slot and for an empty one.
    """

    of_rank: Indices
    tried: Indices
    shares: Floats
    own: int
    is_ordered: bool

    @classmethod
    def around(
        cls, shares: Floats, span: tuple[int, int], is_ordered: bool, is_fine: bool
    ) -> Self:
        """Group ranks with these shares, given the span of the row's own value."""
        n, (start, stop) = len(shares) - 1, span
        if start == n < stop or not n:  # the row's value is missing, or all others are
            is_ordered = False
        if is_ordered:
            offsets = _FINE_OFFSETS if is_fine else _OFFSETS
            below, above = _outward(shares[:-1], start, min(stop, n), offsets)
            tried = np.concatenate([below, [-1], above, [n]])
            edges = np.concatenate(
                [below[1:], [start][: len(below)], [stop], above + 1]
            )
            of_rank, own = edges.searchsorted(np.arange(n + 1), "right"), len(below)
        else:
            order = np.argsort(-shares[:-1], kind="stable")
            order = order[(order < start) | (order >= stop)]
            common, rest = np.split(order, [_MAX_LEVELS_TRIED])
            tried = np.concatenate([[-1], common, rest[:1] if len(rest) else [-1], [n]])
            of_rank, own = np.full(n + 1, len(common) + 1), 0
            of_rank[common], of_rank[n] = 1 + np.arange(len(common)), len(tried) - 1
            of_rank[start:stop] = own
        totals = np.bincount(of_rank, shares, len(tried))
        tried[totals == 0] = -1
        totals[own] += 1e-4
        return cls(of_rank, tried, totals / totals.sum(), own, is_ordered)

    def options(self, harm: Floats, max_levels: int) -> Mask:
        """Return the sets of slots that a condition can hold, the row's among them."""
        slots = np.arange(len(self.tried))
        if self.is_ordered:
            first = slots >= slots[: self.own + 1, None]
            last = slots <= slots[self.own : -1, None]
            return (first[:, None] & last).reshape(-1, len(slots))
        if self.of_rank[-1] == self.own:
            return (slots == self.own)[None]
        order = np.concatenate([[0], 1 + np.argsort(harm[1:-2], kind="stable")])
        options = np.zeros((len(order), len(slots)), dtype=bool)
        options[:, order] = np.tri(len(order), dtype=bool)
        return options[:max_levels]


# For each column with a condition, the slots inside.
SlotBox = dict[int, Mask]


class AdditiveModel(NamedTuple):
    """By column, its slots and what each adds to each of the row's ``margins``.

    The least of those can never exceed ``reach``.
    """

    slots: Mapping[int, Slots]
    effects: Mapping[int, Floats]
    margins: Floats
    reach: float

    def windows(self) -> list[int]:
        """Return the columns in which the nearest slot on each side loses the key."""
        found = []
        for j, slots in self.slots.items():
            if slots.is_ordered and 0 < slots.own < len(slots.tried) - 2:
                beside = self.margins + self.effects[j][[slots.own - 1, slots.own + 1]]
                if (beside.min(axis=1) < 0).all():
                    found.append(j)
        return found

    def tighten(
        self,
        box: SlotBox,
        limits: tuple[int, int],
        condition_cost: float = _CONDITION_COST,
    ) -> list[SlotBox]:
        """Return a box and ever narrower ones.

        ``limits`` are the most conditions, and the most levels in one.
        """
        if (deviation := self._deviation(box)) < 1e-6:
            return [box]
        theta = _THETA / min(deviation, self.reach)
        urgency = np.exp(-theta * (self.margins - self.margins.min()))

        options, owners, costs, risks = [], [], [], []
        for i, (j, effect) in enumerate(self.effects.items()):
            slots, harm = self.slots[j], np.exp((-theta * effect).clip(-200, 200))
            now = box.get(j, np.ones(len(harm), dtype=bool))
            sets = np.vstack([now, now & slots.options(harm @ urgency, limits[1])])
            shares = sets @ slots.shares
            options.append(sets)
            owners.append(np.full(len(sets), i))
            costs.append(condition_cost * ~sets.all(axis=1) - np.log(shares))
            risks.append((sets * slots.shares) @ harm / shares[:, None])
        owner, cost, risk = map(np.concatenate, (owners, costs, risks))

        columns = list(self.effects)
        first = owner.searchsorted(np.arange(len(columns)))
        chosen, path = first.copy(), [box]
        for _ in range(_MAX_STEPS):
            total = np.log(risk[chosen]).sum(axis=0) - theta * self.margins
            parts, now = np.exp(total - total.max()), chosen[owner]
            saving = -np.log((risk / risk[now]) @ (parts / parts.sum()))
            price = cost - cost[now]
            worth = np.where(price > 1e-9, saving / np.maximum(price, 1e-9), 0)
            if len(box) >= limits[0]:
                worth *= np.array([j in box for j in columns])[owner]
            if worth[best := worth.argmax()] < 1e-3:
                break
            chosen[i := owner[best]] = best
            path.append(box := box | {columns[i]: options[i][best - first[i]]})
        return path

    def rebalance(self, box: SlotBox, start: SlotBox, max_levels: int) -> list[SlotBox]:
        """Return wider boxes over the same columns, ever narrower, and then the box.

        While a column had no condition, those that had one were narrowed in its place.
        """
        own = self._replace(effects={j: self.effects[j] for j in box})
        start = {j: inside for j, inside in start.items() if j in box}
        path = own.tighten(start, (len(box), max_levels), condition_cost=0)
        least = self._share(box) * _WORTH_A_TRIAL
        return [
            *(b for b in path if len(b) == len(box) and self._share(b) > least),
            box,
        ]

    def _share(self, box: SlotBox) -> float:
        return float(np.prod([self.slots[j].shares @ box[j] for j in box]))

    def _deviation(self, box: SlotBox) -> float:
        """Return the standard deviation of the summed effects in a box."""
        variance = 0.0
        for j, effect in self.effects.items():
            shares = self.slots[j].shares * box.get(j, True)
            shares /= shares.sum()
            variance += (shares @ effect**2 - (shares @ effect) ** 2).max()
        return max(variance, 0) ** 0.5


def _outward(
    shares: Floats, start: int, stop: int, offsets: Floats
) -> tuple[Indices, Indices]:
    """Return ranks below ``start`` and from ``stop`` on, densest near the row's."""
    upto = np.cumsum(shares) / shares.sum()
    ends = np.array([upto[start - 1] if start else 0, upto[stop - 1] if stop else 0])
    ends = ends.clip(1e-4, 1 - 1e-4)
    below, above = upto.searchsorted(expit(logit(ends)[:, None] + [-offsets, offsets]))
    steps, last = np.arange(len(offsets)), len(shares) - 1
    # Among few values, each neighbour is tried in turn.
    below = np.minimum(below, start - 1 - steps).clip(0)
    above = np.maximum(above, stop + steps).clip(None, last)
    return np.unique(below[below < start]), np.unique(above[above >= stop])
