"""New rows put together from parts of real ones, in combinations that could be real."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skhv._data.column import Column
from skhv._data.features import RawColumn
from skhv._data.table import Changes, Table
from skhv._typing import Indices, Mask, Name
from skhv.domains._sampling.space import FeatureSpace

# In fewer rows, any column may happen to have only two values.
_MIN_ROWS_OF_A_SCALED_FLAG = 16


@dataclass(frozen=True)
class Mixer:
    """``blocks`` are the features that must come from one row, and ``columns`` all.

    A block of several features is a one-hot encoding that the user did not declare.
    A derived feature is in no block's list; ``block_of`` gives it that of its column.
    """

    table: Table
    space: FeatureSpace
    columns: dict[Name, Column]
    blocks: list[list[Name]]
    block_of: dict[Name, int]

    @classmethod
    def of(
        cls, table: Table, space: FeatureSpace, blocks: list[list[Name]] | None = None
    ) -> Self:
        """Read a table, and find its blocks unless they are given."""
        columns = space.read(table, space.features)
        blocks = blocks or _blocks(columns, space)
        block_of = {name: b for b, block in enumerate(blocks) for name in block}
        block_of = {name: block_of[space.get_base_name(name)] for name in columns}
        return cls(table, space, columns, blocks, block_of)

    def mix(self, donors: Indices, changes: Changes | None = None) -> Table:
        """Return rows in which block ``b`` comes from the rows ``donors[b]``."""
        ordered = [donors[self.block_of[name]] for name in self.space.owner_names]
        return type(self.table)(
            self.table.mix(ordered, changes or {}), self.table.names
        )

    def column(self, name: Name, donors: Indices) -> Column:
        """Return one feature of the rows that :meth:`mix` makes."""
        return self.columns[name].take(donors[self.block_of[name]])


def as_flag(column: Column) -> Mask | None:
    """Return where a column of two numbers has the larger, or None for any other."""
    values = column.values[~column.missing]
    if column.is_time or column.is_text or not len(values):
        return None
    low, high = values.min(), values.max()
    if low == high or ((values != low) & (values != high)).any():
        return None
    if len(values) < _MIN_ROWS_OF_A_SCALED_FLAG and (low, high) != (0, 1):
        return None
    return (column.values == high) & ~column.missing


def _blocks(columns: dict[Name, Column], space: FeatureSpace) -> list[list[Name]]:
    flags = {
        name: flag
        for name, feature in space.base_features.items()
        if isinstance(feature, RawColumn)
        and (flag := as_flag(columns[name])) is not None
    }
    singles = [[name] for name in space.base_features if name not in flags]
    return singles + _exclusive(flags)


def _exclusive(flags: dict[Name, Mask]) -> list[list[Name]]:
    """Partition flags into groups of which no row sets two."""
    groups: list[list[Name]] = []
    covered: list[Mask] = []
    latest = 0
    for name, flag in flags.items():
        rows = np.flatnonzero(flag)
        fitting = [g for g in range(len(groups)) if not covered[g][rows].any()]
        if not fitting:
            groups.append([])
            covered.append(np.zeros_like(flag))
            latest = len(groups) - 1
        elif latest not in fitting:
            # Encoders keep a group's columns together. Failing that, the group that
            # covers most is the least likely to miss these rows by chance.
            latest = max(fitting, key=lambda g: int(covered[g].sum()))
        groups[latest].append(name)
        covered[latest] |= flag
    return groups
