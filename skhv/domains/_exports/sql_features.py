"""Features as SQL expressions: parsed text, date parts and words."""

import re
from typing import Any

from sqlglot import exp

from skhv._data.features import DatePart, Feature, Word
from skhv._data.number_format import NumberFormat
from skhv._data.parsing import MISSING_MARKERS, is_missing_marker
from skhv._data.time_format import ISO_8601, WALL_CLOCK_LENGTH, TimeFormat
from skhv._data.times import get_fixed_offset
from skhv._data.words import WORD_CHARACTERS
from skhv.domains._exports.predicates import format_word_letters, format_word_pattern

# By dialect, the weekday of a time as a number from 0 for Sunday.
_WEEKDAY_TEMPLATES: dict[str | None, str] = {
    **dict.fromkeys([None, "duckdb", "postgres", "redshift"], "EXTRACT(DOW FROM {0})"),
    **dict.fromkeys(["mysql", "spark", "databricks", "hive"], "(DAYOFWEEK({0}) - 1)"),
    **dict.fromkeys(["trino", "presto", "athena"], "(DAY_OF_WEEK({0}) % 7)"),
    "bigquery": "(EXTRACT(DAYOFWEEK FROM {0}) - 1)",
    "clickhouse": "(toDayOfWeek({0}) % 7)",
    "oracle": "MOD(TRUNC({0}) - TRUNC({0}, 'IW') + 1, 7)",
    "snowflake": "(DAYOFWEEKISO({0}) % 7)",
    "sqlite": "CAST(STRFTIME('%w', {0}) AS INTEGER)",
    "tsql": "((DATEPART(WEEKDAY, {0}) + @@DATEFIRST - 1) % 7)",
}
_SQLITE_DIRECTIVES = {"hour": "%H", "day": "%d", "month": "%m"}
# By dialect, the wall-clock time of an instant in a named zone. MySQL is absent, since
# its CONVERT_TZ gives NULL unless the server's zone tables are loaded.
_ZONE_TEMPLATES: dict[str | None, str] = {
    **dict.fromkeys(
        [None, "duckdb", "postgres", "redshift", "trino", "presto", "athena"],
        "({time} AT TIME ZONE {zone})",
    ),
    "bigquery": "DATETIME({time}, {zone})",
    "snowflake": "CONVERT_TIMEZONE({zone}, {time})",
}
# By dialect, the same at a fixed offset from UTC. MySQL's DATETIME must be in UTC.
_OFFSET_TEMPLATES: dict[str | None, str] = {
    **dict.fromkeys(
        [None, "duckdb", "postgres"],
        "(({time} AT TIME ZONE 'UTC') + INTERVAL '{minutes}' MINUTE)",
    ),
    "mysql": "({time} + INTERVAL {minutes} MINUTE)",
    "sqlite": "DATETIME({time}, '{minutes} minutes')",
}
_STRPTIME_DIALECTS = ("duckdb", "postgres", "mysql")
_MYSQL_DIRECTIVES = {"%M": "%i", "%B": "%M", "%A": "%W"}
_POSTGRES_DIRECTIVES = {
    **{"%Y": "YYYY", "%y": "YY", "%m": "MM", "%b": "Mon", "%B": "FMMonth"},
    **{"%d": "DD", "%a": "Dy", "%A": "FMDay", "%H": "HH24", "%I": "HH12"},
    **{"%M": "MI", "%S": "SS", "%f": "US", "%p": "AM", "%%": "%"},
}
# Those in which REGEXP_LIKE and its equivalents find a pattern anywhere in a text.
_REGEX_SEARCH_DIALECTS = (
    *("duckdb", "postgres", "mysql", "bigquery", "spark", "databricks", "hive"),
    *("trino", "presto", "athena", "clickhouse"),
)
# Their patterns are POSIX's, which have no non-capturing group.
_REGEX_REPLACE_DIALECTS = (None, "redshift", "snowflake", "oracle")
# These replace ${name} anywhere in a statement, even in a literal.
_SUBSTITUTING_DIALECTS = ("spark", "spark2", "databricks", "hive")


def build_feature(feature: Feature, dialect: str | None) -> Any:
    """Return the expression for a feature's values, or a word's own column."""
    (name,) = feature.source_names
    if dialect in _SUBSTITUTING_DIALECTS and "${" in str(name):
        raise _create_dialect_error(dialect, feature, "it substitutes ${...} in a name")
    column: Any = exp.column(str(name), quoted=True)
    text_format = getattr(feature, "text_format", None)
    if text_format is not None:
        if not getattr(text_format, "has_date", True):  # it may have a type of its own
            column = exp.cast(column, "text")
        column = _nullify_markers(column, text_format.na_values, dialect)
    if isinstance(feature, DatePart):
        return _build_date_part(column, feature, dialect)
    if isinstance(text_format, NumberFormat):
        for old, new in text_format.replacements:
            column = _call(
                "REPLACE", column, *(build_text(t, dialect) for t in (old, new))
            )
        if dialect is None:  # sqlglot would write DOUBLE, which is not standard
            return exp.Var(this=f"CAST({column.sql()} AS DOUBLE PRECISION)")
        return exp.cast(column, "double")
    if isinstance(text_format, TimeFormat):
        return _parse_time(column, text_format, feature, dialect)
    return column


def build_word_test(feature: Word, dialect: str | None) -> Any:
    """Return the condition that a text contains a word, which is never NULL."""
    text = exp.Lower(this=_call("COALESCE", build_feature(feature, dialect), ""))
    pattern = format_word_pattern(feature.word)
    if dialect == "sqlite":
        # It has no regular expressions, and its LOWER converts only ASCII.
        boundary = f"[^{WORD_CHARACTERS}]"
        letters = format_word_letters(feature.word).replace("i", "[iİ]")
        padded = exp.Var(this=f"(' ' || {text.sql(dialect)} || ' ')")
        return exp.Glob(
            this=padded, expression=exp.convert(f"*{boundary}{letters}{boundary}*")
        )
    if dialect in _REGEX_SEARCH_DIALECTS:
        return exp.RegexpLike(this=text, expression=exp.convert(pattern))
    if dialect in _REGEX_REPLACE_DIALECTS:
        # Engines share this function, and no function that only tests for a pattern.
        replaced = _call("REGEXP_REPLACE", text, pattern.replace("(?:", "("), " ")
        if dialect == "oracle":  # where the empty text is NULL
            return _call("NVL", replaced, " ").neq(_call("NVL", text, " "))
        return replaced.neq(text)
    raise _create_dialect_error(dialect, feature, "it has no known test for a word")


def build_text(text: str, dialect: str | None) -> Any:
    """Return a string literal that the engine reads as it is."""
    if dialect in _SUBSTITUTING_DIALECTS and "${" in text:
        return _call("CONCAT", *text.replace("${", "$\0{").split("\0"))
    if dialect in ("tsql", "oracle") and not text.isascii():
        return exp.National(this=text)
    return exp.convert(text)


def _nullify_markers(
    column: Any, na_values: tuple[str, ...], dialect: str | None
) -> Any:
    """Return a column of text with NULL for the values that stand for missing ones."""
    # These two would cast any word to 0, where other engines raise an error.
    if dialect == "sqlite":
        is_marker: Any = exp.paren(
            exp.Glob(this=column, expression=exp.convert("*[0-9]*"))
        ).not_()
    elif dialect == "mysql":
        is_marker = _call("REGEXP_LIKE", column, "[0-9]").not_()
    else:
        text = exp.Lower(this=exp.Trim(this=column))
        is_marker = text.isin(*MISSING_MARKERS)
    if others := [text for text in na_values if not is_missing_marker(text)]:
        is_marker = exp.or_(
            is_marker, column.isin(*(build_text(t, dialect) for t in others))
        )
    return exp.case().when(is_marker, exp.null()).else_(column)


def _build_date_part(column: Any, feature: DatePart, dialect: str | None) -> Any:
    if dialect not in _WEEKDAY_TEMPLATES:
        raise _create_dialect_error(dialect, feature, "its date parts are not known")
    time = _build_local_time(column, feature, dialect)
    if feature.part == "weekday":
        return exp.Var(this=_WEEKDAY_TEMPLATES[dialect].format(time.sql(dialect)))
    if dialect == "sqlite":
        text = _call("STRFTIME", _SQLITE_DIRECTIVES[feature.part], time)
        return exp.cast(text, "int")
    return exp.Extract(this=exp.var(feature.part.upper()), expression=time)


def _build_local_time(column: Any, feature: DatePart, dialect: str | None) -> Any:
    if (text_format := feature.text_format) is not None:
        if text_format.has_offset:
            start, length = map(exp.convert, (1, WALL_CLOCK_LENGTH))
            column = exp.Substring(
                this=exp.Trim(this=column), start=start, length=length
            )
            text_format = TimeFormat()
        return _parse_time(column, text_format, feature, dialect)
    if feature.time_zone is None:
        return column
    time = column.sql(dialect)
    minutes = get_fixed_offset(feature.time_zone)
    if minutes is not None and dialect in _OFFSET_TEMPLATES:
        return exp.Var(
            this=_OFFSET_TEMPLATES[dialect].format(time=time, minutes=minutes)
        )
    if not minutes and dialect in _ZONE_TEMPLATES:
        zone = exp.convert("UTC" if minutes == 0 else feature.time_zone).sql(dialect)
        return exp.Var(this=_ZONE_TEMPLATES[dialect].format(time=time, zone=zone))
    reason = f"it has no reliable conversion to the time zone {feature.time_zone}"
    raise _create_dialect_error(dialect, feature, reason)


def _parse_time(
    column: Any, text_format: TimeFormat, feature: Feature, dialect: str | None
) -> Any:
    if text_format.pattern != ISO_8601:
        if dialect is None or dialect not in _STRPTIME_DIALECTS:
            reason = (
                f"only {list(_STRPTIME_DIALECTS)} are known to parse text in the "
                f"format {text_format.pattern!r}"
            )
            raise _create_dialect_error(dialect, feature, reason)
        return _call_strptime(column, text_format, dialect)
    if dialect == "sqlite":  # its date functions take this text
        return exp.Trim(this=column)
    if dialect == "oracle" or (dialect == "mysql" and text_format.has_offset):
        reason = "how it parses this text depends on the session's settings"
        raise _create_dialect_error(dialect, feature, reason)
    if text_format.has_offset:
        return exp.cast(column, "timestamptz")
    return exp.cast(column, "datetime(6)" if dialect == "mysql" else "timestamp")


def _call_strptime(column: Any, text_format: TimeFormat, dialect: str) -> Any:
    """Parse text by a format. sqlglot's translation of one lacks AM and PM."""
    pattern = text_format.pattern
    text: Any = exp.Trim(this=column)
    if "%d" not in pattern:  # MySQL gives no time that lacks a part of its date
        first_day = "01 " if text_format.has_date else "1900 01 01 "
        pattern = ("%d " if text_format.has_date else "%Y %m %d ") + pattern
        text = exp.Concat(expressions=[exp.convert(first_day), text])
    if dialect == "duckdb":
        return _call("STRPTIME", text, pattern)
    if dialect == "mysql":
        pattern = re.sub("%.", lambda m: _MYSQL_DIRECTIVES.get(m[0], m[0]), pattern)
        return _call("STR_TO_DATE", text, pattern)
    pattern = re.sub(
        "%.|[A-Za-z]+", lambda m: _POSTGRES_DIRECTIVES.get(m[0], f'"{m[0]}"'), pattern
    )
    return exp.cast(_call("TO_TIMESTAMP", text, pattern), "timestamp")


def _call(name: str, *arguments: Any) -> Any:
    """Return a call that sqlglot does not translate. Strings are literals."""
    return exp.Anonymous(this=name, expressions=list(map(exp.convert, arguments)))


def _create_dialect_error(
    dialect: str | None, feature: Feature, reason: str
) -> ValueError:
    return ValueError(
        f"The SQL dialect {dialect!r} cannot express the condition on "
        f"{feature.name!r}: {reason}. Name another dialect, or select the rows with "
        "contains."
    )
