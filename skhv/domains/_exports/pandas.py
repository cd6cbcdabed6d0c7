"""A rule as a ``DataFrame.query`` expression."""

import sys
from typing import Any
from unicodedata import is_normalized

import numpy as np

from skhv._data.features import DatePart, Feature, Word
from skhv._data.number_format import NumberFormat
from skhv._data.parsing import has_digit
from skhv._data.time_format import ISO_8601, WALL_CLOCK_LENGTH, TimeFormat
from skhv._data.times import format_duration, format_time
from skhv._typing import Name
from skhv.domains._exports.predicates import (
    Features,
    format_word_pattern,
    join_predicates,
)
from skhv.domains._rules.conditions import Conditions, Predicate

_ACCESSORS = {"hour": "hour", "weekday": "day_of_week", "day": "day", "month": "month"}


def to_query(rule: Conditions, features: Features) -> str:
    """Return the expression."""
    expression = join_predicates(rule, features, _format_predicate, "and", "or")
    return expression or "index.isin(index)"


def can_query(name: Name) -> bool:
    """Tell whether pandas has any way to name a column in a query."""
    if not isinstance(name, str) or len(f"_{name}_".splitlines()) > 1:
        return False
    # pandas hands an identifier to Python as it is. Python rewrites some letters, such
    # as the micro sign, and before 3.12 splits a name at a combining mark.
    is_whole = sys.version_info >= (3, 12) or name.replace("_", "a").isalnum()
    return not name.isidentifier() or (is_whole and is_normalized("NFKC", name))


def _format_predicate(predicate: Predicate, feature: Feature) -> str:
    column = _format_feature(feature)
    if isinstance(feature, Word):
        return f"~{column}" if predicate.operator == "not contains" else column
    if predicate.operator in ("null", "present", "not missing"):
        return _format_presence(column, predicate)
    of_levels = predicate.operator in ("in", "not in")
    if predicate.converted and of_levels:
        column += ".astype('object').astype('str')"
    elif predicate.converted and not isinstance(predicate.value, np.datetime64):
        is_huge = isinstance(predicate.value, int) and abs(predicate.value) >= 2**53
        column += ".astype('Int64')" if is_huge else ".astype('Float64')"
    if of_levels:
        listed = ", ".join(map(_format_literal, predicate.value))
        return f"{'~' * (predicate.operator == 'not in')}{column}.isin([{listed}])"
    if isinstance(predicate.value, np.timedelta64):
        return f"{column} {predicate.operator} '{format_duration(predicate.value)}'"
    if not isinstance(predicate.value, np.datetime64):
        return f"{column} {predicate.operator} {predicate.value!r}"
    text = format_time(predicate.value)
    # pandas keeps plain dates as objects, which it cannot compare with text.
    cast = ".astype('datetime64[s]')" * (len(text) == 10)
    return f"{column}{cast} {predicate.operator} '{text}{'+00:00' * predicate.utc}'"


def _format_presence(column: str, predicate: Predicate) -> str:
    if any(isinstance(level, str) for level in predicate.value or ()):
        return f"{column}.notna()"
    # A pyarrow column of floats tells NaN from null, and only NaN differs from itself.
    if predicate.operator == "null":
        return f"({column}.isna() or {column} != {column})"
    return f"{column}.notna() and {column} == {column}"


def _format_feature(feature: Feature) -> str:
    """Return the expression for a feature's values."""
    (name,) = feature.source_names
    if not can_query(name):
        raise ValueError(
            f"DataFrame.query cannot name the column {name!r}. Rename it to one line "
            "of plain text, or select the rows with contains."
        )
    column = "`" + str(name).replace("`", "``") + "`"
    if isinstance(feature, Word):
        text = f"{column}.astype('string').fillna('').str.replace('İ', 'i').str.lower()"
        return (
            f"{text}.str.contains({_format_literal(format_word_pattern(feature.word))})"
        )
    if (text_format := getattr(feature, "text_format", None)) is not None:
        text = f"{column}.astype('string')"
        text += f".where({text}.fillna('').str.contains('[0-9]'))"
        if markers := ", ".join(
            map(_format_literal, filter(has_digit, text_format.na_values))
        ):
            text += f".mask({column}.isin([{markers}]))"
        column = f"{text}.str.strip()"
    if isinstance(text_format, NumberFormat):
        for old, new in text_format.replacements:
            column += f".str.replace({_format_literal(old)}, {_format_literal(new)})"
        return f"{column}.astype('float64')"
    if isinstance(feature, DatePart):
        return f"{_format_local_time(column, feature)}.dt.{_ACCESSORS[feature.part]}"
    if isinstance(text_format, TimeFormat):
        return _format_parsed_time(column, text_format, feature)
    return column


def _format_local_time(column: str, feature: DatePart) -> str:
    if (text_format := feature.text_format) is not None:
        if text_format.has_offset:
            wall_clock = f"{column}.str.slice(0, {WALL_CLOCK_LENGTH})"
            return f"{wall_clock}.astype('datetime64[us]')"
        return _format_parsed_time(column, text_format, feature)
    # The casts are for a column that holds its times as objects.
    if feature.time_zone is not None:
        zone = _format_literal(feature.time_zone)
        return f"{column}.astype('datetime64[us, UTC]').dt.tz_convert({zone})"
    return f"{column}.astype('datetime64[us]')" if feature.has_zone is False else column


def _format_parsed_time(text: str, text_format: TimeFormat, feature: Feature) -> str:
    """A query cannot pass a format to pandas, which then reads the month first."""
    pattern = text_format.pattern
    if "%y" in pattern or not pattern.isascii():
        raise ValueError(
            f"DataFrame.query cannot parse the format {pattern!r} of {feature.name!r}. "
            "Convert the column before fit, or select the rows with contains."
        )
    if zone := next(filter(pattern.endswith, ["UTC", "GMT", "Z"]), None):
        text += f".str.removesuffix('{zone}')"
    if pattern != ISO_8601 and 0 <= pattern.find("%d") < pattern.find("%m"):
        swap = ", ".join(map(_format_literal, [r"(\d+)\D+(\d+)\D+", r"\2/\1/"]))
        text += f".str.replace({swap}, n=1, regex=True)"
    return f"{text}.astype('datetime64[us{', UTC' * text_format.has_offset}]')"


def _format_literal(value: Any) -> str:
    if not isinstance(value, str):
        return repr(value)
    return f"'{''.join(map(_escape_character, value))}'"


def _escape_character(letter: str) -> str:
    # pandas scans for quotes and backticks before Python reads the escapes.
    if letter in "\\'\"`":
        return f"\\x{ord(letter):02x}"
    return letter if letter.isprintable() else ascii(letter)[1:-1]
