"""Pictures of a fitted explainer's boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skhv._data.column import Column
from skhv._data.features import DerivedFeature
from skhv._plotting import require_matplotlib
from skhv._serialization.data import dump_columns, load_columns
from skhv._serialization.state import State
from skhv._serialization.versioning import Versioned
from skhv._typing import Array, Floats, Name
from skhv._validation import require
from skhv.domains._plots.bars import draw_bars
from skhv.domains._plots.rows import ShownRows
from skhv.domains._plots.scale import Scale
from skhv.domains._plots.scatter import draw_scatter
from skhv.domains._plots.tradeoff import draw_tradeoff
from skhv.domains._rows.inputs import as_row
from skhv.domains._rules.domain import Domain
from skhv.domains._state import FitState

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skhv.domains._explainer import DomainExplainer

_KINDS = ("bars", "tradeoff", "scatter")


class DomainDisplay(Versioned):
    """Boxes over the data's distribution, on the trade-off curve, or on a scatter plot.

    Create one with :meth:`from_explainer`.

    Parameters
    ----------
    domains : sequence of Domain
        The boxes to draw.
    tradeoff : sequence of Domain
        The boxes along the trade-off curve.
    columns : mapping
        The data of each column.
    outputs : mapping
        For each class, the model's output on those rows.
    kind : {"bars", "tradeoff", "scatter"}, default="bars"
        The picture that :meth:`plot` draws unless told another.
    observed : mapping, default=None
        For each class, what those rows truly have.
    weights : array-like, default=None
        The rows' weights.
    features : sequence of names, default=None
        The columns to draw. ``None`` is all.
    numbers : sequence of int, default=None
        The number of each box. ``None`` counts them from 0.
    row : int, default=None
        The position of a row to mark, which comes after those that have outputs.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    artists_ : list of matplotlib.artist.Artist
        The bars, curves or outlines that stand for the boxes.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skhv import DomainExplainer
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> explainer = DomainExplainer(GaussianNB(), random_state=0).fit(X, y)
    >>> display = DomainDisplay.from_explainer(explainer, kind="tradeoff")
    >>> len(display.artists_)
    3
    """

    def __init__(
        self,
        *,
        domains: Sequence[Domain],
        tradeoff: Sequence[Domain],
        columns: Mapping[Name, Column],
        outputs: Mapping[Any, Array],
        kind: str = "bars",
        observed: Mapping[Any, Array] | None = None,
        weights: Floats | None = None,
        features: Sequence[Name] | None = None,
        numbers: Sequence[int] | None = None,
        row: int | None = None,
    ) -> None:
        self.domains = domains
        self.tradeoff = tradeoff
        self.columns = columns
        self.outputs = outputs
        self.kind = kind
        self.observed = observed
        self.weights = weights
        self.features = features
        self.numbers = numbers
        self.row = row

    @classmethod
    def from_explainer(
        cls,
        explainer: "DomainExplainer",
        X: Any = None,
        y: Any = None,
        *,
        kind: str = "bars",
        domains: Domain | Sequence[Domain] | None = None,
        row: Any = None,
        features: Sequence[Name] | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the boxes of a fitted explainer.

        Parameters
        ----------
        explainer : DomainExplainer
            A fitted explainer.
        X : array or frame, default=None
            The rows to draw. ``None`` is the sample that ``fit`` kept, which has only
            the columns that the model uses.
        y : array-like of shape (n_samples,), default=None
            Goes with ``X``, for the observed rates or for an output that needs it.
        kind : {"bars", "tradeoff", "scatter"}, default="bars"
            ``"bars"`` has a bar for each condition, under its column's histogram and
            the mean output along it. ``"tradeoff"`` is the curve of coverage against
            mean. ``"scatter"`` colours the rows by the output for the first box's
            class, rings those inside a box, and outlines the boxes that use its axes.
        domains : Domain or sequence of Domain, default=None
            Such as a result of ``explain_row`` or ``recourse``. ``None`` is all the
            explainer's. Of several classes, it is the first box of each or, for
            ``"scatter"``, the boxes of the first.
        row : Series, dict, 1-D array or one-row frame, default=None
            A row to mark, such as the one that ``domains`` are about.
        features : sequence of names, default=None
            The columns to draw, of which ``"scatter"`` takes two. ``None`` is those in
            the rules.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. ``None`` makes a figure of a size to suit.

        Returns
        -------
        DomainDisplay
        """
        check_is_fitted(explainer)
        if domains is None:
            domains = explainer.domains_
            labels = [domain.target_class for domain in domains]
            if kind == "scatter":
                domains = [d for d in domains if d.target_class == labels[0]]
            elif len(set(labels)) > 1:
                domains = [
                    domains[labels.index(label)] for label in dict.fromkeys(labels)
                ]
        domains = [domains] if isinstance(domains, Domain) else list(domains)
        if not domains:
            raise ValueError("There are no domains to draw.")
        table = None if X is None else explainer._read(X)
        state = _add_derived_features(explainer._state, domains)
        named = [name for domain in domains for name in domain.conditions]
        if X is None and {*named, *(features or () if row is not None else ())} - {
            *state.rows.columns
        }:
            table = state.examples.table if state.metric.is_score else None
        rows = ShownRows.of(state, table, y)
        if features is None:
            features = list(
                dict.fromkeys(named + list(rows.columns) * (kind == "scatter"))
            )
        needed = f"among {list(rows.columns)}" + " (pass X for any other)" * (X is None)
        require({*features, *named} <= set(rows.columns), "features", features, needed)
        columns = {name: rows.columns[name] for name in [*features, *named]}
        if row is not None:
            own = state.read_rows(as_row(row, state.examples.table), columns)
            columns = {n: c.append_item(own[n].item(0)) for n, c in columns.items()}
        found = explainer.domains_
        is_found = len(set(domains) & set(found)) == len(domains)
        return cls(
            domains=domains,
            tradeoff=explainer.tradeoff_,
            columns=columns,
            outputs=rows.outputs,
            kind=kind,
            observed=rows.observed,
            weights=rows.weights,
            features=features,
            numbers=list(map(found.index, domains)) if is_found else None,
            row=None if row is None else -1,
        ).plot(ax)

    def plot(self, ax: "Axes | None" = None, *, kind: str | None = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        kind = kind or self.kind
        require(kind in _KINDS, "kind", kind, f"one of {_KINDS}")
        require_matplotlib()
        names = list(self.columns if self.features is None else self.features)
        scales = [
            Scale.of(
                n,
                self.columns[n],
                [d.conditions[n] for d in self.domains if n in d.conditions],
                self.row,
            )
            for n in names
        ]
        numbered = dict(zip(self.numbers or count(), self.domains, strict=False))
        n_rows = len(next(iter(self.outputs.values()), ()))
        weights = np.ones(n_rows) if self.weights is None else self.weights
        rows = ShownRows(self.columns, self.outputs, self.observed or {}, weights)
        if kind == "bars":
            self.ax_, self.artists_ = draw_bars(ax, numbered, scales, rows)
        elif kind == "tradeoff":
            self.ax_, self.artists_ = draw_tradeoff(ax, self.domains, self.tradeoff)
        else:
            require(len(scales) > 1, "features", names, "two columns")
            require(self.outputs, "To colour the rows of X, y", None, "given")
            self.ax_, self.artists_ = draw_scatter(ax, numbered, scales[:2], rows)
        self.figure_ = self.ax_.figure
        return self

    def _to_state(self) -> State:
        return super()._to_state() | {"columns": dump_columns(self.columns)}

    def _from_state(self, state: State) -> None:
        super()._from_state(state | {"columns": load_columns(state["columns"])})


def _add_derived_features(state: FitState, domains: Sequence[Domain]) -> FitState:
    """Return the state with any date part or word that only the user's rules name."""
    space = state.features
    added = [
        feature
        for domain in domains
        for name, feature in domain.features.items()
        if isinstance(feature, DerivedFeature) and name not in space.features
    ]
    return replace(state, features=space.add_searchable(added)) if added else state
