"""Compare optimize_domain's solvers on functions whose box means are known exactly."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import erf
from scipy.stats import ortho_group

from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed
from skhv import optimize_domain

LIMIT = 3.0
# A function of points, its exact mean over a box (centre, half-width), and a size gain.
Problem = tuple[Callable, Callable, float]


def bowl(peak: np.ndarray) -> Problem:
    """Return a rotated quadratic, with curvatures from 1 to 10."""
    rotation = ortho_group.rvs(len(peak), random_state=0)
    A = rotation * np.geomspace(1, 10, len(peak)) @ rotation.T
    return (
        lambda x: -((x - peak) @ A * (x - peak)).sum(axis=1),
        lambda c, s: -(c - peak) @ A @ (c - peak) - np.diag(A) @ s**2 / 3,
        0.1,
    )


def quartic(peak: np.ndarray) -> Problem:
    """Return a function whose best widths a plain quadratic fit misjudges."""
    return (
        lambda x: -((x - peak) ** 4).sum(axis=1),
        lambda c, s: -((c - peak) ** 4 + 2 * (c - peak) ** 2 * s**2 + s**4 / 5).sum(),
        0.3,
    )


def plateau(peak: np.ndarray) -> Problem:
    """Return a sum of steps, as a tree ensemble is."""

    def mean(c: np.ndarray, s: np.ndarray) -> float:
        overlap = np.minimum(c + s, peak + 1) - np.maximum(c - s, peak - 1)
        return float((overlap.clip(0) / (2 * s)).sum())

    return lambda x: (np.abs(x - peak) < 1).sum(axis=1), mean, 0.03


def bump(peak: np.ndarray) -> Problem:
    """Return a Gaussian, in which all the coordinates interact."""
    width = np.sqrt(len(peak))

    def mean(c: np.ndarray, s: np.ndarray) -> float:
        mass = erf((c + s - peak) / width) - erf((c - s - peak) / width)
        return float(np.prod(mass * width * np.sqrt(np.pi) / (4 * s)))

    return (
        lambda x: np.exp(-(((x - peak) / width) ** 2).sum(axis=1)),
        mean,
        0.02 / len(peak),
    )


FUNCTIONS = {function.__name__: function for function in (bowl, quartic, plateau, bump)}


def measure(function: str, d: int, solver: str, seed: int) -> Job:
    """Run a solver, and return how much of the way to the optimum it has left."""
    peak = np.random.default_rng(seed).uniform(-1, 1, d)
    f, mean, gain = FUNCTIONS[function](peak)

    def objective(c: np.ndarray, s: np.ndarray) -> float:
        return mean(c, np.maximum(s, 1e-6)) + gain * s @ s

    # By symmetry the best box is centred on the peak, with equal sides.
    side = minimize(
        lambda s: -objective(peak, s.repeat(d)),
        [0.9],
        method="Nelder-Mead",
        bounds=[(0, 2)],
        tol=1e-9,
    )
    best, start = -side.fun, (np.zeros(d), np.full(d, 0.5))
    settings = {
        "size_gain": gain,
        "bounds": [(-LIMIT, LIMIT)] * d,
        "random_state": seed,
    }
    result, seconds = timed(
        lambda: optimize_domain(f, *start, solver=solver, **settings)
    )
    gap = (best - objective(result.center, result.half_width)) / (
        best - objective(*start)
    )
    return {
        "gap, %": 100 * gap,
        "rows": result.nfev,
        "calls": result.ncalls,
        "seconds": seconds,
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison and print its tables."""
    args = parser(__doc__).parse_args(argv)
    jobs = grid(
        function=FUNCTIONS,
        d=[2] if args.quick else [2, 5, 10, 20, 50],
        solver=["trust-region", "adam"],
        seed=range(1 if args.quick else 3),
    )
    runs = run_all("optimizer", measure, jobs, args)
    figures = ["gap, %", "rows", "calls"]
    show("By function", runs.pivot_table(figures, ["function", "d"], "solver"), 2)
    show("By dimension", runs.pivot_table(figures, "d", "solver"), 2)
    show(
        "Geometric means",
        runs.groupby("solver")[["rows", "calls", "seconds"]].agg(geometric_mean),
    )


if __name__ == "__main__":
    main()
