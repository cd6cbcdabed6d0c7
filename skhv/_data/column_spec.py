"""What ``fit`` learns about one column, and how later values are read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from skhv._data.column import Column, sort_levels
from skhv._data.date_parts import DAYLIGHT_SAVING, get_local_times
from skhv._data.messages import format_examples, suppress_data_warnings, warn_about_data
from skhv._data.number_format import NumberFormat
from skhv._data.parsing import TextFormat, parse_column
from skhv._data.time_format import TimeFormat
from skhv._typing import Name

_PLAIN_NUMBERS = NumberFormat()
_ISO_TIMES = TimeFormat()
# Fewer rows with unseen levels than this are no sign that a column was recoded.
_MIN_UNSEEN_ROWS = 20


class Kind(StrEnum):
    """How rules and the network read a column."""

    NUMBER = "number"  # also a duration
    BOOLEAN = "boolean"  # levels in rules, and a number for the network
    TIME = "time"
    TIME_OF_DAY = "time_of_day"  # levels and the hour in rules
    PERIOD = "period"  # levels in rules, and its start time for the network
    CODE = "code"  # digits as text: levels in rules, and also a number for the network
    CATEGORY = "category"
    IDENTIFIER = "identifier"  # many levels, of which none has enough rows for a rule
    TEXT = "text"
    EMPTY = "empty"
    OPAQUE = "opaque"  # lists or dicts


TIME_KINDS = (Kind.TIME, Kind.TIME_OF_DAY, Kind.PERIOD)


@dataclass(frozen=True)
class ColumnSpec:
    """A column's kind, with what is needed to read it in the same way again.

    Attributes
    ----------
    kind : Kind
    text_format : NumberFormat, TimeFormat or None
        The spelling of numbers or times that were text.
    has_zone : bool or None
        Whether times had a time zone, if that is known.
    time_zone : str or None
        The zone of date parts. ``None`` is the wall clock of the values themselves.
    utc_offset : int or None
        Without a ``time_zone``: the minutes that the wall clock was ahead of UTC, if
        that varied by no more than daylight saving time does.
    levels : frozenset of str or None
        The levels that were text, unless most of them would not recur.
    unseen_fraction : float
        The expected fraction of new rows whose level is not among ``levels``.
    is_lenient : bool
        Whether a value that is spelled in another way than in ``fit`` is missing or
        unseen, with a warning. Otherwise it is converted, or is an error.
    """

    kind: Kind = Kind.NUMBER
    text_format: TextFormat | None = None
    has_zone: bool | None = None
    time_zone: str | None = None
    utc_offset: int | None = None
    levels: frozenset[str] | None = None
    unseen_fraction: float = 0.0
    is_lenient: bool = False

    def read(self, column: Column, name: Name) -> Column:
        """Return a column as rules read it."""
        if self.kind is Kind.NUMBER:
            return self.read_numbers(column, name)
        if self.kind is Kind.TIME:
            return self.read_times(column, name)
        return self.read_levels(column, name)

    def read_numbers(self, column: Column, name: Name) -> Column:
        """Return a column as numbers or durations."""
        text_format = self.text_format or _PLAIN_NUMBERS
        if self.kind is Kind.EMPTY:  # nothing was learned, so any value is as good
            with suppress_data_warnings():
                return parse_column(column, text_format, name, "missing")
        try:
            return self._parse(column, text_format, name)
        except ValueError:
            if self.kind is not Kind.CODE:
                raise
        # A code that is not a number is still a level.
        return parse_column(column, text_format, name, "missing")

    def read_times(self, column: Column, name: Name) -> Column:
        """Return a column as times, which must have a zone if they had one in fit."""
        times = self._parse(column, self.text_format or _ISO_TIMES, name)
        if self.has_zone not in (None, times.utc) and not times.missing.all():
            raise ValueError(
                f"The column {name!r} has times {'with' if times.utc else 'without'} "
                f"a time zone, unlike in fit. {'Drop' if times.utc else 'Set'} the "
                "zone, as tz_localize does."
            )
        if self.utc_offset is None or not times.utc:
            return times
        # The same instants may come back in another zone, such as UTC.
        expected = times.values + np.timedelta64(self.utc_offset, "m")
        local_times = get_local_times(times, None)
        is_same_zone = np.abs(local_times - expected) <= DAYLIGHT_SAVING
        return replace(times, local_times=np.where(is_same_zone, local_times, expected))

    def read_levels(self, column: Column, name: Name) -> Column:
        """Return a column whose recased or padded levels are spelled as in ``fit``."""
        if self.kind is Kind.CODE and column.levels is None and column.is_whole:
            column = column.as_levels()
            column = replace(column, levels=tuple(map(str, column.levels or ())))
        if (
            not self.levels
            or not column.levels
            or self.levels.issuperset(column.levels)
        ):
            return column
        spellings = {
            level: self._level_by_key.get(normalize_level(level), level)
            for level in column.levels
            if isinstance(level, str) and level not in self.levels
        }
        if any(map(self.levels.__contains__, spellings.values())):
            if self.is_lenient:
                respelled = (old for old, new in spellings.items() if old != new)
                _warn_about_respelled_levels(name, respelled)
                return column
            column = _rename_levels(column, spellings)
        self._check_unseen_levels(column, name)
        return column

    def check_spellings(self, column: Column, name: Name) -> None:
        """Warn of recased or padded levels, for a caller that compares them exactly."""
        replace(self, is_lenient=True, unseen_fraction=1.0).read_levels(column, name)

    def _parse(self, column: Column, text_format: TextFormat, name: Name) -> Column:
        on_other_format: Any = "missing" if self.is_lenient else "convert"
        return parse_column(column, text_format, name, on_other_format)

    @cached_property
    def _level_by_key(self) -> dict[str, str]:
        return map_normalized_levels(self.levels or ())

    def _check_unseen_levels(self, column: Column, name: Name) -> None:
        """Warn if most rows have unseen levels, where ``fit`` expected far fewer."""
        assert self.levels is not None
        assert column.levels is not None
        is_unseen = np.array(
            [isinstance(v, str) and v not in self.levels for v in column.levels]
        )
        unseen_rows = is_unseen[column.values[~column.missing]]
        is_most = unseen_rows.sum() > len(unseen_rows) * (1 + self.unseen_fraction) / 2
        if is_most and unseen_rows.sum() >= _MIN_UNSEEN_ROWS:
            unseen = (column.levels[code] for code in np.flatnonzero(is_unseen))
            warn_about_data(
                f"{unseen_rows.mean():.0%} of the rows have a level in the column "
                f"{name!r} that fit did not see, such as {format_examples(unseen)}. "
                f"If they are recoded, map them to those of fit, such as "
                f"{format_examples(sorted(self.levels))}."
            )


def normalize_level(level: Any) -> Any:
    """Return the key that a text shares with spellings in another case or padding."""
    if not isinstance(level, str):
        return level
    key = " ".join(level.split()).casefold()
    return key.lstrip("0").rjust(1, "0") if key.isdigit() else key


def map_normalized_levels(levels: Iterable[Any]) -> dict[Any, Any]:
    """Return the levels by their normalized keys, where only one has that key."""
    matches: dict[Any, list[Any]] = {}
    for level in levels:
        matches.setdefault(normalize_level(level), []).append(level)
    return {key: found[0] for key, found in matches.items() if len(found) == 1}


def _warn_about_respelled_levels(name: Name, levels: Any) -> None:
    """Warn that some levels are not matched with those that they resemble."""
    warn_about_data(
        f"The column {name!r} has levels, such as {format_examples(levels)}, that "
        "differ from the expected ones only in case, spaces or leading zeros, and are "
        "read as other levels. Convert them, as with str.strip and str.lower."
    )


def _rename_levels(column: Column, new_names: dict[str, str]) -> Column:
    names = [new_names.get(level, level) for level in column.levels or ()]
    order = tuple(dict.fromkeys(new_names.get(v, v) for v in column.order))
    levels = tuple(dict.fromkeys(names)) if order else sort_levels(set(names))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of[level] for level in names])[column.values]
    return replace(column, values=codes, levels=levels, order=order, objects=None)
