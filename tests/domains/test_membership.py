"""The parameter held_out, and the test that its default runs."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skhv import DomainExplainer


def draw_table(size, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(size, 6))).add_prefix("c")
    return X, rng.random(size) < expit(2 * X.c0 + X.c1 * X.c2)


def draw_texts(size, seed):
    rng = np.random.default_rng(seed)
    words = rng.zipf(1.2, size=(size, 12)) % 20_000
    has_bad_word = (words == 5).any(axis=1)
    y = rng.random(size) < np.where(has_bad_word, 0.6, 0.05)
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return pd.DataFrame({"text": texts}), y


MODELS = {
    "forest": (RandomForestClassifier(20, random_state=0), draw_table),
    "booster": (LGBMClassifier(num_leaves=40, verbose=-1, n_jobs=1), draw_table),
    "tf-idf": (
        make_pipeline(
            make_column_transformer((TfidfVectorizer(min_df=2), "text")),
            LogisticRegression(C=10),
        ),
        draw_texts,
    ),
}


def create_explainer(model, **params):
    return DomainExplainer(model, n_domains=1, random_state=0, **params)


@pytest.mark.parametrize("name", MODELS)
def test_errors_are_withheld_only_on_training_and_mixed_rows(name):
    model, draw_rows = MODELS[name]
    X, y = draw_rows(4000, 0)
    explainer = create_explainer(model.fit(X[:2000], y[:2000]), output="error")
    for rows in slice(0, 2000), slice(500, 2500):
        with pytest.warns(UserWarning, match="set held_out=True"):
            assert not explainer.fit(X[rows], y[rows]).domains_
    assert explainer.fit(X[2000:], y[2000:]).domains_
    assert not explainer.memorised_


def test_underconfident_model_gets_estimates_of_real_rows():
    model = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    model.fit(*draw_table(3000, 0))
    X, y = draw_table(3000, 1)
    default, stated = (
        create_explainer(model, held_out=value).fit(X, y).domains_[0]
        for value in ("auto", True)
    )
    assert (default.precision_on, default.mean_interval) == (
        "real",
        stated.mean_interval,
    )
    assert default.observed_rate == pytest.approx(y[default.contains(X)].mean())


def test_held_out_true_overrides_the_test():
    X = draw_table(1000, 0)[0]
    y = X.c0 + np.random.default_rng(1).normal(size=1000) * np.where(X.c3 > 1, 3, 0.3)
    model = RandomForestRegressor(10, random_state=0).fit(X, y)
    explainer = create_explainer(model, output="error", held_out=True).fit(X, y)
    assert "c3" in explainer.domains_[0].conditions
    assert not explainer.memorised_


def test_held_out_false_refuses_errors_and_widens_scores():
    X, y = draw_table(500, 0)
    model = LogisticRegression().fit(X, y)
    with pytest.warns(UserWarning, match="held_out is False.*unfitted estimator"):
        explainer = create_explainer(model, output="error", held_out=False).fit(X, y)
    assert not explainer.domains_
    seen, unseen = (
        create_explainer(model, held_out=value).fit(X, y).domains_[0]
        for value in (False, True)
    )
    assert np.ptp(seen.mean_interval) > np.ptp(unseen.mean_interval)
    assert seen.observed_rate < unseen.observed_rate
