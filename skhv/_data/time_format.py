"""Dates and times written as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from skhv._data.column import Column
from skhv._typing import Array

ISO_8601 = "ISO8601"
# The length of an ISO 8601 time up to its minutes.
WALL_CLOCK_LENGTH = 16

_ISO_TIME = re.compile(
    r"(?P<local>\d{4}-\d\d-\d\d(?P<clock>[ T]\d\d(?::\d\d(?::\d\d(?:\.\d+)?)?)?)?)"
    r"(?(clock)(?P<offset> ?(?:Z|[+-]\d\d(?::?\d\d)?))?)"
)
_CLOCK = re.compile(
    r"(?<![\d:])\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?"
    r"(?P<meridiem> ?[AaPp][Mm])?(?P<zone> UTC| GMT|Z)?$"
)
_FIELD = re.compile(r"\d+|[A-Za-z]{3,}")
_FIELD_ORDERS = {
    2: ["Ym", "mY"],
    3: ["Ymd", "mdY", "dmY"],
    4: ["amdY", "admY"],  # after the name of the weekday
}
# 3/24 is not a date, and 24-Jan-05 starts with the day.
_IMPLAUSIBLE_STARTS = {("%m", "%y"), ("%y", "%b"), ("%y", "%B")}
# Formats are derived from this many values, since May hides whether names are short.
_EXAMPLE_COUNT = 8
_PADDED_DATE = re.compile(r"\s*\d\d\.\d\d\.")
_MANY_YEARS = 20
# strptime reads the years 00 to 68 as 20xx. From here on they are probably 19xx.
_FIRST_AMBIGUOUS_YEAR = np.datetime64("2050")


@dataclass(frozen=True)
class TimeFormat:
    """The spelling of a column's times.

    Attributes
    ----------
    pattern : str
        A ``strptime`` format, or ``ISO_8601`` for that standard at any precision.
    has_offset : bool
        Whether ISO 8601 values end in a UTC offset.
    na_values : tuple of str
        The values that are read as missing.
    """

    pattern: str = ISO_8601
    has_offset: bool = False
    na_values: tuple[str, ...] = ()

    @property
    def has_date(self) -> bool:
        """Whether the values have a date, and not only a time of day."""
        return not self.pattern.startswith(("%H", "%I"))

    def parse(self, texts: Sequence[str]) -> Column:
        """Return the time of each text, or a missing value if it has another format."""
        stripped = [text.strip() for text in texts]
        if self.pattern != ISO_8601:
            times = self._convert(stripped)
            return Column(times, np.isnat(times), converted=True)
        matches = [
            match if match and bool(match["offset"]) == self.has_offset else None
            for match in map(_ISO_TIME.fullmatch, stripped)
        ]
        local_times = self._convert([match and match["local"] for match in matches])
        if not self.has_offset:
            return Column(local_times, np.isnat(local_times), converted=True)
        times = self._convert([match and match.string for match in matches])
        return Column(
            times, np.isnat(times), utc=True, converted=True, local_times=local_times
        )

    def _convert(self, texts: Sequence[str | None]) -> Array:
        times = pd.to_datetime(
            np.array(texts, dtype=object),
            format=self.pattern,
            errors="coerce",
            utc=True,
        )
        return times.tz_convert(None).to_numpy()


def infer_time_formats(texts: Sequence[str]) -> list[TimeFormat]:
    """Return the formats that could parse ``texts``, judging by a few of them.

    pandas' own guess is not used, since it is silent about the order of day and month.
    """
    step = len(texts) // _EXAMPLE_COUNT + 1
    formats: list[TimeFormat] = []
    for text in map(str.strip, texts[::step]):
        if match := _ISO_TIME.fullmatch(text):
            formats.append(TimeFormat(has_offset=bool(match["offset"])))
        else:
            formats.extend(map(TimeFormat, _list_patterns(text)))
    return list(dict.fromkeys(formats))


def is_plausible(text_format: TimeFormat, texts: Sequence[str], times: Column) -> bool:
    """Tell dates from other texts that fit a pattern without a full year or a day."""
    pattern = text_format.pattern
    if pattern == "%Y-%m":  # and not fiscal years, such as 2010-11
        months = times.values[~times.missing].astype("M8[M]").view(np.int64)
        return not ((1971 + months // 12) % 100 == months % 12 + 1).all()
    if "%y" not in pattern:
        return True
    if "%d" not in pattern:  # and not days of a month, such as Jan 25
        return not times.missing.any() and not has_many_years(times)
    # Versions, such as 3.9.12, are not padded with zeros.
    return "%m." not in pattern or all(map(_PADDED_DATE.match, texts))


def has_many_years(times: Column) -> bool:
    """Tell whether two-digit years are as varied as the days of a month would be."""
    years = np.unique(times.values[~times.missing].astype("M8[Y]"))
    return len(years) >= _MANY_YEARS


def has_ambiguous_century(text_format: TimeFormat, times: Column) -> bool:
    """Tell whether two-digit years were read as decades ahead."""
    present = times.values[~times.missing]
    return "%y" in text_format.pattern and bool(
        (present >= _FIRST_AMBIGUOUS_YEAR).any()
    )


def _list_patterns(text: str) -> Iterator[str]:
    """Yield a pattern for each way to assign day, month and year to a text's fields."""
    clock_pattern = ""
    if clock := _CLOCK.search(text):
        text = text[: clock.start()]
        clock_pattern = _format_clock_pattern(clock)
    if not text and clock_pattern:
        yield clock_pattern
    fields = _FIELD.findall(text)
    separators = _FIELD.split(text.replace("%", "%%"))
    if separators[0]:
        return
    for order in _FIELD_ORDERS.get(len(fields), ()):
        for directives in product(*map(_list_directives, order, fields)):
            if directives[:2] in _IMPLAUSIBLE_STARTS or directives == ("%y", "%m"):
                continue
            parts = zip(directives, separators[1:], strict=True)
            yield "".join(map("".join, parts)) + clock_pattern


def _list_directives(role: str, field: str) -> list[str]:
    """Return the directives that read a field in a role from ``_FIELD_ORDERS``."""
    if not field.isdigit():
        return {"a": ["%a", "%A"], "m": ["%b", "%B"]}.get(role, [])
    if role == "Y":
        return {2: ["%y"], 4: ["%Y"]}.get(len(field), [])
    return [f"%{role}"] if role != "a" and len(field) <= 2 else []


def _format_clock_pattern(clock: re.Match[str]) -> str:
    pattern = "%I:%M" if clock["meridiem"] else "%H:%M"
    if clock["seconds"]:
        pattern += ":%S.%f" if clock["fraction"] else ":%S"
    if clock["meridiem"]:
        pattern += f"{clock['meridiem'][:-2]}%p"
    return pattern + (clock["zone"] or "")
