"""What a rule can say about one column, and which rows that selects."""

import datetime as dt
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skhv._data.column import Column, format_duration_level, sort_levels, to_python
from skhv._data.features import Feature, OneHotGroup
from skhv._data.times import (
    COMPARE,
    Time,
    as_duration,
    as_time,
    compare,
    format_duration,
    format_time,
)
from skhv._serialization.versioning import Versioned
from skhv._typing import Mask, Name
from skhv._validation import is_number, require
from skhv.domains._rules.bins import as_bin, check_edges, spellings

Bound = int | float | Time


class Predicate(NamedTuple):
    """A test of one feature.

    The operator is a comparison, ``in``, ``null``, ``present``, ``not in``, which a
    missing value may pass or fail, or ``not missing``, which follows a ``not in`` of
    the same levels and fails the missing values that passed it.
    """

    column: Name
    operator: str
    value: Any = None
    utc: bool = False
    converted: bool = False


@dataclass(frozen=True)
class Interval(Versioned):
    """A range of numbers, times or durations.

    Parameters
    ----------
    low, high : number, time, duration or None, default=None
        The ends. ``None`` is no limit.
    missing : bool, default=False
        Whether missing values are inside.
    low_closed, high_closed : bool, default=True
        Whether each end is itself inside.
    utc : bool, default=False
        Whether the column's times have a time zone, so that the ends are in UTC.
    converted : bool, default=False
        Whether the column holds its numbers as objects, which a query must convert.

    Examples
    --------
    >>> Interval(18, 65, high_closed=False).describe("age")
    '18 <= age < 65'
    """

    low: Bound | None = None
    high: Bound | None = None
    missing: bool = False
    low_closed: bool = True
    high_closed: bool = True
    utc: bool = False
    converted: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if any(getattr(end, "tzinfo", None) for end in (self.low, self.high)):
            object.__setattr__(self, "utc", True)
        ends = [_as_bound(end) for end in (self.low, self.high)]
        object.__setattr__(self, "low", ends[0])
        object.__setattr__(self, "high", ends[1])
        given = [end for end in ends if end is not None]
        valid = len(set(map(_kind, given))) < 2 and all(map(_is_finite, given))
        valid = valid and given == sorted(given) and bool(given or not self.missing)
        require(
            valid, "An interval's ends", tuple(ends), "finite, of one kind and in order"
        )

    @property
    def is_point(self) -> bool:
        """Whether the range is a single value."""
        is_closed = self.low_closed and self.high_closed
        return bool(is_closed and self.low is not None and self.low == self.high)

    def limits(self) -> list[tuple[str, Any]]:
        """Return the comparisons that a value inside passes."""
        ends = [
            (">=" if self.low_closed else ">", self.low),
            ("<=" if self.high_closed else "<", self.high),
        ]
        return [(operator, end) for operator, end in ends if end is not None]

    def mask(self, column: Column, name: Name) -> Mask:
        """Return which of a column's rows are inside."""
        if column.levels and all(map(is_number, column.levels)):
            column = Column(np.array(column.levels)[column.values], column.missing)
        inside = ~column.missing
        for operator, end in self.limits() if inside.any() else ():
            kind = column.values.dtype.kind if column.is_time else "f"
            is_alike = kind == _kind(end) and column.utc == self.utc
            if column.levels is not None or not is_alike:
                needed = {"M": "times", "m": "durations", "f": "numbers"}[_kind(end)]
                raise _mismatch(name, needed + " with a time zone" * self.utc, column)
            if column.is_time:
                inside &= compare(column.values, operator, end)
                continue
            # A float32 column must not round the bound to its own precision.
            exact = np.float64(end) if column.values.dtype.kind == "f" else end
            inside &= COMPARE[operator](column.values, exact)
        return inside | column.missing if self.missing else inside

    def alternatives(self, name: Name) -> Iterator[list[Predicate]]:
        """Yield the ways to be inside, each a list of tests that must all pass."""
        is_equality = self.is_point and not isinstance(self.low, Time)
        limits: list[tuple[str, Any]] = (
            [("==", self.low)] if is_equality else self.limits()
        )
        tests = [Predicate(name, *limit, self.utc, self.converted) for limit in limits]
        yield tests or [Predicate(name, "present")]
        if self.missing:
            yield [Predicate(name, "null")]

    def describe(self, name: Name) -> str:
        """Return the condition as text."""
        label = format_name(name)
        ends = [(op, value_text(end) + " UTC" * self.utc) for op, end in self.limits()]
        if not ends:
            return f"{label} is not missing"
        text = f"{label} {' '.join(ends[-1])}"
        if self.is_point and isinstance(self.low, np.datetime64):
            # With its hour, since a bare day would read as the whole of it.
            text = f"{label} = {format_time(self.low)}" + " UTC" * self.utc
        elif self.is_point:
            text = f"{label} = {ends[0][1]}"
        elif len(ends) == 2:
            text = f"{ends[0][1]} {ends[0][0].replace('>', '<')} {text}"
        return f"({text} or missing)" if self.missing else text


@dataclass(frozen=True)
class Levels(Versioned):
    """A set of levels, or all levels but those.

    A level that is not listed, seen before or not, is outside; with ``exclude``, it is
    inside.

    Parameters
    ----------
    levels : sequence of str, bool or number
        The levels inside, or with ``exclude`` those outside. With none, the condition
        only tells missing values from the rest.
    missing : bool, default=False
        Whether missing values are inside.
    exclude : bool, default=False
        Whether the listed levels are the ones outside.
    converted : bool, default=False
        Whether the levels are the text of objects, such as the bins of ``pd.cut``.
    order : sequence, default=()
        All the levels of an ordered category, so that a run of them reads as a range.

    Examples
    --------
    >>> Levels(["S", "C"], missing=True).describe("embarked")
    '(embarked in {C, S} or missing)'
    >>> Levels(["Sat", "Sun"], exclude=True).describe("day")
    'day not in {Sat, Sun}'
    >>> Levels(["C", "D"], order=list("ABCD")).describe("grade")
    'grade >= C'
    """

    levels: Sequence[Any]
    missing: bool = False
    exclude: bool = field(default=False, kw_only=True)
    converted: bool = field(default=False, kw_only=True, compare=False)
    order: Sequence[Any] = field(default=(), kw_only=True, compare=False)

    def __post_init__(self) -> None:
        levels = [str(v) if as_bin(v) else to_python(v) for v in self.levels]
        if any(map(as_bin, levels)):
            object.__setattr__(self, "converted", True)
        valid = all(
            isinstance(v, str | int) or is_number(v, -1e308, 1e308) for v in levels
        )
        restricts = bool(levels) or bool(self.missing) != bool(self.exclude)
        valid = valid and not isinstance(self.levels, str) and restricts
        require(valid, "levels", self.levels, "a list of strings, booleans or numbers")
        object.__setattr__(self, "levels", sort_levels(set(levels)))
        object.__setattr__(self, "order", tuple(map(to_python, self.order)))

    def admits(self, levels: Iterable[Any]) -> list[bool]:
        """Return which of these levels are inside."""
        levels, listed = list(levels), set(self.levels)
        if self.converted:
            levels = [as_bin(level) or level for level in levels]
            listed = {as_bin(level) or level for level in listed}
        return [(level in listed) != self.exclude for level in levels]

    def mask(self, column: Column, name: Name) -> Mask:
        """Return which of a column's rows are inside."""
        if not self.levels or column.missing.all():
            return np.where(column.missing, self.missing, self.exclude)
        if column.values.dtype.kind == "m" and self.converted:
            levels = [format_duration_level(level) for level in self.levels]
            return replace(self, levels=levels).mask(column.as_levels(), name)
        coded = column.as_levels()
        found = coded.levels or ()
        # Text where the rule has numbers, or the reverse, would silently match nothing.
        kinds = {isinstance(level, str) for level in found}
        if not any(isinstance(level, str) in kinds for level in self.levels):
            raise _mismatch(name, f"levels such as {self.levels[0]!r}", column)
        if self.converted:
            check_edges(self.levels, found, name)
        inside = np.array(self.admits(found))[coded.values]
        return np.where(column.missing, self.missing, inside)

    def alternatives(self, name: Name) -> Iterator[list[Predicate]]:
        """Yield the ways to be inside, each a list of tests that must all pass."""
        if self.levels:
            operator = "not in" if self.exclude else "in"
            texts = tuple(text for level in self.levels for text in spellings(level))
            tests = [Predicate(name, operator, texts, converted=self.converted)]
            if self.exclude and not self.missing:
                tests.append(Predicate(name, "not missing", self.levels))
            yield tests
        elif self.exclude:
            yield [Predicate(name, "present")]
        if self.missing:
            yield [Predicate(name, "null")]

    def describe(self, name: Name) -> str:
        """Return the condition as text."""
        return self._describe(name, "missing")

    def _describe(self, name: Name, absent: str, order: Sequence[Any] = ()) -> str:
        rank_of = {level: rank for rank, level in enumerate(order)}
        levels = sorted(self.levels, key=lambda level: rank_of.get(level, len(order)))
        label = format_name(name)
        listed = ", ".join(map(value_text, levels))
        if not self.levels:
            return f"{label} is {'not ' * self.exclude}{absent}"
        one, several = ("!=", "not in") if self.exclude else ("=", "in")
        text = (
            f"{label} {one} {listed}"
            if len(self.levels) == 1
            else f"{label} {several} {{{listed}}}"
        )
        text = self._range_text(label) or text
        return f"({text} or {absent})" if self.missing else text

    def _range_text(self, label: str) -> str | None:
        """Return a run of ordered levels as a range: of numbers, if they are bins."""
        places = np.flatnonzero(self.admits(self.order))
        extent = np.ptp(places) + 1 if len(places) else 1
        is_run = len(places) == len(self.levels) == extent
        if self.exclude or not is_run or len(places) == len(self.order):
            return None
        low, high = self.order[places[0]], self.order[places[-1]]
        if (first := as_bin(low)) and (last := as_bin(high)):
            start = value_text(first.low), "<=" if first.holds_low else "<"
            stop = "<" if last.holds_low else "<=", value_text(last.high)
        elif low == high or _is_out_of_order(self.order):
            return None
        else:
            start, stop = (value_text(low), "<="), ("<=", value_text(high))
        if places[-1] == len(self.order) - 1:
            return f"{label} {start[1].replace('<', '>')} {start[0]}"
        return " ".join([*start * bool(places[0]), label, *stop])


@dataclass(frozen=True)
class OneHot(Levels):
    """A set of levels of a category that is spread over one-hot columns.

    Parameters
    ----------
    levels : sequence of str
        The columns of which one must be set, or with ``exclude`` none.
    missing : bool, default=False
        Whether rows with none of the group's columns set are inside.
    columns : sequence of str
        All the columns of the group.
    boolean : bool, default=False
        Whether the columns hold booleans, and not 0 and 1.
    exclude : bool, default=False
        Whether the listed levels are the ones outside.

    Examples
    --------
    >>> OneHot(["port_C"], columns=["port_C", "port_S"]).describe("port")
    'port = port_C'
    """

    columns: Sequence[Name] = ()
    boolean: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "columns", tuple(self.columns))
        valid = self.columns and set(self.levels) <= set(self.columns)
        require(valid, "levels", self.levels, f"among the columns {self.columns}")
        needed = "fewer than all the columns, or no row is inside"
        valid = self.missing or any(self.admits(self.columns))
        require(valid, "The excluded levels", self.levels, needed)

    def alternatives(self, name: Name) -> Iterator[list[Predicate]]:
        """Yield the ways to be inside, each a list of tests that must all pass."""
        off, on = (False, True) if self.boolean else (0, 1)
        if self.exclude and self.missing:
            yield [Predicate(level, "in", (off,)) for level in self.levels]
            return
        for level in sort_levels(compress(self.columns, self.admits(self.columns))):
            yield [Predicate(level, "in", (on,))]
        if self.missing:
            yield [Predicate(column, "in", (off,)) for column in self.columns]

    def describe(self, name: Name) -> str:
        """Return the condition as text."""
        return self._describe(name, "unset")


Condition = Interval | Levels
Conditions = Mapping[Name, Condition]
_Key = TypeVar("_Key")
_Side = TypeVar("_Side")


def create_levels(
    feature: Feature,
    column: Column,
    levels: Sequence[Any],
    missing: bool,
    exclude: bool = False,
) -> Levels:
    """Return the condition that a feature has one of these levels, or none of them."""
    if isinstance(feature, OneHotGroup):
        return OneHot(
            levels, missing, feature.members, feature.is_boolean, exclude=exclude
        )
    converted = column.converted and column.is_text
    return Levels(
        levels, missing, exclude=exclude, converted=converted, order=column.order
    )


def select(rule: Conditions, columns: Mapping[Name, Column], n_rows: int) -> Mask:
    """Return which rows meet every condition of a rule."""
    inside = np.ones(n_rows, dtype=bool)
    for name, condition in rule.items():
        inside &= condition.mask(columns[name], name)
    return inside


def without(box: Mapping[_Key, _Side], *columns: _Key) -> dict[_Key, _Side]:
    """Return a rule, or a box in any other form, less some columns' conditions."""
    return {column: side for column, side in box.items() if column not in columns}


def _is_out_of_order(levels: Sequence[Any]) -> bool:
    """Tell whether a range of these levels would read as other numbers."""
    return all(map(is_number, levels)) and list(levels) != sorted(levels)


def _as_bound(end: Any) -> Any:
    if isinstance(end, dt.date):
        return as_time(end)
    return as_duration(end) if isinstance(end, dt.timedelta) else to_python(end)


def _kind(end: Any) -> str:
    return end.dtype.kind if isinstance(end, Time) else "f"


def _is_finite(end: Any) -> bool:
    if isinstance(end, Time):
        return not np.isnat(end)
    return is_number(end) and math.isfinite(end)


def format_name(name: Name) -> str:
    """Return a name or a level as it is, or quoted if that would hide a part of it."""
    text = str(name)
    return text if text and text == text.strip() and text.isprintable() else repr(text)


def value_text(value: Any) -> str:
    """Return a bound or a level as a rule prints it."""
    if isinstance(value, np.datetime64):
        return format_time(value).removesuffix(" 00:00:00")
    if isinstance(value, np.timedelta64):
        return format_duration(value)
    if not isinstance(value, str):
        return repr(value).removesuffix(".0")
    # Quote whatever could be read as the rule's own words or punctuation.
    has_marks = set(value) & set(",{}()'\"")
    has_words = set(value.split()) & {"and", "or", "missing"}
    return repr(value) if has_marks or has_words else format_name(value)


def _mismatch(name: Name, needed: str, column: Column) -> ValueError:
    found = (
        "other objects"
        if column.opaque
        else repr(to_python(column.item(int(column.missing.argmin()))))
    )
    return ValueError(
        f"The rule needs {needed} in the column {name!r}, which holds {found} here. "
        "Give the column the type that it had in fit."
    )
