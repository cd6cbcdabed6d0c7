from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest

from skhv import Domain, DomainExplainer, Interval


def risk(X):
    return np.where((X.u > 0.7) & (X.city != "Lima"), 0.6, 0.05) + 0.05 * X.v


def labels(X, chance):
    return np.where(np.random.default_rng(7).random(len(X)) < chance, "yes", "no")


@pytest.fixture
def explainer(explain, X):
    return explain(risk, X, labels(X, risk(X)))


def test_new_figures_stand_beside_those_from_fit(explainer, fresh):
    y, domain = labels(fresh, risk(fresh)), explainer.domains_[0]
    row, inside = explainer.evaluate(fresh, y).iloc[0], domain.contains(fresh)
    assert row["mean"] == pytest.approx(risk(fresh)[inside].mean())
    exact = binomtest((y[inside] == "yes").sum(), inside.sum()).proportion_ci()
    assert [row.observed_low, row.observed_high] == pytest.approx(exact, abs=0.002)
    assert (row.fit_mean, row.fit_coverage) == (domain.mean, domain.coverage)
    assert row.fit_observed_rate == domain.observed_rate
    assert row.holds


def test_a_rule_fails_if_its_labels_or_its_scores_have_moved(explainer, fresh):
    assert explainer.evaluate(fresh, labels(fresh, 0.2)).holds.tolist() == [False]
    explainer.estimator.function = lambda X: (
        (risk(X) + 0.2) / 2 * (X.v > 0.8) + 0.1 * (X.u < 0.7)
    )
    assert explainer.evaluate(fresh).holds.tolist() == [False]


@pytest.mark.parametrize("n_inside", [0, 1])
def test_too_few_rows_tell_nothing(explainer, fresh, n_inside):
    inside = explainer.domains_[0].contains(fresh)
    rows = pd.concat([fresh[~inside][:50], fresh[inside][:n_inside]])
    assert explainer.evaluate(rows).holds.isna().all()


def test_rules_that_were_rounded_or_written(explainer, fresh):
    found = explainer.domains_[0]
    rounded = replace(found, conditions={**found.conditions, "u": Interval(0.75)})
    written = [Domain({"u": Interval(0.8)}), Domain({"u": Interval(high=0.2)})]
    table = explainer.evaluate(
        fresh, labels(fresh, risk(fresh)), domains=[rounded, *written]
    )
    assert table.holds.tolist() == [True, True, False]
    assert table.target_class.tolist() == ["yes"] * 3
    assert table.fit_mean.isna().tolist() == [False, True, True]
    assert table["mean"][1] == pytest.approx(risk(fresh)[fresh.u >= 0.8].mean())
    with pytest.raises(ValueError, match="target_class"):
        explainer.evaluate(fresh, domains=Domain({}, target_class="maybe"))


@pytest.mark.parametrize(
    "params", [{"goal": "low"}, {"goal": 0.62}, {"threshold": 0.5}]
)
def test_every_goal_holds_on_rows_like_those_of_fit(explain, X, fresh, params):
    explainer = explain(risk, X, labels(X, risk(X)), **params)
    assert explainer.evaluate(fresh, labels(fresh, risk(fresh))).holds.all()


def test_an_error_that_was_mended_no_longer_holds(scorer, X, fresh):
    model = scorer(lambda X: np.asarray(X["u"] > 0.5))
    y = np.where((X.u > 0.5) ^ (X.v > 0.9), "yes", "no")
    explainer = DomainExplainer(model, output="error", random_state=0).fit(X, y)
    mended = np.where((fresh.u > 0.5) ^ (fresh["count"] < 2), "yes", "no")
    assert explainer.evaluate(pl.from_pandas(fresh), mended)["holds"].to_list() == [
        False
    ]


@pytest.mark.parametrize("goal", ["high", 400])
def test_the_verdict_follows_the_lift_and_not_the_level(X, fresh, goal):
    def price(X):
        return 300 + 100 * (X.u > 0.7) + 5 * X.v

    explainer = DomainExplainer(price, goal=goal, n_domains=1, random_state=0).fit(
        X, price(X)
    )
    assert explainer.evaluate(fresh, price(fresh) - 30).holds.tolist() == [True]
    others_rose = 397 + 3 * (fresh.u > 0.7) + 5 * fresh.v
    assert explainer.evaluate(fresh, others_rose).holds.tolist() == [False]


def test_constant_labels_are_not_certain(X):
    explainer = DomainExplainer(random_state=0).fit(X, X.u > 0.7)
    three = X[X.u > 0.9][:3]
    row = explainer.evaluate(three, [True] * 3).iloc[0]
    assert row.mean_low < 0.6
    assert row.holds is None


def test_changed_is_empty_on_rows_like_those_of_fit(explainer, fresh):
    y = labels(fresh, risk(fresh))
    assert explainer.evaluate(fresh, y).changed.tolist() == [()]
    assert "Holds on the later rows" in explainer.to_html(fresh, y)


def test_changed_names_a_rate_that_rose(explainer, fresh):
    y = labels(fresh, risk(fresh) + explainer.domains_[0].contains(fresh))
    row = explainer.evaluate(fresh, y).iloc[0]
    assert (row.holds, row.changed) == (True, ("observed_rate",))
    page = explainer.to_html(fresh, y)
    assert "Changed: observed rate" in page
    assert "Holds on the later rows" not in page


@pytest.mark.parametrize("kept_count", [0, 60])
def test_changed_names_a_segment_that_vanished(explainer, fresh, kept_count):
    inside = explainer.domains_[0].contains(fresh)
    rows = pl.from_pandas(pd.concat([fresh[~inside], fresh[inside][:kept_count]]))
    explainer.estimator.function = lambda X: risk(X.to_pandas())
    assert explainer.evaluate(rows)["changed"].to_list() == [["coverage"]]


def test_changed_names_a_mean_that_moved(explainer, fresh):
    explainer.estimator.function = lambda X: 1.1 * risk(X)
    assert explainer.evaluate(fresh).changed.tolist() == [("mean",)]


def test_page_compares_weighted_rows_with_weighted_ones(explain, X, fresh):
    def weigh_rows(rows):
        return 1 + 9 * (rows.u > 0.9)

    explainer = explain(lambda X: X.u, X, None, weigh_rows(X), n_domains=1)
    assert "Changed:" not in explainer.to_html(fresh, sample_weight=weigh_rows(fresh))
    assert "That alone can show as a change" in explainer.to_html(fresh)
