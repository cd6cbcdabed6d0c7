from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from skhv import DomainExplainer, Interval, Levels
from skhv.domains._rules.rounding import shortest_bound


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


PLANTED = {
    "mixed": (
        lambda X: (X.u > 0.4) & (X["count"] <= 12) & X.city.isin(["Oslo", "Lima"]),
        {"u", "count", "city"},
    ),
    "two-sided": (
        lambda X: X.u.between(0.3, 0.6) & X["count"].between(5, 14),
        {"u", "count"},
    ),
    "is missing": (lambda X: X.gappy.isna() & X.flag, {"gappy", "flag"}),
    "is present": (lambda X: X.gappy.notna() & (X.v < 0.3), {"gappy", "v"}),
    "or missing": (lambda X: ~(X.gappy < 1), {"gappy"}),
    "one in a hundred": (lambda X: X.u.between(0.5, 0.6) & (X.v > 0.9), {"u", "v"}),
    "a weak condition": (
        lambda X: (X.u > 0.7) & (X.v < 0.9) & (X.city != "Pune"),
        {"u", "v", "city"},
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_box_is_recovered(explain, X, fresh, name, seed):
    rule, columns = PLANTED[name]
    (domain,) = explain(rule, X, random_state=seed).domains_
    assert set(domain.conditions) == columns
    assert overlap(domain.contains(fresh), rule(fresh)) > 0.9
    assert domain.mean > 0.85


def test_a_planted_box_is_recovered_under_noise(explain, X, fresh):
    rule, columns = PLANTED["mixed"]
    domain = explain(
        lambda X: 0.25 + 0.5 * rule(X) + 0.2 * np.sin(1e4 * X.v), X
    ).domains_[0]
    assert set(domain.conditions) == columns
    assert overlap(domain.contains(fresh), rule(fresh)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_both_boxes_of_an_xor_among_noise(explain, seed):
    X = np.random.default_rng(seed).normal(size=(3000, 20))

    def xor(X):
        return (X[:, 7] > 0) != (X[:, 13] > 0)

    explainer = explain(lambda X: 0.1 + 0.8 * xor(X) + 0.05 * np.sin(X.sum(axis=1)), X)
    assert [set(domain.conditions) for domain in explainer.domains_] == [
        {"x7", "x13"}
    ] * 2
    assert overlap(explainer.transform(X).any(axis=1), xor(X)) > 0.98


def test_the_rule_reads_as_it_was_planted(explain, X):
    domain = explain(PLANTED["mixed"][0], X).domains_[0]
    assert domain.conditions == {
        "u": Interval(0.4),
        "count": Interval(high=12),
        "city": Levels(["Lima", "Oslo"]),
    }


@pytest.mark.parametrize("seed", range(5))
def test_the_best_box_is_that_of_brute_force(explain, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(product(range(6), "abcde"), columns=["n", "s"])
    by_number, by_level = rng.random(6), dict(zip("abcde", rng.random(5), strict=True))

    def f(X):
        return by_number[X.n] * X.s.map(by_level).to_numpy()

    sets = [list(levels) for k in range(1, 6) for levels in combinations("abcde", k)]
    boxes = [
        X.n.between(low, high) & X.s.isin(s)
        for low in range(6)
        for high in range(low, 6)
        for s in sets
    ]
    best = max(np.sqrt(box.mean()) * (f(X)[box].mean() - f(X).mean()) for box in boxes)
    many = pd.concat([X] * 20, ignore_index=True)
    assert explain(f, many, n_domains=1).score(X) >= 0.98 * best


@pytest.mark.parametrize(
    ("goal", "threshold", "coverage"),
    [("high", 0.8, 0.4), ("low", 0.1, 0.2), (0.3, 0.05, 0.05 * np.sqrt(12))],
)
def test_the_widest_box_that_holds(explain, fresh, goal, threshold, coverage):
    domain = explain(lambda X: X.u, fresh, goal=goal, threshold=threshold).domains_[0]
    assert domain.meets_threshold
    assert domain.coverage == pytest.approx(coverage, rel=0.06)
    if goal == 0.3:
        assert domain.distance <= threshold
        assert domain.mean == pytest.approx(goal, abs=0.02)


def test_auto_is_the_best_point_of_the_curve(explain, X):
    explainer = explain(lambda X: X.u, X)
    curve, first = explainer.tradeoff_, explainer.domains_[0]
    assert first.coverage == pytest.approx(1 / 3, abs=0.08)
    assert first in curve
    assert curve[0].coverage > 0.6 > 0.1 > curve[-1].coverage
    assert np.all(np.diff([box.coverage for box in curve]) < 0)
    assert np.all(np.diff([box.mean for box in curve]) > 0)


@pytest.mark.parametrize("threshold", ["auto", 0.6])
def test_limits_are_kept(explain, X, threshold):
    def f(X):
        return (X.u + X.v + X["count"] / 20 + X.flag) / 4

    params = {"max_conditions": 2, "min_coverage": 600, "features": ["u", 1, "count"]}
    for domain in explain(f, X, threshold=threshold, **params).domains_:
        assert len(domain.conditions) <= 2
        assert "flag" not in domain.conditions
        assert domain.contains(X).sum() >= 600


def test_an_ignored_column_never_appears(explain, X):
    def f(X):
        return X.u + X.v > 1.2

    X = X.assign(leak=f(X), total=X.u + X.v)
    explainer = explain(f, X)
    domains = [
        *explainer.domains_,
        *explainer.tradeoff_,
        explainer.explain_row(X.iloc[0]),
    ]
    assert {name for domain in domains for name in domain.conditions} == {"u", "v"}


def test_the_two_columns_that_matter_among_300(explain):
    X = np.random.default_rng(0).random((1500, 300))
    assert set(
        explain(lambda X: (X[:, 250] > 0.5) & (X[:, 9] < 0.5), X).domains_[0].conditions
    ) == {"x9", "x250"}


@pytest.mark.parametrize("seed", range(2))
def test_a_pure_interaction_among_200_columns(explain, seed):
    X = np.random.default_rng(seed).normal(size=(3000, 200))
    domain = explain(lambda X: X[:, 130] * X[:, 170] > 0, X).domains_[0]
    assert set(domain.conditions) == {"x130", "x170"}


@pytest.mark.parametrize(("n_rows", "cut"), [(20_000, 0.96), (300_000, 0.99)])
def test_a_rare_event_is_not_padded(explain, n_rows, cut):
    X = np.random.default_rng(0).random((n_rows, 4))
    (domain,) = explain(lambda X: (X[:, :2] > cut).all(axis=1), X).domains_
    assert overlap(domain.contains(X), (X[:, :2] > cut).all(axis=1)) > 0.85


@pytest.mark.parametrize("n_rows", [3000, 60_000])
def test_a_count_is_of_rows_and_a_share_is_of_weight(explain, n_rows):
    X = np.random.default_rng(0).random((n_rows, 2))
    weights = 1 + 49 * (X[:, 0] > 0.9)
    for least, measured in (n_rows // 3, None), (0.9, weights):
        explainer = explain(
            lambda X: X[:, 0] ** 8, X, None, weights, min_coverage=least
        )
        share = np.average(explainer.domains_[0].contains(X), weights=measured)
        assert 1 <= share / (least if least < 1 else least / n_rows) < 1.1


def test_related_columns_do_not_mislead_a_small_search(explain, X):
    X = pd.DataFrame({"start": 365 * X.u, "end": 365 * X.u + X["count"], "v": X.v})
    explainer = explain(
        lambda X: np.tanh(0.4 * X.v + (X.end - X.start) / 60) / 2 + 0.5, X[:500]
    )
    assert list(explainer.domains_[0].conditions) == ["v"]


def test_a_regressor(X):
    X, y = X[["u", "v"]], 1000 * X.u
    explainer = DomainExplainer(LinearRegression(), threshold=900, random_state=0).fit(
        X, y
    )
    domain = explainer.domains_[0]
    assert domain.conditions["u"].low == pytest.approx(0.8, abs=0.03)
    assert domain.observed_rate == pytest.approx(y[domain.contains(X)].mean(), abs=1)
    assert (domain.target_class, domain.precision) == (None, None)
    with pytest.raises(TypeError, match="regressor"):
        explainer.recourse(X.iloc[0], ["u"])


@given(st.integers(-9999, 9999), st.integers(-9999, 9999))
def test_a_bound_is_the_roundest_in_its_gap(inside, outside):
    if inside == outside:
        outside += 1

    def zeros(n):
        return 9 if n == 0 else len(str(n)) - len(str(n).rstrip("0"))

    bound, closed = shortest_bound(
        np.float64(inside / 100), np.float64(outside / 100), whole=False
    )
    low, high = sorted([inside, outside])
    assert low / 100 <= bound <= high / 100
    assert closed == (bound != outside / 100)
    if bound != inside / 100:
        assert zeros(round(100 * bound)) == max(map(zeros, range(low, high + 1)))
