"""A rule on moved rows claims the values that were tried, and few others."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skhv.domains._rules.rounding import part_way

pytestmark = pytest.mark.filterwarnings("ignore:No box of the permitted size")

START = pd.Timestamp("2024-01-01")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "write",
    [
        lambda z: z,
        lambda z: -np.exp(z).astype("float32"),
        lambda z: (1000 * z).round(),
        lambda z: (1000 * z).astype(int),
        lambda z: START + pd.to_timedelta((1e6 * z).round(), "s"),
        lambda z: pd.to_timedelta((1e6 * z).round(), "s"),
    ],
    ids=["floats", "float32", "whole floats", "integers", "times", "durations"],
)
def test_a_bound_in_a_tail_is_not_too_far_out(explain, write, seed):
    def table(z):
        return pd.DataFrame({"x": write(np.asarray(z))})

    def is_flagged(X):
        return X.x.between(*sorted(table([3.3, 9.0]).x))

    X = table(np.random.default_rng(seed).normal(size=10_000))
    domain = explain(is_flagged, X).explain_row(row := table([3.4]))
    tail = table(stats.norm.isf(np.linspace(1e-7, 0.01, 10_000)))
    assert domain.meets_threshold
    assert domain.contains(row).all()
    assert is_flagged(tail[domain.contains(tail)]).mean() > 0.95


def test_a_bound_on_dates_stays_a_date(explain):
    X = pd.DataFrame({"day": pd.date_range(START, periods=300)})
    explainer = explain(lambda X: X.day < "2024-01-05", X)
    interval = explainer.explain_row(X.iloc[[3]]).conditions["day"]
    assert interval.high == pd.Timestamp("2024-01-05")


@given(
    st.lists(st.integers(-(2**59), 2**59), min_size=2, max_size=2, unique=True),
    st.floats(0.01, 0.99),
    st.sampled_from(["i8", "M8[ns]", "m8[s]"]),
)
def test_part_way_is_between_the_ends_and_on_their_grid(ends, share, dtype):
    grid = (7 * np.array([*ends, ends[0] + 1])).view(dtype)
    steps, rest = divmod(int(part_way(*grid[:2], share, grid).view("i8")), 7)
    assert rest == 0
    assert 0 < (steps - ends[0]) / (ends[1] - ends[0]) <= 1
    goal = share * (ends[1] - ends[0])
    assert steps - ends[0] == pytest.approx(goal, rel=1e-9, abs=1)


@pytest.mark.parametrize("value", [505, 510, 515])
def test_a_narrow_window_is_a_range(explain, value):
    X = pd.DataFrame({"amount": np.random.default_rng(0).uniform(0, 1000, 1500)})
    explainer = explain(lambda X: X.amount.between(500, 520), X)
    interval = explainer.explain_row({"amount": value}).conditions["amount"]
    assert 499 < interval.low < interval.high < 521
    assert interval.high - interval.low > 5


def test_a_bound_does_not_reach_towards_a_sentinel(explain):
    x = np.append(np.random.default_rng(0).normal(size=2000), [9999] * 6)
    explainer = explain(lambda X: X.x.between(2.7, 5), pd.DataFrame({"x": x}))
    assert explainer.explain_row({"x": 2.9}).conditions["x"].high < 5


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_row_of_an_array_of_times_stays_times(explain, unit):
    X = np.arange(300).astype("M8[D]").astype(f"M8[{unit}]")[:, None]
    domain = explain(lambda X: X[:, 0] < X.dtype.type("1970-01-05"), X).explain_row(
        X[3]
    )
    assert domain.contains(X).sum() == 4
