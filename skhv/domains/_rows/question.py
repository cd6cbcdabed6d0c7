"""What is asked about some rows, and what is known of each before the search."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from skhv._typing import Mask, Name
from skhv._validation import is_number, require
from skhv.domains._model_adapter.adapter import ModelAdapter
from skhv.domains._rows.targets import SameBand, SameClass, Target
from skhv.domains._state import FitState
from skhv.domains._statistics.intervals import Estimate

# No number of rows can assure a precision of 1. Above this, they must only show it.
_MOST_ASSURED = 0.98
# A reason sets a row apart from at least this share of the rows.
_MIN_CONTRAST = 0.05


class Row(NamedTuple):
    """A row's key, its values, and the features that its rule may use.

    Those among them that are ``novel`` have a level or a gap that real rows hardly do.
    """

    key: int
    values: dict[Name, Any]
    read: list[Name]
    novel: list[Name]


class Need(NamedTuple):
    """The precision that a rule must reach."""

    precision: float

    @property
    def min_rows(self) -> int:
        """The size that a pure box needs to be assured of it, by the rule of three."""
        return round(3 / (1 - min(self.precision, _MOST_ASSURED)))

    def is_met(self, estimate: Estimate) -> bool:
        """Tell whether a box is assured of it."""
        is_shown = estimate.apparent >= self.precision - 1e-9
        return is_shown and estimate.lower_bound >= min(self.precision, _MOST_ASSURED)


class Contrast(NamedTuple):
    """Which rows have a key, which of those are ``alike``, and a box's share of these.

    A box must at least halve the share of the other rows, or "all rows" would explain
    a common class. If those are few, the nearest to losing the key count among them.
    """

    keeps: Mask
    alike: Mask
    need: Need


@dataclass(frozen=True)
class RowQuestion:
    """A fitted explainer's state, with the arguments of one call."""

    state: FitState
    model: ModelAdapter
    target: Target
    precision: float
    _contrasts: dict[int, Contrast] = field(default_factory=dict)

    @classmethod
    def of(cls, state: FitState, precision: float, tolerance: float | None) -> Self:
        """Check the arguments."""
        require(is_number(precision, 1e-9, 1), "precision", precision, "in (0, 1]")
        model = state.model
        if not model.is_regressor:
            require(tolerance is None, "tolerance", tolerance, "None for a classifier")
            return cls(state, model, SameClass(model, state.few_rows), precision)
        is_valid = tolerance is None or is_number(tolerance, 1e-150, 1e150)
        require(is_valid, "tolerance", tolerance, "a positive number or None")
        return cls(state, model, SameBand(model, state.rows, tolerance), precision)

    @property
    def limits(self) -> tuple[int, int]:
        """The most conditions in a rule on moved rows, and the most levels in one."""
        settings = self.state.settings
        return settings.max_row_conditions, settings.max_levels

    def contrast(self, key: int) -> Contrast:
        """Return what a rule on the state's ``few_rows`` must tell apart."""
        if key not in self._contrasts:
            rows = self.state.few_rows
            alike = keeps = self.target.keeps(rows.values, rows.decisions, key)
            if np.average(keeps, weights=rows.mean_weights) > 1 - _MIN_CONTRAST:
                margins = self.target.margins(rows.values, key).min(axis=1)
                alike = keeps & (margins >= np.quantile(margins, _MIN_CONTRAST))
            halved = (1 + np.average(alike, weights=rows.mean_weights)) / 2
            self._contrasts[key] = Contrast(
                keeps, alike, Need(max(self.precision, halved))
            )
        return self._contrasts[key]
