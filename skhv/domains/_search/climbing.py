"""Coordinate ascent on an additive gain, compiled by numba.

At a price ``t``, a box gains ``Σ weight·(value − t)`` over its rows. That sum is
additive, so a histogram of the rows that meet all *other* conditions gives a column's
exact best condition: a maximum subarray, or the levels of positive gain.

A box is a mask over the bins of all columns. Every kernel is in this file, since
numba's cache does not notice a change in another.
"""

from typing import NamedTuple

import numpy as np

from skhv._typing import Floats, Indices, Mask
from skhv.domains._compilation import compile_kernel

# What is summed for each row: its weight in a mean, that times its value, its weight
# in the coverage, and what it adds to the box's size.
WEIGHT, TOTAL, COVERAGE, SIZE = range(4)
# A bound must add this share of the gain, which is as much of the coverage.
BOUND_COST = 0.02
_MAX_MOVES = 32
# Below this, a sum is what rounding left after rows were added and taken away.
_EMPTY = 1e-6
# A row's failures are one integer: this for each, plus the number of its column.
_FAILURE = 1 << 20


class Layout(NamedTuple):
    """Each row's bins, twice, and where each column's bins start.

    ``by_block`` has shape (blocks, rows, columns of a block), and the last is padded.
    ``anchors`` has, by column, the first and last bin that a box must hold, or −1.
    """

    by_block: Indices
    by_column: Indices
    offsets: Indices
    ordered: Mask
    anchors: Indices
    cyclic: Mask


class Limits(NamedTuple):
    """The boxes that are allowed, and what their text must earn.

    A nat must earn the gain ``temperature``, and a bound the share ``bound_cost`` too.
    """

    max_conditions: int
    max_levels: int
    min_weight: float = 0.0
    min_coverage: float = 0.0
    min_size: float = 0.0
    temperature: float = 0.0
    bound_cost: float = BOUND_COST


class State(NamedTuple):
    """A box, and by bin the sums of the ``rows`` that fail no other column."""

    rows: Indices
    sums: Floats
    box: Mask
    failures: Indices
    histogram: Floats


@compile_kernel
def contains(layout: Layout, box: Mask) -> Mask:
    """Return which rows are in a box."""
    inside = np.ones(layout.by_column.shape[1], np.bool_)
    for j in range(len(layout.ordered)):
        if not box[layout.offsets[j] : layout.offsets[j + 1]].all():
            bins = layout.by_column[j]
            for row in range(len(inside)):
                inside[row] &= box[bins[row]]
    return inside


@compile_kernel
def fill(layout: Layout, state: State) -> None:
    """Build the histogram afresh."""
    bins, histogram, sums = layout.by_column, state.histogram, state.sums
    histogram[:] = 0.0
    inside, n_inside = np.empty(len(state.rows), np.uint32), 0
    for row in state.rows:
        failures = state.failures[row]
        if failures == 0:
            inside[n_inside] = row
            n_inside += 1
        elif failures < 2 * _FAILURE:
            _add(histogram, bins[failures - _FAILURE, row], _signed(sums, row, 1.0))
    _add_to_columns(layout, state, inside[:n_inside], len(bins))


@compile_kernel
def climb(
    layout: Layout,
    state: State,
    limits: Limits,
    start: Mask,
    power: float,
    base: float,
    barred: int,
) -> tuple[float, float, float, float]:
    """Climb ``coverage^power · (mean − base)`` from ``start``, a condition at a time.

    Each move maximises the gain at the price where that objective is tangent to it.
    The column ``barred`` stays as it is. Return the objective less the conditions'
    cost (−∞ for too small a box), the coverage, the mean and the number of bounds.
    """
    offsets, histogram, box = layout.offsets, state.histogram, state.box
    d = len(layout.ordered)
    trial, gains, texts = box.copy(), np.empty(len(box)), np.empty((d, 2))
    for j in range(d):
        _set_condition(layout, state, j, start)
        texts[j, 0], texts[j, 1] = _text(layout, j, box)

    for move in range(_MAX_MOVES + 1):
        weight, total, coverage, size = _sum(histogram, box, 0, offsets[1])
        if weight < _EMPTY or coverage < _EMPTY:
            return -np.inf, 0.0, 0.0, 0.0
        mean, scale = total / weight, weight / coverage
        price = base + (1 - power) * max(mean - base, 0.0)
        gain = weight * (mean - price)
        per_bound = limits.bound_cost * max(gain, 0.0)
        per_bound += limits.temperature * np.log(2 * d)
        n_conditions, n_bounds, cost = 0, 0.0, 0.0
        for j in range(d):
            n_conditions += texts[j, 0] > 0
            n_bounds += texts[j, 0]
            cost += per_bound * texts[j, 0] + limits.temperature * texts[j, 1]
        is_allowed = _is_large(limits, weight, coverage, size)

        best, chosen = (gain + _EMPTY if is_allowed else -np.inf), -1
        # Where coverage counts other rows than the mean does, this is a tangent too.
        reward = (mean - price) * scale
        for j in range(d if move < _MAX_MOVES else 0):
            is_full = n_conditions >= limits.max_conditions and texts[j, 0] == 0
            if j == barred or is_full:
                continue
            first, stop = offsets[j], offsets[j + 1]
            ceiling = _set_gains(gains, histogram, first, stop, mean, reward)
            # Most columns cannot pay for a first bound, even at its best place.
            is_linear = layout.ordered[j] and not layout.cyclic[j]
            if is_linear and not texts[j, 0] and ceiling - per_bound <= best:
                continue
            refund = per_bound * texts[j, 0] + limits.temperature * texts[j, 1]
            low, high = first + layout.anchors[j, 0], first + layout.anchors[j, 1]
            problem = histogram, gains, limits, first, stop, low, high, per_bound
            if layout.ordered[j]:
                expected = _best_interval(trial, *problem)
                if layout.cyclic[j]:
                    expected = _find_wrapped_interval(expected, trial, *problem)
            else:
                expected = _best_levels(trial, *problem)
            if expected + refund <= best:
                continue
            w, t, c, s = _sum(histogram, trial, first, stop)
            bounds, nats = _text(layout, j, trial)
            value = scale * c * (t / w - price) + refund
            value -= per_bound * bounds + limits.temperature * nats
            if value > best and _is_large(limits, w, c, s):
                best, chosen = value, j
        if chosen < 0:
            break
        _set_condition(layout, state, chosen, trial)
        texts[chosen, 0], texts[chosen, 1] = _text(layout, chosen, box)

    value = coverage**power * (mean - base - cost / weight)
    return (value if is_allowed else -np.inf), coverage, mean, n_bounds


@compile_kernel
def _set_gains(
    gains: Floats, histogram: Floats, first: int, stop: int, mean: float, reward: float
) -> float:
    """Write a column's gains, and return one that no run of its bins can exceed."""
    total = lowest = best = 0.0
    for b in range(np.uint32(first), np.uint32(stop)):
        gains[b] = gain = (
            histogram[b, TOTAL]
            - mean * histogram[b, WEIGHT]
            + reward * histogram[b, COVERAGE]
        )
        total += gain
        lowest, best = min(lowest, total), max(best, total - lowest)
    return best + max(gains[stop - 1], 0.0)


@compile_kernel
def _best_interval(
    box: Mask,
    histogram: Floats,
    gains: Floats,
    limits: Limits,
    first: int,
    stop: int,
    low: int,
    high: int,
    per_bound: float,
) -> float:
    """Write the best run of bins into ``box``, and return its gain less its cost.

    This is Kadane's algorithm, with a start that trails the end by the smallest box.
    """
    end, missing = stop - 2, stop - 1
    with_missing = low == missing or gains[missing] > _EMPTY
    is_anchored = first <= low < missing
    gain = weight = coverage = size = 0.0
    if with_missing:
        gain, weight = gains[missing], histogram[missing, WEIGHT]
        coverage, size = histogram[missing, COVERAGE], histogram[missing, SIZE]
    best, run = -np.inf, (first, first)
    if not is_anchored and _is_large(limits, weight, coverage, size):
        best = gain - per_bound

    # The three sums are those of the bins from ``trailing`` to the end at hand.
    trailing = start = first
    passed, head = 0.0, -np.inf
    for last in range(first, end):
        gain += gains[last]
        weight += histogram[last, WEIGHT]
        coverage += histogram[last, COVERAGE]
        size += histogram[last, SIZE]
        latest = min(last, low) if is_anchored else last
        while trailing <= latest and _is_large(limits, weight, coverage, size):
            option = -passed - per_bound * (trailing > first)
            if option > head:
                head, start = option, trailing
            passed += gains[trailing]
            weight -= histogram[trailing, WEIGHT]
            coverage -= histogram[trailing, COVERAGE]
            size -= histogram[trailing, SIZE]
            trailing += 1
        value = gain + head - per_bound * (last < end - 1)
        if value > best and (last >= high or not is_anchored):
            best, run = value, (start, last + 1)

    start, finish = run
    if start < finish:
        start = _middle_of_gap(histogram, start, first, end)
        finish = _middle_of_gap(histogram, finish, first, end)
    if is_anchored:
        start, finish = min(start, low), max(finish, high + 1)
    is_whole = start == first and finish == end
    for b in range(first, end):
        box[b] = start <= b < finish
    box[end] = is_whole
    box[missing] = with_missing or (is_whole and gains[missing] > -per_bound)
    return best + max(gains[missing], -per_bound) * (is_whole and not with_missing)


@compile_kernel
def _find_wrapped_interval(
    best: float,
    box: Mask,
    histogram: Floats,
    gains: Floats,
    limits: Limits,
    first: int,
    stop: int,
    low: int,
    high: int,
    per_bound: float,
) -> float:
    """Write all bins but an inner run into ``box``, if that gains more than ``best``.

    Return the higher of the two net gains. A cycle has at most 31 bins, so every run
    is tried.
    """
    end = stop - 2
    missing = stop - 1
    with_missing = low == missing or gains[missing] > _EMPTY
    whole = np.zeros(4)
    whole_gain = -2 * per_bound
    for b in range(first, stop):
        if b < end or (b == missing and with_missing):
            whole += histogram[b]
            whole_gain += gains[b]
    run_start = run_stop = first
    for start in range(first + 1, end - 1):
        gain = whole_gain
        weight, coverage, size = whole[WEIGHT], whole[COVERAGE], whole[SIZE]
        for last in range(start, end - 1):
            gain -= gains[last]
            weight -= histogram[last, WEIGHT]
            coverage -= histogram[last, COVERAGE]
            size -= histogram[last, SIZE]
            if low <= last <= high or not _is_large(limits, weight, coverage, size):
                break
            if gain > best + _EMPTY:
                best, run_start, run_stop = gain, start, last + 1
    if run_start < run_stop:
        for b in range(first, end):
            box[b] = not run_start <= b < run_stop
        box[end] = False
        box[missing] = with_missing
    return best


@compile_kernel
def _middle_of_gap(histogram: Floats, cut: int, first: int, end: int) -> int:
    """Move a bound to the middle of the empty bins around it."""
    if cut in (first, end):
        return cut
    low = high = cut
    while low > first and _is_empty(histogram, low - 1):
        low -= 1
    while high < end and _is_empty(histogram, high):
        high += 1
    return (low + high) // 2


@compile_kernel
def _best_levels(
    box: Mask,
    histogram: Floats,
    gains: Floats,
    limits: Limits,
    first: int,
    stop: int,
    low: int,
    high: int,
    per_bound: float,
) -> float:
    """Write the best levels into ``box``, and return a ceiling on their net gain.

    It tries both ways to name them: those inside, and those outside.
    """
    rare, missing = stop - 2, stop - 1
    per_level = limits.temperature * np.log(max(rare - first, 1)) + _EMPTY
    best, names_inside = -np.inf, True
    # The third attempt writes the first again, if that won.
    for attempt in range(3):
        inside = attempt != 1
        if attempt == 2 and not names_inside:
            break
        box[first:stop] = not inside
        box[missing] = low == missing or gains[missing] > _EMPTY
        span = first, stop, low
        n_named = _name_levels(box, histogram, gains, limits, span, per_level, inside)
        if not inside and not n_named and gains[missing] > -per_bound:
            box[missing] = True

        value = -per_bound * (inside or n_named > 0 or not box[missing])
        value -= per_level * max(n_named - 1, 0)
        for b in range(first, stop):
            value += gains[b] * box[b]
        w, _, c, s = _sum(histogram, box, first, stop)
        if value > best + _EMPTY and _is_large(limits, w, c, s):
            best, names_inside = value, inside
    return best


@compile_kernel
def _name_levels(
    box: Mask,
    histogram: Floats,
    gains: Floats,
    limits: Limits,
    span: tuple[int, int, int],
    per_level: float,
    inside: bool,
) -> int:
    """Move the levels that pay for their names to one side, and return their number.

    The box must end up large enough, and hold the anchor, the last entry of ``span``.
    """
    first, stop, anchor = span
    rare, sign = stop - 2, 1.0 if inside else -1.0
    n_named = int(inside and first <= anchor < rare)
    if n_named:
        box[anchor] = True

    # Usually all that pay can be named, and need not be taken in order.
    n_paying = 0
    w, _, c, s = _sum(histogram, box, first, stop)
    for b in range(first, rare):
        if b != anchor and sign * gains[b] > per_level:
            n_paying += 1
            w += sign * histogram[b, WEIGHT]
            c += sign * histogram[b, COVERAGE]
            s += sign * histogram[b, SIZE]
    if n_named + n_paying <= limits.max_levels and _is_large(limits, w, c, s):
        for b in range(first, rare):
            if b != anchor and sign * gains[b] > per_level:
                box[b] = inside
        return n_named + n_paying

    w, _, c, s = _sum(histogram, box, first, stop)
    while n_named < limits.max_levels:
        level, most = -1, -np.inf
        for b in range(first, rare):
            is_free = box[b] != inside and b != anchor and not _is_empty(histogram, b)
            if is_free and sign * gains[b] > most:
                level, most = b, sign * gains[b]
        is_needed = inside and not _is_large(limits, w, c, s)
        if level < 0 or not (is_needed or most > per_level):
            break
        w += sign * histogram[level, WEIGHT]
        c += sign * histogram[level, COVERAGE]
        s += sign * histogram[level, SIZE]
        if not inside and not _is_large(limits, w, c, s):
            break
        box[level], n_named = inside, n_named + 1
    return n_named


@compile_kernel
def _text(layout: Layout, j: int, box: Mask) -> tuple[float, float]:
    """Return a condition's number of bounds, and the nats of any further levels."""
    first, stop = layout.offsets[j], layout.offsets[j + 1]
    n_values, n_inside = stop - 2 - first, 0
    for b in range(first, stop - 2):
        n_inside += box[b]
    if n_inside == n_values and box[stop - 2] and box[stop - 1]:
        return 0.0, 0.0
    if layout.ordered[j]:
        is_two_sided = 0 < n_inside < n_values and box[first] == box[stop - 3]
        return 1.0 + is_two_sided, 0.0
    n_named = n_values - n_inside if box[stop - 2] else n_inside
    return 1.0, max(n_named - 1, 0) * np.log(max(n_values, 1))


@compile_kernel
def _set_condition(layout: Layout, state: State, j: int, new: Mask) -> None:
    """Take column ``j``'s condition from ``new``, visiting only the rows that flip."""
    box, first, stop = state.box, layout.offsets[j], layout.offsets[j + 1]
    is_same = True
    for b in range(first, stop):
        is_same &= box[b] == new[b]
    if is_same:
        return
    bins, sums = layout.by_column[j], state.sums
    histogram, failures = state.histogram, state.failures
    flipped, n_flipped = np.empty(len(state.rows), np.uint32), 0
    for row in state.rows:
        flipped[n_flipped] = row
        n_flipped += box[bins[row]] != new[bins[row]]
    for b in range(first, stop):
        box[b] = new[b]
    starts_afresh, n_crossing = n_flipped > len(state.rows) / 2, 0
    for row in flipped[:n_flipped]:
        enters = np.int32(new[bins[row]])
        others = failures[row] - enters * (_FAILURE + j)
        failures[row] = others + (1 - enters) * (_FAILURE + j)
        if starts_afresh or others >= 2 * _FAILURE:
            continue
        if others:
            terms = _signed(sums, row, 2.0 * enters - 1)
            _add(histogram, layout.by_column[others - _FAILURE, row], terms)
        else:
            flipped[n_crossing] = row
            n_crossing += 1
    if starts_afresh:
        fill(layout, state)
    else:
        _add_to_columns(layout, state, flipped[:n_crossing], j)


@compile_kernel
def _add_to_columns(layout: Layout, state: State, rows: Indices, skipped: int) -> None:
    """Add rows that entered the box and subtract the others, by blocks of columns."""
    histogram, sums, width = state.histogram, state.sums, layout.by_block.shape[2]
    for block in range(len(layout.by_block)):
        bins, first = layout.by_block[block], block * width
        n_columns, own = min(width, len(layout.ordered) - first), skipped - first
        for row in rows:
            terms = _signed(sums, row, -1.0 if state.failures[row] else 1.0)
            for j in range(np.uint32(n_columns)):
                if j != own:
                    _add(histogram, bins[row, j], terms)


@compile_kernel
def _add(histogram: Floats, b: int, sums: tuple[float, float, float, float]) -> None:
    for k in range(4):
        histogram[b, k] += sums[k]


@compile_kernel
def _signed(sums: Floats, row: int, sign: float) -> tuple[float, float, float, float]:
    return (
        sign * sums[row, 0],
        sign * sums[row, 1],
        sign * sums[row, 2],
        sign * sums[row, 3],
    )


@compile_kernel
def _sum(
    histogram: Floats, box: Mask, first: int, stop: int
) -> tuple[float, float, float, float]:
    weight = total = coverage = size = 0.0
    for b in range(first, stop):
        if box[b]:
            weight += histogram[b, WEIGHT]
            total += histogram[b, TOTAL]
            coverage += histogram[b, COVERAGE]
            size += histogram[b, SIZE]
    return weight, total, coverage, size


@compile_kernel
def _is_empty(histogram: Floats, b: int) -> bool:
    return histogram[b, WEIGHT] < _EMPTY and histogram[b, COVERAGE] < _EMPTY


@compile_kernel
def _is_large(limits: Limits, weight: float, coverage: float, size: float) -> bool:
    return (
        (weight + _EMPTY >= max(limits.min_weight, 2 * _EMPTY))
        & (coverage + _EMPTY >= max(limits.min_coverage, 2 * _EMPTY))
        & (size + _EMPTY >= limits.min_size)
    )
