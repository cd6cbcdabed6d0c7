"""The rows by two columns, coloured by the output, with those in a box marked."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from skhv._plotting import axes_or_new
from skhv._typing import Array, Floats
from skhv.domains._metrics.quantities import is_rate
from skhv.domains._plots.labels import (
    ROW_MARK,
    add_legend,
    colours,
    legend_height,
    rule_entries,
    shorten,
    wrap_label,
)
from skhv.domains._plots.rows import ShownRows
from skhv.domains._plots.scale import Scale, Span
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.kinds import DomainKind
from skhv.domains._rules.text import format_metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 4000
# A small box shows this many of its rows, if it has them, however few are drawn.
_POINTS_A_BOX = 150


def draw_scatter(
    ax: "Axes | None",
    domains: Mapping[int, Domain],
    scales: Sequence[Scale],
    rows: ShownRows,
) -> tuple["Axes", list[Any]]:
    """Draw the rows, and outline each box that has a condition on either axis."""
    row, first = scales[0].row, next(iter(domains.values()))
    entries = list(rule_entries(domains, 85, row is not None))
    # Recourse is about one row, and other rows are not in its boxes.
    marked = {i: d for i, d in domains.items() if d.kind != DomainKind.RECOURSE}
    ring = {"marker": "o", "linestyle": "", "color": "0.3", "markerfacecolor": "none"}
    entries += [("a row inside a rule, in its colour", ring)] * bool(marked)
    ax = axes_or_new(ax, (8, 5.5 + legend_height(entries)))
    values, palette = rows.outputs[first.target_class], colours(domains)
    points = _draw_points(ax, marked, palette, scales, rows, values)
    label = wrap_label(format_metric(first))
    is_binary = is_rate(first.quantity, first.target_class) and not first.has_baseline
    ticks = [0, 1] if is_binary else None
    ax.figure.colorbar(points, ax=ax, ticks=ticks).set_label(label, parse_math=False)
    if row is not None:
        ax.plot(*(scale.place()[row] for scale in scales), **ROW_MARK)

    artists = []
    for layer, (i, domain) in enumerate(domains.items()):
        if any(scale.name in domain.conditions for scale in scales):
            for (left, right), (bottom, top) in product(
                *(_extent(domain, s) for s in scales)
            ):
                corners = [left, right, right, left], [bottom, bottom, top, top]
                # Later outlines are thinner, so that one cannot hide another.
                width = max(2.4 - 0.6 * layer, 1)
                artists += ax.fill(
                    *corners,
                    fill=False,
                    edgecolor=palette[i],
                    linewidth=width,
                    zorder=3,
                )
    _label_axes(ax, scales)
    add_legend(ax, entries)
    return ax, artists


def _draw_points(
    ax: "Axes",
    domains: Mapping[int, Domain],
    palette: Mapping[int, str],
    scales: Sequence[Scale],
    rows: ShownRows,
    values: Array,
) -> Any:
    from matplotlib.colors import PowerNorm

    rng = np.random.default_rng(0)
    x, y = (scale.place(rng) for scale in scales)
    order = rng.permutation(np.flatnonzero(rows.weights * ~np.isnan(values)))
    owners, drawn = np.full(len(values), -1), order[:_MAX_POINTS]
    for i, domain in reversed(list(domains.items())):
        owners[inside := rows.inside(domain.conditions)] = i
        drawn = np.union1d(drawn, order[inside[order]][:_POINTS_A_BOX])
    # The rows that stand out are drawn last, so that the many do not hide them.
    drawn = drawn[np.abs(values[drawn] - np.median(values[drawn])).argsort()]
    low, high, gamma = _colour_range(values[drawn])
    is_inside = owners[drawn] >= 0
    return ax.scatter(
        x[drawn],
        y[drawn],
        np.where(is_inside, 22, 9),
        values[drawn],
        cmap="cividis",
        norm=PowerNorm(gamma, low, high, clip=True),
        edgecolors=[palette.get(i, "none") for i in owners[drawn]],
        linewidths=0.9 * is_inside,
    )


def _colour_range(values: Floats) -> tuple[float, float, float]:
    """Return the colours' ends, and a power that spreads values which crowd at one."""
    low, middle, high = np.quantile(values, [0, 0.5, 0.998])
    high = high if high > low else values.max()
    share = np.clip((middle - low) / (high - low or 1), 0.01, 0.99)
    wanted = np.clip(share, 0.25, 0.75)
    return float(low), float(high), float(np.clip(math.log(wanted, share), 0.3, 2))


def _extent(domain: Domain, scale: Scale) -> list[Span]:
    """Return where a box lies. Recourse leaves the row's other columns as they are."""
    condition = domain.conditions.get(scale.name)
    if (
        condition is None
        and domain.kind == DomainKind.RECOURSE
        and scale.row is not None
    ):
        place, half = scale.place()[scale.row], (scale.high - scale.low) / 80
        return [(place - half, place + half)]
    return scale.spans(condition)


def _label_axes(ax: "Axes", scales: Sequence[Scale]) -> None:
    for axis, limits, scale in zip(
        (ax.xaxis, ax.yaxis), ("xlim", "ylim"), scales, strict=True
    ):
        places, labels = scale.ticks()
        labels = [shorten(text, 18) for text in labels]
        is_upright = (
            axis is ax.xaxis and max(map(len, labels), default=0) * len(labels) > 60
        )
        size = 7 if len(labels) > 12 else 9
        axis.set_ticks(
            places, labels, size=size, rotation=90 * is_upright, parse_math=False
        )
        axis.set_label_text(shorten(str(scale.name), 60), parse_math=False)
        low, high = scale.limits
        ax.set(**{limits: (low - 0.02 * (high - low), high + 0.02 * (high - low))})
