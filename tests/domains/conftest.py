import numpy as np
import pandas as pd
import pytest

from skhv import DomainExplainer


class Scorer:
    """A model that is a function of its input, and that keeps each batch it gets."""

    classes_ = np.array(["no", "yes"])

    def __init__(self, function):
        self.function, self.batches = function, []

    def predict_proba(self, X):
        self.batches.append(X)
        score = np.asarray(self.function(X))
        score = 0.05 + 0.9 * score if score.dtype == bool else score.astype(float)
        return np.column_stack([1 - score, score])


@pytest.fixture
def scorer():
    return Scorer


@pytest.fixture
def explain():
    """Fit an explainer to a function: true is a score of 0.95, and false of 0.05."""

    def fit(function, X, y=None, sample_weight=None, groups=None, **params):
        explainer = DomainExplainer(Scorer(function), **{"random_state": 0} | params)
        return explainer.fit(X, y, sample_weight, groups)

    return fit


def make_table(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "u": rng.random(n),
            "v": rng.random(n),
            "count": rng.integers(0, 20, n),
            "city": rng.choice(["Oslo", "Rome", "Lima", "Kyiv", "Pune"], n),
            "flag": rng.random(n) < 0.5,
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
        }
    )


@pytest.fixture
def X():
    return make_table()


@pytest.fixture
def fresh():
    return make_table(20_000, seed=1)
