"""Users' text in pictures, where it is never read as mathematics."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from skhv.domains._rules.domain import Domain
from skhv.domains._rules.text import (
    agreement_text,
    format_condition,
    mean_label,
    number,
    rule_text,
    share_text,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROW_MARK: dict[str, Any] = {"color": "black", "linewidth": 1, "zorder": 5}
ROW_MARK |= {"marker": "D", "markerfacecolor": "white", "markersize": 7}

# A legend's texts, each with the style of its sample.
Entries = Sequence[tuple[str, Mapping[str, Any]]]


def shorten(text: str, length: int) -> str:
    """Cut the middle out of a long text, since similar names differ at their ends."""
    text = " ".join(text.split())
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def wrap_label(text: str) -> str:
    """Return an axis label on one line, or on two of about equal length."""
    text = shorten(text, 90)
    return text if len(text) <= 50 else textwrap.fill(text, len(text) // 2 + 6)


def colours(domains: Mapping[int, Domain]) -> dict[int, str]:
    """Return a colour for each rule's number; the numbers drawn may be far apart."""
    return {number: f"C{place}" for place, number in enumerate(domains)}


def swatch(colour: str) -> dict[str, Any]:
    """Return the style of a legend's sample of a rule's colour."""
    return {"color": colour, "linewidth": 7, "solid_capstyle": "butt"}


def rule_entries(domains: Mapping[int, Domain], width: int, has_row: bool) -> Entries:
    """Return a legend's entries for rules by their numbers, and for a marked row."""
    rules = [
        (textwrap.fill(f"{i}: {_described(domains[i])}", width), swatch(colour))
        for i, colour in colours(domains).items()
    ]
    return rules + [("this row", ROW_MARK | {"linestyle": ""})] * has_row


def legend_height(entries: Entries) -> float:
    """Return the inches that a legend takes."""
    return sum(0.15 * text.count("\n") + 0.22 for text, _ in entries)


def add_legend(ax: "Axes", entries: Entries, **place: Any) -> None:
    """Add a legend, by default above the axes."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **style) for _, style in entries]
    place = place or {"loc": "lower left", "bbox_to_anchor": (0, 1)}
    legend = ax.legend(
        handles, ["label"] * len(handles), fontsize=8, frameon=False, **place
    )
    # Set afterwards, since a legend would skip a label that starts with an underscore.
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)


def _described(domain: Domain) -> str:
    parts = [shorten(format_condition(domain, n), 60) for n in domain.conditions]
    rule = " and ".join(parts) or rule_text(domain)
    if domain.for_row:
        return f"{rule}  ({shorten(agreement_text(replace(domain, mean=None)), 90)})"
    if domain.mean is None:
        return rule
    mean = f"{shorten(mean_label(domain), 90)}: {number(domain.mean, domain)}"
    return f"{rule}  ({share_text(domain)}, {mean})"
