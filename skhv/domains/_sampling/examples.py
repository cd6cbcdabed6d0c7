"""Whole rows that outlive ``fit``, as the parts of a row's variants."""

import re
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from skhv._data.column import Column
from skhv._data.features import Presence
from skhv._data.table import Table
from skhv._typing import Floats, Indices, Name
from skhv.domains._sampling.mixing import Mixer, as_flag

_ROWS, _MAX_VALUES = (256, 2048), 2**21
_MAX_LEVELS = 256


class Examples(NamedTuple):
    """Rows in the form that the model takes, and the ``blocks`` of a mixer.

    Those of weight 0 are no part of the sample. They hold a column's ends or a level.
    The ``blanked`` columns have the first row's value throughout.
    """

    table: Table
    weights: Floats
    blocks: list[list[Name]]
    blanked: list[Name]

    @classmethod
    def of(cls, mixer: Mixer, weights: Floats, ignored: list[Name]) -> Self:
        """Draw some of a mixer's rows, without any IDs in text that the model ignores.

        Other ``ignored`` columns stay, since they may matter for an unusual row.
        """
        size = int(np.clip(_MAX_VALUES // len(mixer.table.names), *_ROWS))
        drawn = np.random.default_rng(0).permutation(len(weights))[:size]
        private = [name for name in ignored if _is_private(mixer, name)]
        ends = [
            _ends(column)
            for name, column in mixer.columns.items()
            if mixer.space.get_base_name(name) not in private
        ]
        rows = np.unique(np.concatenate([drawn, *ends]))
        is_kept = [block[0] not in private for block in mixer.blocks]
        table = mixer.mix(np.outer(is_kept, rows))
        blocks = [part for block in mixer.blocks for part in _sure_blocks(block, mixer)]
        return cls(table, weights[rows] * np.isin(rows, drawn), blocks, private)

    @classmethod
    def one(cls, table: Table) -> Self:
        """Keep only the first row, which shows the columns and their dtypes."""
        return cls(table.take(np.arange(1)), np.ones(1), [], [])


def _is_private(mixer: Mixer, name: Name) -> bool:
    """Tell whether a feature is free text, or has a level for most of the rows."""
    if name in mixer.space.requested:
        return False
    if isinstance(mixer.space.features[name], Presence):
        return True
    return len(mixer.columns[name].levels or ()) > max(len(mixer.table) / 2, 2)


def _ends(column: Column) -> Indices:
    """Return a row with a gap, with each extreme, and with each level or rare value."""
    present, absent = np.flatnonzero(~column.missing), np.flatnonzero(column.missing)
    values = column.values[present]
    # The first values show that there are many, at a fraction of the cost of them all.
    head = values[: 2 * _MAX_LEVELS]
    if column.levels is None and len(np.unique(head)) > _MAX_LEVELS:
        return np.append(present[[values.argmin(), values.argmax()]], absent[:1])
    _, first, counts = np.unique(values, return_index=True, return_counts=True)
    if column.levels is None and len(first) > _MAX_LEVELS:
        return np.append(present[first[[0, -1]]], absent[:1])
    commonest = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    return np.append(present[first[commonest]], absent[:1])


def _sure_blocks(block: list[Name], mixer: Mixer) -> list[list[Name]]:
    """Set free the flags that may never meet the others by chance alone.

    A user may want to change such a flag by itself. One named like another stays.
    """
    if len(block) == 1:
        return [block]
    counts = np.array([as_flag(mixer.columns[name]) for name in block]).sum(axis=1)
    if counts.sum() == len(mixer.table):
        return [block]
    meetings = counts * (counts.sum() - counts) / len(mixer.table)
    stems = [re.split(r"[_=:. \[]", str(name))[0] for name in block]
    # Three expected meetings all fail to happen one time in twenty.
    is_sure = (meetings >= 3) | [stems.count(stem) > 1 for stem in stems]
    free = [[name] for name in compress(block, ~is_sure)]
    return free + [list(compress(block, is_sure))] * bool(is_sure.any())
