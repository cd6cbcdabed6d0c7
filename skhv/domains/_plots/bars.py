"""Each condition as a bar, under its column's histogram and the output along it."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skhv._plotting import axes_or_new
from skhv._typing import Floats
from skhv.domains._plots.labels import (
    ROW_MARK,
    add_legend,
    colours,
    legend_height,
    rule_entries,
    shorten,
)
from skhv.domains._plots.rows import Profile, ShownRows
from skhv.domains._plots.scale import Scale
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.text import mean_label, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Heights and widths, in inches.
_CURVES, _HISTOGRAM, _BAR, _GAP, _LETTER = 0.85, 0.45, 0.13, 0.3, 0.062
_MEANS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linewidth": 1.4}
_OBSERVED: dict[str, Any] = {"marker": "x", "markersize": 4.5, "linestyle": ""}


def draw_bars(
    ax: "Axes | None",
    domains: Mapping[int, Domain],
    scales: Sequence[Scale],
    rows: ShownRows,
) -> tuple["Axes", list[Any]]:
    """Draw a panel for each column, one under the other."""
    panels = [Panel(scale, domains, rows, 6) for scale in scales]
    entries = list(rule_entries(domains, 105, any(s.row is not None for s in scales)))
    if profiles := [p for panel in panels for p in panel.profiles.values()]:
        first = next(iter(domains.values()))
        label = shorten(
            mean_label(
                first, names_class=len({d.target_class for d in domains.values()}) == 1
            ),
            90,
        )
        entries.append(
            (
                f"{label}, where a rule's other conditions hold",
                _MEANS | {"color": "0.3"},
            )
        )
        if any(profile.observed is not None for profile in profiles):
            entries.append(("observed there", _OBSERVED | {"color": "0.3"}))
    tops = np.cumsum([0, *(panel.height for panel in panels)])
    ax = axes_or_new(ax, (9, tops[-1] + 0.4 + legend_height(entries)))
    artists = [
        bar
        for panel, top in zip(panels, tops, strict=False)
        for bar in panel.draw(ax, top)
    ]
    names = [_wrap_name(str(scale.name)) for scale in scales]
    ax.set_yticks(tops[:-1] + _CURVES / 2, names, size=9, parse_math=False)
    frame(ax, tops[-1], (-0.1, 1.13))
    add_legend(ax, entries)
    return ax, artists


def frame(ax: "Axes", height: float, limits: tuple[float, float]) -> None:
    """Show panels from the top down, with no frame of the axes' own."""
    ax.set(xlim=limits, ylim=(max(height, 0.1), -0.1), xticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


class Panel:
    """One column, which runs from 0 to 1 over about ``width`` inches."""

    def __init__(
        self, scale: Scale, domains: Mapping[int, Domain], rows: ShownRows, width: float
    ) -> None:
        self._scale, self._colours = scale, colours(domains)
        self._domains = {i: d for i, d in domains.items() if scale.name in d.conditions}
        profiles = {i: rows.profile(d, scale) for i, d in self._domains.items()}
        self.profiles = {i: p for i, p in profiles.items() if p is not None}
        self._places, labels = scale.ticks(int(min(width * 1.6, 6)))
        self._labels = [shorten(label, 18) for label in labels]
        longest = max(map(len, self._labels), default=0)
        self._is_upright = (longest + 1) * len(labels) * _LETTER > width
        text = _LETTER * longest if self._is_upright else 0.1
        self.height = _CURVES + _BAR * len(self._domains) + text + _GAP

    def draw(self, ax: "Axes", top: float, *, numbered: bool = True) -> list[Any]:
        """Draw the panel, and return its bars."""
        scale, base, bars = self._scale, top + _CURVES, []
        self._draw_histogram(ax, base)
        self._draw_profiles(ax, top, base)
        for lane, (i, domain) in enumerate(self._domains.items()):
            spans = self._across(scale.spans(domain.conditions[scale.name])).reshape(
                -1, 2
            )
            y, color = base + _BAR * (lane + 0.3), self._colours[i]
            stretches = [(start, end - start) for start, end in spans]
            bars.append(ax.broken_barh(stretches, (y, 0.8 * _BAR), color=color))
            if numbered:
                ax.text(
                    -0.008,
                    y + 0.45 * _BAR,
                    str(i),
                    color=color,
                    size=7,
                    ha="right",
                    va="center",
                )
        bottom = base + _BAR * len(bars)
        if scale.row is not None:
            x = self._across(scale.place()[scale.row])
            ax.plot([x, x], [top, bottom], markevery=[0], **ROW_MARK)
        style = {
            "size": 7.5,
            "ha": "center",
            "va": "top",
            "rotation": 90 * self._is_upright,
        }
        for x, label in zip(self._across(self._places), self._labels, strict=True):
            ax.text(x, bottom + 0.07, label, style, parse_math=False)
        return bars

    def _draw_histogram(self, ax: "Axes", base: float) -> None:
        spans, counts = zip(*self._scale.histogram(), strict=True)
        left, right = self._across(spans).T
        # Missing values and other levels are cut off where they would flatten the rest.
        tallest = max([1, *counts[: -1 - self._scale.has_others]])
        heights = -_HISTOGRAM * np.minimum(np.array(counts) / tallest, 1.25)
        # One outline for all the bars, since each artist takes a millisecond.
        gap = 0.03 * (right - left)
        x = np.column_stack([left + gap, right - gap]).repeat(2)
        y = np.outer(heights, [0, 1, 1, 0]).ravel()
        ax.fill_between(x, base, base + y, color="0.86", linewidth=0)

    def _draw_profiles(self, ax: "Axes", top: float, base: float) -> None:
        if not self.profiles:
            return
        values = np.concatenate([_all_means(p) for p in self.profiles.values()])
        low, high = np.nanmin(values), np.nanmax(values)

        def up(means: Floats) -> Floats:
            return base - 0.05 - (base - top - 0.05) * (means - low) / (high - low or 1)

        for i, (places, means, observed, n_joined) in self.profiles.items():
            x, color = self._across(places), self._colours[i]
            ax.plot(x[:n_joined], up(means[:n_joined]), color=color, **_MEANS)
            ax.plot(
                x[n_joined:], up(means[n_joined:]), color=color, linestyle="", **_MEANS
            )
            if observed is not None:
                ax.plot(x, up(observed), color=color, alpha=0.7, **_OBSERVED)
        domain = next(iter(self._domains.values()))
        for value in {low, high}:
            text = number(value, domain, (low, high))
            ax.text(
                -0.02,
                float(up(value)),
                text,
                size=7,
                color="0.3",
                ha="right",
                va="center",
            )

    def _across(self, places: Any) -> Floats:
        scale = self._scale
        return (np.asarray(places, float) - scale.low) / (scale.high - scale.low)


def _all_means(profile: Profile) -> Floats:
    return np.append(
        profile.means, [] if profile.observed is None else profile.observed
    )


def _wrap_name(name: str) -> str:
    """Wrap a column's name at its spaces or, failing those, its underscores."""
    text = shorten(name, 60).replace("_", "_\t")
    lines = textwrap.wrap(text, 24, expand_tabs=False, replace_whitespace=False)
    return "\n".join(lines).replace("\t", "")
