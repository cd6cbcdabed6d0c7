"""Boxes on errors, differences, functions and y itself."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import (
    confusion_matrix,
    log_loss,
    mean_absolute_error,
    mean_squared_error,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skhv import Domain, DomainDisplay, DomainExplainer

SLICES = {
    "numbers": lambda X: (X.v > 0.6) & (X["count"] < 5),
    "levels": lambda X: (X.city == "Lima") & X.flag,
    "gaps": lambda X: X.gappy.isna(),
}


def labels(X, weak):
    """Return the labels that ``u > 0.5`` gets wrong for half of the weak rows."""
    is_wrong = np.random.default_rng(3).random(len(X)) < np.where(weak, 0.5, 0.05)
    return np.where((X.u > 0.5) ^ is_wrong, "yes", "no")


def overlap(domain, X, rows):
    inside = domain.contains(X)
    return (inside & rows).sum() / (inside | rows).sum()


def find(*args, **params):
    return DomainExplainer(*args, random_state=0, **params)


@pytest.fixture
def model(scorer):
    return scorer(lambda X: X.u > 0.5)


@pytest.mark.parametrize("output", ["error", "loss"])
@pytest.mark.parametrize("weak", SLICES.values(), ids=SLICES)
def test_a_planted_weak_slice_is_found(model, X, weak, output):
    (domain,) = find(model, output=output).fit(X, labels(X, weak(X))).domains_
    assert overlap(domain, X, weak(X)) > 0.85
    truth = 0.5 if output == "error" else -np.log([0.05, 0.95]).mean()
    assert domain.mean_interval[0] < truth < domain.mean_interval[1]


@pytest.mark.parametrize("as_dates", [False, True])
def test_one_weak_day_of_a_year_is_found(model, fresh, as_dates):
    day = np.random.default_rng(9).integers(365, size=len(fresh))
    X = fresh.assign(day=np.datetime64("2024-01-01") + day if as_dates else day)
    domains = find(model, output="error").fit(X, labels(X, day == 200)).domains_
    assert overlap(domains[0], X, day == 200) > 0.75


def test_the_text_and_the_tables_name_the_quantity(model, X):
    y = labels(X, X.gappy.isna())
    explainer = find(model, output="error").fit(X, y)
    domain, wrong = explainer.domains_[0], (X.u > 0.5) != (y == "yes")
    assert f"error rate: {domain.mean:.0%} [" in str(domain)
    assert f"against {wrong.mean():.0%} overall" in explainer._repr_html_()
    assert Domain.from_dict(domain.to_dict()) == domain
    for table in explainer.summary(), explainer.evaluate(X, y):
        assert table["quantity"].tolist() == ["error rate"]
        assert table["overall_mean"][0] == pytest.approx(wrong.mean())
    inside = domain.contains(X)
    expected = inside.mean() ** 0.5 * (wrong[inside].mean() - wrong.mean())
    assert explainer.score(X, y) == pytest.approx(expected)
    for kind in "bars", "scatter":
        display = DomainDisplay.from_explainer(explainer, X, y, kind=kind)
        assert "error rate" in display.ax_.get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize(
    ("output", "metric"),
    [
        ("error", mean_absolute_error),
        ("loss", mean_squared_error),
        ("residual", lambda y, predicted: np.mean(y - predicted)),
    ],
)
def test_a_regressors_figures_are_the_usual_metrics(X, output, metric):
    X = X[["u", "v"]]
    y = X.u + (X.v > 0.9) + 0.1 * np.random.default_rng(5).normal(size=len(X))
    model = LinearRegression().fit(X[X.v < 0.9], y[X.v < 0.9])
    explainer = pickle.loads(pickle.dumps(find(model, output=output).fit(X, y)))
    inside = explainer.domains_[0].contains(X)
    assert overlap(explainer.domains_[0], X, X.v > 0.9) > 0.95
    expected = metric(y[inside], model.predict(X[inside]))
    assert explainer.evaluate(X, y)["mean"][0] == pytest.approx(expected)


def test_many_classes_share_one_set_of_loss_boxes(X):
    X = X[["u", "v"]]
    y = (3 * np.where(X.v > 0.8, 1 - X.u, X.u)).astype(int)
    model = LogisticRegression().fit(X[X.v < 0.8], y[X.v < 0.8])
    explainer = find(model, output="loss").fit(X, y)
    assert {domain.target_class for domain in explainer.domains_} == {None}
    expected = log_loss(y, model.predict_proba(X))
    assert explainer.domains_[0].overall_mean == pytest.approx(expected)
    residuals = find(model, output="residual").fit(X, y).domains_
    assert {domain.target_class for domain in residuals} >= {0, 2}


def test_errors_need_no_probabilities(X):
    X, weak = X[["u", "v"]], X.v > 0.8
    y = labels(X, weak)
    explainer = find(LinearSVC().fit(X[~weak], y[~weak]), output="error").fit(X, y)
    assert overlap(explainer.domains_[0], X, weak) > 0.5


@pytest.mark.parametrize("noise", ["flat", "a few huge", "unequal", "residuals"])
def test_noise_seldom_gives_a_box(noise):
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 5))
        y = {
            "flat": rng.random(500) < 0.2,
            "a few huge": rng.pareto(1.1, 500),
            "unequal": rng.normal(size=500) * np.exp(X[:, 0]),
            "residuals": (rng.random(500) < expit(2 * X[:, 0])) - expit(2 * X[:, 0]),
        }[noise]
        with warnings.catch_warnings(action="ignore"):
            found += bool(find().fit(X, y).domains_)
    assert found <= 1


@pytest.mark.parametrize("goal", ["high", "low"])
def test_class_weights_do_not_turn_noise_into_boxes(goal):
    found = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(800, 5)), rng.random(800) < 0.03
        with warnings.catch_warnings(action="ignore"):
            found += bool(find(goal=goal).fit(X, y, np.where(y, 30, 1)).domains_)
    assert found <= 1


def test_training_rows_get_a_warning_and_an_unfitted_model_is_cross_fitted(X):
    X, weak = X[["u", "v"]][:1500], X.v[:1500] > 0.8
    y, forest = labels(X, weak), RandomForestClassifier(20, random_state=0)
    with pytest.warns(UserWarning, match="trained on these rows"):
        seen = find(clone(forest).fit(X, y), output="loss").fit(X, y)
    assert (seen.domains_, seen.memorised_) == ([], True)
    # Copies that fell into different folds would hide the errors.
    twice = np.tile(np.arange(1500), 2)
    explainer = find(forest, output="error").fit(X.iloc[twice], y[twice])
    assert overlap(explainer.domains_[0], X, weak) > 0.8
    assert explainer.domains_[0].mean == pytest.approx(0.5, abs=0.08)
    assert explainer.estimator_.score(X, y) > 0.95


def test_an_underconfident_forest_is_not_taken_to_know_new_rows():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.5
    # Each class has its own spread, which synthetic rows blur.
    X = rng.normal(size=(4000, 12)) * np.where(y, 1.7, 1)[:, None]
    forest = RandomForestClassifier(50, random_state=0).fit(X[:2000], y[:2000])
    with warnings.catch_warnings(action="ignore"):
        assert not find(forest, output="loss").fit(X[2000:], y[2000:]).memorised_


def test_an_id_does_not_hide_copies_from_the_folds(X):
    X, y = X[["u", "v"]][:600], labels(X, X.v > 0.7)[:600]
    rows, forest = (
        np.repeat(np.arange(600), 3),
        RandomForestClassifier(20, random_state=0),
    )
    model = make_pipeline(make_column_transformer(("passthrough", ["u", "v"])), forest)
    copies = X.iloc[rows].assign(id=np.arange(1800))
    domain = find(model, output="error").fit(copies, y[rows]).domains_[0]
    assert domain.overall_mean > 0.15  # with leaking copies, it is under 0.05


def test_a_tree_on_its_own_rows_is_no_baseline(X):
    X, y = X[["u", "v"]], labels(X, X.v > 0.7)
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="trained on these rows"):
        explainer = find(LogisticRegression(), baseline=tree, output="error").fit(X, y)
    assert not explainer.domains_


def test_a_function_gets_the_rows_index(X):
    X = X.sample(frac=1, random_state=0)
    saved = X.u + (X.v > 0.8)
    explainer = find(lambda rows: saved.loc[rows.index], output="error").fit(X, X.u)
    assert explainer.domains_[0].overall_mean == pytest.approx((X.v > 0.8).mean())


def test_cross_fitting_survives_a_class_of_one_row(X):
    X, y = X[["u", "v"]], labels(X, X.v > 0.8)
    y[0] = "a"
    explainer = find(LogisticRegression(), output="loss").fit(X, y)
    assert "v" in explainer.domains_[0].conditions


def test_a_baseline_shows_where_the_model_changed(scorer, X):
    old = scorer(lambda X: 0.5 * X.u)
    new = scorer(lambda X: 0.5 * X.u + 0.3 * (X.city == "Kyiv"))
    explainer = clone(find(new, baseline=old)).fit(X)
    (domain,) = explainer.domains_
    assert (repr(domain), domain.mean) == ("<Domain city = Kyiv>", pytest.approx(0.3))
    assert 'change in score for class "yes": +0.3' in str(domain)
    assert explainer.baseline is old


def test_a_baseline_shows_where_the_model_got_worse(scorer, model, X):
    worse = scorer(lambda X: (X.u > 0.5) ^ (X.city == "Kyiv"))
    explainer = find(worse, baseline=model, output="error").fit(X, labels(X, False))
    assert repr(explainer.domains_[0]) == "<Domain city = Kyiv>"
    assert explainer.domains_[0].mean == pytest.approx(0.9, abs=0.05)


def test_a_function_is_a_model(X):
    (domain,) = find(lambda X: 10.0 * (X["count"] > 14)).fit(X).domains_
    assert (repr(domain), domain.mean) == ("<Domain count >= 15>", pytest.approx(10))


def test_without_a_model_the_boxes_show_drift(X, fresh):
    new = fresh[:3000].assign(gappy=lambda f: f.gappy.where(f.city != "Pune"))
    rows, is_new = pd.concat([X, new]), np.arange(6000) >= 3000
    search = GridSearchCV(
        find(), {"max_conditions": [1, 2]}, cv=[(np.arange(6000),) * 2]
    )
    domain = search.fit(rows, is_new).best_estimator_.domains_[0]
    assert set(domain.conditions) == {"city", "gappy"}
    assert "rate of class True: 8" in str(domain)


@pytest.mark.parametrize(
    ("convert", "classes"),
    [
        (np.asarray, {0, 1, 2}),
        (lambda y: 1.0 * y, {None}),
        (pd.Categorical, {0, 1, 2}),
        (lambda y: y.astype("Int64"), {0, 1, 2}),
    ],
)
def test_few_integers_are_labels_and_floats_are_amounts(X, convert, classes):
    domains = find().fit(X, convert((3 * X.u).astype(int))).domains_
    assert {domain.target_class for domain in domains} == classes


@pytest.mark.parametrize(
    ("params", "has_y", "message"),
    [
        ({"output": "error"}, False, "requires y"),
        ({"estimator": None}, False, "requires y"),
        ({"output": "errors"}, True, "output must be"),
        ({"output": "loss", "measure": "kde"}, True, "measure must be 'data'"),
        ({"estimator": None, "output": "loss"}, True, "if estimator is None"),
        (
            {"output": "false_discovery_rate", "baseline": len},
            True,
            "takes no baseline",
        ),
        ({"output": lambda y, score: score.mean()}, True, "one number per row"),
        ({"output": lambda y, score: score * np.inf}, True, "returned infinity"),
        ({"estimator": len, "output": "false_positive_rate"}, True, "for a regressor"),
        ({"held_out": "yes"}, True, "held_out must be"),
        ({"baseline": LogisticRegression()}, True, "a fitted model"),
        ({"baseline": lambda X: X.u}, True, "must predict the same"),
    ],
)
def test_bad_questions(model, X, params, has_y, message):
    with pytest.raises(ValueError, match=message):
        find(model).set_params(**params).fit(X, labels(X, False) if has_y else None)


RATES = {
    "false_positive_rate": lambda tn, fp, fn, tp: (fp, fp + tn),
    "false_negative_rate": lambda tn, fp, fn, tp: (fn, fn + tp),
    "false_discovery_rate": lambda tn, fp, fn, tp: (fp, fp + tp),
}


@pytest.mark.parametrize("output", RATES)
def test_rates_match_weighted_confusion_matrix(scorer, X, output):
    weights, y = 1 + X.flag, labels(X, X.city == "Lima")
    model = scorer(lambda X: X.u - 0.2)
    explainer = find(model, output=output, decision_threshold=0.3, held_out=True)
    explainer.set_params(features=["city"])
    (domain,) = explainer.fit(X, y, weights).domains_
    assert repr(domain) == "<Domain city = Lima>"

    def count_errors(rows):
        pairs = (y == "yes")[rows], (X.u >= 0.5)[rows]
        return RATES[output](
            *confusion_matrix(*pairs, sample_weight=weights[rows]).flat
        )

    (errors, count), (all_errors, total) = map(
        count_errors, [X.city == "Lima", X.u >= 0]
    )
    row = explainer.evaluate(X, y, weights).iloc[0]
    assert row["mean"] == pytest.approx(errors / count)
    assert domain.overall_mean == pytest.approx(all_errors / total)
    assert domain.mean_interval[0] < 0.5 < domain.mean_interval[1]
    assert domain.coverage == pytest.approx(
        np.average(X.city == "Lima", weights=weights)
    )
    assert explainer.score(X, y, weights) == pytest.approx(
        (count / total) ** 0.5 * (errors / count - all_errors / total)
    )
    name = f'{output.replace("_", "-", 1).replace("_", " ")} for class "yes"'
    assert row["quantity"] == f"{name} at threshold 0.3"
    assert f"{name} at threshold 0.3: " in str(domain)
    assert Domain.from_dict(domain.to_dict()) == domain


def test_threshold_and_its_class_are_named_and_checked(model, X):
    y = labels(X, X.gappy.isna())
    explainer = find(model, output="error", held_out=np.True_, target_class="no")
    domain = (
        explainer.set_params(decision_threshold=np.float32(0.25)).fit(X, y).domains_[0]
    )
    assert 'error rate at threshold 0.25 on class "no": ' in str(domain)
    assert Domain.from_dict(json.loads(json.dumps(domain.to_dict()))) == domain
    explainer.set_params(decision_threshold=0.5).fit(X, y)
    with pytest.raises(ValueError, match=r"decision_threshold must be 0\.5"):
        explainer.evaluate(X, y, domains=domain)


def test_cv_takes_boolean_masks(X):
    X, y, is_early = X[["u", "v"]], labels(X, X.v > 0.7), np.arange(len(X)) < 1500
    explainer = find(LogisticRegression(), output="error", cv=[(is_early, ~is_early)])
    model = LogisticRegression().fit(X[is_early], y[is_early])
    assert explainer.fit(X, y).domains_[0].overall_mean == pytest.approx(
        1 - model.score(X[~is_early], y[~is_early])
    )


def test_rate_is_plotted_over_its_denominator(model, X):
    y = labels(X, X.v > 0.7)
    explainer = find(model, output="false_negative_rate", held_out=True).fit(X, y)
    display = DomainDisplay.from_explainer(explainer, X, y, kind="scatter")
    assert np.isfinite(display.outputs["yes"]).sum() == (y == "yes").sum()
    page = explainer.to_html(X, y)
    assert "false-negative rate for class &#34;yes&#34; at the model&#39;s" in page


def test_each_class_has_its_own_denominator(X):
    X = X[["u", "v"]]
    y = (3 * np.where(X.v > 0.8, (X.u + 0.5) % 1, X.u)).astype(int)
    model = LogisticRegression(C=100).fit(X[X.v < 0.8], y[X.v < 0.8])
    explainer = find(model, output="false_negative_rate", n_domains=1, held_out=True)
    domains = explainer.fit(X, y).domains_
    assert [domain.target_class for domain in domains] == [0, 1, 2]
    for label, domain in enumerate(domains):
        expected = np.mean(model.predict(X[y == label]) != label)
        assert domain.overall_mean == pytest.approx(expected)


def test_empty_denominator_warns(scorer, X):
    explainer = find(scorer(lambda X: X.u / 3), output="false_discovery_rate")
    with pytest.warns(UserWarning, match="No row is in the denominator"):
        assert not explainer.set_params(held_out=True).fit(X, labels(X, False)).domains_


def missed_cost(y_true, y_score):
    return np.where(y_true == "yes", 100 * (1 - y_score), np.nan)


def test_function_gets_original_labels_and_skips_nan(model, X):
    y = labels(X, X.gappy.isna())
    explainer = find(model, output=missed_cost, held_out=True, features=["gappy"]).fit(
        X, y
    )
    domain = explainer.domains_[0]
    costs = missed_cost(y, model.predict_proba(X)[:, 1])
    assert repr(domain) == "<Domain gappy is missing>"
    assert 'mean missed_cost for class "yes": ' in str(domain)
    assert domain.overall_mean == pytest.approx(np.nanmean(costs))
    assert explainer.evaluate(X, y)["mean"][0] == pytest.approx(
        np.nanmean(costs[X.gappy.isna()])
    )


@pytest.mark.parametrize("cv", [3, GroupKFold(3), TimeSeriesSplit(3)], ids=repr)
def test_cv_gives_the_errors_of_its_folds(X, cv):
    X, y, groups = X[["u", "v"]], labels(X, X.v > 0.7), np.arange(len(X)) % 30
    tree = DecisionTreeClassifier(random_state=0)
    explainer = find(tree, output="error", cv=cv).fit(X, y, groups=groups)
    splitter = GroupKFold(3) if cv == 3 else cv
    splits = splitter.split(X, y, groups if isinstance(splitter, GroupKFold) else None)
    errors = [
        clone(tree).fit(X.iloc[train], y[train]).predict(X.iloc[test]) != y[test]
        for train, test in splits
    ]
    assert explainer.domains_[0].overall_mean == pytest.approx(
        np.concatenate(errors).mean(), abs=0.02 if cv == 3 else 1e-9
    )


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "2 folds or more"),
        ([([0, 1], [1, 2])], "own training"),
        ([], "one fold or more"),
    ],
)
def test_invalid_cv_raises(X, cv, message):
    with pytest.raises(ValueError, match=message):
        find(LogisticRegression(), output="error", cv=cv).fit(X[["u"]], X.u > 0.5)
