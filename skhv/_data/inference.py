"""Inference of a column's kind from its values."""

import datetime as dt
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhv._data.column import Column
from skhv._data.column_spec import ColumnSpec, Kind, normalize_level
from skhv._data.date_parts import find_utc_offset
from skhv._data.messages import format_examples, suppress_data_warnings
from skhv._data.number_format import NumberFormat, is_zero_padded
from skhv._data.parsing import (
    FormatMatch,
    describe_conversion,
    describe_unparsed,
    has_digit,
    is_missing_marker,
    is_thousands_comma,
    match_format,
    parse_column,
)
from skhv._data.time_format import TimeFormat, has_ambiguous_century
from skhv._data.words import split_words
from skhv._typing import Name

# Up to this many distinct values, each can be learned as a level of its own.
FEW_LEVELS = 32
# Among more levels, a rule names only those with this many rows, as a box must have.
MIN_LEVEL_ROWS = 10
# The mean number of words in free text: more than a name has if values seldom recur,
# and more than the title of a category has if they do.
_MIN_WORDS_IF_UNIQUE = 2.5
_MIN_WORDS_IF_REPEATED = 4
_MIN_UNSEEN_FRACTION_OF_TEXT = 0.1
_MIN_DISTINCT_TEXTS = 10
_WORD_COUNT_SAMPLE_SIZE = 256
_MAX_INVALID_FRACTION = 0.1
_STARTS_WITH_NUMBER = re.compile(r"\W*\d+(?:[.,:/]\d|\s*\D{1,8}$|\s+days?\b)")
_DECLARE = "or list it in categorical_features to keep its values as levels."


class Inference(NamedTuple):
    """A column's spec, and a warning if that may not be what the user means.

    The warning ``is_for_rules`` alone if the network loses nothing by the spec.
    """

    spec: ColumnSpec
    warning: str | None = None
    is_for_rules: bool = False


def infer_column(
    column: Column, name: Name, *, allows_text: bool, allows_codes: bool
) -> Inference:
    """Infer the kind of a column that is not categorical by dtype or by declaration.

    Parameters
    ----------
    column : Column
    name : str or int
        The column's name, for the warning.
    allows_text : bool
        Whether the column may be free text.
    allows_codes : bool
        Whether whole numbers as text may be codes. In an array, one column of text
        turns all others into text.
    """
    if column.opaque:
        warning = (
            f"The column {name!r} holds lists or dicts, which rules cannot name. "
            "Convert it to numbers or text, or leave it out of features."
        )
        return Inference(ColumnSpec(Kind.OPAQUE), warning, is_for_rules=True)
    if column.missing.all():
        return Inference(ColumnSpec(Kind.EMPTY))
    if column.levels is None:
        if column.values.dtype.kind != "M":
            return Inference(ColumnSpec())
        return Inference(_describe_times(column, ColumnSpec(Kind.TIME)))
    items = column.objects or column.levels
    if all(isinstance(item, bool) for item in items):
        return Inference(ColumnSpec(Kind.BOOLEAN))
    if all(isinstance(item, pd.Period) for item in items):
        return Inference(ColumnSpec(Kind.PERIOD, has_zone=False))
    if all(isinstance(item, dt.time) for item in items):
        return Inference(ColumnSpec(Kind.TIME_OF_DAY, TimeFormat("%H:%M:%S")))

    texts = [item for item in items if isinstance(item, str)]
    if inference := _infer_parsed_column(column, name, texts, allows_codes):
        return inference
    spec = describe_levels(column)
    if allows_text and _is_free_text(texts, spec.unseen_fraction):
        return Inference(ColumnSpec(Kind.TEXT))
    return _infer_category(column, name, texts, spec)


def describe_levels(column: Column) -> ColumnSpec:
    """Return the spec of a column as a category."""
    if not column.levels:
        return ColumnSpec(Kind.OPAQUE if column.opaque else Kind.CATEGORY)
    counts = np.bincount(column.values[~column.missing], minlength=len(column.levels))
    # The Good-Turing estimate: the fraction of the rows whose level occurs once.
    unseen_fraction = float(np.count_nonzero(counts == 1) / counts.sum())
    # The values of an ID are private, and are not stored.
    min_count = 2 if unseen_fraction > 0.5 and len(counts) > FEW_LEVELS else 1
    kept = (column.levels[code] for code in np.flatnonzero(counts >= min_count))
    levels = frozenset(level for level in kept if isinstance(level, str))
    return ColumnSpec(Kind.CATEGORY, levels=levels, unseen_fraction=unseen_fraction)


def _describe_times(times: Column, spec: ColumnSpec) -> ColumnSpec:
    return replace(
        spec,
        has_zone=times.utc,
        time_zone=times.time_zone,
        utc_offset=find_utc_offset(times),
    )


def _infer_category(
    column: Column, name: Name, texts: list[str], spec: ColumnSpec
) -> Inference:
    counts = np.bincount(column.values[~column.missing])
    has_many_levels = len(counts) > FEW_LEVELS
    is_identifier = has_many_levels and counts.max() < MIN_LEVEL_ROWS
    is_mostly_recurring = spec.unseen_fraction <= 0.5
    if is_identifier:  # New values are then no sign of recoding.
        spec = replace(spec, kind=Kind.IDENTIFIER, unseen_fraction=1.0)
    sample = texts[:: len(texts) // _WORD_COUNT_SAMPLE_SIZE + 1]
    numeric = list(filter(_STARTS_WITH_NUMBER.match, sample))
    if has_many_levels and len(numeric) > len(sample) / 2:
        warning = (
            f"The column {name!r} seems to hold amounts or dates as text, such as "
            f"{format_examples(numeric)}, but they have no one format that skhv can "
            "parse, so their order is lost. Convert it with pandas.to_numeric, "
            f"to_datetime or to_timedelta, {_DECLARE}"
        )
        return Inference(spec, warning)
    if is_identifier:
        warning = (
            f"The column {name!r} is read as an identifier, whose values are too rare "
            f"to learn from; it has {format_examples(column.levels or ())}. If those "
            "are amounts or dates, convert it with pandas.to_numeric or to_datetime. "
            "If they are free text, list it in text_features. Otherwise drop it, "
            + _DECLARE
        )
        return Inference(spec, warning, is_for_rules=is_mostly_recurring)
    if spellings := find_respelled_levels(texts):
        warning = (
            f"The column {name!r} has levels that differ only in case or in spaces, "
            f"such as {format_examples(spellings)}, and are read as different levels. "
            f"Convert them, as with str.strip and str.lower, {_DECLARE}"
        )
        return Inference(spec, warning)
    return Inference(spec)


def find_respelled_levels(levels: list[str]) -> list[str]:
    """Return two levels that differ only in case or in spaces, if there are any."""
    level_by_key: dict[str, str] = {}
    for level in levels:
        other = level_by_key.setdefault(normalize_level(level), level)
        if other != level:
            return [other, level]
    return []


def _is_free_text(texts: list[str], unseen_fraction: float) -> bool:
    if len(texts) < _MIN_DISTINCT_TEXTS:
        return False
    sample = texts[:: len(texts) // _WORD_COUNT_SAMPLE_SIZE + 1]
    # Words are counted between spaces, so that a UUID or an email address is one.
    word_count = np.mean([sum(map(_is_word, text.split())) for text in sample])
    if unseen_fraction > _MIN_UNSEEN_FRACTION_OF_TEXT:
        return bool(word_count >= _MIN_WORDS_IF_UNIQUE)
    return bool(word_count >= _MIN_WORDS_IF_REPEATED) and len(texts) > FEW_LEVELS


def _is_word(text: str) -> bool:
    return not all(map(str.isdigit, split_words(text)))


def _infer_parsed_column(
    column: Column, name: Name, texts: list[str], allows_codes: bool
) -> Inference | None:
    """Return the inference for a column of which most values are numbers or times."""
    items = column.objects or column.levels or ()
    candidates = [text for text in texts if not is_missing_marker(text)]
    with_digits = list(filter(has_digit, candidates))
    time_count = sum(isinstance(item, dt.date) for item in items)
    object_count = len(items) - len(texts)
    if object_count + len(with_digits) <= len(candidates) - len(with_digits):
        return None
    match = match_format(with_digits, is_time=False) if not time_count else None
    match = match or match_format(with_digits, is_time=True)
    if match is not None:
        text_format = match.text_format
    elif object_count > len(with_digits):  # as from a spreadsheet with some text cells
        text_format = TimeFormat() if time_count else NumberFormat()
    else:
        return None

    with suppress_data_warnings():
        values = parse_column(column, text_format, name, "missing")
    unparsed_codes = np.unique(column.values[values.missing & ~column.missing])
    unparsed = [items[code] for code in unparsed_codes]
    if len(unparsed) - (len(texts) - len(candidates)) >= len(items) / 2:
        return None
    if not all(isinstance(item, str) for item in unparsed):
        return None
    invalid = [text for text in unparsed if not is_missing_marker(text)]
    # Many such values are another kind of value, as among ticket numbers.
    if sum(map(has_digit, invalid)) > max(_MAX_INVALID_FRACTION * len(items), 2):
        return None
    # An export reads a float by its text, in which a point would be a separator.
    if object_count and "." in getattr(text_format, "separators", ""):
        return None
    warning = describe_unparsed(name, invalid, text_format) if invalid else None
    spec = ColumnSpec(text_format=replace(text_format, na_values=tuple(unparsed)))
    if isinstance(text_format, NumberFormat):
        return _infer_number(column, name, values, match, spec, warning, allows_codes)
    if match is not None and match.alternative is not None:
        warning = (
            f"The column {name!r} holds dates as text, such as "
            f"{format_examples(with_digits)}, whose order of fields is ambiguous, so "
            "they are read as levels. Convert it with "
            f"{describe_conversion(text_format)} or "
            f"{describe_conversion(match.alternative)}, {_DECLARE}"
        )
        return Inference(describe_levels(column), warning)
    if has_ambiguous_century(text_format, values):
        warning = (
            f"The column {name!r} holds dates as text, such as "
            f"{format_examples(with_digits)}, whose century is ambiguous, so they are "
            "read as levels. Write the years with four digits and convert it with "
            f"pandas.to_datetime, {_DECLARE}"
        )
        return Inference(describe_levels(column), warning)
    kind = Kind.TIME if text_format.has_date else Kind.TIME_OF_DAY
    return Inference(_describe_times(values, replace(spec, kind=kind)), warning)


def _infer_number(
    column: Column,
    name: Name,
    values: Column,
    match: FormatMatch | None,
    spec: ColumnSpec,
    warning: str | None,
    allows_codes: bool,
) -> Inference:
    """Tell quantities from codes, both of which are digits as text."""
    text_format = spec.text_format
    assert isinstance(text_format, NumberFormat)
    levels = column.levels or ()
    texts = [level for level in levels if isinstance(level, str) and has_digit(level)]
    code_spec = replace(
        describe_levels(column), kind=Kind.CODE, text_format=text_format
    )
    if any(map(is_zero_padded, texts)) and not _has_quantity_mark(texts, text_format):
        return Inference(code_spec)
    is_few = len(levels) <= FEW_LEVELS and code_spec.unseen_fraction <= 0.5
    # By their bits, since -0.0 and 0.0 are two spellings that one export writes.
    number_count = len(np.unique(values.values[~values.missing].view(np.int64)))
    if is_few and number_count < len(levels) - len(text_format.na_values):
        return Inference(code_spec)  # such as the versions 1.1 and 1.10
    is_quantity = not values.is_whole or _has_quantity_mark(texts, text_format)
    if is_few and not is_quantity and (allows_codes or text_format.na_values):
        return Inference(code_spec)
    # Only these would have kept read_csv from converting a quantity.
    is_quantity |= bool(text_format.suffix or text_format.na_values)
    if allows_codes and not is_quantity:
        warning = (
            f"The column {name!r} holds whole numbers as text, such as "
            f"{format_examples(texts)}, which may be codes, so rules treat each as a "
            f"level. Convert it with pandas.to_numeric, {_DECLARE}"
        )
        # New values are then no sign of recoding.
        return Inference(
            replace(code_spec, unseen_fraction=1.0), warning, is_for_rules=True
        )
    if match and match.alternative and not is_thousands_comma(match, texts):
        example = next(text for text in texts if set(text) & set(".,"))
        number = text_format.parse([example]).item(0)
        warning = (
            f"The column {name!r} holds numbers as text whose decimal mark is "
            f"ambiguous: {example!r} is read as {number:g}. Convert it with "
            "pandas.to_numeric, or with the decimal and thousands of pandas.read_csv."
        )
    return Inference(spec, warning)


def _has_quantity_mark(texts: list[str], text_format: NumberFormat) -> bool:
    """Tell whether values have a currency, a percent sign, a fraction or a comma."""
    return text_format.has_symbol or any("," in text or "." in text for text in texts)
