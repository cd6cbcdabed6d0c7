"""The values to which recourse may change each of a row's columns."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from skhv._data.column import Column, as_floats, to_python
from skhv._data.features import Feature, Presence
from skhv._data.table import Table
from skhv._typing import Array, Floats, Indices, Mask, Name
from skhv.domains._rules.conditions import (
    Condition,
    Conditions,
    Interval,
    Levels,
    create_levels,
)
from skhv.domains._rules.rounding import is_closed
from skhv.domains._sampling.pool import Pool, Source
from skhv.domains._selection.phrasing import FEW_VALUES
from skhv.domains._state import FitState

_N_QUANTILES, _N_EVEN = 40, 24
# Steps from the row's own value, in mean absolute deviations.
_NEAR = np.geomspace(0.02, 0.64, 6)


class Choices(ABC):
    """Other values for one ``block`` of a row, and the ``distances`` to them.

    A *place* is a position among them. Where they are ordered, a fraction lies between
    two, and ``sides`` tells those below the row's own value from those above. They
    ``are_all`` that a condition can admit, unless there are values between them.
    """

    block: int
    distances: Floats
    sides: Indices | None = None
    are_all = True

    def __len__(self) -> int:
        return len(self.distances)

    @abstractmethod
    def write(self, places: Floats, where: Mask, donors: Indices, changes: Any) -> None:
        """Give the values at some places to those of a request's rows ``where``."""

    @abstractmethod
    def rule(self, inside: Indices) -> Conditions:
        """Return the conditions for some places, which in order are a run."""

    def run(self, place: int, hits: Mask) -> Indices:
        """Return the places that one condition can hold with one that hits."""
        if self.sides is None:
            return np.array([place])
        breaks = np.cumsum(~hits | (np.diff(self.sides, prepend=0) != 0))
        return np.flatnonzero(hits & (breaks == breaks[place]))

    def evenly(self, inside: Indices, draws: Floats) -> Floats:
        """Return places that are spread evenly over what a condition admits."""
        return inside[(draws * len(inside)).astype(int)].astype(float)


class _Ordered(Choices):
    """Some ``values`` in order, of which a condition holds a range."""

    def __init__(
        self, source: Source, values: Array, own: Any, limit: Condition | None
    ) -> None:
        self._source, self._values, self._limit = source, values, limit
        self.block, self._has_own = source.block, own is not None and np.isfinite(own)
        self.sides, self.distances = np.ones(len(values), int), np.ones(len(values))
        if self._has_own:
            self.sides = np.where(values > own, 1, -1)
            steps = as_floats(values) - as_floats(own)
            self.distances = np.abs(steps) / _spread(source)

    def rule(self, inside: Indices) -> Conditions:
        assert self.sides is not None
        axis, limit, values = self._source.axis, self._limit, self._values[inside]
        if len(inside) > 1 and isinstance(limit, Levels):
            return {axis.name: Levels(values.tolist(), converted=limit.converted)}
        ends: list[Any] = [int(v) if axis.is_whole else v for v in values[[0, -1]]]
        # Towards the row there is a bound in any case, and so there is at a limit.
        for end, place, name in (0, 0, "low"), (-1, len(self) - 1, "high"):
            is_away = (self.sides[place] > 0) == bool(end) or not self._has_own
            is_free = is_away and getattr(limit, name, None) is None
            if len(inside) > 1 and inside[end] == place and is_free:
                ends[end] = None
        (low, high), column = map(to_python, ends), axis.column
        dtype = axis.distinct.dtype
        if len(inside) == 1 and dtype.kind == "f" and float(dtype.type(low)) != low:
            low = high = float(dtype.type(low))  # the very number that was scored
        interval = Interval(
            low,
            high,
            low_closed=low is None or is_closed(low, dtype.type, is_low=True),
            high_closed=high is None or is_closed(high, dtype.type, is_low=False),
            utc=column.utc,
            converted=column.converted,
        )
        return {axis.name: interval}

    def evenly(self, inside: Indices, draws: Floats) -> Floats:
        if self.are_all:
            return super().evenly(inside, draws)
        values = as_floats(self._values[inside])
        return np.interp(values[0] + draws * np.ptp(values), values, inside)


class KnownValues(_Ordered):
    """Values that rows have: of times, of objects, or of a column that has few."""

    def __init__(self, source: Source, own: Any, limit: Condition | None) -> None:
        ranks, distinct = _permitted(source, limit), source.axis.distinct
        is_other = own is None or distinct[ranks] != own
        ranks = ranks[np.isfinite(distinct[ranks]) & is_other]
        self.are_all = len(ranks) <= _N_QUANTILES or isinstance(limit, Levels)
        self._ranks = ranks if self.are_all else _quantiles(source, ranks)
        super().__init__(source, distinct[self._ranks], own, limit)

    def write(self, places: Floats, where: Mask, donors: Indices, changes: Any) -> None:
        ranks = np.rint(np.interp(places, np.arange(len(self)), self._ranks))
        donors[self.block, where] = self._source.donors[ranks.astype(int)]


class RoundNumbers(_Ordered):
    """Numbers that follow the data, fill its range, and lie thick around the row's."""

    are_all = False

    def __init__(
        self, source: Source, position: int, own: Any, limit: Interval | None
    ) -> None:
        distinct, self._position = source.axis.distinct, position
        low, high = _inner_range(
            distinct[np.isfinite(distinct)], limit, source.axis.is_whole
        )
        values: Array = np.array([low] * (low == high))
        if low < high:
            ranks = _permitted(source, limit)
            typical: Any = distinct[_quantiles(source, ranks)] if len(ranks) else []
            near = (
                [] if own is None else own + _spread(source) * np.append(-_NEAR, _NEAR)
            )
            wanted = np.concatenate([typical, near, np.linspace(low, high, _N_EVEN)])
            rounded = _rounded(np.unique(wanted.clip(low, high)), source.axis.is_whole)
            values = np.unique(np.clip([low, *rounded, high], low, high))
        super().__init__(source, values[values != own], own, limit)

    @staticmethod
    def suit(source: Source) -> bool:
        """Tell whether a column may take numbers that no row has."""
        column, distinct = source.axis.column, source.axis.distinct
        if len(distinct) <= FEW_VALUES or column.is_time or column.converted:
            return False
        return bool(np.abs(distinct[np.isfinite(distinct)].astype(float)).max() < 2**53)

    def write(self, places: Floats, where: Mask, donors: Indices, changes: Any) -> None:
        axis = self._source.axis
        values = np.interp(places, np.arange(len(self)), self._values)
        values = np.rint(values) if axis.is_whole else values
        changes[self._position] = where, values.astype(axis.distinct.dtype)


class OtherLevels(Choices):
    """A category's other levels, the commonest first."""

    def __init__(
        self,
        source: Source,
        feature: Feature,
        own: Any,
        limit: Condition | None,
        max_levels: int,
    ) -> None:
        ranks: Indices = np.arange(0)
        if not isinstance(feature, Presence):  # another row's text or ID is no advice
            ranks = _permitted(source, limit)
        start, stop = source.span(own)
        ranks = ranks[(ranks < start) | (ranks >= stop)]
        self._source, self._feature, self._max_levels = source, feature, max_levels
        self._ranks = ranks[np.argsort(-source.shares[ranks], kind="stable")]
        self.block, self.distances = source.block, np.ones(len(ranks))

    def write(self, places: Floats, where: Mask, donors: Indices, changes: Any) -> None:
        donors[self.block, where] = self._source.donors[self._ranks[places.astype(int)]]

    def rule(self, inside: Indices) -> Conditions:
        axis = self._source.axis
        levels = [
            axis.column.item(row) for row in self._source.donors[self._ranks[inside]]
        ]
        return {axis.name: create_levels(self._feature, axis.column, levels, False)}

    def run(self, place: int, hits: Mask) -> Indices:
        return np.union1d([place], np.flatnonzero(hits)[: self._max_levels - 1])


class OtherPatterns(Choices):
    """The other settings of one-hot columns that the user did not declare."""

    def __init__(
        self,
        pool: Pool,
        block: int,
        own: dict[Name, Column],
        limits: dict[Name, Condition | None],
    ) -> None:
        self._columns = {
            name: pool.mixer.columns[name] for name in pool.mixer.blocks[block]
        }
        self._own = {name: own[name].item(0) for name in self._columns}
        is_possible = np.ones(len(pool.weights), dtype=bool)
        for name, column in self._columns.items():
            source = pool.source(name)
            start, stop = source.span(self._own[name])
            ranks = source.axis.ranked.ranks
            is_own = (start <= ranks) & (ranks < stop)
            if name not in limits:
                is_possible &= is_own
            elif (limit := limits[name]) is not None:
                is_possible &= is_own | limit.mask(column, name)
            is_possible &= ~column.missing | is_own
        rows = np.flatnonzero(is_possible)
        flags = np.array([column.values[rows] for column in self._columns.values()])
        examples = rows[np.unique(flags, axis=1, return_index=True)[1]]
        self._donors = np.array(
            [row for row in examples if self._changed(row)], dtype=int
        )
        self.block, self.distances = block, np.ones(len(self._donors))

    def write(self, places: Floats, where: Mask, donors: Indices, changes: Any) -> None:
        donors[self.block, where] = self._donors[places.astype(int)]

    def rule(self, inside: Indices) -> Conditions:
        return {
            name: Interval(value, value)
            if self._columns[name].levels is None
            else Levels([value])
            for name, value in self._changed(self._donors[inside[0]]).items()
        }

    def _changed(self, row: int) -> dict[Name, Any]:
        values = {name: column.item(row) for name, column in self._columns.items()}
        return {
            name: value for name, value in values.items() if value != self._own[name]
        }


def list_choices(
    state: FitState, row: Table, limits: dict[Name, Condition | None]
) -> list[Choices]:
    """Return the choices within their limits, which may be none, for each block."""
    pool, features = state.pool, state.features.features
    blocks = dict.fromkeys(pool.mixer.block_of[name] for name in limits)
    own = state.read_rows(
        row, [n for block in blocks for n in pool.mixer.blocks[block]]
    )
    found: list[Choices] = []
    for block in blocks:
        name, *others = pool.mixer.blocks[block]
        source, feature, value = pool.source(name), features[name], own[name].item(0)
        limit = limits.get(name)
        if others:
            found.append(OtherPatterns(pool, block, own, limits))
        elif source.axis.column.levels is not None:
            most = state.settings.max_levels
            found.append(OtherLevels(source, feature, value, limit, most))
        elif RoundNumbers.suit(source) and not isinstance(limit, Levels):
            (index,) = state.features.get_indices(name)
            found.append(RoundNumbers(source, index, value, limit))
        else:
            found.append(KnownValues(source, value, limit))
    return found


def _permitted(source: Source, limit: Condition | None) -> Indices:
    """Return the ranks that meet a limit."""
    axis, ranks = source.axis, np.arange(len(source.axis.distinct))
    if limit is None:
        return ranks
    return ranks[limit.mask(axis.column, axis.name)[source.donors[:-1]]]


def _quantiles(source: Source, ranks: Indices) -> Indices:
    """Return quantiles, half by rows and half by values: most rows may be tied."""
    shares = source.shares[ranks]
    upto = np.cumsum(shares + shares.mean())
    return np.unique(ranks[upto.searchsorted(np.linspace(0, upto[-1], _N_QUANTILES))])


def _spread(source: Source) -> float:
    """Return a column's mean absolute deviation, or 1 if it has none."""
    is_finite = np.isfinite(source.axis.distinct)
    numbers = as_floats(source.axis.distinct[is_finite])
    shares = source.shares[:-1][is_finite]
    if len(numbers) < 2:
        return 1.0
    deviations = numbers - np.average(numbers, weights=shares)
    return float(np.average(np.abs(deviations), weights=shares))


def _inner_range(
    numbers: Array, limit: Interval | None, is_whole: bool
) -> tuple[float, float]:
    """Return round ends just within the range of some numbers, and within a limit."""
    low, high = float(numbers[0]), float(numbers[-1])
    digits = 3 - math.floor(math.log10(high - low))
    low, high = _round_up(low, digits), -_round_up(-high, digits)
    for operator, end in limit.limits() if limit else ():
        low, high = (max(low, end), high) if ">" in operator else (low, min(high, end))
    return (math.ceil(low), math.floor(high)) if is_whole else (low, high)


def _rounded(values: Floats, is_whole: bool) -> list[float]:
    """Round each of some numbers in order as far as its neighbours allow."""
    digits = -np.floor(np.log10(np.gradient(values))).astype(int)
    digits = digits.clip(None, 0) if is_whole else digits
    return list(map(round, values.tolist(), digits.tolist()))


def _round_up(number: float, digits: int) -> float:
    nearest = round(float(number), digits)
    return nearest if nearest >= number else round(nearest + 10.0**-digits, digits)
