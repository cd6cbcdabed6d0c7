"""One column of the user's data, in a form that is the same for every library."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from skhv._data.times import Time, as_duration, as_time, get_zone_name, has_zone
from skhv._typing import Array, Floats, Indices, Mask

_LEVEL_TYPES = (str, bool, int, float, np.number, np.bool_)
# Up to this many values, a dict factorizes faster than pandas does.
_MAX_DICT_VALUES = 64


@dataclass(frozen=True)
class Column:
    """The values of one column, as numbers, times or indices into ``levels``.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
        Arbitrary where ``missing``.
    missing : ndarray of bool of shape (n_rows,)
    levels : tuple or None
        The distinct values, unless the column holds numbers, times or durations.
    utc : bool
        Whether the times have a time zone, so that ``values`` are in UTC.
    converted : bool
        Whether the values were objects or text: numbers such as decimals, or levels
        that are named by their text, such as those of ``pd.cut``.
    opaque : bool
        Whether the values are lists or dicts, which no rule can name.
    order : tuple
        All the levels of an ordered category's dtype.
    time_zone : str or None
        The name of the time zone, such as ``"Europe/Oslo"`` or ``"+02:00"``.
    local_times : ndarray of shape (n_rows,) or None
        The wall-clock times, if each value has its own UTC offset.
    objects : tuple or None
        The original object of each level that is named by its text.
    """

    values: Array
    missing: Mask
    levels: tuple[Any, ...] | None = None
    utc: bool = False
    converted: bool = False
    opaque: bool = False
    order: tuple[Any, ...] = ()
    time_zone: str | None = None
    local_times: Array | None = None
    objects: tuple[Any, ...] | None = None

    @classmethod
    def from_array(cls, values: Array) -> "Column":
        """Read a column of a numpy array."""
        kind = values.dtype.kind
        if kind in "fiuMm":
            values = np.ascontiguousarray(values)
            return cls(values, values != values)
        return cls.from_objects(values, infer=kind == "O")

    @classmethod
    def from_series(cls, series: nw.Series[Any]) -> "Column":
        """Read a column of a frame."""
        dtype = series.dtype
        is_number = dtype.is_float() or dtype.is_integer()
        is_number &= dtype not in (nw.Int128, nw.UInt128)
        if not is_number and dtype not in (nw.Duration, nw.Datetime):
            infer = dtype not in (nw.Categorical, nw.Enum)
            column = cls.from_objects(series.to_list(), infer=infer)
            if isinstance(dtype, nw.Enum):
                return column.order_levels(dtype.categories, is_ordered=True)
            return column
        missing = series.is_null().to_numpy()
        present = series.drop_nulls() if missing.any() else series
        if time_zone := getattr(dtype, "time_zone", None):
            present = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        values = _scatter_present(present.to_numpy(), missing)
        missing = missing | (values != values)
        return cls(values, missing, utc=bool(time_zone), time_zone=time_zone)

    @classmethod
    def from_objects(cls, values: Any, *, infer: bool) -> "Column":
        """Read a list or an array of objects as levels.

        With ``infer``, they are numbers, times or durations if all have that type.
        """
        try:
            codes, distinct = _factorize(values)
        except (TypeError, NotImplementedError):  # the values are not hashable
            missing = np.fromiter(map(is_missing, values), bool, len(values))
            return cls(np.zeros(len(values), np.intp), missing, levels=(), opaque=True)
        if not distinct:
            return cls(np.zeros(len(codes), np.intp), codes < 0, levels=())
        column = (infer and _read_ordered_objects(distinct)) or _read_levels(distinct)
        return column if len(distinct) == len(codes) else column.gather(codes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Stack columns that have the same levels. Times keep only their UTC values."""
        values = np.concatenate([part.values for part in parts])
        missing = np.concatenate([part.missing for part in parts])
        return replace(parts[0], values=values, missing=missing, local_times=None)

    @property
    def is_time(self) -> bool:
        """Whether the values are dates, times or durations."""
        return self.values.dtype.kind in "Mm"

    @property
    def is_ordered(self) -> bool:
        """Whether a condition on the column is a range."""
        return self.levels is None or bool(self.order)

    @property
    def is_text(self) -> bool:
        """Whether any level is a string."""
        return any(isinstance(level, str) for level in self.levels or ())

    @property
    def is_whole(self) -> bool:
        """Whether the values are whole numbers, perhaps stored as floats."""
        if self.values.dtype.kind != "f":
            return not self.is_time
        present = self.values[~self.missing]
        is_exact = np.abs(present) < np.float64(2**53)  # an int overflows float16
        return bool((is_exact & (present == np.rint(present))).all())

    def take(self, rows: Any) -> Self:
        """Return the column at these rows."""
        return self._select_rows(rows, self.missing[rows])

    def gather(self, codes: Indices) -> Self:
        """Return the column at the rows ``codes``, of which −1 is a missing value."""
        return self._select_rows(codes, self.missing[codes] | (codes < 0))

    def _select_rows(self, rows: Any, missing: Mask) -> Self:
        local_times = None if self.local_times is None else self.local_times[rows]
        return replace(
            self, values=self.values[rows], missing=missing, local_times=local_times
        )

    def factorize(self) -> tuple[Indices, list[Any]]:
        """Return each row's code, which is −1 if missing, and the distinct values."""
        if self.levels is not None:
            distinct = list(self.objects or self.levels)
            return np.where(self.missing, -1, self.values), distinct
        values, ranks = self.compute_ranks()
        return np.where(self.missing, -1, ranks), list(values)

    def order_levels(self, categories: Sequence[Any], *, is_ordered: bool) -> Self:
        """Return a column of levels with those in the order of its dtype's."""
        order = [
            str(level) if self.converted else to_python(level) for level in categories
        ]
        code_of = {level: code for code, level in enumerate(self.levels or ())}
        levels = [level for level in order if level in code_of]
        codes = np.argsort([code_of[level] for level in levels] or [0])[self.values]
        objects = self.objects and tuple(self.objects[code_of[v]] for v in levels)
        return replace(
            self,
            values=codes,
            levels=tuple(levels),
            order=tuple(order) * is_ordered,
            objects=objects,
        )

    def append_item(self, item: Any) -> Self:
        """Return the column with one more row, whose level may be new to it."""
        levels, value = self.levels, self.values[0] if item is None else item
        if levels is not None and item is not None:
            levels = tuple(dict.fromkeys([*levels, item]))
            value = levels.index(item)
        values = np.append(self.values, value)
        missing = np.append(self.missing, item is None)
        return replace(
            self, values=values, missing=missing, levels=levels, local_times=None
        )

    def item(self, row: int) -> Any:
        """Return one row's value or level, or None if it is missing."""
        if self.missing[row]:
            return None
        return (
            self.values[row] if self.levels is None else self.levels[self.values[row]]
        )

    def compute_ranks(self) -> tuple[Array, Indices]:
        """Return the distinct values, and each row's rank; missing ones rank last."""
        distinct, inverse = np.unique(self.values[~self.missing], return_inverse=True)
        ranks = np.full(len(self.missing), len(distinct))
        ranks[~self.missing] = inverse
        return distinct, ranks

    def as_levels(self) -> Self:
        """Return a column of numbers or durations as one of levels."""
        if self.levels is not None or self.values.dtype.kind == "M":
            return self
        distinct, ranks = self.compute_ranks()
        if self.is_time:
            texts = tuple(map(format_duration_level, distinct))
            return replace(
                self, values=ranks * ~self.missing, levels=texts, converted=True
            )
        levels = (
            distinct.astype(int)
            if self.is_whole and distinct.dtype.kind == "f"
            else distinct
        )
        return replace(
            self, values=ranks * ~self.missing, levels=tuple(levels.tolist())
        )


def split_patterns(pattern: Indices, ranks: Indices) -> tuple[Indices, Indices]:
    """Split groups of equal rows by their ranks in one more column.

    Return the first row of each new group, and each row's group.
    """
    joint = pattern * (int(ranks.max()) + 1) + ranks
    return np.unique(joint, return_index=True, return_inverse=True)[1:]


def is_missing(item: Any) -> bool:
    """Tell whether a value is None, NaN, NaT or pandas' NA."""
    # NaN and NaT differ from themselves, and comparing NA gives NA.
    differs = item != item
    if isinstance(differs, bool | np.bool_):
        return item is None or bool(differs)
    return differs is item


def to_python(item: Any) -> Any:
    """Return a numpy scalar as the Python one, and anything else as it is."""
    is_scalar = isinstance(item, np.generic) and not isinstance(item, Time)
    return item.item() if is_scalar else item


def as_floats(values: Any) -> Floats:
    """Return numbers as floats, and times and durations as seconds."""
    array = np.asarray(values)
    if array.dtype.kind == "M":
        array = array - np.zeros((), array.dtype)
    return (
        array / np.timedelta64(1, "s")
        if array.dtype.kind == "m"
        else array.astype(float)
    )


def format_duration_level(duration: Any) -> str:
    """Return the text that names a duration as a level, in any library."""
    return str(pd.Timedelta(duration))


def sort_levels(levels: Iterable[Any]) -> tuple[Any, ...]:
    """Sort numbers, then strings."""
    return tuple(sorted(map(to_python, levels), key=lambda v: (isinstance(v, str), v)))


def _factorize(values: Any) -> tuple[Indices, list[Any]]:
    """Return each value's code, −1 if missing, and the distinct values in row order."""
    if len(values) <= _MAX_DICT_VALUES:
        code_of: dict[Any, int] = {}
        items = values.tolist() if isinstance(values, np.ndarray) else values
        codes = [
            -1 if is_missing(item) else code_of.setdefault(item, len(code_of))
            for item in items
        ]
        return np.array(codes, np.intp), list(code_of)
    if isinstance(values, list):
        values = np.fromiter(values, object, len(values))
    all_codes, distinct = pd.factorize(values)
    return all_codes, distinct.tolist()


def _read_ordered_objects(items: list[Any]) -> Column | None:
    """Return objects as numbers, times or durations, if all have one of those types."""
    types = set(map(type, items))
    if types & {str, bool, np.bool_}:
        return None
    missing = np.zeros(len(items), dtype=bool)
    if _are_subclasses(types, dt.timedelta, np.timedelta64):
        return Column(np.array([as_duration(item) for item in items]), missing)
    if _are_subclasses(types, Real, Decimal):
        values = np.array(items, None if _are_subclasses(types, Integral) else float)
        if values.dtype == object:  # integers of over 64 bits
            return None
        return Column(values, values != values, converted=True)
    if not _are_subclasses(types, dt.date, np.datetime64):
        return None
    times = np.array([as_time(item) for item in items])
    if not has_zone(items[0]):
        return Column(times, missing)
    zones = {get_zone_name(getattr(item, "tzinfo", None)) for item in items}
    if len(zones) == 1 and None not in zones:
        return Column(times, missing, utc=True, time_zone=zones.pop())
    local_times = np.array([pd.Timestamp(v).tz_localize(None).asm8 for v in items])
    return Column(times, missing, utc=True, local_times=local_times)


def _read_levels(items: list[Any]) -> Column:
    """Return distinct objects as sorted levels."""
    types = set(map(type, items))
    converted = not _are_subclasses(types, *_LEVEL_TYPES)
    if types == {str}:
        names = items
        levels = tuple(sorted(names))
    else:
        names = list(map(str if converted else to_python, items))
        levels = sort_levels(set(names))
    code_of = dict(zip(levels, range(len(levels)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, names), np.intp, len(names))
    objects = None
    if converted:
        objects = tuple(map(dict(zip(names, items, strict=True)).get, levels))
    missing = np.zeros(len(items), dtype=bool)
    return Column(codes, missing, levels, converted=converted, objects=objects)


def _are_subclasses(types: set[type], *bases: Any) -> bool:
    return all(issubclass(cls, bases) for cls in types)


def _scatter_present(present: Array, missing: Mask) -> Array:
    if len(present) == len(missing):
        return present
    values = np.zeros(len(missing), present.dtype)
    values[~missing] = present
    return values
