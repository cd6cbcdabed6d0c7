"""Samples from the measures that are not the data: uniform, and a kernel density."""

import math
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from skhv._data.column import Column, as_floats, split_patterns, to_python
from skhv._data.features import OneHotGroup
from skhv._data.table import Table
from skhv._typing import Array, Floats, Indices, Mask, Name
from skhv._validation import require
from skhv.domains._rules.conditions import Interval, select
from skhv.domains._sampling.mixing import Mixer, as_flag


def draw(
    mixer: Mixer, weights: Floats, bandwidth: Any, n: int, rng: np.random.Generator
) -> tuple[Table, dict[Name, Column]]:
    """Draw ``n`` rows that meet the constraints, and return them and their features.

    With no ``bandwidth`` they are uniform. Otherwise each is a real row with normal
    noise on its numbers, of ``bandwidth`` standard deviations.
    """
    space = mixer.space
    constraints = space.constraints
    # A constraint on a date part is met by the times that rows have.
    constrained_times = {
        space.get_base_name(n) for n in constraints if n not in space.base_features
    }
    numeric = [
        name
        for name in space.base_features
        if name not in constrained_times
        and _is_continuous(
            mixer.columns[name],
            constraints.get(name),
            len(mixer.blocks[mixer.block_of[name]]),
        )
    ]
    if isinstance(bandwidth, str):
        bandwidth = len(weights) ** (-1 / (len(numeric) + 4))  # Scott's rule
    centres = rng.choice(len(weights), n, p=weights / weights.sum()).astype(np.int32)
    donors = np.tile(centres, (len(mixer.blocks), 1))
    for number, block in enumerate(mixer.blocks):
        if block[0] not in numeric:
            donors[number] = _level_donors(
                mixer, block, centres, bandwidth is None, rng
            )

    columns = {name: mixer.column(name, donors) for name in space.base_features}
    changes = {}
    for name in numeric:
        where, values = _numbers(
            mixer.columns[name], columns[name], constraints.get(name), bandwidth, rng
        )
        if getattr(space.features[name], "text_format", None) is None:
            changes[space.get_indices(name)[0]] = where, values[where]
            columns[name] = replace(columns[name], values=values, missing=~where)
        else:  # the model takes text, which only the rows themselves have
            donors[mixer.block_of[name], where] = _find_nearest_rows(
                mixer, name, values[where]
            )
            columns[name] = mixer.column(name, donors)
    table = mixer.mix(donors, changes)
    return table, columns | space.read(table, space.features.keys() - columns.keys())


def _find_nearest_rows(mixer: Mixer, name: Name, values: Array) -> Indices:
    """Return, for each value, the row with the nearest one within the constraints."""
    column = mixer.columns[name]
    rows = np.flatnonzero(_select_permitted(mixer, [name]) & ~column.missing)
    rows = rows[column.values[rows].argsort(kind="stable")]
    known = as_floats(column.values[rows])
    return rows[np.searchsorted((known[:-1] + known[1:]) / 2, as_floats(values))]


def _select_permitted(mixer: Mixer, block: list[Name]) -> Mask:
    """Return which rows meet the constraints on a block and on its derived features."""
    space = mixer.space
    rule = {
        n: c for n, c in space.constraints.items() if space.get_base_name(n) in block
    }
    permitted = select(rule, mixer.columns, len(mixer.table))
    if not permitted.any():
        raise ValueError(
            f"No row has the values that the constraints on {list(rule)} ask for."
        )
    return permitted


def _is_continuous(column: Column, constraint: Any, block_size: int) -> bool:
    """Tell whether a feature gets new values, or only values that rows have."""
    if column.levels is not None or block_size > 1 or not _finite(column).size:
        return False
    if constraint is not None and not isinstance(constraint, Interval):
        return False
    return as_flag(column) is None or constraint is not None


def _level_donors(
    mixer: Mixer,
    block: list[Name],
    centres: Indices,
    uniform: bool,
    rng: np.random.Generator,
) -> Indices:
    """Return rows to take a block from, with each permitted level equally likely."""
    permitted = _select_permitted(mixer, block)
    is_constrained = any(
        mixer.space.get_base_name(n) in block for n in mixer.space.constraints
    )
    if not uniform and not is_constrained:
        return centres
    first = mixer.columns[block[0]]
    rows = np.flatnonzero(permitted)
    # For a one-hot group, having no column set is a level like any other.
    is_group = isinstance(mixer.space.features[block[0]], OneHotGroup)
    if not is_constrained and not is_group and not first.missing.all():
        rows = np.flatnonzero(~first.missing)
    pattern: Indices = np.zeros(len(rows), dtype=int)
    for index in chain.from_iterable(map(mixer.space.get_indices, block)):
        ranks = mixer.table.column(index).take(rows).compute_ranks()[1]
        examples, pattern = split_patterns(pattern, ranks)
    drawn = rng.choice(rows[examples], len(centres))
    return drawn if uniform else np.where(permitted[centres], centres, drawn)


def _numbers(
    data: Column,
    centres: Column,
    constraint: Any,
    bandwidth: float | None,
    rng: np.random.Generator,
) -> tuple[Mask, Array]:
    """Return which drawn rows have a value of a numeric feature, and the values."""
    line = _Line.of(data, constraint)
    # Each whole number owns the half step on either side of it.
    pad = 0.5 * line.is_discrete
    width = line.length + 2 * pad
    drawn = rng.uniform(0, width, len(centres.values))
    where = np.ones(len(drawn), dtype=bool)
    if bandwidth is not None:
        is_on = (
            ~centres.missing
            & (centres.values >= line.low)
            & (centres.values <= line.high)
        )
        spread = _finite(data).astype(np.int64 if data.is_time else float).std()
        moved = line.offsets(centres.values[is_on]) + pad
        moved += rng.normal(0, bandwidth * spread, len(moved))
        # Reflecting at the ends keeps the rows in range without piling them up there.
        drawn[is_on] = width - np.abs(moved % (2 * width) - width) if width else 0
        if constraint is None or constraint.missing:
            where = ~centres.missing
    return where, line.values(drawn - pad)


@dataclass(frozen=True)
class _Line:
    """A feature's range. Offsets on it keep the digits of large integers and times."""

    low: Any
    high: Any
    is_discrete: bool

    @classmethod
    def of(cls, data: Column, constraint: Interval | None) -> Self:
        values, dtype = _finite(data), data.values.dtype
        low, high = _range(values.min(), values.max(), constraint)
        is_discrete = data.is_time
        if data.is_whole and math.ceil(to_python(low)) <= to_python(high):
            low = math.ceil(to_python(low))
            high = math.floor(to_python(high))
            is_discrete = True
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            fits = is_discrete and limits.min <= low and high <= limits.max
            require(fits, "A constraint", constraint, f"met by some value of {dtype}")
        ends = np.array([low, high], dtype=dtype)
        return cls(ends[0], ends[1], is_discrete)

    @property
    def length(self) -> float:
        return float(self.offsets(np.array([self.high]))[0])

    def offsets(self, values: Array) -> Floats:
        if values.dtype.kind == "f" or values.itemsize < 8:
            return values.astype(float) - float(self.low)
        return (values - self.low).astype(np.uint64).astype(float)

    def values(self, offsets: Floats) -> Array:
        dtype = self.low.dtype
        steps = np.clip(
            np.rint(offsets) if self.is_discrete else offsets, 0, self.length
        )
        if dtype.kind == "f":
            values = (float(self.low) + steps).astype(dtype)
        else:
            whole = np.int64 if dtype.kind in "Mm" else dtype
            values = self.low + steps.astype(np.uint64).astype(whole)
        return np.clip(values, self.low, self.high)


def _range(low: Any, high: Any, constraint: Interval | None) -> tuple[Any, Any]:
    """Cut the data's range to a constraint; one that lies outside it stands alone."""
    if constraint is None:
        return low, high
    start = low if constraint.low is None else constraint.low
    end = high if constraint.high is None else constraint.high
    if max(low, start) <= min(high, end):
        return max(low, start), min(high, end)
    ends = [end for _, end in constraint.limits()]
    return ends[0], ends[-1]


def _finite(column: Column) -> Array:
    values = column.values[~column.missing]
    return values[np.isfinite(values)]
