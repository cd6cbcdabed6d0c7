"""The paper's method, for any function."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult
from scipy.stats import qmc

from skhv._validation import draw_seed, is_count, is_number, require
from skhv.domains._goal import Goal
from skhv.domains._optimizer import adam, trust_region
from skhv.domains._optimizer.problem import Function, Problem, Space

_SOLVERS = {"trust-region": trust_region, "adam": adam}
_FINAL_POINTS = 256


def optimize_domain(
    f: Function,
    center: ArrayLike,
    half_width: ArrayLike,
    *,
    goal: str | float = "high",
    size_gain: float = 0.1,
    center_penalty: float = 0.0,
    fixed: Mapping[int, float | tuple[float, float]] | None = None,
    one_hot_groups: Sequence[Sequence[int]] | None = None,
    density: Function | None = None,
    bounds: Any = None,
    solver: str = "trust-region",
    options: Mapping[str, float] | None = None,
    n_samples: int | None = None,
    max_iter: int | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> OptimizeResult:
    """Find a large box over which a function is high, low or near a target.

    From a starting box, it climbs to a local maximum of
    ``mean of f over the box + size_gain·Σσ² − center_penalty·Σc²``, with centre c and
    half-widths σ.

    Parameters
    ----------
    f : callable
        Maps an array of shape ``(n, d)`` to ``n`` values.
    center : array-like of shape (d,)
        The centre of the starting box.
    half_width : float or array-like of shape (d,)
        Its half-widths.
    goal : "high", "low" or float, default="high"
        ``"low"`` puts ``−f`` in the objective, and a target M puts ``−(f − M)²``.
    size_gain : float, default=0.1
        The reward for size (λ). It has no ceiling, so a bounded ``f`` needs ``bounds``.
    center_penalty : float, default=0.0
        The pull towards the origin (β).
    fixed : dict, default=None
        Maps a coordinate to its value, or to ``(low, high)``, its exact side.
    one_hot_groups : sequence of sequences of int, default=None
        Coordinates that encode one category. In the result one of each group is 1, the
        others are 0, and none has a width.
    density : callable, default=None
        Maps points to non-negative weights for the mean. It need not integrate to 1.
    bounds : sequence of (low, high), default=None
        Limits on the whole box, a pair for each coordinate, with ``None`` for no limit.
    solver : {"trust-region", "adam"}, default="trust-region"
        ``"adam"`` is the paper's; the default needs far fewer values of ``f``.
    options : dict, default=None
        For ``"trust-region"``: ``tol`` (1e-4), the gain at which to stop, relative to
        the spread of ``f`` over the starting box. For ``"adam"``: ``learning_rate``
        (0.07), and the one-hot penalties ``binary_penalty`` (μ, 30), ``width_penalty``
        (ω, 1) and ``sum_penalty`` (γ, 10).
    n_samples : int, default=None
        Points an iteration. ``"adam"`` takes 50. ``"trust-region"`` takes about 48, or
        192 with a density, and at least 8 for each free coordinate.
    max_iter : int, default=None
        ``"adam"`` takes exactly this many steps (300), ``"trust-region"`` takes at
        most 50, falling to 12 as the coordinates grow from 12 to 50.
    random_state : int, RandomState instance or None, default=None
        Seeds the sampling.

    Returns
    -------
    scipy.optimize.OptimizeResult
        ``center`` and ``half_width``; ``mean`` (of ``f``) and ``fun`` (the objective),
        from 256 fresh points; ``nit``; ``nfev`` (rows given to ``f``) and ``ncalls``;
        ``success`` and ``message``; and ``history``, a dict with arrays ``"mean"`` and
        ``"objective"``. ``"adam"`` adds ``raw_center`` and ``raw_half_width``, the box
        before its one-hot groups were rounded.

    Examples
    --------
    The mean of ``−(x − 1)⁴`` falls as ``σ⁴/5``, so with a gain of ``0.1·σ²`` the best
    half-width is 0.5:

    >>> def f(x):
    ...     return -((x[:, 0] - 1) ** 4)
    >>> result = optimize_domain(f, center=[0], half_width=1, random_state=0)
    >>> result.center.round(1), result.half_width.round(1)
    (array([1.]), array([0.5]))
    """
    require(solver in _SOLVERS, "solver", solver, f"one of {list(_SOLVERS)}")
    method = _SOLVERS[solver]
    settings = method.OPTIONS | dict(options or {})
    known = settings.keys() == method.OPTIONS.keys()
    require(
        known, f"The options of {solver!r}", options, f"among {list(method.OPTIONS)}"
    )
    numbers = {"size_gain": size_gain, "center_penalty": center_penalty} | settings
    for name, number in numbers.items():
        require(is_number(number, 0, 1e300), name, number, "finite, and 0 or more")
    for name, count in ("n_samples", n_samples), ("max_iter", max_iter):
        require(count is None or is_count(count), name, count, "a positive integer")

    space = Space.parse(center, half_width, fixed, one_hot_groups, bounds)
    problem = Problem(f, density, Goal(goal), size_gain, center_penalty)
    rng = np.random.default_rng(draw_seed(random_state))
    result = method.solve(problem, space, settings, n_samples, max_iter, rng)

    offsets = 2 * qmc.Sobol(len(space.center), rng=rng).random(_FINAL_POINTS) - 1
    points = result.center + result.half_width * offsets
    mean, utility = problem.means(*problem.evaluate(points))
    result.update(
        mean=mean,
        fun=utility + problem.shape_term(result.center, result.half_width),
        nit=len(problem.history["mean"]),
        nfev=problem.n_rows,
        ncalls=problem.n_calls,
        history={name: np.array(values) for name, values in problem.history.items()},
    )
    return result
