"""The calendar fields of times, in a time zone."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from skhv._data.column import Column
from skhv._typing import Array

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
DAYLIGHT_SAVING = np.timedelta64(1, "h")
_THURSDAY = 3  # the weekday of 1 January 1970


def _count_units(times: Array, unit: str, cycle: str) -> Array:
    """Return the whole units from the start of each time's day, month or year."""
    starts = times.astype(f"M8[{cycle}]").astype(f"M8[{unit}]")
    return (times.astype(f"M8[{unit}]") - starts).view(np.int64)


# Each counts from 0. Rules name the first four, and the network reads all.
DATE_PARTS: dict[str, Callable[[Array], Array]] = {
    "hour": lambda times: _count_units(times, "h", "D"),
    "weekday": lambda times: (times.astype("M8[D]").view(np.int64) + _THURSDAY) % 7,
    "day": lambda times: _count_units(times, "D", "M"),
    "month": lambda times: _count_units(times, "M", "Y"),
    "fractional_hour": lambda times: (
        (times - times.astype("M8[D]")) / np.timedelta64(1, "h")
    ),
    "day_of_year": lambda times: _count_units(times, "D", "Y"),
}


def get_local_times(column: Column, time_zone: str | None) -> Array:
    """Return wall-clock times in ``time_zone``, or with None in the column's own."""
    if time_zone is None and column.local_times is not None:
        return column.local_times
    time_zone = time_zone or column.time_zone
    if not column.utc or time_zone == "UTC":
        return column.values
    times = pd.DatetimeIndex(column.values, tz="UTC")
    return times.tz_convert(time_zone).tz_localize(None).to_numpy()


def find_utc_offset(column: Column) -> int | None:
    """Return the minutes that times with their own offsets are ahead of UTC.

    It is None if they are of several zones.
    """
    if column.local_times is None:
        return None
    offsets = (column.local_times - column.values)[~column.missing]
    if np.ptp(offsets) > DAYLIGHT_SAVING:
        return None
    return int(offsets[0] // np.timedelta64(1, "m"))


def convert_to_utc(time: np.datetime64, column: Column) -> np.datetime64:
    """Return the UTC time at which a zoned column's wall clock shows ``time``."""
    if column.local_times is None:
        zoned = pd.Timestamp(time).tz_localize(
            column.time_zone or "UTC", ambiguous=True, nonexistent="shift_forward"
        )
        return zoned.asm8
    # The offsets have no zone's name, so the nearest row's offset applies.
    present = column.take(~column.missing)
    assert present.local_times is not None
    nearest = np.abs(present.local_times - time).argmin()
    return time - (present.local_times[nearest] - present.values[nearest])
