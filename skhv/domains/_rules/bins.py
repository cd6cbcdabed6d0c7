"""Levels that name bins of numbers, as those of pandas' and polars' ``cut`` do."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from skhv._typing import Name
from skhv._validation import require

_NUMBER = r"-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)"
_BIN = re.compile(rf"([(\[])({_NUMBER}), ({_NUMBER})([)\]])")


class Bin(NamedTuple):
    """A half-open range, which is one value whether its ends print as 1 or as 1.0."""

    low: float
    high: float
    holds_low: bool


def as_bin(level: Any) -> Bin | None:
    """Return the bin that a level names, if it names one."""
    found = _BIN.fullmatch(str(level))
    if not found or found[1] + found[4] not in ("(]", "[)"):
        return None
    return Bin(float(found[2]), float(found[3]), found[1] == "[")


def spellings(level: Any) -> list[Any]:
    """Return each text for a level: a bin's whole ends print as 1 or as 1.0."""
    if (found := as_bin(level)) is None:
        return [level]
    floats = [str(end) for end in found[:2]]
    texts = [
        f"{level[0]}{low}, {high}{level[-1]}"
        for low, high in ([end.removesuffix(".0") for end in floats], floats)
    ]
    return list(dict.fromkeys([level, *texts]))


def check_edges(listed: Sequence[Any], found: Sequence[Any], name: Name) -> None:
    """Raise if a column lacks one of a rule's bins, and has one that overlaps it."""
    ours, theirs = (set(filter(None, map(as_bin, v))) for v in (listed, found))
    for low, high, _ in ours - theirs:
        for other in theirs - ours:
            needed = f"cut at the same edges as the rule's {list(listed)}"
            is_apart = other.high <= low or high <= other.low
            require(is_apart, f"The bins of {name!r}", other[:2], needed)
