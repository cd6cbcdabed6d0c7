"""Whether a range that holds on a few values can be trusted between them.

It cannot if the model reads a time's hour, or takes numbers as codes. Made-up values
would not tell, since they may be impossible ones. But along such a column, real values
often get another answer than both of their neighbours. Only timestamps are made up too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skhv._typing import Array, Indices, Mask, Name
from skhv.domains._rows.moving import Mover, RankBox
from skhv.domains._rows.question import Need, Row, RowQuestion
from skhv.domains._rows.variants import Search
from skhv.domains._sampling.pool import Source
from skhv.domains._selection.phrasing import FEW_VALUES

_NEIGHBOURS_A_SIDE, _BASE_ROWS = 32, 3
_MADE_UP_TIMES = 96
_WEEK = np.timedelta64(7, "D")


class RoughnessCheck(NamedTuple):
    """``keeps`` tells which rows, given by their donors and changes, keep the key."""

    question: RowQuestion
    row: Row
    mover: Mover
    keeps: Callable[..., Search[Mask]]

    def run(self, box: RankBox, names: list[Name]) -> Search[list[Name]]:
        """Return those of these features along which a box is not to be trusted."""
        source, need = self.question.state.pool.source, Need(self.question.precision)
        lines = {
            name: _neighbours(source(name), self.row.values[name], self.mover.own)
            for name in names
            if _is_thin(source(name), box[name], need.min_rows)
        }
        if not lines:
            return []
        bases, _ = self.mover.move([box], self.mover.draw(_BASE_ROWS))
        parts = [bases.repeat(len(line), axis=1) for line in lines.values()]
        for part, (name, line) in zip(parts, lines.items(), strict=True):
            part[source(name).block] = np.tile(line, _BASE_ROWS)
        keeps = yield from self.keeps(np.hstack(parts))
        by_line = np.split(keeps, np.cumsum([part.shape[1] for part in parts])[:-1])
        rough, allowed = [], 1 - need.precision
        for name, along in zip(lines, by_line, strict=True):
            is_rough = roughness(along.reshape(_BASE_ROWS, -1)) > allowed
            if is_rough or (yield from self._loss_between(box, name)) > allowed:
                rough.append(name)
        return rough

    def _loss_between(self, box: RankBox, name: Name) -> Search[float]:
        """Return the share of a box's rows that lose the key at a made-up time."""
        state = self.question.state
        times = _times_between(
            state.pool.source(name), box[name], self.row.values[name]
        )
        if not len(times):
            return 0.0
        donors, _ = self.mover.move([box], self.mover.draw(len(times)))
        (position,) = state.features.get_indices(name)
        changes = {position: (np.repeat([False, True], len(times)), times)}
        before, after = np.split(
            (yield from self.keeps(np.tile(donors, 2), changes)), 2
        )
        return float(np.mean(before & ~after))


def _is_thin(source: Source, inside: Mask, enough: int) -> bool:
    """Tell whether a range of ranks has few values, and room for others."""
    axis = source.axis
    values = axis.distinct[inside[:-1]]
    if axis.column.levels is not None or len(axis.distinct) <= FEW_VALUES:
        return False
    is_full = axis.is_whole and len(values) > 1 and (np.diff(values) == 1).all()
    return 0 < len(values) < enough and not is_full


def _neighbours(source: Source, value: Any, donor: int) -> Indices:
    """Return the donors of the values around a row's, in order, with its own."""
    (start, stop), donors = source.span(value), source.donors[:-1]
    below, above = donors[:start][-_NEIGHBOURS_A_SIDE:], donors[stop:]
    return np.concatenate([below, [donor], above[:_NEIGHBOURS_A_SIDE]])


def _times_between(source: Source, inside: Mask, own: Any) -> Array:
    """Return the timestamps, if any, that a move by whole weeks puts inside a range.

    They keep their weekday and their time of day, and so are possible ones.
    """
    times = source.axis.distinct
    if times.dtype.kind != "M" or source.axis.column.converted:
        return times[:0]
    if len(np.unique(times - times.astype("M8[D]"))) <= FEW_VALUES:
        return times[:0]
    held = np.append(times[inside[:-1]], own).astype(times.dtype)
    first, span = held.min(), held.max() - held.min()
    offsets = (times - first) % ((span // _WEEK + 1) * _WEEK)
    offsets = np.random.default_rng(0).permutation(offsets[offsets <= span])
    return first + offsets[:_MADE_UP_TIMES]


def roughness(keeps: Mask) -> float:
    """Estimate the share that fails between values that hold, from rows of them.

    If a share ``q`` fails at random, ``q·(1 − q)`` differ from both neighbours and
    ``1 − q`` hold. Along a step or a wide band, none differs from both.
    """
    flips = np.diff(keeps, axis=1)
    return float((flips[:, :-1] & flips[:, 1:]).sum() / max(keeps[:, 1:-1].sum(), 1))
