"""Fitted models to explain, with separate rows to train, to explain and to check on."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from benchmarks import tables

TABLES = [
    *["OJ", "cells", "credit_data", "mlc_churn", "diamonds", "HI"],
    *["email", "hpc_data", "wa_churn"],
]
MORE_TABLES = [*TABLES, "phoneme", "satimage", "ring"]
MODELS = {
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
    "boosting": lambda seed: HistGradientBoostingClassifier(random_state=seed),
    "network": lambda seed: MLPClassifier(max_iter=50, random_state=seed),
}


@dataclass(frozen=True)
class Case:
    """A model, three thirds of a table, and the second most common class."""

    model: Any
    label: Any
    train: pd.DataFrame
    explain: pd.DataFrame
    check: pd.DataFrame
    y_explain: np.ndarray
    y_check: np.ndarray

    def losses(self, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """Return each row's log loss."""
        own = self.model.predict_proba(X)[y[:, None] == self.model.classes_]
        return -np.log(own.clip(np.finfo(float).eps))

    def scores(self, X: pd.DataFrame) -> np.ndarray:
        """Return the model's score for the class."""
        return self.model.predict_proba(X)[
            :, list(self.model.classes_).index(self.label)
        ]


def cases(n_seeds: int, quick: bool) -> dict[str, Any]:
    """Return the axes of a grid over the larger set of tables, or over one case."""
    if quick:
        return {"seed": [0], "table": ["credit_data"], "model": ["boosting"]}
    return {"seed": range(n_seeds), "table": MORE_TABLES, "model": MODELS}


@lru_cache(maxsize=1)
def case(table: str, model: str, seed: int) -> Case:
    """Split a table and train a model. Gaps are filled, since no peer takes them."""
    X, y = tables.load(table)
    numeric = X.select_dtypes("number").columns
    X = X.fillna(X[numeric].median()).astype(
        dict.fromkeys(X.columns.drop(numeric), str)
    )
    X = X.fillna("unknown")
    thirds = np.array_split(np.random.default_rng(seed).permutation(len(X)), 3)
    train, explain, check = (X.iloc[rows].reset_index(drop=True) for rows in thirds)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = make_pipeline(tables.encoder(), MODELS[model](seed)).fit(
            train, y.iloc[thirds[0]]
        )
    labels = (y.to_numpy()[rows] for rows in thirds[1:])
    return Case(fitted, y.value_counts().index[1], train, explain, check, *labels)
