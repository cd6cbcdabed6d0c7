"""Access to matplotlib, which is an optional dependency."""

from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def require_matplotlib() -> ModuleType:
    """Return ``matplotlib.pyplot``, or say how to install it."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plotting needs matplotlib. Install skhv with its extra 'plot': skhv[plot]."
        ) from error
    return pyplot


def axes_or_new(ax: "Axes | None", size: tuple[float, float] = (7, 4.2)) -> "Axes":
    """Return the caller's axes, or those of a new figure of ``size`` inches."""
    if ax is not None:
        return ax
    return require_matplotlib().subplots(figsize=size, layout="constrained")[1]
