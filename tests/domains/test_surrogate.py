import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import nquad
from scipy.optimize import approx_fprime

from skhv.domains._surrogate import Quadratic


def polynomial(seed, full):
    rng = np.random.default_rng(seed)
    matrix, linear = rng.normal(size=(3, 3)), rng.normal(size=3)
    matrix = matrix if full else np.diag(np.diag(matrix))

    def f(x):
        return 2 + x @ linear + (x @ matrix * x).sum(axis=-1)

    points = rng.normal(size=(40, 3))
    return f, Quadratic.fit(points, f(points), rng.uniform(0.1, 2, 40), full=full), rng


@pytest.mark.parametrize("full", [False, True])
def test_the_box_mean_is_the_integral(full):
    f, surrogate, rng = polynomial(0, full)
    center, half_width = rng.normal(size=3), rng.uniform(0.2, 2, 3)
    integral = nquad(
        lambda *x: f(np.array(x)),
        np.transpose([center - half_width, center + half_width]),
    )[0]
    assert surrogate.box_mean(center, half_width) == pytest.approx(
        integral / np.prod(2 * half_width)
    )


@given(st.integers(0, 10**6), st.booleans())
def test_a_quadratic_is_recovered_and_the_gradient_is_right(seed, full):
    f, surrogate, rng = polynomial(seed, full)
    box = rng.normal(size=(2, 3))
    assert_allclose(surrogate(box), f(box), atol=1e-8)
    expected = approx_fprime(box.ravel(), lambda b: surrogate.box_mean(b[:3], b[3:]))
    assert_allclose(np.ravel(surrogate.box_gradient(*box)), expected, atol=1e-4)
