"""The problem that both solvers of ``optimize_domain`` work on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skhv._typing import Floats, Indices, Mask
from skhv._validation import is_count, is_number, require
from skhv.domains._goal import Goal

Function = Callable[[Floats], ArrayLike]


@dataclass
class Space:
    """A starting box, and what may change about it.

    ``free`` marks the numeric coordinates that are not fixed. Each of ``choices`` holds
    the coordinates of a one-hot group that may still be its level.
    """

    center: Floats
    half_width: Floats
    low: Floats
    high: Floats
    free: Mask
    choices: list[Indices] = field(default_factory=list)

    @classmethod
    def parse(
        cls,
        center: ArrayLike,
        half_width: ArrayLike,
        fixed: Mapping[int, Any] | None,
        one_hot_groups: Sequence[Sequence[int]] | None,
        bounds: Any,
    ) -> Self:
        """Check the user's arguments, and fit the starting box to them."""
        middle = np.array(center, dtype=float)
        valid = middle.ndim == 1 and middle.size and np.isfinite(middle).all()
        require(valid, "center", center, "a 1-D array of finite numbers")
        d = len(middle)
        half = np.array(half_width, dtype=float)
        valid = half.shape in ((), (d,)) and ((half >= 0) & (half < np.inf)).all()
        require(
            valid, "half_width", half_width, f"one or {d} finite numbers, not negative"
        )
        space = cls(middle, half * np.ones(d), *_limits(bounds, d), np.ones(d, bool))
        for coordinate, side in (fixed or {}).items():
            space._fix(coordinate, side)
        grouped = [coordinate for group in one_hot_groups or () for coordinate in group]
        valid = len(set(grouped)) == len(grouped) and all(map(space._has, grouped))
        needed = f"disjoint sequences of coordinates from 0 to {d - 1}"
        require(valid, "one_hot_groups", one_hot_groups, needed)
        for group in one_hot_groups or ():
            space._group(np.array(group))
        has_width = (space.half_width[space.free] > 0).all()
        require(
            has_width, "half_width", half_width, "positive in every free coordinate"
        )
        space.center, space.half_width = space.confine(space.center, space.half_width)
        return space

    def confine(self, center: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        """Cut a box's free sides to the bounds; one wholly outside is moved in."""
        low = np.maximum(center - half_width, self.low)
        high = np.minimum(center + half_width, self.high)
        moved_in = np.minimum(2 * half_width, self.high - self.low)
        half = np.where(low < high, high - low, moved_in) / 2
        middle = np.clip((low + high) / 2, self.low + half, self.high - half)
        center = np.where(self.free, middle, center)
        return center, np.where(self.free, half, half_width)

    def snap(self, center: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        """Put each one-hot group exactly on its largest coordinate."""
        center, half_width = center.copy(), half_width.copy()
        for group in self.choices:
            center[group] = np.arange(len(group)) == center[group].argmax()
            half_width[group] = 0
        return center, half_width

    def _has(self, coordinate: Any) -> bool:
        return is_count(coordinate, 0) and coordinate < len(self.center)

    def _fix(self, i: int, side: Any) -> None:
        require(self._has(i), "A key of fixed", i, f"from 0 to {len(self.center) - 1}")
        ends = (side, side) if np.ndim(side) == 0 else tuple(side)
        valid = len(ends) == 2 and all(is_number(end, -1e300, 1e300) for end in ends)
        valid = valid and self.low[i] <= ends[0] <= ends[1] <= self.high[i]
        require(valid, f"fixed[{i}]", side, "a value or (low, high), within the bounds")
        self.center[i] = (ends[0] + ends[1]) / 2
        self.half_width[i] = (ends[1] - ends[0]) / 2
        self.free[i] = False

    def _group(self, group: Indices) -> None:
        held, rest = group[~self.free[group]], group[self.free[group]]
        values = self.center[held]
        valid = np.isin(values, (0, 1)).all() and not self.half_width[held].any()
        valid = valid and values.sum() in ((0, 1) if len(rest) else (1,))
        needed = "0 or 1, and leave the group exactly one level"
        require(
            valid, f"The fixed values in the group {group}", values.tolist(), needed
        )
        self.free[group] = False
        if values.any():
            self.center[rest] = self.half_width[rest] = 0
        else:
            self.choices.append(rest)


@dataclass
class Problem:
    """Maximise ``mean utility + size_gain·Σσ² − center_penalty·Σc²`` over boxes."""

    f: Function
    density: Function | None
    goal: Goal
    size_gain: float
    center_penalty: float
    n_rows: int = 0
    n_calls: int = 0
    history: dict[str, list[float]] = field(
        default_factory=lambda: {"mean": [], "objective": []}
    )

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the function's values, and the density (1 if there is none)."""
        self.n_rows += len(points)
        self.n_calls += 1
        values = _call(self.f, "f", points, -np.inf)
        if self.density is None:
            return values, np.ones(len(points))
        return values, _call(self.density, "density", points, 0.0)

    def means(self, values: Floats, density: Floats) -> tuple[float, float]:
        """Return the mean value and the mean utility under the density."""
        if not density.any():
            raise ValueError(
                "density is zero at every point sampled in the box. Start from a "
                "small box around a point where it is positive, or set bounds."
            )
        share = density / density.max()
        share /= share.sum()
        return float(share @ values), float(share @ self.goal.utility(values))

    def excess(self, values: Floats, weights: Floats, level: float) -> Floats:
        """Return values whose plain mean has the gradient of the weighted ``level``."""
        return (self.goal.utility(values) - level) * weights

    def shape_term(self, center: Floats, half_width: Floats) -> float:
        """Return the part of the objective that does not depend on the function."""
        size = self.size_gain * half_width @ half_width
        return float(size - self.center_penalty * center @ center)

    def shape_gradient(
        self, center: Floats, half_width: Floats
    ) -> tuple[Floats, Floats]:
        """Return the gradient of :meth:`shape_term`."""
        return -2 * self.center_penalty * center, 2 * self.size_gain * half_width

    def record(self, mean: float, objective: float) -> None:
        """Add an iteration to the history."""
        self.history["mean"].append(mean)
        self.history["objective"].append(objective)


def _limits(bounds: Any, d: int) -> tuple[Floats, Floats]:
    pairs = np.full((d, 2), np.nan) if bounds is None else np.array(bounds, dtype=float)
    needed = f"{d} pairs (low, high) with low < high, and None for no limit"
    require(pairs.shape == (d, 2), "bounds", bounds, needed)
    low, high = np.where(np.isnan(pairs), [-np.inf, np.inf], pairs).T
    require((low < high).all(), "bounds", bounds, needed)
    return low, high


def _call(function: Function, name: str, points: Floats, minimum: float) -> Floats:
    values = np.asarray(function(points.copy()), dtype=float)
    if values.shape not in ((len(points),), (len(points), 1)):
        raise ValueError(
            f"{name} returned shape {values.shape} for points of shape {points.shape}, "
            f"the first being {points[0].tolist()}. It must return one value a point."
        )
    values = values.ravel()
    if (bad := ~np.isfinite(values) | (values < minimum)).any():
        raise ValueError(
            f"{name} returned {values[bad][0]} at the point {points[bad][0].tolist()}. "
            "Values must not be NaN or infinite, nor a density negative; use bounds to "
            "keep the box where that holds."
        )
    return values
