"""A rule as a polars expression."""

import operator
from functools import reduce
from itertools import starmap
from typing import Any

import numpy as np
import polars as pl

from skhv._data.features import DatePart, Feature, Word
from skhv._data.number_format import NumberFormat
from skhv._data.time_format import ISO_8601, WALL_CLOCK_LENGTH, TimeFormat
from skhv._data.times import Time, get_fixed_offset, to_nanoseconds
from skhv.domains._exports.predicates import (
    Features,
    format_word_pattern,
    list_alternatives,
)
from skhv.domains._rules.bins import as_bin
from skhv.domains._rules.conditions import Conditions, Predicate

_COMPARISONS = {">=": "ge", ">": "gt", "<=": "le", "<": "lt", "==": "eq"}


def to_polars(rule: Conditions, features: Features) -> pl.Expr:
    """Return an expression that is true for the rows inside, and never null."""
    conditions = [
        pl.any_horizontal(
            pl.all_horizontal(starmap(_build_predicate, conjunction))
            for conjunction in list_alternatives(condition, features[name])
        )
        for name, condition in rule.items()
    ]
    return pl.all_horizontal(conditions or pl.repeat(True, pl.len())).alias("inside")


def _build_predicate(predicate: Predicate, feature: Feature) -> pl.Expr:
    selector = pl.selectors.by_name(str(feature.source_names[0]))
    if isinstance(feature, Word):
        text = (
            selector.as_expr().cast(pl.String).fill_null("").str.replace_all("İ", "i")
        )
        has_word = text.str.to_lowercase().str.contains(
            format_word_pattern(feature.word)
        )
        return ~has_word if predicate.operator == "not contains" else has_word
    column = _build_feature(selector.as_expr(), feature)
    nan = (selector & pl.selectors.float()).as_expr().is_nan()
    is_missing = pl.any_horizontal(column.is_null(), nan)
    if predicate.operator in ("null", "present", "not missing"):
        return is_missing if predicate.operator == "null" else ~is_missing
    if predicate.operator in _COMPARISONS:
        passes = getattr(operator, _COMPARISONS[predicate.operator])(
            *_cast_operands(column, predicate)
        )
    elif all(isinstance(level, str) for level in predicate.value):
        if predicate.converted and not all(map(as_bin, predicate.value)):
            raise ValueError(
                f"The levels of {predicate.column!r} are the text of objects, which "
                "polars writes differently. Select the rows with contains."
            )
        passes = column.cast(pl.String).is_in(list(predicate.value))
    else:
        passes = reduce(operator.or_, (column == level for level in predicate.value))
    return ~is_missing & (~passes if predicate.operator == "not in" else passes)


def _build_feature(column: pl.Expr, feature: Feature) -> pl.Expr:
    """Return a feature's values, given its column."""
    if (text_format := getattr(feature, "text_format", None)) is not None:
        text = column.cast(pl.String)
        is_marker = text.is_in(list(text_format.na_values)) | ~text.str.contains(
            "[0-9]"
        )
        column = pl.when(~is_marker).then(text).str.strip_chars()
    if isinstance(text_format, NumberFormat):
        for old, new in text_format.replacements:
            column = column.str.replace_all(old, new, literal=True)
        return column.cast(pl.Float64)
    if isinstance(feature, DatePart):
        time = _build_local_time(column, feature).dt
        values = getattr(time, feature.part)()
        return values - 1 if feature.part == "weekday" else values  # Monday is 1
    return column if text_format is None else _parse_time(column, text_format)


def _build_local_time(column: pl.Expr, feature: DatePart) -> pl.Expr:
    if (text_format := feature.text_format) is not None:
        if text_format.has_offset:
            return _parse_time(column.str.slice(0, WALL_CLOCK_LENGTH), TimeFormat())
        return _parse_time(column, text_format)
    if feature.time_zone is None:
        return column
    if (minutes := get_fixed_offset(feature.time_zone)) is None:
        return column.dt.convert_time_zone(feature.time_zone)
    return column.dt.convert_time_zone("UTC") + pl.duration(minutes=minutes)


def _parse_time(text: pl.Expr, text_format: TimeFormat) -> pl.Expr:
    pattern = text_format.pattern.replace(".%f", "%.f")
    if pattern == ISO_8601:
        zone = "UTC" if text_format.has_offset else None
        return text.str.to_datetime(time_unit="us", time_zone=zone)
    if not text_format.has_date:
        return text.str.to_time(pattern)
    if "%d" not in pattern:
        return ("01 " + text).str.to_datetime(f"%d {pattern}", time_unit="us")
    return text.str.to_datetime(pattern, time_unit="us")


def _cast_operands(column: pl.Expr, predicate: Predicate) -> tuple[pl.Expr, Any]:
    """Return a column and a bound in one type that holds them both exactly."""
    value = predicate.value
    if isinstance(value, float):
        return column.cast(pl.Float64), value
    if not isinstance(value, Time):
        return column, value
    if predicate.utc:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    micro, rest = divmod(to_nanoseconds(value), 1000)
    unit: Any = "ns" if rest else "us"
    dtype = pl.Datetime(unit) if isinstance(value, np.datetime64) else pl.Duration(unit)
    return column.cast(dtype), pl.lit(to_nanoseconds(value) if rest else micro).cast(
        dtype
    )
