"""Compare recourse with DiCE's random search, on the same rows and columns.

Each row may change four columns, or half of them, drawn at random. A distance is the
sum over the columns of the step in mean absolute deviations, or 1 for another level.
"""

import contextlib
import io
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import models
from benchmarks.explain_row import DESIGNED_ON, HELD_OUT, fitted, some_row
from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed
from skhv import Domain, Interval

POINTS = 500


@lru_cache(maxsize=1)
def dice(table: str, model: str) -> Callable[..., dict[str, Any] | None]:
    """Return a function that gives DiCE's changes to a row, at its defaults."""
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    case = models.case(table, model, 0)
    X, classes = case.explain, list(case.model.classes_)

    class Wrapped:
        """DiCE passes categories and objects, where the model was fitted on others."""

        def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
            return case.model.predict_proba(rows.astype(dtypes))

    numbers = list(X.select_dtypes("number"))
    dtypes = X.dtypes.to_dict() | dict.fromkeys(numbers, float)
    plain = X.astype(dict.fromkeys(X.columns.drop(numbers), object))
    data = dice_ml.Data(
        dataframe=plain.assign(_y=np.arange(len(X)) % len(classes)),
        continuous_features=numbers,
        outcome_name="_y",
    )
    peer = dice_ml.Dice(data, dice_ml.Model(Wrapped(), backend="sklearn"), "random")

    def search(row: pd.DataFrame, features: list[str], label: Any) -> Any:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            try:
                found = peer.generate_counterfactuals(
                    row.astype(plain.dtypes),
                    total_CFs=1,
                    desired_class=classes.index(label),
                    features_to_vary=features,
                    random_seed=0,
                ).cf_examples_list[0]
            except UserConfigValidationException:  # it found none
                return None
        point = found.final_cfs_df_sparse.iloc[0]
        return {n: point[n] for n in features if not _is_same(point[n], row[n].iloc[0])}

    return search


def _is_same(new: Any, old: Any) -> bool:
    return (
        new == old if isinstance(old, str) else np.isclose(float(new), old, rtol=1e-6)
    )


def points_in(domain: Domain, X: pd.DataFrame, row: pd.DataFrame) -> pd.DataFrame:
    """Return the row at a box's nearest point, and then at points all over the box."""
    rng, points = np.random.default_rng(0), row.iloc[[0] * POINTS].copy()
    for name, condition in domain.conditions.items():
        known = X[name][Domain({name: condition}).contains(X)].to_numpy()
        if not isinstance(condition, Interval):
            points[name] = rng.choice(known, POINTS)
            continue
        low = X[name].min() if condition.low is None else condition.low
        high = X[name].max() if condition.high is None else condition.high
        values = rng.uniform(low, high, POINTS)
        if X[name].nunique() <= 12:
            values = rng.choice(known, POINTS)
        values[0] = np.clip(row[name].iloc[0], low, high)
        points[name] = values if (X[name] % 1).any() else values.round()
    return points


def measure(table: str, model: str, method: str, kind: str, rank: int) -> Job:
    """Seek the commonest of the other classes for one row."""
    case, row = models.case(table, model, 0), some_row(table, model, kind, rank)
    X, own = case.explain, case.model.predict(row)[0]
    label = next(c for c in pd.Series(case.y_explain).value_counts().index if c != own)
    size = 4 if rank % 2 else X.shape[1] // 2
    features = np.random.default_rng(rank).permutation(X.columns)[:size].tolist()
    with warnings.catch_warnings(action="ignore"):
        if method == "DiCE":
            search = dice(table, model)
            changes, seconds = timed(lambda: search(row, features, label))
            points = row.assign(**changes or {})
        else:
            explainer = fitted(table, model)
            boxes, seconds = timed(lambda: explainer.recourse(row, features, label))
            points = points_in(boxes[0], X, row) if boxes else row
            changes = boxes and points.iloc[0][list(boxes[0].conditions)].to_dict()
    hits = case.model.predict(points) == label
    if not changes or not hits[0]:
        return {"found": 0.0, "seconds": seconds}
    steps = [
        1.0
        if isinstance(value, str)
        else abs(value - row[name].iloc[0]) / (X[name] - X[name].mean()).abs().mean()
        for name, value in changes.items()
    ]
    figures = {"points that hit": hits.mean(), "worst box": hits.mean()}
    return figures | {
        "found": 1.0,
        "columns": len(steps),
        "distance": sum(steps),
        "seconds": seconds,
    }


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each method's figures; columns and distances where all found a change."""
    is_shared = runs.groupby(["table", "model", "kind", "rank"])["found"].transform(
        "all"
    )
    every, shared = runs.groupby("method"), runs[is_shared].groupby("method")
    figures = {"found": "mean", "points that hit": "mean", "worst box": "min"}
    return pd.concat(
        [
            every.agg(figures | {"seconds": geometric_mean}),
            shared.agg({"columns": "mean", "distance": geometric_mean}),
        ],
        axis=1,
    ).T


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison and print its tables."""
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=4, help="of each class and case")
    args = options.parse_args(argv)
    cases = {
        "table": DESIGNED_ON + HELD_OUT,
        "model": models.MODELS,
        "method": ["skhv", "DiCE"],
    }
    if args.quick:
        cases = {"table": ["OJ"], "model": ["network"], "method": ["skhv"]}
        args.rows = 2
    jobs = grid(**cases, kind=["common", "rare"], rank=range(args.rows))
    runs = run_all("recourse", measure, jobs, args)
    show("All rows", summarise(runs))
    show("Rows of the rare class", summarise(runs[runs["kind"] == "rare"]))
    if not args.quick:
        show("Held out", summarise(runs[runs["table"].isin(HELD_OUT)]))


if __name__ == "__main__":
    # By its own name, so that workers import this module and keep its caches.
    import_module("benchmarks.recourse").main()
