"""The paper's solver: a full quadratic, penalties and Adam."""

import numpy as np
from scipy.optimize import OptimizeResult

from skhv._typing import Floats
from skhv.domains._optimizer.problem import Problem, Space
from skhv.domains._surrogate import Quadratic, check_size

# The settings of the paper's first case. The penalties are its μ, ω and γ.
OPTIONS = {
    "learning_rate": 0.07,
    "binary_penalty": 30.0,
    "width_penalty": 1.0,
    "sum_penalty": 10.0,
}
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


def solve(
    problem: Problem,
    space: Space,
    options: dict[str, float],
    n_samples: int | None,
    max_iter: int | None,
    rng: np.random.Generator,
) -> OptimizeResult:
    """Take a fixed number of Adam steps up the paper's equation 12."""
    n_samples, max_iter = n_samples or 50, max_iter or 300
    moving = space.free.copy()
    for group in space.choices:
        moving[group] = True
    check_size(n_samples, int(moving.sum()), full=True)

    box = np.array([space.center, space.half_width])
    momentum, energy = np.zeros_like(box), np.zeros_like(box)
    for step in range(1, max_iter + 1):
        points = box[0] + box[1] * rng.uniform(-1, 1, (n_samples, len(moving)))
        values, density = problem.evaluate(points)
        # Far from its mass, a density leaves nothing to weight by.
        density = density if density.any() else np.ones(n_samples)
        mean, level = problem.means(values, density)
        problem.record(mean, level + problem.shape_term(*space.snap(*box)))
        excess = problem.excess(values, density / density.mean(), level)
        surrogate = Quadratic.fit(points[:, moving], excess, full=True)

        gradient = _one_hot_gradient(box, space, options)
        gradient[:, moving] += surrogate.box_gradient(*box[:, moving])
        gradient[:, space.free] += problem.shape_gradient(*box[:, space.free])

        momentum += (1 - _BETA_1) * (gradient - momentum)
        energy += (1 - _BETA_2) * (gradient**2 - energy)
        scale = np.sqrt(energy / (1 - _BETA_2**step)) + _EPSILON
        box += options["learning_rate"] * momentum / (1 - _BETA_1**step) / scale
        # σ and −σ describe one box, so a step through zero is a reflection.
        momentum[1] *= np.where(box[1] < 0, -1, 1)
        box = np.array(space.confine(box[0], np.abs(box[1])))

    center, half_width = space.snap(*box)
    return OptimizeResult(
        center=center,
        half_width=half_width,
        raw_center=box[0],
        raw_half_width=box[1],
        success=True,
        message=f"Took the {max_iter} steps asked for.",
    )


def _one_hot_gradient(box: Floats, space: Space, options: dict[str, float]) -> Floats:
    """Return the gradient of the three penalties of equation 12."""
    mu, omega, gamma = (options[f"{n}_penalty"] for n in ("binary", "width", "sum"))
    gradient = np.zeros_like(box)
    for group in space.choices:
        center, half_width = box[:, group]
        impurity, excess = center * (1 - center), center.sum() - 1
        gradient[0, group] = -2 * mu * impurity * (1 - 2 * center) - 2 * gamma * excess
        gradient[1, group] = -2 * omega * half_width
    return gradient
