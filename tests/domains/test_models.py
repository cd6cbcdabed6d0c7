"""Native boosters, wrappers, column orders, and refitting an unfitted model."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import xgboost
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    PredefinedSplit,
    StratifiedKFold,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skhv import DomainExplainer, RuleListClassifier
from skhv._data.reading import as_table
from skhv.domains._model_adapter.adapter import ModelAdapter

X = pd.DataFrame(np.random.default_rng(0).random((800, 2)), columns=["debt ratio", "b"])
DEBT = X["debt ratio"]
TARGETS = {
    "binary": (DEBT > 0.7).astype(int),
    "multiclass": (3 * DEBT).astype(int),
    "regression": 1 + 5 * DEBT,
}
CATBOOST = {"iterations": 20, "verbose": 0, "thread_count": 1}
CATBOOST["allow_writing_files"] = False


def fit_lightgbm(objective, task, X):
    model_class = (
        lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    )
    model = model_class(objective=objective, n_estimators=20, verbose=-1, n_jobs=1)
    text = model.fit(X, TARGETS[task]).booster_.model_to_string()
    return lightgbm.Booster(model_str=text), model


def fit_xgboost(objective, task, X):
    model_class = (
        xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    )
    model = model_class(objective=objective, n_estimators=20, n_jobs=1)
    stored = model.fit(X, TARGETS[task]).get_booster().save_raw()
    return xgboost.Booster(model_file=stored), model


def fit_catboost(objective, task, X):
    params = CATBOOST | {"loss_function": objective}
    model_class = (
        catboost.CatBoostRegressor
        if task == "regression"
        else catboost.CatBoostClassifier
    )
    native = catboost.train(catboost.Pool(X, TARGETS[task]), params)
    return native, model_class(**params).fit(X, TARGETS[task])


@pytest.mark.parametrize(
    ("fit_booster", "objective", "task"),
    [
        (fit_lightgbm, "binary", "binary"),
        (fit_lightgbm, "softmax", "multiclass"),
        (fit_lightgbm, "poisson", "regression"),
        (fit_xgboost, "binary:logistic", "binary"),
        (fit_xgboost, "multi:softprob", "multiclass"),
        (fit_xgboost, "multi:softmax", "multiclass"),
        (fit_xgboost, "count:poisson", "regression"),
        (fit_catboost, "Logloss", "binary"),
        (fit_catboost, "CrossEntropy", "binary"),
        (fit_catboost, "MultiClass", "multiclass"),
        (fit_catboost, "RMSE", "regression"),
        (fit_catboost, "Poisson", "regression"),
    ],
)
def test_native_booster_scores_as_its_scikit_learn_wrapper(
    fit_booster, objective, task
):
    native, wrapper = fit_booster(objective, task, X)
    is_regressor = task == "regression"
    expected = wrapper.predict(X)[:, None] if is_regressor else wrapper.predict_proba(X)
    shuffled = X.assign(extra="a")[["b", "extra", "debt ratio"]]
    for rows in X, shuffled, X.to_numpy():
        table = as_table(rows)
        adapter = ModelAdapter.from_estimator(native, table)
        assert_allclose(adapter.predict_scores(table), expected, atol=1e-5)
    for model in native, wrapper:
        explainer = DomainExplainer(model, random_state=0).fit(shuffled)
        assert list(explainer.domains_[0].conditions) == ["debt ratio"]
        assert (explainer.domains_[0].target_class is None) == is_regressor
        with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
            clone(explainer).fit(X[["debt ratio"]])
    if not is_regressor:
        rules = RuleListClassifier(native, random_state=0).fit(shuffled)
        assert rules.score(shuffled, wrapper.predict(X).ravel()) > 0.98


@pytest.mark.parametrize("fit_booster", [fit_lightgbm, fit_xgboost, fit_catboost])
def test_booster_fitted_on_array_takes_frame_by_position(fit_booster):
    objective = {fit_lightgbm: "binary", fit_catboost: "Logloss"}.get(fit_booster)
    native, _ = fit_booster(objective or "binary:logistic", "binary", X.to_numpy())
    explainer = DomainExplainer(native, random_state=0).fit(X)
    (change,) = explainer.recourse({"debt ratio": 0.9, "b": 0.5}, ["debt ratio"])
    assert change.conditions["debt ratio"].high == pytest.approx(0.7, abs=0.05)


def test_extra_column_is_error_for_model_without_column_names():
    native, _ = fit_catboost("Logloss", "binary", X.to_numpy())
    with pytest.raises(ValueError, match=r"X has 3 columns.* fitted on 2"):
        DomainExplainer(native).fit(X.assign(extra=1.0))


def test_xgboost_margin_objective_gives_probabilities():
    params = {"objective": "binary:logitraw", "nthread": 1}
    booster = xgboost.train(params, xgboost.DMatrix(X, TARGETS["binary"]), 20)
    assert 0.9 < DomainExplainer(booster, random_state=0).fit(X).domains_[0].mean <= 1


def test_lightgbm_custom_objective_is_refused():
    def compute_gradients(predictions, data):
        return predictions - data.get_label(), np.ones_like(predictions)

    params = {"objective": compute_gradients, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(X, DEBT), 2)
    with pytest.raises(TypeError, match="custom objective"):
        DomainExplainer(booster).fit(X)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_extra_column_is_used_for_errors_and_on_request(convert):
    model = LogisticRegression(C=100).fit(convert(X), TARGETS["binary"])
    is_young = (DEBT > 0.6) & (np.arange(800) % 4 > 0)
    frame = convert(X.assign(age=np.where(is_young, "young", "old")).iloc[:, ::-1])

    def list_columns(y=None, **params):
        explainer = DomainExplainer(model, random_state=0, **params).fit(frame, y)
        return list(explainer.domains_[0].conditions)

    assert list_columns() == ["debt ratio"]
    assert list_columns(features=["age"]) == ["age"]
    assert list_columns(constraints={"age": "old"}) == ["age", "debt ratio"]
    assert list_columns(TARGETS["binary"] ^ is_young, output="error") == ["age"]


def test_row_needs_only_columns_of_model():
    model = DecisionTreeClassifier().fit(X, TARGETS["binary"])
    explainer = DomainExplainer(model, random_state=0).fit(X.assign(sex="f"))
    row = {"debt ratio": 0.9, "b": 0.5}
    assert explainer.explain_row(row) == explainer.explain_row(row | {"sex": "m"})
    with pytest.raises(ValueError, match=r"lacks the columns \['b'"):
        explainer.explain_row({"debt ratio": 0.9})


def test_pipeline_transforms_rows_once_for_scores_and_decisions():
    row_counts = []
    counter = FunctionTransformer(lambda rows: row_counts.append(len(rows)) or rows)
    model = make_pipeline(counter, LogisticRegression()).fit(X, TARGETS["binary"])
    table = as_table(X)
    adapter = ModelAdapter.from_estimator(model, table)
    scores = adapter.predict_scores(table)
    decisions = adapter.decide(table, scores)
    assert row_counts == [800, 800]  # the first is from fit
    assert_allclose(scores, model.predict_proba(X))
    assert_allclose(decisions[:, 1], model.predict(X))


def test_baseline_gets_its_own_columns():
    y = (DEBT > 0.7) | (X.b > 0.8)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    baseline = DecisionTreeClassifier(max_depth=1).fit(X[["debt ratio"]], y)
    explainer = DomainExplainer(model, baseline=baseline, random_state=0).fit(X)
    assert explainer.domains_[0].conditions["b"].low == pytest.approx(0.8, abs=0.01)


def test_column_transformer_does_without_dropped_column():
    selector = make_column_transformer((StandardScaler(), ["debt ratio"]))
    model = make_pipeline(selector, LogisticRegression()).fit(X, TARGETS["binary"])
    assert DomainExplainer(model, random_state=0).fit(X[["debt ratio"]]).domains_


class PassThroughClassifier(ClassifierMixin, BaseEstimator):
    """A user's wrapper that predicts without having been fitted itself."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        raise AssertionError("The wrapper must not be fitted.")

    def predict_proba(self, X):
        return self.model.predict_proba(X)

    def predict(self, X):
        return self.model.predict(X)


@pytest.mark.parametrize("wrap", [FixedThresholdClassifier, PassThroughClassifier])
def test_wrapper_of_fitted_model_is_not_refitted(wrap):
    rng = np.random.default_rng(1)
    training_rows = pd.DataFrame(rng.random((800, 2)), columns=X.columns)
    labels = np.where(training_rows["debt ratio"] > 0.7, "bad", "good")
    model = wrap(DecisionTreeClassifier().fit(training_rows, labels))
    y = np.where((DEBT > 0.7) | (X.b > 0.8), "bad", "good")
    explainer = DomainExplainer(model, output="error", random_state=0)
    assert explainer.fit(X, y).estimator_ is model
    assert "b" in explainer.domains_[0].conditions
    assert clone(explainer).fit(X, y).domains_ == explainer.domains_


def test_clusters_and_outliers_are_classes():
    model = make_pipeline(StandardScaler(), KMeans(4, random_state=0)).fit(X)
    domains = DomainExplainer(model, n_domains=1, random_state=0).fit(X).domains_
    assert [domain.target_class for domain in domains] == [0, 1, 2, 3]
    for domain in domains:
        assert (
            np.mean(model.predict(X)[domain.contains(X)] == domain.target_class) > 0.9
        )
    detector = IsolationForest(n_estimators=10, random_state=0).fit(X)
    assert (
        DomainExplainer(detector, random_state=0).fit(X).domains_[0].target_class == -1
    )


@pytest.mark.parametrize("output", ["score", "error"])
@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(
            DecisionTreeClassifier(random_state=0),
            {"max_depth": [1, 2]},
            cv=list(StratifiedKFold(2).split(X, TARGETS["binary"])),
        ),
        GridSearchCV(
            DecisionTreeClassifier(random_state=0),
            {"max_depth": [1, 2]},
            cv=PredefinedSplit(np.arange(800) % 2 - 1),
        ),
        catboost.CatBoostClassifier(cat_features=["code"], **CATBOOST),
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
    ],
    ids=["listed_folds", "predefined_split", "catboost", "xgboost"],
)
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_unfitted_model_is_cross_fitted_with_class_of_one_row(model, output):
    noise = np.random.default_rng(1).random(800)
    y = 2 * (np.where(X.b > 0.7, noise, DEBT) > 0.5)
    y[7] = 1
    target_class = 2 if output == "score" else None
    explainer = DomainExplainer(model, output=output, target_class=target_class)
    explainer = clone(explainer.set_params(random_state=0)).fit(X.assign(code=1), y)
    expected = "debt ratio" if output == "score" else "b"
    assert expected in explainer.domains_[0].conditions


@pytest.mark.parametrize("is_requested", [True, False])
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_fit_request_decides_whether_model_gets_weights(is_requested, wrap):
    y = TARGETS["binary"]
    weights = np.where(y, 9.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        model = wrap(LogisticRegression().set_fit_request(sample_weight=is_requested))
        fitted = DomainExplainer(model, random_state=0).fit(X, y, weights).estimator_
    expected = LogisticRegression().fit(X, y, weights if is_requested else None)
    assert_allclose(fitted.predict_proba(X), expected.predict_proba(X))


def test_explaining_from_threads_leaves_warning_filters_unchanged():
    filters_in_calls = []

    def predict(rows):
        filters_in_calls.append(list(warnings.filters))
        return rows.sum(axis=1)

    explainer = DomainExplainer(predict, random_state=0).fit(X.to_numpy())
    expected = list(warnings.filters)
    filters_in_calls.clear()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(explainer.explain_row, X.to_numpy()[:8]))
    assert filters_in_calls
    assert all(filters == expected for filters in [*filters_in_calls, warnings.filters])
