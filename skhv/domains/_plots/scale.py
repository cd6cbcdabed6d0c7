"""Laying any column along an axis: numbers, times, levels and missing values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skhv._data.column import Column, as_floats
from skhv._data.times import NANOSECONDS
from skhv._typing import Floats, Name
from skhv.domains._rules.conditions import Condition, Interval, value_text

_MAX_LEVELS = 20
_N_BARS = 32
Span = tuple[float, float]
Tick = tuple[float, str]


@dataclass(frozen=True)
class Scale:
    """Values run from ``low`` to ``high``; missing ones get a lane beyond that.

    Numbers stand as they are, times and durations are days as in matplotlib, and the
    level ``shown[i]`` is at ``i``. Levels that are not shown share one more place.
    The scale reaches the ``row`` that is to be marked.
    """

    name: Name
    column: Column
    low: float
    high: float
    shown: list[int]
    row: int | None

    @classmethod
    def of(
        cls,
        name: Name,
        column: Column,
        conditions: list[Condition],
        row: int | None = None,
    ) -> Self:
        """Fit a scale to a column, and to the conditions that will be drawn on it."""
        values = column.values[~column.missing]
        own = [] if row is None or column.missing[row] else [column.item(row)]
        if column.levels is not None:
            listed = {level for c in conditions for level in getattr(c, "levels", ())}
            listed.update(own)
            counts = np.bincount(values, minlength=len(column.levels))
            is_listed = [level in listed for level in column.levels]
            order = np.lexsort(np.array([counts, is_listed]))[::-1].tolist()
            # An order would be broken by leaving levels out.
            most = (
                4 * _MAX_LEVELS
                if column.order
                else np.clip(sum(is_listed), _MAX_LEVELS, 40)
            )
            n_places = max(min(len(order), most + 1), 1)
            return cls(name, column, -0.5, n_places - 0.5, sorted(order[:most]), row)
        numbers = _numbers(values)
        numbers = numbers[np.isfinite(numbers)]
        ends = [
            float(_numbers(end))
            for c in conditions
            if isinstance(c, Interval)
            for _, end in c.limits()
        ]
        ends += [float(_numbers(value)) for value in own if np.isfinite(value)]
        # The outermost rows are drawn at the ends, so that they cannot squash the rest.
        ends += _bulk(numbers, ends) if len(numbers) else [0.0]
        low, high = min(ends), max(ends)
        pad = 0.5 if column.is_whole or low == high else 0.02 * (high - low)
        return cls(name, column, low - pad, high + pad, [], row)

    @property
    def has_others(self) -> bool:
        """Whether some levels are not shown."""
        return len(self.column.levels or ()) > len(self.shown)

    @property
    def is_discrete(self) -> bool:
        """Whether each value has a place of its own."""
        is_few = self.column.is_whole and self.high - self.low <= _N_BARS
        return self.column.levels is not None or is_few

    @property
    def missing_lane(self) -> Span:
        """Where missing values go."""
        width = self.high - self.low
        return self.high + 0.05 * width, self.high + 0.11 * width

    @property
    def limits(self) -> Span:
        """The whole extent."""
        has_lane = self.column.missing.any()
        return self.low, self.missing_lane[1] if has_lane else self.high

    def place(self, rng: np.random.Generator | None = None) -> Floats:
        """Return each row's place; ``rng`` scatters it within its level or integer."""
        column = self.column
        jitter = 0 if rng is None else rng.uniform(-0.3, 0.3, len(column.missing))
        if column.levels is None:
            pad = 0.5 * column.is_whole
            places = (
                np.clip(_numbers(column.values), self.low + pad, self.high - pad)
                + jitter * column.is_whole
            )
        else:
            place_of = np.full(len(column.levels) + 1, len(self.shown))
            place_of[self.shown] = range(len(self.shown))
            places = place_of[column.values] + jitter
        start, end = self.missing_lane
        return np.where(column.missing, start + (0.5 + jitter) * (end - start), places)

    def histogram(self) -> list[tuple[Span, int]]:
        """Return bars: where each is, and how many rows it has."""
        width = self.high - self.low
        edges = np.linspace(
            self.low, self.high, (round(width) if self.is_discrete else _N_BARS) + 1
        )
        counts = np.histogram(self.place(), edges)[0]
        bars = [
            ((edges[i], edges[i + 1]), int(count)) for i, count in enumerate(counts)
        ]
        return [*bars, (self.missing_lane, int(self.column.missing.sum()))]

    def spans(self, condition: Condition | None) -> list[Span]:
        """Return the stretches that a condition admits."""
        if condition is None:
            return [self.limits]
        spans: list[Span] = []
        if isinstance(condition, Interval):
            pad, low, high = 0.5 * self.column.is_whole, self.low, self.high
            if condition.low is not None:
                low = float(_numbers(condition.low)) - pad
            if condition.high is not None:
                high = float(_numbers(condition.high)) + pad
            spans = [(low, high)]
        elif (levels := self.column.levels) is None:
            half = 0.5 if self.column.is_whole else 0.005 * (self.high - self.low)
            spans = [(value - half, value + half) for value in condition.levels]
            spans = self._gaps(spans) if condition.exclude else spans
        else:
            admitted = condition.admits(levels)
            inside = [i for i, code in enumerate(self.shown) if admitted[code]]
            if sum(admitted) > len(inside):
                inside.append(len(self.shown))
            spans = [(i - 0.46, i + 0.46) for i in inside]
        if condition.missing and self.column.missing.any():
            spans.append(self.missing_lane)
        return spans

    def ticks(self, at_most: int = 6) -> tuple[list[float], list[str]]:
        """Return places to label and the labels: every level's, or ``at_most`` some."""
        if (levels := self.column.levels) is not None:
            labels = [str(levels[code]) for code in self.shown]
            labels += ["(others)"] * self.has_others
            places = list(map(float, range(len(labels))))
        else:
            by_kind = {"m": self._duration_ticks, "M": self._time_ticks}
            locate = by_kind.get(self.column.values.dtype.kind, self._number_ticks)
            ticks = {p: t for p, t in locate(at_most) if self.low <= p <= self.high}
            places, labels = list(ticks), list(ticks.values())
        if self.column.missing.any():
            return [*places, sum(self.missing_lane) / 2], [*labels, "missing"]
        return places, labels

    def _duration_ticks(self, at_most: int) -> list[Tick]:
        from matplotlib.ticker import MaxNLocator

        width = (self.high - self.low) * NANOSECONDS["D"]
        units = (u for u in list(NANOSECONDS)[1:] if width > 3 * NANOSECONDS[u])
        unit: Any = next(units, "ns")
        per_day = NANOSECONDS["D"] / NANOSECONDS[unit]
        locator = MaxNLocator(at_most - 1, integer=True)
        counts = locator.tick_values(self.low * per_day, self.high * per_day)
        return [
            (n / per_day, value_text(np.timedelta64(round(n), unit))) for n in counts
        ]

    def _time_ticks(self, at_most: int) -> list[Tick]:
        from matplotlib import dates

        locator = dates.AutoDateLocator(
            minticks=2, maxticks=max(at_most, 5), interval_multiples=False
        )
        days = locator.tick_values(*dates.num2date([self.low, self.high]))
        return [(d, value_text(np.datetime64(round(d * 86400), "s"))) for d in days]

    def _number_ticks(self, at_most: int) -> list[Tick]:
        from matplotlib.ticker import MaxNLocator

        places = np.unique(self.column.values[~self.column.missing]).astype(float)
        if len(places) > 3:
            locator = MaxNLocator(at_most, integer=self.column.is_whole)
            places = np.asarray(locator.tick_values(self.low, self.high))
        return [(place, f"{place + 0.0:.12g}") for place in places.tolist()]

    def _gaps(self, spans: list[Span]) -> list[Span]:
        """Return the stretches of the scale between these, which are in order."""
        starts = [self.low, *(max(end, self.low) for _, end in spans)]
        ends = [*(min(start, self.high) for start, _ in spans), self.high]
        return [(a, b) for a, b in zip(starts, ends, strict=True) if a < b]


def _bulk(numbers: Floats, ends: list[float]) -> list[float]:
    """Return the range of nearly all the numbers, without a long tail past any ends."""
    shares = [0.005, 0.1, 0.9, 0.995]
    first, low, high, last = np.quantile(numbers, shares, method="nearest").tolist()
    low, high = min([low, *ends]), max([high, *ends])
    if low == high:
        return [first, last]
    return [max(first, 2 * low - high), min(last, 2 * high - low)]


def _numbers(values: object) -> Floats:
    return as_floats(values) / (86_400 if np.asarray(values).dtype.kind in "Mm" else 1)
