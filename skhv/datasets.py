"""Simulated data, to try the estimators on."""

import numpy as np
import pandas as pd

from skhv._typing import Array

__all__ = ["make_loans"]


def make_loans(
    n_samples: int = 6000, random_state: int | None = None
) -> tuple[pd.DataFrame, Array]:
    """Simulate loan applicants, with text and missing values.

    Two groups often default: those who own no home and have a ``debt_ratio`` over 0.45,
    and those who borrow for a business without an ``income`` over 25,000. The risk also
    falls with ``age``.

    Parameters
    ----------
    n_samples : int, default=6000
    random_state : int or None, default=None

    Returns
    -------
    X : pandas.DataFrame
        The columns ``age``, ``income``, ``debt_ratio``, ``housing`` and ``purpose``.
    y : ndarray of shape (n_samples,)
        ``"defaulted"`` or ``"repaid"``.

    Examples
    --------
    >>> X, y = make_loans(100, random_state=0)
    >>> X.shape
    (100, 5)
    """
    rng = np.random.default_rng(random_state)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 75, n_samples),
            "income": rng.lognormal(10.5, 0.5, n_samples).round(-2),
            "debt_ratio": rng.beta(2, 4, n_samples).round(2),
            "housing": rng.choice(["rent", "own", "mortgage", "family"], n_samples),
            "purpose": rng.choice(["car", "business", "repairs", "holiday"], n_samples),
        }
    )
    X.loc[rng.random(n_samples) < 0.1, "income"] = np.nan
    stretched = (X["debt_ratio"] > 0.45) & X["housing"].isin(["rent", "family"])
    unproven = ~(X["income"] > 25_000) & (X["purpose"] == "business")
    risk = -3 + 3.5 * stretched + 3 * unproven + (45 - X["age"]) / 30
    return X, np.where(risk + rng.logistic(size=n_samples) > 0, "defaulted", "repaid")
