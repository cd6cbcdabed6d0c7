"""Dates, times and durations as numpy scalars, in whatever unit they came."""

import datetime as dt
import re
from typing import Any

import numpy as np
import pandas as pd

from skhv._typing import Array, Mask

Time = np.datetime64 | np.timedelta64

NANOSECONDS = {"W": 604_800 * 10**9, "D": 86_400 * 10**9, "h": 3600 * 10**9}
NANOSECONDS |= {"m": 60 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
COMPARE = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less}
_WORDS = {"D": "days", "h": "hours", "m": "min"}


def as_time(item: Any) -> np.datetime64:
    """Return a date, a time or ISO text as a numpy time, in UTC if it has a zone."""
    if has_zone(item := _parse_if_text(item)):
        item = item.astimezone(dt.UTC).replace(tzinfo=None)
    # A pandas Timestamp would lose its nanoseconds as a datetime.
    return np.datetime64(getattr(item, "asm8", item))


def has_zone(item: Any) -> bool:
    """Tell whether a time, or ISO text, says which time zone it is in."""
    return getattr(_parse_if_text(item), "tzinfo", None) is not None


def get_zone_name(zone: dt.tzinfo | None) -> str | None:
    """Return a time zone's IANA name or its fixed offset, such as ``"+02:00"``."""
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        name = dt.timezone(offset).tzname(None).removeprefix("UTC")
        return name or "UTC"
    # zoneinfo and pytz print the name, and dateutil prints the path of its file.
    match = re.fullmatch(r"(?:.*zoneinfo/)?([\w/+-]+)\W*", str(zone))
    return match[1] if match else None


def get_fixed_offset(zone_name: str) -> int | None:
    """Return the minutes that a zone is ahead of UTC, unless it is a region's zone."""
    if match := re.fullmatch(r"([+-])(\d\d):(\d\d)", zone_name):
        return int(f"{match[1]}1") * (60 * int(match[2]) + int(match[3]))
    return 0 if zone_name == "UTC" else None


def as_duration(item: Any) -> np.timedelta64:
    """Return a duration, or text such as ``"3 days"``, as numpy's."""
    if not isinstance(item, str | dt.timedelta | np.timedelta64):
        raise ValueError(f"{item!r} has no unit. Give a timedelta, or text: '3 days'.")
    return pd.Timedelta(item).asm8


def to_nanoseconds(time: Any) -> int:
    """Return a duration, or a time since 1970, as an integer that cannot overflow."""
    if (unit := np.datetime_data(time.dtype)[0]) not in NANOSECONDS:
        time, unit = time.astype(f"{time.dtype.kind}8[D]"), "D"
    return int(time.astype(np.int64)) * NANOSECONDS[unit]


def compare(values: Array, operator: str, end: Time) -> Mask:
    """Compare times with a bound. numpy's common unit would overflow in year 9999."""
    whole, rest = divmod(
        to_nanoseconds(end), to_nanoseconds(np.ones(1, values.dtype)[0])
    )
    if rest:
        operator = ">" if operator[0] == ">" else "<="
    return COMPARE[operator](values.view(np.int64), whole)


def format_time(time: np.datetime64) -> str:
    """Return a time as SQL writes it, with only the digits that it needs."""
    if np.datetime_data(time.dtype)[0] in "YMWD":
        return str(np.datetime_as_string(time, unit="D"))
    unit: Any = next(
        u for u in ("s", "us", "ns") if not to_nanoseconds(time) % NANOSECONDS[u]
    )
    return str(np.datetime_as_string(time, unit=unit)).replace("T", " ")


def format_duration(duration: np.timedelta64) -> str:
    """Return a duration in the largest unit of which it is a whole number."""
    total = to_nanoseconds(duration)
    unit = next(u for u, size in NANOSECONDS.items() if u != "W" and not total % size)
    count, word = total // NANOSECONDS[unit], _WORDS.get(unit, unit)
    return f"{count} {word.removesuffix('s') if count == 1 and unit in 'Dh' else word}"


def _parse_if_text(item: Any) -> Any:
    if not isinstance(item, str):
        return item
    return (dt.date if len(item) == 10 else dt.datetime).fromisoformat(item)
