"""The shortest bound that separates two values."""

import math
from typing import Any

import numpy as np

from skhv._data.times import NANOSECONDS, to_nanoseconds
from skhv._typing import Array

_TIME_UNITS: Any = ("Y", "M", "D", "h", "m", "s", "ms", "us", "ns")


def shortest_bound(inside: Any, outside: Any, *, whole: bool) -> tuple[Any, bool]:
    """Return a bound between two numpy scalars, and whether it is itself inside.

    It is the roundest value in the gap, ends included, and of those the nearest to
    the middle. A ``whole`` bound is an integer.
    """
    if isinstance(inside, np.datetime64):
        return _shortest_time(*sorted([inside, outside])), inside > outside
    if isinstance(inside, np.timedelta64):
        return _shortest_duration(inside, outside), True
    bound: Any
    if whole:
        bound, closed = _shortest_whole(int(inside), int(outside)), True
    else:
        bound, closed = _shortest_float(float(inside), float(outside), type(inside))
    return bound, is_closed(bound, type(inside), inside > outside, closed)


def part_way(start: Any, end: Any, share: float, grid: Array | None) -> Any:
    """Return the value a share of the way from one scalar to another, or just past.

    Whole numbers and times stay on the ``grid`` of some others, such as whole days.
    """
    if grid is None:
        found = float(start) * (1 - share) + float(end) * share
        found = type(start)(found)
        return found if min(start, end) < found < max(start, end) else end
    values = np.append([start, end], grid)
    ticks = values.view(np.int64) if values.dtype.kind in "mM" else values
    first, last, *others = map(int, ticks.tolist())
    step = math.gcd(*(tick - first for tick in others)) * (1 if last > first else -1)
    steps = math.ceil(share * ((last - first) // step))
    return np.array(first + steps * step, values.dtype)[()]


def is_closed(bound: Any, dtype: type, is_low: bool, if_exact: bool = True) -> bool:
    """Tell whether a bound on a column of ``dtype`` is to be inside its range.

    Some engines round a bound to a float32 column's precision, and others do not. They
    agree on every value if the rounded one is on the side that it lies on.
    """
    stored = float(dtype(bound)) if issubclass(dtype, np.floating) else bound
    return if_exact if stored == bound else bool((stored > bound) == is_low)


def _shortest_whole(inside: int, outside: int) -> int:
    last = outside + (1 if outside < inside else -1)
    return int(_roundest(min(inside, last), max(inside, last)))


def _shortest_duration(
    inside: np.timedelta64, outside: np.timedelta64
) -> np.timedelta64:
    """Return a whole number of the largest unit that has one from ``inside`` on."""
    near, far = to_nanoseconds(inside), to_nanoseconds(outside)
    sign = 1 if near > far else -1
    for unit in _TIME_UNITS[2:]:
        steps = [sign * (sign * end // NANOSECONDS[unit]) for end in (near, far)]
        if steps[0] != steps[1]:
            break
    return np.timedelta64(_shortest_whole(*steps), unit)


def _shortest_float(near: float, far: float, dtype: type) -> tuple[float, bool]:
    def is_unambiguous(bound: float) -> bool:
        # numpy and SQL engines may round a bound to a float32 column's precision.
        stored = float(dtype(bound))
        return stored == bound or stored not in (near, far)

    # An infinite end stands at twice the size of the other.
    size = max((abs(end) for end in (near, far) if math.isfinite(end)), default=0)
    limit = max(min(2 * size + 1, float(np.finfo(dtype).max)), size)
    low, high = sorted(max(-limit, min(end, limit)) for end in (near, far))
    bound = _roundest(low, high, is_unambiguous)
    if bound == far and _n_digits(near) <= _n_digits(far) and math.isfinite(near):
        return near, True
    return bound + 0.0, bound != far


def _roundest(low: Any, high: Any, accept: Any = lambda bound: True) -> Any:
    if low <= 0 <= high and accept(0.0):
        return type(low)(0)
    middle = (low + high) // 2 if isinstance(low, int) else low / 2 + high / 2
    first = -min(math.floor(math.log10(max(abs(low), abs(high)))) + 1, 307)
    for digits in range(first, first + 24):
        for guess in (middle, low, high):
            if low <= (bound := round(guess, digits)) <= high and accept(bound):
                return bound
    return low


def _n_digits(number: float) -> int:
    return len(repr(abs(number)).removesuffix(".0"))


def _shortest_time(low: np.datetime64, high: np.datetime64) -> np.datetime64:
    """Return the roundest time in ``(low, high]``: a new year, month, day and so on."""
    floors = (high.astype(f"M8[{unit}]").astype(high.dtype) for unit in _TIME_UNITS)
    return next(floor for floor in floors if low < floor <= high)
