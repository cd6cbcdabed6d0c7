"""The training curves, with each change of ξ marked."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skhv._plotting import axes_or_new
from skhv._serialization.versioning import Versioned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {
    "train_loss": "training (weighted by the hypervolume)",
    "valid_loss": "validation (mean)",
}


class HypervolumeCurveDisplay(Versioned):
    """A net's losses by epoch, with each change of ξ marked.

    Create one with :meth:`from_estimator`.

    Parameters
    ----------
    xi : sequence of float
        Each epoch's ξ.
    curves : mapping of str to sequence of float
        Each curve's label, and its value at each epoch.
    loss_names : sequence of str, default=None
        Each epoch's loss. The epochs of the bounded loss are shaded.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    lines_ : list of matplotlib.lines.Line2D
        One for each curve.
    xi_lines_ : list of matplotlib.lines.Line2D
        One for each change of ξ.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skhv import HypervolumeNetClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> net = HypervolumeNetClassifier(xi=-1, random_state=0).fit(X, y)
    >>> display = HypervolumeCurveDisplay.from_estimator(net)
    >>> len(display.xi_lines_)
    2
    """

    loss_names: Sequence[str] | None = None

    def __init__(
        self,
        *,
        xi: Sequence[float],
        curves: Mapping[str, Sequence[float]],
        loss_names: Sequence[str] | None = None,
    ) -> None:
        self.xi = xi
        self.curves = curves
        self.loss_names = loss_names

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: "Axes | None" = None) -> Self:
        """Plot the history of a fitted net.

        Parameters
        ----------
        estimator : fitted estimator
            A :class:`HypervolumeNetClassifier`, a skorch net with a ξ scheduler, or a
            Pipeline or search that ends in one.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. ``None`` makes a new figure.

        Returns
        -------
        HypervolumeCurveDisplay
        """
        check_is_fitted(estimator)
        while isinstance(estimator, Pipeline) or hasattr(estimator, "best_estimator_"):
            is_pipeline = isinstance(estimator, Pipeline)
            estimator = estimator[-1] if is_pipeline else estimator.best_estimator_
        epochs = list(getattr(estimator, "history", None) or [{}])
        if "xi" not in epochs[0]:
            raise TypeError(
                f"{type(estimator).__name__} has no history of ξ. Pass a fitted "
                "HypervolumeNetClassifier, or a skorch net with a ξ scheduler."
            )
        curves = {
            label: [epoch.get(key, math.nan) for epoch in epochs]
            for key, label in _LABELS.items()
            if any(key in epoch for epoch in epochs)
        }
        xi, names = ([e.get(key) for e in epochs] for key in ("xi", "loss_name"))
        return cls(xi=xi, curves=curves, loss_names=names).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax = axes_or_new(ax)
        epochs = range(1, len(self.xi) + 1)
        self.lines_ = [
            ax.plot(epochs, values, label=label)[0]
            for label, values in self.curves.items()
        ]
        if "bounded" in (names := self.loss_names or []):
            ax.fill_between(
                epochs,
                0,
                [name == "bounded" for name in names],
                step="post",
                color="0.93",
                transform=ax.get_xaxis_transform(),
                label="bounded loss",
            )
        starts = [e for e in epochs if e == 1 or self.xi[e - 1] != self.xi[e - 2]]
        self.xi_lines_ = [
            ax.axvline(epoch, color="0.6", linestyle=":") for epoch in starts[1:]
        ]
        # A timetable can change ξ at every epoch; label only as many as stay legible.
        named = starts[:: math.ceil(len(starts) / 8)]
        labels = [
            f"ξ = {self.xi[epoch - 1]:.3g}".replace("inf", "∞") for epoch in named
        ]
        ax.secondary_xaxis("top").set_xticks(named, labels, rotation=45, ha="left")
        ax.set(xlabel="epoch", ylabel="loss")
        ax.locator_params(axis="x", integer=True)
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self
