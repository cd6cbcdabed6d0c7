"""The least-squares quadratic surrogate, and its mean over a box in closed form."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skhv._typing import Floats

# The largest design matrix: 1 GiB of float64.
MAX_DESIGN_VALUES = 2**27


@dataclass(frozen=True)
class Quadratic:
    """``g(x) = constant + linear·x + squares·x² + Σ_{i<j} cross[i, j]·x_i·x_j``.

    ``cross`` is symmetric with a zero diagonal, or ``None`` for an additive quadratic.
    """

    constant: float
    linear: Floats
    squares: Floats
    cross: Floats | None = None

    @classmethod
    def fit(
        cls,
        points: Floats,
        values: Floats,
        weights: Floats | None = None,
        *,
        full: bool = False,
        run: int | None = None,
    ) -> Self:
        """Fit by least squares; with too few points, by the smallest coefficients.

        With ``run``, only the differences within each run of so many points count.
        """
        d = points.shape[1]
        terms = [points, points**2]
        if full:
            rows, columns = np.triu_indices(d, 1)
            terms.append(points[:, rows] * points[:, columns])
        design = np.hstack(terms)
        # Centring keeps the constant out of the norm that lstsq minimises.
        typical = np.average(design, axis=0, weights=weights)
        level = np.average(values, weights=weights)
        root = np.ones(len(values)) if weights is None else np.sqrt(weights)
        design = (design - typical) * root[:, None]
        if run is not None:
            runs = design.reshape(-1, run, design.shape[1])
            design = (runs - runs.mean(axis=1, keepdims=True)).reshape(design.shape)
        solution = np.linalg.lstsq(design, (values - level) * root)[0]
        cross = None
        if full:
            cross = np.zeros((d, d))
            cross[rows, columns] = cross[columns, rows] = solution[2 * d :]
        return cls(level - typical @ solution, solution[:d], solution[d : 2 * d], cross)

    def __call__(self, points: Floats) -> Floats:
        """Evaluate at a point, or at each row of a matrix."""
        values = self.constant + points @ self.linear + points**2 @ self.squares
        if self.cross is None:
            return values
        return values + (points @ self.cross * points).sum(axis=-1) / 2

    def box_mean(self, center: Floats, half_width: Floats) -> float:
        """Return the mean over a box, ``g(c) + squares·σ² / 3``."""
        return float(self(center) + self.squares @ half_width**2 / 3)

    def box_gradient(self, center: Floats, half_width: Floats) -> tuple[Floats, Floats]:
        """Return the gradient of :meth:`box_mean` in the centre and the half-width."""
        by_center = self.linear + 2 * self.squares * center
        if self.cross is not None:
            by_center = by_center + self.cross @ center
        return by_center, 2 * self.squares * half_width / 3


def from_faces(faces: Floats) -> tuple[Floats, Floats]:
    """Return the centre and half-width of a box given as its lows, then its highs."""
    low, high = faces.reshape(2, -1)
    return (low + high) / 2, (high - low) / 2


def to_faces(by_center: Floats, by_half_width: Floats) -> Floats:
    """Turn a gradient in the centre and half-width into one in the faces."""
    return np.concatenate([by_center - by_half_width, by_center + by_half_width]) / 2


def check_size(n_points: int, d: int, *, full: bool = False) -> None:
    """Refuse a fit whose design matrix would pass the limit."""
    n_terms = 2 * d + (d * (d - 1) // 2 if full else 0)
    if n_points * n_terms > MAX_DESIGN_VALUES:
        advice = "use solver='trust-region'" if full else "lower n_samples"
        raise ValueError(
            f"A quadratic in {d} dimensions has {n_terms:,} terms, and fitting it to "
            f"{n_points:,} points passes the memory limit of {MAX_DESIGN_VALUES:,} "
            f"values. Fix some coordinates, or {advice}."
        )
