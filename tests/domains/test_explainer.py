import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from skhv import DomainExplainer

IRIS = load_iris(return_X_y=True, as_frame=True)


@pytest.mark.filterwarnings(
    "ignore:.*(is constant|No box of the permitted):UserWarning"
)
@parametrize_with_checks([DomainExplainer(DecisionTreeClassifier(random_state=0))])
def test_common_checks(estimator, check):
    check(estimator)


def test_a_fitted_model_is_used_as_it_is():
    X, y = IRIS
    model = LogisticRegression(max_iter=500).fit(X, y)
    before, explainer = pickle.dumps(model), DomainExplainer(model, random_state=0)
    search = GridSearchCV(explainer, {"max_conditions": [1, 2]}, cv=2).fit(
        X.sample(frac=1, random_state=0)
    )
    assert search.best_estimator_.estimator_ is model
    assert search.best_score_ > 0.25
    assert pickle.dumps(model) == before
    assert not any("__" in name for name in explainer.get_params())
    with pytest.raises(ValueError, match="is fitted"):
        explainer.set_params(estimator__C=2)


def test_an_unfitted_model_is_cloned():
    explainer = DomainExplainer(LogisticRegression(max_iter=500)).set_params(
        estimator__C=2
    )
    assert explainer.fit(*IRIS).estimator_.C == 2
    assert not hasattr(explainer.estimator, "coef_")
    with pytest.raises(ValueError, match="not fitted"):
        clone(explainer).fit(IRIS[0])


def test_domains_as_features_leak_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)), rng.integers(2, size=600)
    explainer = DomainExplainer(
        RandomForestClassifier(10, random_state=0), random_state=0
    )
    model = make_pipeline(explainer, LogisticRegression())
    assert cross_val_score(model, X, y, scoring="roc_auc").mean() == pytest.approx(
        0.5, abs=0.05
    )
    assert cross_val_score(model, X, X[:, 0] > 0, scoring="roc_auc").mean() > 0.95


def test_boxes_of_a_fitted_model_do_not_depend_on_the_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 5))
    y = X[:, 0] + rng.normal(size=1200) > 1
    forest = RandomForestClassifier(20, min_samples_leaf=20, random_state=0)
    explainer = DomainExplainer(forest.fit(X[:600], y[:600]), random_state=0)
    features = explainer.fit_transform(X[600:])
    assert features[:, 0] @ y[600:] > 2 * y.mean() * features[:, 0].sum()
    for labels in y[600:], rng.permutation(y[600:]):
        np.testing.assert_array_equal(
            explainer.fit_transform(X[600:], labels), features
        )


def test_every_class_in_order_whatever_n_jobs_is(capsys):
    X, y = IRIS
    explainer = DomainExplainer(DecisionTreeClassifier(random_state=0), random_state=0)
    domains = explainer.fit(X, y + 1).domains_
    assert [domain.target_class for domain in domains] == [1, 2, 3]
    assert min(domain.observed_rate for domain in domains) > 0.85
    assert (
        clone(explainer).set_params(n_jobs=2, verbose=1).fit(X, y + 1).domains_
        == domains
    )
    assert "3/3" in capsys.readouterr().err
    assert pickle.loads(pickle.dumps(explainer)).domains_ == domains
    assert (
        explainer.set_params(target_class=1)
        .fit(X[:100], y[:100] + 1)
        .domains_[0]
        .contains(X)[:50]
        .all()
    )


def test_set_output(explain, X):
    explainer = explain(lambda X: X.u > 0.5, X).set_output(transform="pandas")
    result = explainer.transform(X[5:])
    assert list(result) == ["domainexplainer0"]
    assert result.index.equals(X.index[5:])
    with pytest.raises(ValueError, match="city"):
        explainer.transform(X.drop(columns="city"))


def test_what_cannot_be_found_is_a_warning(explain, X):
    with pytest.warns(UserWarning, match="constant"):
        explainer = explain(lambda X: np.full(len(X), 0.3), X)
    assert (explainer.domains_, explainer.transform(X).shape, explainer.score(X)) == (
        [],
        (3000, 0),
        0,
    )
    assert explainer.summary().empty
    with pytest.warns(UserWarning, match="No box of the permitted"):
        assert not explain(lambda X: X.u, X, features=["v"]).domains_
    with pytest.warns(UserWarning, match="already meet"):
        assert explain(lambda X: X.u, X, threshold=0.2).domains_[0].coverage == 1
    with pytest.warns(UserWarning, match=r"reachable is 0.9(5|49)"):
        (domain,) = explain(lambda X: X.u > 0.5, X, threshold=0.99).domains_
    assert not domain.meets_threshold
    assert domain.coverage == pytest.approx(0.5, abs=0.02)
    assert "does not reach" in str(domain)


def fail(scores):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda scores: scores * np.nan, ValueError, "NaN.*'city'"),
        (lambda scores: scores[:, :1], ValueError, "shape"),
        (lambda scores: scores[1:], ValueError, "shape"),
        (lambda scores: 1 // 0, ZeroDivisionError, "rows from skhv"),
        (fail, KeyboardInterrupt, None),
    ],
)
def test_a_model_that_fails_leaves_the_explainer_as_it_was(
    explain, scorer, X, damage, error, message
):
    class Failing(scorer):
        def predict_proba(self, X):
            return damage(super().predict_proba(X))

    new = DomainExplainer(Failing(lambda X: X.v))
    with pytest.raises(error, match=message):
        new.fit(X)
    with pytest.raises(NotFittedError):
        new.transform(X)
    fitted = explain(lambda X: X.u, X)
    domains, score = fitted.domains_, fitted.score(X)
    with pytest.raises(error, match=message):
        fitted.set_params(estimator=Failing(lambda X: X.v)).fit(X[["v", "city"]])
    assert (fitted.domains_, fitted.score(X)) == (domains, score)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("searched", [False, True])
def test_weights_and_groups_reach_an_unfitted_model(routing, searched):
    X, y = IRIS
    weights, groups = np.linspace(0.1, 5, 150), np.arange(150) % 9
    with config_context(enable_metadata_routing=routing):
        scaler, last = StandardScaler(), LogisticRegression()
        scoring = get_scorer("accuracy")
        if routing:
            scaler.set_fit_request(sample_weight=False)
            last.set_fit_request(sample_weight=True)
            scoring.set_score_request(sample_weight=True)
        model = make_pipeline(scaler, last)
        if searched:
            model = GridSearchCV(
                model, {}, scoring=scoring, cv=GroupKFold(2), error_score="raise"
            )
        fitted = (
            DomainExplainer(model, random_state=0).fit(X, y, weights, groups).estimator_
        )
    expected = LogisticRegression().fit(StandardScaler().fit_transform(X), y, weights)
    assert (fitted.best_estimator_ if searched else fitted)[-1].coef_ == pytest.approx(
        expected.coef_
    )


def test_a_joblib_backend_without_generators():
    explainer = DomainExplainer(GaussianNB(), random_state=0)
    expected = explainer.fit(*IRIS).domains_
    with joblib.parallel_config(backend="multiprocessing"):
        assert explainer.fit(*IRIS).domains_ == expected


class WithProba(RegressorMixin, BaseEstimator):
    """A regressor as skorch has them."""

    def predict(self, X):
        return 10 * X[:, :1]

    predict_proba = predict


class WithClasses(RegressorMixin, BaseEstimator):
    """A regressor as CatBoost has them."""

    classes_ = np.array([])
    predict = WithProba.predict


@pytest.mark.parametrize(
    "model",
    [
        WithProba(),
        WithClasses(),
        SimpleNamespace(predict=WithProba().predict, predict_proba=WithProba().predict),
    ],
)
def test_regressors_that_look_like_classifiers(model):
    X = np.random.default_rng(0).random((500, 2))
    domain = DomainExplainer(model, random_state=0).fit(X, 10 * X[:, 0]).domains_[0]
    assert domain.target_class is None
    assert domain.mean == pytest.approx(5 + 5 * domain.conditions["x0"].low, abs=0.2)


def test_a_classifier_without_probabilities():
    with pytest.raises(TypeError, match="CalibratedClassifierCV"):
        DomainExplainer(LinearSVC()).fit(*IRIS)


def test_threads_agree(explain, X):
    explainer = explain(lambda X: X.u * X.v, X)
    rows = [X.iloc[i] for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(explainer.explain_row, rows)) == list(
            map(explainer.explain_row, rows)
        )


def test_a_single_class_shows_its_searches(explain, X, capsys):
    quiet = explain(lambda X: X.u > 0.7, X)
    assert not capsys.readouterr().err
    assert explain(lambda X: X.u > 0.7, X, verbose=1).domains_ == quiet.domains_
    assert "8 searches" in capsys.readouterr().err
