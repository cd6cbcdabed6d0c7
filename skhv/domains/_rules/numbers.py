"""Figures as text, with the digits that tell them apart and no exponent."""

import math

Ends = tuple[float, float] | None


def decimal(value: float, ends: Ends = None, *, digits: int = 4, sign: str = "") -> str:
    """Format a number to two digits of its interval's width, or else to its own."""
    if not math.isfinite(value) or not (value == 0 or 1e-7 <= abs(value) < 1e15):
        return f"{value:{sign}.{digits}g}"
    if not ends or not ends[1] - ends[0] > 1e-7 * max(map(abs, ends)):
        text = f"{value:{sign}.{max(digits - 1 - _magnitude(value), 0)}f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return f"{value:{sign}.{max(1 - _magnitude(ends[1] - ends[0]), 0)}f}"


def proportion(value: float, ends: Ends = None) -> str:
    """Format a probability: two decimals, or more if it or its interval is small."""
    if ends and value < (ends[1] - ends[0]) / 1000:
        value = 0.0  # beside such a width, its digits mean nothing
    if 0 < value < 1e-7:
        return f"{value:.2g}"
    return f"{value:.{_places(value, ends)}f}"


def percent(share: float, ends: Ends = None) -> str:
    """Format a share so that a small one is not 0%, nor a large one 100%."""
    places = _places(share, ends) - 2
    if 0.995 <= share < 1:
        places = max(places, min(-2 - _magnitude(1 - share), 2), 1)
    text = f"{100 * share:.{places}f}"
    return (text if ends or "." not in text else text.rstrip("0").rstrip(".")) + "%"


def _places(value: float, ends: Ends) -> int:
    places = max(1 - _magnitude(float(f"{value:.2g}")), 2) if value else 2
    if ends and ends[1] > ends[0]:
        return min(max(places, -_magnitude(ends[1] - ends[0])), places + 2)
    return places


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0
