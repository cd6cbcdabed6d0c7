"""The classifier's peers, each on the raw frame, with one thread and early stopping."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

Predict = Callable[[pd.DataFrame], np.ndarray]


def catboost(
    X: pd.DataFrame, y: np.ndarray, seed: int, text_features: Sequence[str] = ()
) -> Predict:
    """Fit CatBoost at its defaults."""
    from catboost import CatBoostClassifier

    text = _text_columns(X)
    times = X.select_dtypes("datetimetz").columns

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        """It refuses a missing level, and a time with a zone."""
        rows = rows.fillna(dict.fromkeys(text, ""))
        for name in times:
            rows[name] = pd.to_numeric(rows[name])
        return rows

    X_train, X_valid, y_train, y_valid = _hold_out(prepare(X), y, seed)
    model = CatBoostClassifier(
        cat_features=[name for name in text if name not in text_features],
        text_features=list(text_features),
        early_stopping_rounds=50,
        random_seed=seed,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    ).fit(X_train, y_train, eval_set=(X_valid, y_valid))
    return lambda rows: model.predict_proba(prepare(rows), thread_count=1)


def lightgbm(X: pd.DataFrame, y: np.ndarray, seed: int) -> Predict:
    """Fit LightGBM at a rate of 0.04, on subsamples of the rows and the columns."""
    from lightgbm import LGBMClassifier, early_stopping

    prepare = _as_numbers_and_categories(X)
    X_train, X_valid, y_train, y_valid = _hold_out(prepare(X), y, seed)
    model = LGBMClassifier(
        n_estimators=2000,
        learning_rate=0.04,
        subsample=0.8,
        subsample_freq=1,
        colsample_bytree=0.8,
        random_state=seed,
        n_jobs=1,
        verbose=-1,
    ).fit(
        X_train,
        y_train,
        eval_set=[(X_valid, y_valid)],
        callbacks=[early_stopping(50, verbose=False)],
    )
    return lambda rows: model.predict_proba(prepare(rows))


def realmlp(X: pd.DataFrame, y: np.ndarray, seed: int) -> Predict:
    """Fit RealMLP-TD, keeping its best epoch by log loss."""
    from pytabkit import RealMLP_TD_Classifier

    convert = _as_numbers_and_categories(X)
    # It refuses a missing number.
    medians = convert(X).median(numeric_only=True).to_dict()
    model = RealMLP_TD_Classifier(
        val_metric_name="cross_entropy",
        use_ls=False,
        use_early_stopping=True,
        random_state=seed,
        n_threads=1,
        device="cpu",
    ).fit(convert(X).fillna(medians), y)
    return lambda rows: model.predict_proba(convert(rows).fillna(medians))


PEERS = {"CatBoost": catboost, "LightGBM": lightgbm, "RealMLP": realmlp}


def _hold_out(X: pd.DataFrame, y: np.ndarray, seed: int) -> list[np.ndarray]:
    return train_test_split(X, y, test_size=0.15, stratify=y, random_state=seed)


def _text_columns(X: pd.DataFrame) -> list[str]:
    return X.select_dtypes(exclude=["number", "bool", "datetimetz"]).columns.tolist()


def _as_numbers_and_categories(X: pd.DataFrame) -> Callable[..., pd.DataFrame]:
    levels = {name: pd.Index(X[name].dropna().unique()) for name in _text_columns(X)}

    def convert(column: pd.Series) -> pd.Series:
        if column.name not in levels:
            return pd.to_numeric(column).astype(float)
        known = levels[column.name]
        return pd.Series(pd.Categorical.from_codes(known.get_indexer(column), known))

    return lambda rows: (
        rows.reset_index(drop=True)
        .apply(convert)
        .set_axis([f"x{j}" for j in range(rows.shape[1])], axis=1)
    )
