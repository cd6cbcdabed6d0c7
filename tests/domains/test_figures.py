import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from skhv import DomainExplainer


def smooth(X):
    return X.u * (X.v + X.flag) / 2


def test_weighted_figures_match_their_definitions(explain, X):
    y = np.where(np.random.default_rng(5).random(len(X)) < smooth(X), "yes", "no")
    weights, scores = 1 + 4.0 * (X.v < 0.5), smooth(X)
    explainer = explain(smooth, X, y, weights, threshold=0.6)
    summary, measured = explainer.summary(), explainer.evaluate(X, y, weights)
    covered = np.zeros(len(X), dtype=bool)
    for i, domain in enumerate(explainer.domains_):
        inside = domain.contains(X)
        rate, mean, precision = (
            np.average(v, weights=weights * inside)
            for v in (y == "yes", scores, scores > 0.5)
        )
        expected = {
            "n_rows": inside.sum(),
            "coverage": np.average(inside, weights=weights),
            "added_coverage": np.average(inside & ~covered, weights=weights),
            "observed_rate": rate,
            "lift": rate / np.average(y == "yes", weights=weights),
            "recall": np.average(inside, weights=weights * (y == "yes")),
        }
        for table in summary, measured:
            assert table.loc[i, list(expected)].to_dict() == pytest.approx(expected)
        assert measured.loc[i, ["mean", "precision"]].tolist() == pytest.approx(
            [mean, precision]
        )
        assert precision - 0.05 < domain.precision <= precision + 1e-12
        assert domain.mean_interval[0] <= domain.mean <= mean + 1e-12
        assert (domain.coverage, domain.observed_rate) == pytest.approx(
            (expected["coverage"], rate)
        )
        covered |= inside
    assert explainer.score(X) == pytest.approx(
        np.sqrt(covered.mean()) * (scores[covered].mean() - scores.mean())
    )


@pytest.mark.parametrize("goal", ["low", 0.5])
def test_the_score_follows_the_goal(explain, X, goal):
    explainer, scores = explain(smooth, X, goal=goal), smooth(X)
    union = explainer.transform(X).any(axis=1)
    figure = (
        np.mean
        if goal == "low"
        else lambda values: np.sqrt(np.mean((values - goal) ** 2))
    )
    assert explainer.score(X) == pytest.approx(
        np.sqrt(union.mean()) * (figure(scores) - figure(scores[union]))
    )
    assert explainer.score(X) > 0.05


def test_contributions_are_the_box_without_each_condition(explain, X):
    domain = explain(smooth, X).domains_[0]
    assert set(domain.contributions) == set(domain.conditions)
    for name, (mean, coverage) in domain.contributions.items():
        inside = type(domain)(
            {n: c for n, c in domain.conditions.items() if n != name}
        ).contains(X)
        assert coverage == pytest.approx(inside.mean())
        assert mean == pytest.approx(smooth(X)[inside].mean(), abs=0.02)
        assert mean < domain.mean - 0.01


def test_rows_of_weight_zero_and_the_scale_of_weights_do_not_count(explain, X):
    expected = explain(smooth, X[:1000]).domains_
    assert explain(smooth, X, sample_weight=512 * (X.index < 1000)).domains_ == expected


def test_precision_follows_predict_or_the_decision_threshold(X):
    X, y = X[["u", "v"]], X.u + np.random.default_rng(0).normal(0, 0.3, len(X)) > 1
    model = LogisticRegression().fit(X, y)
    lenient = FixedThresholdClassifier(FrozenEstimator(model), threshold=0.3).fit(X, y)
    for explainer, cut in (
        (DomainExplainer(model), 0.5),
        (DomainExplainer(lenient), 0.3),
        (DomainExplainer(model, decision_threshold=0.2), 0.2),
    ):
        domain = explainer.set_params(random_state=0).fit(X).domains_[0]
        assert domain.precision == pytest.approx(
            np.mean(model.predict_proba(X[domain.contains(X)])[:, 1] >= cut), abs=0.01
        )


def test_each_measure_has_its_own_mean(explain, X):
    X = X.assign(v=X.v**4)

    def f(X):
        return (X.u > 0.5) * (1 + X.v) / 2

    for params, mean in (
        ({}, 0.6),
        ({"measure": "uniform"}, 0.75),
        ({"measure": "kde", "bandwidth": 0.02}, 0.6),
    ):
        domain = explain(f, X, features=["u"], **params).domains_[0]
        assert domain.mean == pytest.approx(mean, abs=0.015)
        assert domain.conditions["u"].low == 0.5
        assert domain.coverage == pytest.approx(np.mean(X.u > 0.5))


@pytest.mark.parametrize("measure", ["data", "uniform", "kde"])
def test_constraints_stand_and_the_search_completes_them(explain, X, measure):
    def f(X):
        return np.where(X.city == "Rome", X.u < 0.3, X.u > 0.6)

    constraints = {"city": "Rome", "count": (5, None), "flag": [True]}
    domain = explain(
        f, X, constraints=constraints, measure=measure, max_conditions=1
    ).domains_[0]
    assert str(domain).startswith(
        "city = Rome and count >= 5 and flag = True and u <= 0.3\n"
    )
    assert domain.mean > 0.93


def test_other_measures_set_a_value_that_no_row_has(explain, X):
    def f(X):
        return (X.u > 0.5) & (X.v > 1.5)

    domain = explain(f, X, constraints={"v": 2.0}, measure="uniform").domains_[0]
    assert str(domain).startswith("v = 2 and u >= 0.5\n")
    assert (domain.coverage, domain.mean) == pytest.approx((0, 0.95), abs=0.01)
    with pytest.raises(ValueError, match="No row meets"):
        explain(f, X, constraints={"v": 2.0})


def test_a_large_table_takes_few_bounded_calls_and_keeps_a_rare_constraint(explain):
    X = np.random.default_rng(0).random((300_000, 3))
    explainer = explain(lambda X: X[:, 0] > 0.5, X, constraints={1: (0, 0.001)})
    sizes = list(map(len, explainer.estimator.batches))
    assert len(sizes) <= 4
    assert max(sizes) <= 2**15
    domain = explainer.domains_[0]
    assert domain.coverage == pytest.approx(domain.contains(X).mean())


def test_weights_stay_with_their_rows_when_a_sample_reorders_them_all(explain):
    X = np.random.default_rng(0).random((24_010, 2))
    X[:20, 1] = 2
    weights = 1 + 99 * (X[:, 0] > 0.5)
    explainer = explain(lambda X: X[:, 0], X, None, weights, constraints={1: (0, 1)})
    expected = np.average(X[:, 0], weights=weights)
    assert explainer.domains_[0].overall_mean == pytest.approx(expected)
