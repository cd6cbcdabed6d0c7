"""The course of a run of ``optimize_domain``."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from skhv._plotting import axes_or_new
from skhv._serialization.versioning import Versioned

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class DomainHistoryDisplay(Versioned):
    """The mean and the objective at each iteration of :func:`optimize_domain`.

    Parameters
    ----------
    history : mapping of str to array-like
        The ``history`` of a result.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    lines_ : list of matplotlib.lines.Line2D

    Examples
    --------
    >>> from skhv import optimize_domain
    >>> result = optimize_domain(lambda x: -(x**2).sum(axis=1), [1, 2], 0.5)
    >>> [line.get_label() for line in DomainHistoryDisplay.from_result(result).lines_]
    ['mean', 'objective']
    """

    def __init__(self, *, history: Mapping[str, ArrayLike]) -> None:
        self.history = history

    @classmethod
    def from_result(cls, result: OptimizeResult, *, ax: "Axes | None" = None) -> Self:
        """Plot a result's history on ``ax``, or on a new figure."""
        return cls(history=result.history).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax = axes_or_new(ax)
        self.lines_ = [
            ax.plot(values, label=name)[0] for name, values in self.history.items()
        ]
        ax.set_xlabel("iteration")
        ax.locator_params(axis="x", integer=True)
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self
