"""A rule for a row near which few real rows lie, judged on rows moved into its box."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from skhv._data.features import Word
from skhv._data.table import Changes
from skhv._typing import Floats, Indices, Mask, Name
from skhv.domains._rows.moving import Mover, RankBox
from skhv.domains._rows.question import Need, Row, RowQuestion
from skhv.domains._rows.roughness import RoughnessCheck
from skhv.domains._rows.tightening import AdditiveModel, SlotBox, Slots
from skhv.domains._rows.variants import NO_CHANGES, Request, Search
from skhv.domains._rules.conditions import Condition, Conditions, Interval, without
from skhv.domains._sampling.pool import Source
from skhv.domains._selection.phrasing import box_to_rule
from skhv.domains._selection.search_space import MIN_ROWS
from skhv.domains._statistics.intervals import Estimate, estimate_mean

_MAX_ROUNDS = 4
# The boxes that one call tries, the rows in each, and the rows that judge the last.
_BOXES_TRIED, _TRIAL_ROWS, _JUDGING_ROWS = 3, 48, (384, 2048)
_BASE_ROWS = 2
# The share of a bound's rows that may change sides, for a rounder number.
_SLACK = 0.02


class Moved(NamedTuple):
    """A rule, its figures on moved rows, and its mean without each condition."""

    rule: Conditions
    precision: Estimate
    holds: bool
    mean: Estimate | None
    means_without: dict[Name, float]


class _Judged(NamedTuple):
    """A rule, the ranks that it selects, and the donors of rows that it fails on."""

    rule: Conditions
    ranks: RankBox
    precision: Estimate
    holds: bool
    failures: Indices


class MovedSearch:
    """Narrows a box around one row until the rows moved into it keep the row's key."""

    def __init__(self, question: RowQuestion, row: Row, donor: int) -> None:
        self._question, self._row = question, row
        self._pool = question.state.pool
        self._mover = Mover(self._pool, donor, np.random.default_rng(0))
        self._sources = [self._pool.source(name) for name in row.read]
        self._is_band = question.model.is_regressor
        self._slots = {j: self._cut(j, self._is_band) for j in range(len(row.read))}
        # The columns in which no range will do, but only the row's own value.
        self._rough: list[int] = []
        self._need = Need(question.precision)
        # Trials aim above the need, so that a box which passes them is then assured.
        self._aim = (1 - self._need.precision) / 3

    def run(self) -> Search[Moved | None]:
        """Return the first rule that holds, else the best; None if refused."""
        bases = np.full((len(self._pool.mixer.blocks), 1), self._mover.own)
        model = yield from self._effects(bases)
        if not self._is_band and (narrow := model.windows()):
            self._slots |= {j: self._cut(j, is_fine=True) for j in narrow}
            model = yield from self._effects(bases)
        limits = self._question.limits
        novel = self._row.novel[: limits[0]]
        box = pinned = self._own_box(map(self._row.read.index, novel))
        found: list[_Judged] = []
        for _ in range(_MAX_ROUNDS):
            if found:
                model = yield from self._effects(found[-1].failures)
            if np.isnan(model.margins).any():
                break
            path = model.tighten(box, limits)
            # A box that has been judged, or that has no condition, is no answer.
            path = path[bool(found or not box) :] or path
            box = yield from self._widest(path, self._aim)
            box = yield from self._pruned(box, pinned)
            if not found and len(box) > 1:
                path = model.rebalance(box, pinned, limits[1])
                box = yield from self._widest(path, self._aim)
            if rough := (yield from self._find_rough(box)):
                self._rough += rough
                box = yield from self._pruned(box | self._own_box(rough), pinned)
            found.append(last := (yield from self._judged(box)))
            if last.holds or last.precision.apparent == 1:
                return (yield from self._described(last))
            self._aim /= 2
        if not found:
            return None
        return (yield from self._described(max(found, key=lambda j: j.precision.mean)))

    def _cut(self, j: int, is_fine: bool) -> Slots:
        source = self._sources[j]
        span = source.span(self._row.values[source.axis.name])
        return Slots.around(source.shares, span, source.axis.ranked.ordered, is_fine)

    def _effects(self, bases: Indices) -> Search[AdditiveModel]:
        """Return some rows' margins, and what each slot of each column adds to them."""
        sizes = [len(slots.tried) for slots in self._slots.values()]
        starts = np.cumsum([0, *sizes])
        donors = bases[:, None].repeat(starts[-1] + 1, axis=1)
        is_tried = np.ones(starts[-1] + 1, dtype=bool)
        for source, slots, start in zip(
            self._sources, self._slots.values(), starts, strict=False
        ):
            own, tried = start + slots.own, slice(start, start + len(slots.tried))
            donors[source.block, tried] = self._find_donors(source, slots)[:, None]
            donors[source.block, own] = self._mover.own
            is_tried[tried], is_tried[own] = slots.tried >= 0, True
        values = yield self._scores(donors[:, is_tried].reshape(len(donors), -1))
        found = self._margins(values).reshape(is_tried.sum(), bases.shape[1], -1)
        margins = np.full((len(is_tried), found.shape[2]), np.nan)
        margins[is_tried] = found.mean(axis=1)
        parts = np.split(margins[:-1], starts[1:-1])
        effects = {
            j: np.nan_to_num(parts[j] - parts[j][slots.own])
            for j, slots in self._slots.items()
        }
        return AdditiveModel(
            self._slots, effects, margins[-1], self._question.target.reach
        )

    def _find_donors(self, source: Source, slots: Slots) -> Indices:
        """Return an example for each slot, to show the effect of that feature alone.

        The date parts or words of one column change together, so each donor is the
        slot's nearest match of the row in the others, the strongest of them first.
        """
        get_base_name = self._question.state.features.get_base_name
        base_name = get_base_name(source.axis.name)
        siblings = [
            other
            for other in self._sources
            if other is not source and get_base_name(other.axis.name) == base_name
        ]
        donors = source.donors[slots.tried]
        if not siblings:
            return donors
        distances = sum(
            other.compute_distances(self._row.values[other.axis.name]) / 2**rank
            for rank, other in enumerate(siblings)
        )
        nearest_first = np.argsort(distances, kind="stable")
        slot_indices = slots.of_rank[source.axis.ranked.ranks[nearest_first]]
        filled, first = np.unique(slot_indices, return_index=True)
        donors[filled] = nearest_first[first]
        return donors

    def _has_enough_texts(self, ranks: RankBox) -> bool:
        """Tell whether enough examples meet the conditions on each column's words.

        Otherwise moved rows mostly have the row's own text, and say nothing of others.
        """
        features = self._question.state.features.features
        inside_by_column: dict[Name, Any] = {}
        for name, is_inside in ranks.items():
            if isinstance(feature := features[name], Word):
                meets = is_inside[self._pool.source(name).axis.ranked.ranks]
                inside_by_column[feature.column] = (
                    inside_by_column.get(feature.column, True) & meets
                )
        return all(inside.sum() >= MIN_ROWS for inside in inside_by_column.values())

    def _widest(self, path: list[SlotBox], aim: float) -> Search[SlotBox]:
        """Return the first box that passes its trial, or else the last."""
        low, high = 0, len(path) - 1
        while low < high:
            places = np.linspace(low - 1, high, _BOXES_TRIED + 2)[1:-1].round()
            places = np.unique(places.clip(low, high - 1)).astype(int)
            losses = yield from self._losses([path[place] for place in places])
            high = int(places[losses <= aim].min(initial=high))
            low = int(places[places < high].max(initial=low - 1)) + 1
        return path[high]

    def _pruned(self, box: SlotBox, pinned: SlotBox) -> Search[SlotBox]:
        """Drop the conditions that a box can do without.

        One that is needed is not tried again, since a wider box needs it all the more.
        """
        spare = list(box)
        while spare and len(box) > 1:
            own, *others = yield from self._losses(
                [box, *(without(box, j) for j in spare)]
            )
            aim, loss = max(self._aim, own), dict(zip(spare, others, strict=True))
            # The others are settled first, on rows that are like this one.
            spare = sorted(
                (j for j in spare if loss[j] <= aim),
                key=lambda j: (j in pinned, loss[j]),
            )
            if spare:
                counts = range(min(len(spare), len(box) - 1), 0, -1)
                path = [without(box, *spare[:count]) for count in counts]
                box = yield from self._widest(path, aim)
                spare = [j for j in spare if j in box]
        return box

    def _losses(self, boxes: Sequence[SlotBox]) -> Search[Floats]:
        """Estimate the share of each box that loses the key."""
        rows = self._mover.draw(_TRIAL_ROWS)
        donors, by_box = self._mover.move([*map(self._ranks, boxes)], rows)
        values = yield self._scores(donors)
        margins = np.nan_to_num(self._margins(values).min(axis=1), nan=-1)[by_box]
        # Smoothing lets a few dozen rows tell a loss of 1% from one of 5%.
        lower = np.minimum(margins, np.median(margins, axis=1, keepdims=True))
        width = lower.std(axis=1, keepdims=True) / 2
        return ndtr(-margins / (width + 1e-9)).mean(axis=1)

    def _find_rough(self, box: SlotBox) -> Search[list[int]]:
        """Return the columns whose ranges may fail between their few values."""
        row, slots = self._row, self._slots
        ranged = [
            row.read[j] for j in box if slots[j].is_ordered and j not in self._rough
        ]
        check = RoughnessCheck(self._question, row, self._mover, self._keeps)
        rough = yield from check.run(self._ranks(box), ranged)
        return list(map(row.read.index, rough))

    def _judged(self, box: SlotBox) -> Search[_Judged]:
        """Measure a box, as it is printed, on new rows, of which a third may do."""
        rule, ranks = self._phrased(box)
        size = int(np.clip(12 / max(1 - self._need.precision, 1e-9), *_JUDGING_ROWS))
        donors, _ = self._mover.move([ranks], rows := self._mover.draw(size))
        keeps = np.zeros(0, dtype=bool)
        for stop in size // 3, size:
            more = yield from self._keeps(donors[:, len(keeps) : stop])
            keeps = np.append(keeps, more)
            # The moves of one example are a group, or a tiny table would seem large.
            precision = estimate_mean(keeps, rows[:stop])
            # Each of the two looks may take half of the risk.
            holds = self._need.is_met(precision._replace(lower_bound=precision.low))
            if holds or precision.apparent < self._need.precision:
                break
        failures = donors[:, keeps.argsort(kind="stable")[:_BASE_ROWS]]
        holds &= self._has_enough_texts(ranks)
        return _Judged(rule, ranks, precision, holds, failures)

    def _keeps(self, donors: Indices, changes: Changes = NO_CHANGES) -> Search[Mask]:
        model, key = self._question.model, self._row.key
        if self._is_band:
            values = yield Request(model.predict_perturbed_scores, donors, changes)
            return self._question.target.keeps(values, None, key)
        return (yield Request(model.decide_perturbed, donors, changes))[:, key] > 0

    def _described(self, judged: _Judged) -> Search[Moved]:
        """Add a rule's mean score, and that without each condition."""
        ranks = judged.ranks
        boxes = [ranks, *(without(ranks, name) for name in ranks)]
        donors, by_box = self._mover.move(boxes, self._mover.draw(_TRIAL_ROWS))
        values = yield self._scores(donors)
        column = self._question.target.column(self._row.key)
        scores, known = values[by_box, column], self._question.state.few_rows.values
        extremes = known[:, column].min(), known[:, column].max()
        own = scores[0, ~np.isnan(scores[0])]
        return Moved(
            judged.rule,
            judged.precision,
            judged.holds,
            estimate_mean(own, None, extremes) if len(own) else None,
            dict(zip(ranks, np.nan_to_num(scores[1:]).mean(1).tolist(), strict=True)),
        )

    def _phrased(self, box: SlotBox) -> tuple[Conditions, RankBox]:
        """Return a box in words, and the ranks that those select."""
        features = self._question.state.features.features
        settings = self._question.limits[1], _SLACK, self._row.values
        rule, ranks = dict[Name, Condition](), {}
        for j, (name, inside) in zip(box, self._ranks(box).items(), strict=True):
            axis, _, donors, _ = self._pool.source(name)
            rule |= box_to_rule([(axis, inside)], features, *settings, is_sample=True)
            own, column = self._row.values[name], axis.column
            is_alone = own is not None and not inside[axis.ranked.ranks].any()
            # If only the row's own value is ever tried, the rule claims no other.
            if (
                (is_alone or j in self._rough)
                and column.levels is None
                and np.isfinite(own)
            ):
                rule[name] = Interval(
                    own, own, utc=column.utc, converted=column.converted
                )
            if name in rule:
                ranks[name] = rule[name].mask(column, name)[donors]
        return rule, ranks

    def _own_box(self, columns: Iterable[int]) -> SlotBox:
        slots = self._slots
        return {j: np.arange(len(slots[j].tried)) == slots[j].own for j in columns}

    def _ranks(self, box: SlotBox) -> RankBox:
        return {self._row.read[j]: box[j][self._slots[j].of_rank] for j in box}

    def _scores(self, donors: Indices) -> Request:
        return Request(self._question.model.predict_perturbed_scores, donors)

    def _margins(self, values: Floats) -> Floats:
        return self._question.target.margins(values, self._row.key)
