"""The three goals, as one: make the mean of a utility large."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skhv._typing import Array
from skhv._validation import is_number, require


@dataclass(frozen=True)
class Goal:
    """``"high"``, ``"low"`` or a target value M, with utility f, −f or −(f − M)²."""

    value: str | float

    def __post_init__(self) -> None:
        value = self.value
        named = isinstance(value, str) and value in ("high", "low")
        valid = named or is_number(value, -1e150, 1e150)
        require(valid, "goal", value, "'high', 'low' or a finite target value")

    @property
    def is_target(self) -> bool:
        """Whether the goal is to be near a value."""
        return not isinstance(self.value, str)

    def utility(self, outputs: Any) -> Any:
        """Return the utility of each output."""
        if self.is_target:
            return -((outputs - self.value) ** 2)
        return outputs if self.value == "high" else -outputs

    def min_mean(self, threshold: float) -> float:
        """Return the mean utility at which a box meets the user's threshold."""
        return -(threshold**2) if self.is_target else float(self.utility(threshold))

    def figure(self, utility: Any) -> Any:
        """Return a mean utility as the user sees it: a mean, or a distance."""
        return (
            np.sqrt(np.maximum(-utility, 0))
            if self.is_target
            else self.utility(utility)
        )

    def lift(self, utility: Any, overall: float) -> Any:
        """Return by how much a box's figure is better than the overall one."""
        if self.is_target:
            return self.figure(overall) - self.figure(utility)
        return utility - overall


def signed(values: Array, sign: float) -> Array:
    """Return values that are high in a direction. A rate stays a rate."""
    return values if sign > 0 else ~values if values.dtype == bool else -values
