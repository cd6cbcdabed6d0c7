"""Boxes from which a climb reaches what it would miss from the whole space."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import Bounds, minimize

from skhv._typing import Floats, Mask
from skhv.domains._search.climbing import TOTAL, WEIGHT
from skhv.domains._search.multistart import Search
from skhv.domains._surrogate import Quadratic, from_faces, to_faces

# Columns come with the most influential first, and these many of them are used.
_SPLIT_COLUMNS, _SURROGATE_COLUMNS = 3, 6
_SURROGATE_ROWS = 1024
# The trust region: how far a face may move, where the space runs from −1 to 1.
_MAX_MOVE = 0.95


def peak(search: Search) -> Mask:
    """Return the bin that stands out most, where a rare event hides from a wide cut."""
    bins, histogram = search.bins, search.histogram
    z = histogram[:, TOTAL] / np.sqrt(np.maximum(histogram[:, WEIGHT], 1))
    z[bins.layout.offsets[1:] - 2] = -np.inf
    j = int(bins.layout.offsets.searchsorted(z.argmax(), "right")) - 1
    return _box(search, {j: (np.arange(len(z)) == z.argmax())[bins.bins_of(j)]})


def splits(search: Search) -> Iterator[Mask]:
    """Yield halves of the strongest columns: an interaction shows only within them."""
    bins, histogram = search.bins, search.histogram
    for j in range(min(len(bins.columns), _SPLIT_COLUMNS)):
        running = np.cumsum(histogram[bins.bins_of(j), WEIGHT][:-2])
        if len(running) > 1:
            cut = np.abs(running[:-1] - running[-1] / 2).argmin()
            lower = np.arange(len(running) + 2) <= cut
            yield _box(search, {j: lower})
            yield _box(search, {j: ~lower & (np.arange(len(lower)) < len(running))})


def relaxation(search: Search, share: float) -> Mask:
    """Return the box of about this share of the rows that the surrogate rates best.

    It moves all faces at once, which a climb cannot. Rows are placed by their ranks,
    where they are near uniform, so that the mean over a volume predicts that of rows.
    """
    bins, histogram = search.bins, search.histogram
    columns = range(min(len(bins.columns), _SURROGATE_COLUMNS))
    ranks = [
        _middle_ranks(histogram[bins.bins_of(j)], bins.layout.ordered[j])
        for j in columns
    ]
    rows = search.rows[search.sums[search.rows, WEIGHT] > 0]
    rows = rows[:: -(-len(rows) // _SURROGATE_ROWS)]
    points = np.concatenate(ranks)[bins.layout.by_column[: len(columns), rows].T]
    weights, totals = search.sums[rows, WEIGHT], search.sums[rows, TOTAL]
    surrogate = Quadratic.fit(points, totals / weights, weights)
    low, high = _best_faces(surrogate, share).reshape(2, -1)
    narrowest = np.argsort(high - low)[: search.limits.max_conditions]
    return _box(
        search,
        {
            j: abs(2 * ranks[j] - low[j] - high[j]) <= high[j] - low[j] + 1e-6
            for j in narrowest
        },
    )


def _box(search: Search, conditions: dict[int, Mask]) -> Mask:
    """Return a box with those of the conditions that a rule may have."""
    layout, box = search.bins.layout, search.bins.everything()
    for j, inside in conditions.items():
        inside[-2] = inside[:-2].all() and inside[-1]
        has_anchor = layout.anchors[j, 0] < 0 or inside[layout.anchors[j]].all()
        is_short = layout.ordered[j] or inside[:-2].sum() <= search.limits.max_levels
        if has_anchor and is_short:
            box[search.bins.bins_of(j)] = inside
    return box


def _middle_ranks(histogram: Floats, ordered: bool) -> Floats:
    """Return each bin's middle rank, from −1 to 1. Levels are ranked by their mean."""
    weights = histogram[:, WEIGHT]
    means = histogram[:, TOTAL] / np.maximum(weights, 1e-9)
    order = np.arange(len(weights)) if ordered else np.argsort(means, kind="stable")
    ranks = np.empty(len(weights))
    ranks[order] = (2 * np.cumsum(weights[order]) - weights[order]) / weights.sum() - 1
    return ranks.clip(-1, 1)


def _best_faces(surrogate: Quadratic, share: float) -> Floats:
    """Return the faces of the box of this volume that has the highest mean."""
    d = len(surrogate.linear)

    def cost(faces: Floats) -> tuple[float, Floats]:
        box = from_faces(faces)
        return -surrogate.box_mean(*box), -to_faces(*surrogate.box_gradient(*box))

    volume = {
        "type": "ineq",
        "fun": lambda faces: np.log(from_faces(faces)[1]).sum() - np.log(share),
        "jac": lambda faces: to_faces(np.zeros(d), 1 / from_faces(faces)[1]),
    }
    whole = np.repeat([-1.0, 1.0], d)
    inmost = whole * (1 - _MAX_MOVE)
    return minimize(
        cost,
        whole,
        jac=True,
        method="SLSQP",
        bounds=Bounds(np.minimum(whole, inmost), np.maximum(whole, inmost)),
        constraints=volume,
        options={"ftol": 1e-3, "maxiter": 20},
    ).x
