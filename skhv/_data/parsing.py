"""Conversion of a column of text or objects to numbers or times."""

import datetime as dt
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from skhv._data.column import Column, as_floats, to_python
from skhv._data.messages import format_examples, warn_about_data
from skhv._data.number_format import NumberFormat, infer_number_formats
from skhv._data.time_format import (
    TimeFormat,
    has_many_years,
    infer_time_formats,
    is_plausible,
)
from skhv._typing import Name

TextFormat = NumberFormat | TimeFormat

# What libraries and spreadsheets write for a missing value, in lowercase.
MISSING_MARKERS = ("", "#n/a", "<na>", "n/a", "na", "nan", "nat", "none", "null")
_DIGIT = re.compile(r"\d")
# A format is tried on all values only if it parses most of a sample of this size.
_SAMPLE_SIZE = 64


class FormatMatch(NamedTuple):
    """A format, and any other that parses as many texts to different values."""

    text_format: TextFormat
    alternative: TextFormat | None


def match_format(texts: Sequence[str], *, is_time: bool) -> FormatMatch | None:
    """Return the format that parses the most ``texts``, if it parses over half."""
    sample = texts[:: len(texts) // _SAMPLE_SIZE + 1]
    formats = infer_time_formats(sample) if is_time else infer_number_formats(texts)
    parsed: dict[Any, Column] = {
        text_format: text_format.parse(texts)
        for text_format in formats
        if text_format.parse(sample).missing.mean() < 0.5
    }
    if is_time:
        parsed = {key: v for key, v in parsed.items() if is_plausible(key, texts, v)}
    if not parsed:
        return None
    failure_count = min(values.missing.sum() for values in parsed.values())
    best = [key for key in parsed if parsed[key].missing.sum() == failure_count]
    if is_time:
        best = [key for key in best if not has_many_years(parsed[key])] or best
    values = parsed[best[0]]
    alternatives = (
        key
        for key in best[1:]
        if not np.array_equal(parsed[key].values, values.values, equal_nan=True)
    )
    return FormatMatch(best[0], next(alternatives, None))


def parse_column(
    column: Column,
    text_format: TextFormat,
    name: Name,
    on_other_format: Literal["convert", "warn", "missing"] = "convert",
) -> Column:
    """Return a column as numbers or as times, according to the type of the format.

    A value that cannot be parsed is missing, with a warning unless ``text_format``
    lists it. If that is so for most values, the column as a whole is an error.

    Parameters
    ----------
    column : Column
        Text, objects, or values that already have the expected type.
    text_format : NumberFormat or TimeFormat
        The format that the column had in ``fit``.
    name : str or int
        The column's name, for messages.
    on_other_format : {"convert", "warn", "missing"}, default="convert"
        Whether values in another, unambiguous format are converted, converted with a
        warning, or missing with a warning. With ``"missing"``, no value is an error.
    """
    is_time = isinstance(text_format, TimeFormat)
    if column.opaque:
        raise create_opaque_error(name)
    # 0.45 and 45 could both stand for 45%.
    takes_objects = getattr(text_format, "suffix", "") != "%"
    is_converted = (
        column.levels is None and (column.values.dtype.kind == "M") == is_time
    )
    if is_converted and takes_objects:
        return column
    codes, items = column.factorize()
    if not items:
        return _create_missing_column(len(codes), is_time)
    is_text = np.array([isinstance(item, str) for item in items])
    texts = list(compress(items, is_text))
    parts = []
    if objects := list(compress(items, ~is_text)):
        parts.append(
            _convert_objects(
                objects if takes_objects else [None] * len(objects), is_time
            )
        )
    if texts:
        parts.append(_parse_texts(texts, text_format, name, on_other_format))
    distinct = parts[0] if len(parts) == 1 else Column.concatenate(parts)
    distinct = distinct.take(np.argsort(np.argsort(is_text, kind="stable")))

    unparsed = [to_python(items[index]) for index in np.flatnonzero(distinct.missing)]
    if unexpected := [item for item in unparsed if not _is_listed(item, text_format)]:
        is_most = len(unexpected) > len(items) / 2
        # Where fit met such values as "<5", new ones are to be expected.
        is_tolerated = on_other_format == "missing" or any(
            map(has_digit, text_format.na_values)
        )
        if is_most and not is_tolerated:
            raise _create_value_error(name, unexpected[0], text_format)
        warn_about_data(describe_unparsed(name, unexpected, text_format))
    return distinct.gather(codes)


def is_missing_marker(text: str) -> bool:
    """Tell whether a text is a standard way to write a missing value."""
    return text.strip().lower() in MISSING_MARKERS


def has_digit(text: str) -> bool:
    """Tell whether a text could be a number or a date."""
    return bool(_DIGIT.search(text))


def describe_conversion(text_format: TextFormat) -> str:
    """Return the pandas call with which a user can convert a column."""
    if isinstance(text_format, TimeFormat):
        return f"pandas.to_datetime(..., format={text_format.pattern!r})"
    return "pandas.to_numeric"


def describe_unparsed(name: Name, texts: Sequence[Any], text_format: TextFormat) -> str:
    """Return the warning that some values of a column are read as missing."""
    kind = "times" if isinstance(text_format, TimeFormat) else "numbers"
    conversion = describe_conversion(text_format)
    return (
        f"The column {name!r} holds {kind} as text, but {len(texts)} of its distinct "
        f"values, such as {format_examples(texts)}, cannot be parsed and are read as "
        f"missing. Replace them, and convert the column with {conversion}."
    )


def create_opaque_error(name: Name) -> TypeError:
    """Return the error for a column of lists or dicts."""
    return TypeError(
        f"The column {name!r} cannot be read, since its values are not hashable. Each "
        "value of the argument must be a string, a number, a date or missing."
    )


def _is_listed(item: Any, text_format: TextFormat) -> bool:
    """Tell whether a value is known to stand for a missing one."""
    return isinstance(item, str) and (
        item in text_format.na_values or is_missing_marker(item)
    )


def _parse_texts(
    texts: list[str], text_format: TextFormat, name: Name, on_other_format: str
) -> Column:
    """Parse texts in the expected format, and those that it fails on in another."""
    values = text_format.parse(texts)
    failed = [
        text
        for text in compress(texts, values.missing)
        if has_digit(text) and text not in text_format.na_values
    ]
    if on_other_format == "missing" or not failed:
        return values
    if (other_format := _find_other_format(failed, text_format)) is None:
        return values
    other_values = other_format.parse(texts)
    is_disputed = ~values.missing & ~other_values.missing
    is_disputed &= values.values != other_values.values
    if not (values.missing | ~other_values.missing).all():  # it has both formats
        if is_disputed.any() or values.utc != other_values.utc:
            raise _create_value_error(name, failed[0], text_format)
        rows = np.arange(len(texts)) + len(texts) * values.missing
        other_values = Column.concatenate([values, other_values]).take(rows)
    if on_other_format == "warn":
        warn_about_data(
            f"The column {name!r} has values, such as {format_examples(failed)}, in "
            "another format than in fit. They are converted here, but the rule's "
            "exports parse only the format of fit."
        )
    return other_values


def _find_other_format(texts: list[str], expected: TextFormat) -> TextFormat | None:
    """Return the one format that parses most ``texts``, if it has the same unit."""
    match = match_format(texts, is_time=isinstance(expected, TimeFormat))
    if match is None or (match.alternative and not is_thousands_comma(match, texts)):
        return None
    found: Any = match.text_format
    if isinstance(expected, TimeFormat):
        return found if found.has_date == expected.has_date else None
    return found if _has_same_unit(found, expected) else None


def is_thousands_comma(match: FormatMatch, texts: Sequence[str]) -> bool:
    """Tell whether "1,234" is a thousand, as it is beside "567"."""
    has_point = getattr(match.text_format, "decimal", "") == "."
    comma_count = sum("," in text for text in texts)
    return has_point and 0 < comma_count < len(texts)


def _has_same_unit(found: NumberFormat, expected: NumberFormat) -> bool:
    found_unit = found.prefix + found.suffix
    expected_unit = expected.prefix + expected.suffix
    if "%" in found_unit + expected_unit:  # 45% could stand for 45 or for 0.45
        return found_unit == expected_unit
    return found_unit in ("", expected_unit) or (not expected_unit and found.has_symbol)


def _convert_objects(items: list[Any], is_time: bool) -> Column:
    """Return objects as numbers or times. Those of another type are missing."""
    converted = list(map(_convert_to_time if is_time else convert_to_number, items))
    column = Column.from_objects(converted, infer=True)
    return (
        column if column.levels is None else _create_missing_column(len(items), is_time)
    )


def _create_missing_column(row_count: int, is_time: bool) -> Column:
    values = np.zeros(row_count, "M8[s]" if is_time else float)
    return Column(values, np.ones(row_count, dtype=bool))


def convert_to_number(item: Any) -> float | None:
    """Return a number as a float, a duration or a time of day as seconds, or None."""
    if isinstance(item, dt.timedelta | np.timedelta64):
        return float(as_floats(pd.Timedelta(item).asm8))
    if isinstance(item, dt.time):
        return 3600.0 * item.hour + 60 * item.minute + item.second
    return float(item) if isinstance(item, Real | Decimal | np.bool_) else None


def _convert_to_time(item: Any) -> Any:
    if isinstance(item, pd.Period):
        return item.start_time
    if isinstance(item, dt.time):  # on the date that strptime gives a time of day
        return dt.datetime.combine(dt.date(1900, 1, 1), item, None)
    return item if isinstance(item, dt.date | np.datetime64) else None


def _create_value_error(name: Name, value: Any, text_format: TextFormat) -> ValueError:
    expected = "number"
    conversion = "pandas.to_numeric"
    if isinstance(text_format, TimeFormat):
        expected = "time"
        conversion = "pandas.to_datetime and its format"
    return ValueError(
        f"The column {name!r} cannot be read as it was in fit: {value!r} is not a "
        f"{expected} in the format and unit of fit, or in another that is unambiguous. "
        f"Convert the column with {conversion}."
    )
