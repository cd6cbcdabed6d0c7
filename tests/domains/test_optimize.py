import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.optimize import minimize

from skhv import DomainHistoryDisplay, optimize_domain

PEAK = np.array([1.0, -0.5, 0.3])
both_solvers = pytest.mark.parametrize("solver", ["trust-region", "adam"])


def bowl(x):
    return -((x[:, :3] - PEAK) ** 2).sum(axis=1)


def run(f, d=3, **params):
    return optimize_domain(f, np.zeros(d), 0.5, random_state=0, **params)


@both_solvers
@pytest.mark.parametrize("goal", ["high", "low"])
def test_the_penalised_optimum_of_a_bowl(solver, goal):
    sizes = []

    def f(x):
        sizes.append(len(x))
        return bowl(x) if goal == "high" else -bowl(x)

    result = run(f, goal=goal, center_penalty=1.0, solver=solver)
    assert_allclose(result.center, PEAK / 2, atol=0.01)
    assert result.half_width.max() < 0.05
    assert abs(result.mean) == pytest.approx(PEAK @ PEAK / 4, abs=0.01)
    assert result.fun == pytest.approx(-PEAK @ PEAK / 2, abs=0.01)
    assert (result.nfev, result.ncalls, result.success) == (
        sum(sizes),
        len(sizes),
        True,
    )
    assert len(result.history["mean"]) == len(result.history["objective"]) == result.nit
    assert result.nit == 300 if solver == "adam" else result.nit < 30


def test_widths_are_unbiased_on_a_quartic_and_stop_at_a_step():
    result = run(lambda x: -((x - PEAK) ** 4).sum(axis=1), size_gain=0.4, n_samples=200)
    assert_allclose([result.center, result.half_width], [PEAK, np.ones(3)], atol=0.05)
    result = run(lambda x: (np.abs(x - 0.2) < 1).all(axis=1), size_gain=0.02)
    assert_allclose([result.center - 0.2, result.half_width - 1], 0, atol=0.05)


@both_solvers
def test_a_target_is_a_distance_and_not_a_mean(solver):
    result = run(lambda x: x[:, 0], 1, goal=2.0, solver=solver)
    assert result.mean == pytest.approx(2, abs=0.02)
    assert result.half_width[0] < 0.1


@both_solvers
def test_fixed_sides_and_bounds_hold_for_every_point(solver):
    points = []
    bounds = [(None, None), (-5, 5), (-1, 0.1)]
    result = run(
        lambda x: points.append(x) or bowl(x),
        fixed={0: 2, 1: (1, 3)},
        bounds=bounds,
        solver=solver,
    )
    assert_array_equal([result.center[:2], result.half_width[:2]], [[2, 2], [0, 1]])
    points = np.concatenate(points)
    assert (points.min(axis=0) >= [2, 1, -1]).all()
    assert (points.max(axis=0) <= [2, 3, 0.1 + 1e-12]).all()
    assert result.center[2] == pytest.approx(0.1, abs=0.06)


@pytest.mark.parametrize(("fixed", "level"), [(None, 4), ({7: 0}, 2), ({4: 1}, 1)])
def test_levels_are_chosen_exactly(fixed, level):
    def f(x):
        assert np.isin(x[:, 3:], (0, 1)).all()
        assert (x[:, 3:].sum(axis=1) == 1).all()
        return bowl(x) + x[:, 3:] @ [0, 1, 2, 0.5, 3]

    result = run(f, 8, one_hot_groups=[range(3, 8)], fixed=fixed)
    assert_array_equal(result.center[3:], np.eye(5)[level])
    assert not result.half_width[3:].any()


def test_adams_penalties_drive_a_group_to_one_level():
    result = run(lambda x: bowl(x) + x[:, 4], 5, one_hot_groups=[[3, 4]], solver="adam")
    assert_array_equal(result.center[3:], [0, 1])
    assert_allclose(result.raw_center[3:], [0, 1], atol=0.1)


def test_a_density_gives_the_conditional_mean():
    def f(x):
        return -((x - 1) ** 4)

    def density(x):
        return 7 * np.exp(x)

    def objective(box):
        ends = box[0] - box[1], box[0] + box[1]
        return (
            quad(lambda x: f(x) * density(x), *ends)[0] / quad(density, *ends)[0]
            + 0.3 * box[1] ** 2
        )

    best = minimize(lambda box: -objective(box), [1, 0.5])
    result = run(f, 1, density=density, size_gain=0.3)
    assert_allclose([result.center[0], result.half_width[0]], best.x, atol=0.04)
    assert result.fun == pytest.approx(-best.fun, abs=0.005)


def test_endless_growth_is_reported():
    result = run(lambda x: np.tanh(x[:, 0]))
    assert not result.success
    assert "bounds" in result.message


@both_solvers
@pytest.mark.parametrize(
    ("f", "params", "message"),
    [
        (lambda x: np.where(x[:, 0] > 0, np.nan, 0), {}, r"nan at the point \[0\.\d+"),
        (lambda x: x, {}, r"returned shape \(\d+, 3\).*first being \["),
        (bowl, {"density": lambda x: 0 * x[:, 0]}, "density is zero"),
        (bowl, {"goal": "max"}, "goal"),
        (bowl, {"options": {"lr": 1}}, "among"),
        (bowl, {"fixed": {3: 0}}, "from 0 to 2"),
        (bowl, {"fixed": {0: (2, 1)}}, "low, high"),
        (bowl, {"bounds": [(0, 1)]}, "3 pairs"),
        (bowl, {"one_hot_groups": [[0, 1], [1, 2]]}, "disjoint"),
        (pytest.fail, {"d": 5000}, "memory limit"),
    ],
)
def test_bad_input(solver, f, params, message):
    with pytest.raises(ValueError, match=message):
        run(f, solver=solver, **params)


def test_a_seed_repeats_and_the_history_is_drawn():
    result = run(bowl)
    assert_array_equal(result.center, run(bowl).center)
    lines = DomainHistoryDisplay.from_result(result).lines_
    assert_array_equal(lines[1].get_ydata(), result.history["objective"])


@pytest.mark.parametrize("peak", [6, 20])
def test_a_steep_start_does_not_pass_for_convergence(peak):
    result = run(lambda x: -((x - peak) ** 4).sum(axis=1), 2)
    assert_allclose([result.center - peak, result.half_width - 0.5], 0, atol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_variance_along_a_fixed_interval_does_not_move_the_rest(seed):
    peak = np.array([0, -0.5, 0.2, 0.7, 1])
    result = optimize_domain(
        lambda x: -((x - peak) ** 4).sum(axis=1),
        np.zeros(5),
        0.3,
        fixed={0: (2, 6)},
        random_state=seed,
    )
    assert_allclose(result.center[1:], peak[1:], atol=0.05)
    assert_allclose(result.half_width[1:], 0.5, atol=0.08)


@pytest.mark.parametrize("solver", ["adam", "trust-region"])
def test_a_low_mean_under_a_density_has_one_objective(solver):
    result = optimize_domain(
        lambda x: 1 / (1 + np.exp(-x[:, 0])),
        [0.5, 0],
        0.3,
        goal="low",
        density=lambda x: np.exp(-(x[:, 0] ** 2) / 2),
        size_gain=0.001,
        fixed={1: (-20, 20)},
        bounds=[(-6, 6), (None, None)],
        solver=solver,
        random_state=0,
    )
    assert result.mean < 0.05
    assert result.fun == pytest.approx(result.history["objective"][-1], abs=0.01)
