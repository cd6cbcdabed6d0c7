"""The curve of coverage against mean."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skhv._plotting import axes_or_new
from skhv.domains._metrics.quantities import is_rate
from skhv.domains._plots.labels import add_legend, shorten, swatch, wrap_label
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.text import mean_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_tradeoff(
    ax: "Axes | None", domains: Sequence[Domain], curve: Sequence[Domain]
) -> tuple["Axes", list[Any]]:
    """Draw each class's curve, and mark its chosen box."""
    from_first: dict[Any, Domain] = {}
    for domain in domains:
        from_first.setdefault(domain.target_class, domain)
    ax, artists = axes_or_new(ax), []
    figure = "mean" if domains[0].distance is None else "distance"
    for i, (label, chosen) in enumerate(from_first.items()):
        boxes = [box for box in curve if box.target_class == label]
        x, y = ([getattr(box, name) for box in boxes] for name in ("coverage", figure))
        artists += ax.plot(x, y, ".-", color=f"C{i}")
        if len(from_first) == 1 and figure == "mean":
            ax.fill_between(
                x,
                *np.transpose([box.mean_interval or () for box in boxes]),
                color="C0",
                alpha=0.15,
                linewidth=0,
            )
        ax.scatter(
            chosen.coverage or 0,
            getattr(chosen, figure),
            s=150,
            marker="*",
            color=f"C{i}",
            edgecolors="black",
            zorder=3,
        )
    several = len(from_first) > 1
    y_label = wrap_label(mean_label(domains[0], names_class=not several))
    ax.set_ylabel(
        y_label if figure == "mean" else f"distance from {domains[0].goal}",
        parse_math=False,
    )
    ax.set(xlabel="coverage (★ is the chosen box)", xlim=(0, None))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    if is_rate(domains[0].quantity, domains[0].target_class):
        ax.yaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
    if several:
        entries = [
            (shorten(str(c), 30), swatch(f"C{i}")) for i, c in enumerate(from_first)
        ]
        add_legend(ax, entries, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax, artists
