"""Reading the user's constraint on a feature as a condition."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from skhv._data.column import Column, format_duration_level, is_missing, to_python
from skhv._data.date_parts import WEEKDAYS, convert_to_utc
from skhv._data.features import (
    DatePart,
    Feature,
    OneHotGroup,
    RawColumn,
    Word,
    get_cycle,
)
from skhv._data.times import as_duration, as_time, has_zone
from skhv._typing import Name
from skhv._validation import is_number, require
from skhv.domains._rules.bins import as_bin
from skhv.domains._rules.conditions import Condition, Interval, Levels, create_levels


def list_member_levels(group: OneHotGroup, member: Name, value: Any) -> list[Any]:
    """Return the group's levels at which the column ``member`` has this value."""
    value = value[0] if np.shape(value) == (1,) else value
    require(
        np.ndim(value) == 0 and value in (0, 1),
        f"The constraint on {member!r}",
        value,
        "0 or 1",
    )
    return [member] if value else [*(m for m in group.members if m != member), None]


def parse_constraint(feature: Feature, column: Column, value: Any) -> Condition:
    """Read a constraint: a value, a tuple for an interval, or a list of levels."""
    subject = f"The constraint on {feature.name!r}"
    if isinstance(value, Interval | Levels):
        return value
    if isinstance(feature, Word):
        require(isinstance(value, bool | np.bool_), subject, value, "True or False")
        return Levels([value])
    if isinstance(feature, DatePart):
        value = _expand_cyclic_range(feature, value)
    elif isinstance(feature, RawColumn) and feature.text_format is not None:
        value = _parse_texts(feature, value)
    is_group = isinstance(feature, OneHotGroup)
    is_many = isinstance(value, Iterable) and not isinstance(value, str)
    is_range = isinstance(value, tuple) or not (is_many or is_missing(value))
    if column.levels is None and is_range:
        ends = value if is_many else (value, value)
        require(
            len(ends) == 2, subject, value, "a value, a tuple (low, high) or a list"
        )
        low, high = (_parse_bound(end, column, subject) for end in ends)
        require(low is None or high is None or low <= high, subject, value, "in order")
        return Interval(low, high, utc=column.utc, converted=column.converted)

    if isinstance(value, tuple) and len(value) == 2 and not is_group:
        between = _list_levels_between(column, value[0], value[1], subject)
        require(between, subject, value, "in order, with a level between its ends")
        value = between
    items = list(value) if is_many else [value]
    levels = [to_python(item) for item in items if not is_missing(item)]
    known = column.order or column.as_levels().levels or ()
    known = tuple(get_cycle(feature) or known)
    if column.values.dtype.kind == "m":
        column, levels = column.as_levels(), list(map(format_duration_level, levels))
    elif column.converted and column.is_text:
        levels = list(map(str, levels))
    if is_group:
        levels = [
            next((m for m in known if m in (v, f"{feature.name}_{v}")), v)
            for v in levels
        ]
    shown = f"{list(known[:30])}{' and so on' * (len(known) > 30)}"
    require(
        items and set(levels) <= set(known),
        subject,
        value,
        f"a tuple (low, high), or among the values that rows have, {shown}",
    )
    return create_levels(feature, column, levels, len(levels) < len(items))


def _expand_cyclic_range(feature: DatePart, value: Any) -> Any:
    """Return a range of weekdays, or one that wraps as (22, 3) does, as its values."""
    if not isinstance(value, tuple) or len(value) != 2:
        return value
    cycle = list(feature.cycle or WEEKDAYS)
    low = cycle[0] if value[0] is None else value[0]
    high = cycle[-1] if value[1] is None else value[1]
    if low not in cycle or high not in cycle:
        return value if feature.cycle else list(value)
    start = cycle.index(low)
    stop = cycle.index(high) + 1
    if start >= stop:
        return cycle[start:] + cycle[:stop]
    return value if feature.cycle else cycle[start:stop]


def _parse_texts(feature: RawColumn, value: Any) -> Any:
    """Return a constraint whose texts in the column's own format are parsed."""
    if isinstance(value, tuple | list):
        return type(value)(_parse_texts(feature, item) for item in value)
    if not isinstance(value, str):
        return value
    assert feature.text_format is not None
    parsed = feature.text_format.parse([value])
    # ISO 8601 text with an offset keeps its zone as it is.
    return value if parsed.missing[0] or parsed.utc else parsed.item(0)


def _list_levels_between(
    column: Column, low: Any, high: Any, subject: str
) -> list[Any]:
    """Read a tuple on a category: by its order, or by the numbers it stands for."""
    levels = column.order or column.levels or ()
    ends = [e for e in (low, high) if e is not None]
    spans = [as_bin(v) if isinstance(v, str) else (v, v) for v in levels]
    names = [str(end) if column.converted else end for end in ends]
    if column.order and set(names) <= set(levels) and not all(map(is_number, levels)):
        start = None if low is None else levels.index(names[0])
        return list(
            levels[start : None if high is None else levels.index(names[-1]) + 1]
        )
    if all(spans) and all(map(is_number, ends)):
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        pairs = zip(levels, spans, strict=True)
        return [v for v, span in pairs if span and low <= span[0] and span[1] <= high]
    needed = "a list of levels, since the column has no order"
    require(column.order or len(ends) == 2, subject, (low, high), needed)
    return [low, high]


def _parse_bound(end: Any, column: Column, subject: str) -> Any:
    if end is None or (is_number(end) and np.isinf(float(end))):
        return None
    if column.values.dtype.kind == "m":
        return as_duration(end)
    if column.is_time:
        try:
            time = as_time(end)
        except ValueError as error:
            message = f"{subject} must be a time, or ISO 8601 text; got {end!r}."
            raise ValueError(message) from error
        if column.utc and not has_zone(end):
            time = convert_to_utc(time, column)
        is_day = column.values.dtype == "M8[D]"
        return time.astype(np.promote_types(time.dtype, "M8[D]" if is_day else "M8[s]"))
    end = float(end) if isinstance(end, Decimal) else end
    require(is_number(end), subject, end, "numeric, as the column is")
    # In a float32 column, the user's 0.1 means the float32 nearest to it.
    return (
        float(column.values.dtype.type(end))
        if column.values.dtype.kind == "f"
        else to_python(end)
    )
