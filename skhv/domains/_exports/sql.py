"""A rule as a SQL condition, and a list of them as a ``CASE``."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from sqlglot import Dialect, exp

from skhv._data.features import DatePart, Feature, Word
from skhv._data.times import format_time, to_nanoseconds
from skhv._validation import is_number, require
from skhv.domains._exports.predicates import Features, join_predicates
from skhv.domains._exports.sql_features import (
    build_feature,
    build_text,
    build_word_test,
)
from skhv.domains._rules.conditions import Conditions, Predicate

_COMPARISONS = {">=": exp.GTE, ">": exp.GT, "<=": exp.LTE, "<": exp.LT, "==": exp.EQ}
# Engines whose usual numbers have no NaN. In the others it differs from every level.
_WITHOUT_NAN = ("sqlite", "mysql", "tsql", "oracle")
_WITHOUT_BOOLEANS = ("tsql", "fabric", "oracle")
_WITHOUT_DURATIONS = ("sqlite", "mysql", "tsql")


def to_sql(rule: Conditions, features: Features, dialect: str | None) -> str:
    """Return the condition for a ``WHERE`` clause."""
    Dialect.get_or_raise(dialect)
    return (
        join_predicates(rule, features, partial(_render, dialect), "AND", "OR")
        or "1 = 1"
    )


def to_case(cases: Sequence[tuple[str, Any]], default: Any, dialect: str | None) -> str:
    """Return the expression for the label of the first SQL condition that holds."""
    whens = [
        f"  WHEN {condition} THEN {_create_literal(label, dialect).sql(dialect)}\n"
        for condition, label in cases
    ]
    last = _create_literal(default, dialect).sql(dialect)
    return f"CASE\n{''.join(whens)}  ELSE {last}\nEND" if whens else last


def _render(dialect: str | None, predicate: Predicate, feature: Feature) -> str:
    if isinstance(feature, Word):
        test = build_word_test(feature, dialect)
        is_negated = predicate.operator == "not contains"
        return str((exp.paren(test).not_() if is_negated else test).sql(dialect))
    column = build_feature(feature, dialect)
    if isinstance(feature, DatePart) and feature.cycle is None and predicate.value:
        from_sunday = sorted((weekday + 1) % 7 for weekday in predicate.value)
        predicate = predicate._replace(value=from_sunday)
    node: Any
    if predicate.operator in ("null", "present"):
        node = column.is_(exp.null())
        node = node.not_() if predicate.operator == "present" else node
    elif predicate.operator == "not missing":
        # NULL has already failed the NOT IN, which leaves NaN.
        if dialect in _WITHOUT_NAN or not any(map(is_number, predicate.value)):
            return ""
        # Engines share no test for it that also takes a column of integers.
        node = exp.Lower(this=exp.cast(column, "varchar")).neq("nan")
    elif isinstance(predicate.value, np.datetime64):
        left, right = _convert_time_operands(
            column,
            predicate,
            dialect,
            getattr(feature, "text_format", None) is not None,
        )
        node = _COMPARISONS[predicate.operator](this=left, expression=right)
    elif predicate.operator in _COMPARISONS:
        bound = _create_literal(predicate.value, dialect)
        node = _COMPARISONS[predicate.operator](this=column, expression=bound)
    else:
        values = [_create_literal(value, dialect) for value in predicate.value]
        is_in = predicate.operator == "in"
        if len(values) == 1:
            node = column.eq(*values) if is_in else column.neq(*values)
        else:
            node = column.isin(*values)
            node = node if is_in else exp.paren(node).not_()
    return str(node.sql(dialect))


def _create_literal(value: Any, dialect: str | None) -> Any:
    if isinstance(value, np.timedelta64):
        needed = "that of an engine with a type for durations"
        require(dialect not in _WITHOUT_DURATIONS, "dialect", dialect, needed)
        require(
            not to_nanoseconds(value) % 1000,
            "In SQL, a duration",
            value,
            "whole microseconds",
        )
        seconds = f"{Decimal(to_nanoseconds(value)).scaleb(-9).normalize():f}"
        if dialect == "duckdb":  # it drops the fraction of a number of seconds
            return exp.cast(exp.Literal.string(f"{seconds} seconds"), "interval")
        return exp.Interval(this=exp.Literal.string(seconds), unit=exp.var("SECOND"))
    if isinstance(value, float):
        # With an exponent it is a double. Engines read plain digits as a decimal, and
        # turn a long one into a double inexactly.
        text = repr(value)
        text += "e0" * (len(text) > 15 and "e" not in text)
        return exp.Literal(this=text, is_string=False)
    if isinstance(value, bool) and dialect in _WITHOUT_BOOLEANS:
        return exp.convert(int(value))
    return build_text(value, dialect) if isinstance(value, str) else exp.convert(value)


def _convert_time_operands(
    column: Any, predicate: Predicate, dialect: str | None, is_parsed: bool
) -> tuple[Any, Any]:
    """Return the two sides of a comparison of times, which may be parsed from text."""
    text = format_time(predicate.value)
    zoned, is_date = text + "+00:00" * predicate.utc, len(text) == 10
    starts_a_second = predicate.operator in (">=", "<") and len(text) <= 19
    if dialect == "sqlite":
        return _convert_sqlite_time_operands(
            column, text + " 00:00:00" * is_date, starts_a_second
        )
    if dialect is None and is_parsed:
        # An engine without times would compare a plain literal with a number.
        kind = "TIMESTAMP WITH TIME ZONE" if predicate.utc else "TIMESTAMP"
        return column, exp.var(f"{kind} '{zoned}'")
    if dialect is None:
        # As text, a bare day sorts before its own midnight.
        day = starts_a_second and not predicate.utc and text.removesuffix(" 00:00:00")
        return column, exp.convert(day or zoned)
    if dialect == "oracle":  # a cast would depend on the session's format
        return column, exp.var(f"{'DATE' if is_date else 'TIMESTAMP'} '{zoned}'")
    kind = "date" if is_date else "timestamptz" if predicate.utc else "timestamp"
    if dialect == "duckdb" and len(text) > 26:
        kind = "timestamp_ns"
    elif dialect == "mysql" and not is_date:
        # It would convert a literal with an offset to the connection's zone.
        return column, exp.cast(exp.convert(text), "datetime(6)")
    return column, exp.cast(exp.convert(zoned), kind)


def _convert_sqlite_time_operands(
    column: Any, text: str, starts_a_second: bool
) -> tuple[Any, Any]:
    """SQLite has only text, which ``datetime`` puts in UTC and cuts to the second."""
    second, rest = text[:19], text[19:]
    sides = exp.Anonymous(this="datetime", expressions=[column]), exp.convert(second)
    if starts_a_second:
        return sides
    # Any fraction follows the seconds, and a cast reads as far as it finds a number.
    tail = exp.Anonymous(this="substr", expressions=[column, exp.convert(20)])
    fractions = (
        exp.cast(exp.DPipe(this=exp.convert("0"), expression=digits), "double")
        for digits in (tail, exp.convert(rest))
    )
    left, right = map(exp.tuple_, sides, fractions)
    return left, right
