"""The default solver: scipy steps on an additive quadratic, inside a trust region.

Each face of the box has its own trust radius, which grows while the face keeps moving
one way and shrinks when it turns round. That needs no comparison of two noisy means.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize
from scipy.stats import qmc

from skhv._typing import Floats, Indices
from skhv.domains._optimizer.problem import Problem, Space
from skhv.domains._surrogate import Quadratic, check_size, from_faces, to_faces

OPTIONS = {"tol": 1e-4}
_GROW, _SHRINK = 1.6, 0.5
# A side this many times its starting width is taken to be growing for ever.
_RUNAWAY = 1e3
_POINTS_PER_LEVEL = 16
# From a steep start every later gain looks small, so the faces must also be at rest.
_STILL = 0.02
# By default, a run takes about this many times n_samples points at most.
_BUDGET = 100


def solve(
    problem: Problem,
    space: Space,
    options: dict[str, float],
    n_samples: int | None,
    max_iter: int | None,
    rng: np.random.Generator,
) -> OptimizeResult:
    """Step until the surrogate promises too little, twice running."""
    free = np.flatnonzero(space.free)
    if n_samples is None:
        n_samples = 48 if problem.density is None else 192
    n_pairs = max(round(n_samples / (8 * max(len(free), 1))), 1)
    n_points = 8 * n_pairs * max(len(free), 1)
    check_size(n_points, len(free))
    max_iter = max_iter or int(np.clip(_BUDGET * n_samples // n_points, 12, 50))

    center, half_width = space.snap(space.center, space.half_width)
    radius = np.tile(half_width[free], 2)
    heading: Floats = np.zeros_like(radius)
    unbounded = np.isinf(space.high - space.low) & space.free
    scale = 0.0
    n_calm = 0
    message = "Reached max_iter before converging; raise it to go on."
    for _ in range(max_iter):
        lines = _lines(len(center), free, n_pairs, rng)
        levels = _level_centers(center, space.choices)
        shared = _spread(_POINTS_PER_LEVEL, len(center), rng)
        points = [
            center + half_width * lines,
            *(c + half_width * shared for c in levels),
        ]
        values, density = problem.evaluate(np.concatenate(points))

        inside = np.flatnonzero(np.arange(len(lines)) % 4 >= 2)
        mean, level = problem.means(values[inside], density[inside])
        problem.record(mean, level + problem.shape_term(center, half_width))
        excess = problem.excess(values, density / density[inside].mean(), level)
        gain, is_still = 0.0, True
        if len(free):
            surrogate = _fit(lines[:, free], excess[: len(lines)])
            move, gain = _step(problem, space, surrogate, center, half_width, radius)
            size = np.maximum(half_width, space.half_width)[free]
            is_still = bool((np.abs(move) < _STILL * np.tile(size, 2)).all())
            radius, heading = _adapt(radius, heading, move)
            center, half_width = _moved(space, center, half_width, move)
        if levels:
            rest = slice(len(lines), None)
            best, by_level = _best_level(problem, values[rest], density[rest])
            center = np.where(space.free, center, levels[best])
            gain += by_level

        scale = scale or max(float(excess[inside].std()), gain)
        n_calm = n_calm + 1 if is_still and gain <= options["tol"] * scale else 0
        if n_calm == 2:
            message = "Converged."
            break
        if (half_width > _RUNAWAY * np.maximum(space.half_width, 1))[unbounded].any():
            message = "The box grows without limit. Set bounds, or lower size_gain."
            break
    return OptimizeResult(
        center=center, half_width=half_width, success=n_calm == 2, message=message
    )


def _spread(n: int, d: int, rng: np.random.Generator) -> Floats:
    """Return a Latin hypercube in [−1, 1]^d."""
    return 2 * qmc.LatinHypercube(d, rng=rng).random(n) - 1


def _lines(d: int, free: Indices, n_pairs: int, rng: np.random.Generator) -> Floats:
    """Sample lines across the box, in coordinates that run from −1 to 1.

    Each free coordinate gets pairs of opposite lines along it, and each line has four
    points: on the two faces, then at −t and t. These mirror images cancel the cross
    terms of a quadratic, which would otherwise be noise in an additive fit.
    """
    if not len(free):
        return _spread(64, d, rng)
    through = _spread(n_pairs * len(free), d, rng).reshape(n_pairs, len(free), d)
    points = np.repeat(np.concatenate([through, -through])[:, :, None], 4, axis=2)
    t = (np.arange(n_pairs)[:, None] + rng.random((n_pairs, len(free)))) / (2 * n_pairs)
    t = np.concatenate([t, 1 - t])
    stops = np.stack([-np.ones_like(t), np.ones_like(t), -t, t], axis=2)
    for line, coordinate in enumerate(free):
        points[:, line, :, coordinate] = stops[:, line]
    return points.reshape(-1, d)


def _fit(points: Floats, values: Floats) -> Quadratic:
    """Fit the quadratic, and correct it to the true gradient of the box's mean.

    That gradient depends only on the mean on each face and the mean inside. A plain
    fit misjudges them for anything but a quadratic; its residuals say by how much.
    Lines are not compared with each other, since they differ in all else, as along a
    fixed interval.
    """
    fitted = Quadratic.fit(points, values, run=4)
    residuals = (values - fitted(points)).reshape(-1, points.shape[1], 4).mean(axis=0)
    low, high = residuals[:, 0], residuals[:, 1]
    inside = residuals[:, 2:].mean(axis=1)
    return replace(
        fitted,
        linear=fitted.linear + (high - low) / 2,
        squares=fitted.squares + 1.5 * ((high + low) / 2 - inside),
    )


def _step(
    problem: Problem,
    space: Space,
    surrogate: Quadratic,
    center: Floats,
    half_width: Floats,
    radius: Floats,
) -> tuple[Floats, float]:
    """Return the best move of the free faces within their radii, and its gain."""
    center, half_width = center[space.free], half_width[space.free]
    faces = np.concatenate([center - half_width, center + half_width])

    def objective(move: Floats) -> tuple[float, Floats]:
        box = from_faces(faces + move * radius)
        local = (box[0] - center) / half_width, box[1] / half_width
        gradient = np.divide(surrogate.box_gradient(*local), half_width)
        gradient += problem.shape_gradient(*box)
        value = surrogate.box_mean(*local) + problem.shape_term(*box)
        return value, to_faces(*gradient) * radius

    start, slope = objective(np.zeros_like(faces))
    if not (unit := np.abs(slope).max()):
        return np.zeros_like(faces), 0.0

    def cost(move: Floats) -> tuple[float, Floats]:
        value, gradient = objective(move)
        return (start - value) / unit, -gradient / unit

    limits = [
        (np.tile(end[space.free], 2) - faces) / radius
        for end in (space.low, space.high)
    ]
    region = Bounds(np.clip(limits[0], -1, 0), np.clip(limits[1], 0, 1))
    best = minimize(
        cost, np.zeros_like(faces), jac=True, method="L-BFGS-B", bounds=region
    )
    return best.x * radius, -best.fun * unit


def _adapt(radius: Floats, heading: Floats, move: Floats) -> tuple[Floats, Floats]:
    """Return each face's next radius, and the direction to compare its next move to."""
    turned = move * heading < 0
    held_back = (move * heading > 0) & (np.abs(move) > 0.99 * radius)
    factor = np.where(turned, _SHRINK, np.where(held_back, _GROW, 1.0))
    return radius * factor, np.sign(move)


def _moved(
    space: Space, center: Floats, half_width: Floats, move: Floats
) -> tuple[Floats, Floats]:
    shift, growth = from_faces(move)
    center, width = center.copy(), half_width.copy()
    center[space.free] += shift
    width[space.free] = np.abs(width[space.free] + growth)
    # A side that collapses at once could not show that the function varies along it.
    floor = np.maximum(half_width / 3, 1e-5 * space.half_width)
    return space.confine(center, np.where(space.free, np.maximum(width, floor), width))


def _level_centers(center: Floats, choices: list[Indices]) -> list[Floats]:
    """Return the centre, then each centre that differs from it in one group's level."""
    centers = [center] if choices else []
    for group in choices:
        for coordinate in group[center[group] == 0]:
            centers.append(center.copy())
            centers[-1][group] = group == coordinate
    return centers


def _best_level(problem: Problem, values: Floats, density: Floats) -> tuple[int, float]:
    """Return the best of :func:`_level_centers` on shared points, and its gain."""
    shape = (-1, _POINTS_PER_LEVEL)
    utility = [
        problem.means(row, weights)[1] if weights.any() else -np.inf
        for row, weights in zip(
            values.reshape(shape), density.reshape(shape), strict=True
        )
    ]
    best = int(np.argmax(utility))
    return (best, utility[best] - utility[0]) if utility[0] > -np.inf else (0, 0.0)
