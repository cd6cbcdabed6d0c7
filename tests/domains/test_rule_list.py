import json
import pickle
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from skhv import RuleListClassifier


@parametrize_with_checks([RuleListClassifier(random_state=0)])
def test_common_checks(estimator, check):
    check(estimator)


def planted(X):
    tests = [
        X.gappy.isna() & (X.u > 0.5),
        X.city.isin(["Oslo", "Rome"]) & (X["count"] < 8),
        X.v > 0.8,
    ]
    return np.select(tests, ["it's <b>", "b", "it's <b>"], "c")


@pytest.fixture
def fitted(X):
    return RuleListClassifier(random_state=0).fit(X, planted(X))


def test_a_planted_list_is_found_with_no_spare_rule(fitted, fresh):
    assert fitted.score(fresh, planted(fresh)) > 0.997
    assert len(fitted.rules_) <= 3
    assert "flag" not in str(fitted)


def test_a_rare_class_is_found_behind_rules_that_gain_nothing_alone():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 8))
    y = (X[:, :6] > 0.4).all(axis=1)
    rules = RuleListClassifier(max_conditions=2, random_state=0).fit(X[:3000], y[:3000])
    assert rules.score(X[3000:], y[3000:]) > 1 - y.mean() / 5


def test_the_first_rule_that_holds_decides(fitted, X):
    domains, expected = [*fitted.rules_, fitted.default_], np.zeros(len(X), int)
    for i, domain in reversed(list(enumerate(domains))):
        expected[domain.contains(X)] = i
    assert_array_equal(fitted.apply(X), expected)
    assert_array_equal(fitted.predict(X), [domains[i].target_class for i in expected])
    shares = np.bincount(expected) / len(X)
    assert [domain.coverage for domain in domains] == pytest.approx(shares)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_sql_gives_the_labels_of_predict(fitted, fresh, dialect):
    rows = fresh[:2000].assign(city=lambda f: f.city.where(f.u > 0.1, "Bonn"))
    rows = rows.assign(city=rows.city.where(rows.v > 0.1))
    query = f"SELECT {fitted.to_sql(dialect)} FROM cases"
    engine = duckdb.connect() if dialect == "duckdb" else sqlite3.connect(":memory:")
    if dialect == "duckdb":
        engine.register("cases", rows)
    else:
        rows.to_sql("cases", engine)
    labels = [label for (label,) in engine.execute(query).fetchall()]
    engine.close()
    assert_array_equal(labels, fitted.predict(rows))


def test_stored_lists_predict_and_print_the_same(fitted, X):
    stored = json.loads(json.dumps(fitted.to_dict()))
    for twin in (
        RuleListClassifier.from_dict(stored),
        pickle.loads(pickle.dumps(fitted)),
    ):
        assert_array_equal(twin.predict(X), fitted.predict(X))
        assert str(twin) == str(fitted)
    with pytest.raises(ValueError, match="damaged"):
        RuleListClassifier.from_dict(stored | {"classes": ["b"]})
    with pytest.raises(ValueError, match="Upgrade"):
        RuleListClassifier.from_dict(stored | {"format_version": 99})


def test_labels_stay_text_in_html(fitted):
    assert "<b>" not in fitted._repr_html_()
    assert "&lt;b&gt;" in fitted._repr_html_()


def test_polars_gives_the_same_list(fitted, X):
    other = clone(fitted).fit(pl.from_pandas(X), planted(X))
    assert other.rules_ == fitted.rules_


@pytest.mark.parametrize(("rate", "weight"), [(0.5, 1), (0.02, 50)])
def test_coin_flips_get_no_rules_under_any_weights(X, rate, weight):
    y = np.random.default_rng(7).random(len(X)) < rate
    rules = RuleListClassifier(random_state=0).fit(X, y, np.where(y, weight, 1))
    assert not rules.rules_


def test_a_list_without_rules_names_the_largest_class(X):
    y = pd.Series(np.random.default_rng(7).random(len(X)) < 0.3, dtype="boolean")
    rules = RuleListClassifier(random_state=0).fit(X, y)
    assert not rules.rules_
    assert rules.fidelity_ == pytest.approx(0.7, abs=0.03)
    assert duckdb.sql(f"SELECT {rules.to_sql()}").fetchall() == [(False,)]
    assert rules.classes_.dtype == bool


@pytest.mark.parametrize("is_training_data", [False, True])
def test_fidelity_is_that_of_new_rows(is_training_data):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=12_000) > 0
    forest = RandomForestClassifier(30, random_state=0).fit(X[:1500], y[:1500])
    rows = X[:1500] if is_training_data else X[1500:3000]
    rules = RuleListClassifier(forest, random_state=0).fit(rows)
    agreement = np.mean(rules.predict(X[3000:]) == forest.predict(X[3000:]))
    assert rules.fidelity_ == pytest.approx(agreement, abs=0.025)
    assert rules.score(X[3000:]) == agreement


def test_a_column_that_the_model_ignores_never_appears(scorer, X):
    X = X.assign(twin=X.u + 0.01 * X.v)
    model = scorer(lambda X: X.u + 0.2 * X["count"] / 20 > 0.6)
    rules = RuleListClassifier(model, random_state=0).fit(X)
    assert {name for rule in rules.rules_ for name in rule.conditions} == {"u", "count"}


def test_a_grid_search_over_a_fitted_model_without_probabilities():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X, y = (X - X.mean()) / X.std(), y.map(dict(enumerate("abc")))
    rules = RuleListClassifier(model := LinearSVC().fit(X, y), random_state=0)
    search = GridSearchCV(rules, {"n_rules": [1, 4]}, cv=2).fit(X, y)
    assert search.best_params_ == {"n_rules": 4}
    assert search.best_estimator_.estimator_ is model
    assert search.best_score_ > 0.8


def test_weights_choose_the_rules():
    X = pd.DataFrame({"x": np.arange(400) % 200})
    y = np.where(np.arange(400) < 200, X.x >= 50, X.x >= 150)
    for heavy, bound in (True, 50), (False, 150):
        weights = np.where((np.arange(400) < 200) == heavy, 5, 1)
        rules = RuleListClassifier(random_state=0).fit(X, y, weights)
        assert_array_equal(rules.predict(X), X.x >= bound)


def test_progress_is_shown_only_when_asked_for(fitted, X, capsys):
    assert str(clone(fitted).fit(X, planted(X))) == str(fitted)
    assert not capsys.readouterr().err
    assert str(clone(fitted).set_params(verbose=1).fit(X, planted(X))) == str(fitted)
    assert "100%" in capsys.readouterr().err


def test_a_failed_fit_keeps_the_rules(fitted, X):
    before, numbers = str(fitted), X[["u", "v"]]
    with pytest.raises(ValueError, match="a classifier"):
        fitted.set_params(estimator=LinearRegression().fit(numbers, X.u)).fit(numbers)
    assert str(fitted) == before
    assert len(fitted.predict(X)) == len(X)


def test_column_that_matters_in_few_rows_is_used(scorer):
    X = np.random.default_rng(0).normal(size=(6000, 40))
    model = scorer(
        lambda X: (X[:, 0] > 0) ^ ((X[:, 1] > 1.5) & (X[:, 2] > 0.5) & (X[:, 3] > 0))
    )
    rules = RuleListClassifier(model, random_state=0).fit(X).rules_
    assert {n for rule in rules for n in rule.conditions} == {"x0", "x1", "x2", "x3"}
    assert {rule.kind for rule in rules} == {"list_rule"}


def test_rule_for_synthetic_rows_alone_is_dropped(scorer):
    # No real row has both columns high, but synthetic ones do.
    X = np.random.default_rng(0).random((400, 2))
    X = X[X.min(axis=1) < 0.8][:60]
    model = scorer(lambda X: (X.min(axis=1) > 0.8) | (X[:, 0] < 0.3))
    rules = RuleListClassifier(model, random_state=0).fit(X)
    assert set(rules.apply(X)) == set(range(len(rules.rules_) + 1))
