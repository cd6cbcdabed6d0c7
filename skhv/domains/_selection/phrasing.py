"""Putting a box of ranks into words: conditions with the shortest bounds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skhv._data.column import to_python
from skhv._data.features import Feature, OneHotGroup, get_cycle
from skhv._typing import Array, Indices, Mask, Name
from skhv.domains._rules.conditions import Condition, Interval, Levels, create_levels
from skhv.domains._rules.rounding import part_way, shortest_bound
from skhv.domains._selection.axes import Axis

FEW_VALUES = 12
# A value this many times the column's spread from its neighbor is a code, such as −999.
_SENTINEL_GAP = 4


def box_to_rule(
    sides: Sequence[tuple[Axis, Mask]],
    features: Mapping[Name, Feature],
    max_levels: int,
    slack: float = 0.0,
    row: Mapping[Name, Any] | None = None,
    *,
    is_sample: bool = False,
) -> dict[Name, Condition]:
    """Return a rule that selects the same rows as a box, and ``row``.

    ``sides`` says which ranks of each axis are inside. Where rows are a dense sample of
    a distribution, a share ``slack`` of them may change sides for a rounder bound. If
    they are only a sample of the values that the rule will be held to, a bound takes in
    about that share of untried ones at most.
    """
    masks = {axis.name: inside[axis.ranked.ranks] for axis, inside in sides}
    rule: dict[Name, Condition] = {}
    for axis, inside in sides:
        del masks[axis.name]
        ranks = axis.ranked.ranks
        if masks:
            ranks = ranks.compress(np.logical_and.reduce(list(masks.values())))
        counts = np.bincount(ranks, minlength=len(inside))
        kept, lost = counts * inside, counts * ~inside
        if not lost.any():
            continue
        held = [] if row is None or row[axis.name] is None else [row[axis.name]]
        missing = bool(kept[-1]) or (row is not None and not held)
        column, feature = axis.column, features[axis.name]
        condition: Condition
        if not lost[:-1].any():
            condition = (
                create_levels(feature, column, [], False, True)
                if isinstance(feature, OneHotGroup)
                else Interval()
            )
        elif not kept[:-1].any() and not held:
            condition = create_levels(feature, column, [], True)
        elif wrapped := _list_wrapped_values(axis, feature, kept[:-1], lost[:-1], held):
            condition = Levels(wrapped, missing)
        elif column.levels is None:
            counted = kept[:-1], lost[:-1]
            condition = _interval(axis, *counted, held, missing, slack, is_sample)
        elif column.order and set(held) <= set(column.order):
            condition = create_levels(
                feature, column, _run(axis, kept[:-1], lost[:-1], held), missing
            )
        else:
            levels, exclude = _named(
                axis, inside[:-1], kept[:-1], lost[:-1], max_levels
            )
            levels += held * (not exclude)
            condition = create_levels(feature, column, levels, missing, exclude)
        rule[axis.name] = condition
        masks[axis.name] = condition.mask(column, axis.name)
    return rule


def _list_wrapped_values(
    axis: Axis, feature: Feature, kept: Indices, lost: Indices, held: list[Any]
) -> list[int]:
    """Return the values of a cyclic range if it wraps around, as 22 to 3 does."""
    if (cycle := get_cycle(feature)) is None:
        return []
    inside = [*axis.distinct[kept > 0], *held]
    outside = axis.distinct[lost > 0]
    if not (min(inside) < outside[0] and outside[-1] < max(inside)):
        return []
    return [value for value in cycle if not outside[0] <= value <= outside[-1]]


def _named(
    axis: Axis, inside: Mask, kept: Indices, lost: Indices, max_levels: int
) -> tuple[list[Any], bool]:
    """Return the levels to name, and whether they are those outside, as the fewer."""
    named, exclude = kept > 0, True
    if inside.sum() > max_levels or (inside & axis.ranked.is_rare).any():
        named = lost > 0
    elif exclude := (~inside).sum() < named.sum():
        named = ~inside
    levels = axis.column.levels or ()
    return [levels[code] for code in axis.distinct[named]], bool(exclude)


def _run(axis: Axis, kept: Indices, lost: Indices, held: list[Any]) -> list[Any]:
    """Return ordered levels from the first to the last kept, or on to an end."""
    order, levels = axis.column.order, axis.column.levels or ()
    places = np.array([order.index(levels[code]) for code in axis.distinct])
    inside = [*places[kept > 0], *map(order.index, held)]
    start = min(inside) if (places[lost > 0] < min(inside)).any() else 0
    stop = max(inside) + 1 if (places[lost > 0] > max(inside)).any() else len(order)
    return list(order[start:stop])


def _interval(
    axis: Axis,
    kept: Indices,
    lost: Indices,
    held: list[Any],
    missing: bool,
    slack: float,
    is_sample: bool,
) -> Interval:
    """Return the range of the values that are kept, given how many rows have each."""
    inside, outside = axis.distinct.repeat(kept), axis.distinct.repeat(lost)
    whole, column = axis.is_whole, axis.column
    if held:
        inside = np.sort(np.concatenate([inside, np.array(held)]))
        whole = whole and (inside.dtype.kind != "f" or held[0] % 1 == 0)
    spread = _compute_spread(axis)
    is_isolated = _compute_widest_gap(axis, inside[0]) > _SENTINEL_GAP * spread > 0
    # For one value at the end of such a column, "=" says more than a bound does.
    is_named = len(axis.distinct) == 2 or axis.ranked.is_cyclic or is_isolated
    if whole and inside[0] == inside[-1] and is_named:
        value = int(inside[0])
        return Interval(value, value, missing, converted=column.converted)

    # Between the values of a column such as a loan's term, no number means anything.
    is_few = whole and len(axis.distinct) <= min(FEW_VALUES, len(column.missing) / 10)

    def bound(near: Array, far: Array) -> tuple[Any, bool]:
        if not len(far):
            return None, True
        if is_few:
            return int(near[0]), True
        depth = min(int(slack * len(near)), len(far) - 1)
        inward = min(depth, int(np.argmax(near == held[0]))) if held else depth
        ends = near[inward], far[depth]
        if is_sample and (reach := slack * _gaps_worth(near, far[0])) < 1:
            grid = axis.distinct if whole or column.is_time else None
            ends = near[0], part_way(near[0], far[0], reach, grid)
        elif spread:
            ends = ends[0], _approach_sentinel(*ends, spread, whole)
        end, closed = shortest_bound(*ends, whole=whole)
        return to_python(end), bool(closed)

    low, low_closed = bound(inside, outside[outside < inside[0]][::-1])
    high, high_closed = bound(inside[::-1], outside[outside > inside[-1]])
    return Interval(
        low, high, missing, low_closed, high_closed, column.utc, column.converted
    )


def _compute_spread(axis: Axis) -> float:
    """Return the range of the middle 80% of the distinct numbers, or 0 for times."""
    values = axis.distinct
    if axis.column.is_time or len(values) <= FEW_VALUES:
        return 0.0
    return float(values[-1 - len(values) // 10]) - float(values[len(values) // 10])


def _compute_widest_gap(axis: Axis, value: Any) -> float:
    """Return the larger distance from a number to its two neighbors on an axis."""
    if axis.column.is_time:
        return 0.0
    rank = int(axis.distinct.searchsorted(value))
    neighbors = axis.distinct[max(rank - 1, 0) : rank + 2].astype(float)
    finite = neighbors[np.isfinite(neighbors)]
    return float(np.abs(finite / 2 - float(value) / 2).max(initial=0)) * 2


def _approach_sentinel(inside: Any, outside: Any, spread: float, whole: bool) -> Any:
    """Return ``outside``, or a value just past ``inside`` if that is a distant code.

    A bound in the middle of such a gap would be a number that means nothing.
    """
    scale = max(spread, abs(float(inside)))
    gap = float(outside) - float(inside)
    if not _SENTINEL_GAP * scale < abs(gap) < np.inf:
        return outside
    step = max(scale / 8, 1) if whole else scale / 8
    return type(outside)(float(inside) + np.copysign(step, gap))


def _gaps_worth(inside: Array, outside: Any) -> float:
    """Estimate how many times more rows a range has than the gap after its first value.

    Beside k values that is about k, or less if the gap is wider than those among them.
    """
    near, other, far = np.array([inside[0], inside[-1], outside]).astype(float)
    with np.errstate(all="ignore"):
        widths = abs((other - near) / (far - near))
    n_values = len(np.unique(inside))
    return min(n_values, float(widths)) if widths > 0 else n_values
