"""The domain paper's Titanic experiment: its five cases, on both solvers.

The same five questions are then put to DomainExplainer, on the raw table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.compose import ColumnTransformer
from sklearn.datasets import fetch_openml
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.runs import Job, grid, parser, run_all, show, timed
from skhv import (
    DomainExplainer,
    DomainHistoryDisplay,
    HypervolumeNetClassifier,
    optimize_domain,
)

NUMBERS = ["age", "sibsp", "parch", "fare"]
GROUPS = {"sex": [4, 5], "pclass": [6, 7, 8], "embarked": [9, 10, 11]}
AGE, EMBARKED_Q = 0, 10
OPTIONS = ["learning_rate", "binary_penalty", "width_penalty", "sum_penalty"]
# The model, the goal, K, λ, β, and Adam's options, from the paper's table.
CASES = {
    1: ("network", "high", 50, 0.1, 0.03, (0.07, 30, 1, 10)),
    2: ("forest", "high", 50, 0.001, 0.005, (0.07, 3, 1, 3)),
    3: ("network", "low", 50, 0.1, 0.03, (0.07, 30, 1, 10)),
    4: ("network", "high", 50, 0.1, 0.01, (0.07, 10, 1, 10)),
    5: ("network", "high", 80, 0.003, 0.003, (0.2, 10, 0.1, 10)),
}
SOLVERS = ["adam", "adam, bounded", "trust-region, bounded"]


@dataclass(frozen=True)
class Setting:
    """The table, its 12 encoded columns, and the two models with their test scores."""

    X: pd.DataFrame
    y: pd.Series
    encoder: Any
    Z: np.ndarray
    models: dict[str, Any]
    scores: dict[str, float]

    def describe(self, center: np.ndarray, half_width: np.ndarray) -> str:
        """Return a box in the original units."""
        scaler, one_hot = self.encoder["numbers"][-1], self.encoder["levels"][-1]
        low, high = scaler.inverse_transform(
            [(center - half_width)[:4], (center + half_width)[:4]]
        )
        sides = [
            f"{name} {a:.0f} to {b:.0f}"
            for name, a, b in zip(NUMBERS, low, high, strict=True)
        ]
        levels = one_hot.inverse_transform([center[4:]])[0]
        return ", ".join(
            sides + [f"{n} {v}" for n, v in zip(GROUPS, levels, strict=True)]
        )


@cache
def setting(path: str | None, seed: int) -> Setting:
    """Preprocess as the paper does, and train on 80% of the rows."""
    table = (
        fetch_openml("titanic", version=1).frame if path is None else pd.read_csv(path)
    )
    X, y = table[[*NUMBERS, *GROUPS]], table["survived"].astype(int)
    levels = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)
    )
    encoder = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
            ("levels", levels, list(GROUPS)),
        ]
    )
    Z = encoder.fit_transform(X)
    Z_train, Z_test, y_train, y_test = train_test_split(
        Z, y, test_size=0.2, stratify=y, random_state=seed
    )
    models = {
        "network": HypervolumeNetClassifier(xi=np.inf, random_state=seed),
        "forest": RandomForestClassifier(random_state=seed),
    }
    scores = {}
    for name, model in models.items():
        proba = model.fit(Z_train, y_train).predict_proba(Z_test)[:, 1]
        scores |= {
            f"{name} AUC": roc_auc_score(y_test, proba),
            f"{name} accuracy": model.score(Z_test, y_test),
        }
    return Setting(X, y, encoder, Z, models, scores)


def measure(path: str | None, quick: bool, case: int, solver: str, seed: int) -> Job:
    """Solve one case, and score the box on fresh points."""
    titanic, rng = setting(path, seed), np.random.default_rng(seed)
    model, goal, n_samples, size_gain, center_penalty, options = CASES[case]

    def f(points: np.ndarray) -> np.ndarray:
        return titanic.models[model].predict_proba(points)[:, 1]

    # The paper gives no start but for case 5: a small box around a row.
    start = np.r_[rng.normal(0, 0.3, 4), rng.uniform(0.3, 0.7, 8)], 0.3
    settings: dict[str, Any] = {"max_iter": 3 if quick else None}
    if case == 4:
        settings["fixed"] = {AGE: (1, 3), EMBARKED_Q: 1}
    if case == 5:
        kde = KernelDensity(bandwidth=0.2).fit(titanic.Z)
        settings["density"] = lambda points: np.exp(kde.score_samples(points))
        start = rng.choice(titanic.Z), 0.1
    if "bounded" in solver:
        ranges = zip(titanic.Z.min(axis=0)[:4], titanic.Z.max(axis=0)[:4], strict=True)
        settings["bounds"] = [*ranges, *[(None, None)] * 8]
    if solver.startswith("adam"):
        settings |= {
            "solver": "adam",
            "n_samples": n_samples,
            "options": dict(zip(OPTIONS, options, strict=True)),
        }
    solve = partial(
        optimize_domain, goal=goal, size_gain=size_gain, center_penalty=center_penalty
    )
    box, seconds = timed(
        lambda: solve(
            f,
            *start,
            one_hot_groups=list(GROUPS.values()),
            random_state=seed,
            **settings,
        )
    )

    points = box.center + box.half_width * rng.uniform(
        -1, 1, (500 if quick else 10_000, 12)
    )
    mean = np.average(
        f(points), weights=settings["density"](points) + 1e-300 if case == 5 else None
    )
    shape = size_gain * np.sum(box.half_width**2) - center_penalty * np.sum(
        box.center[:4] ** 2
    )
    off_center = np.abs(box.get("raw_center", box.center) - box.center).max()
    return {
        "mean": mean,
        "objective": (mean if goal == "high" else -mean) + shape,
        "rows": box.nfev,
        "calls": box.ncalls,
        "seconds": seconds,
        "farthest from 0 or 1": off_center,
        "centres one-hot": float(off_center < 0.1),
        "widths zero": float(box.get("raw_half_width", box.half_width)[4:].max() < 0.1),
        "fixed values kept": float(
            case != 4
            or (box.center[AGE], box.half_width[AGE], box.center[EMBARKED_Q])
            == (2, 1, 1)
        ),
        "box": titanic.describe(box.center, box.half_width),
        "history": {name: values.tolist() for name, values in box.history.items()},
    } | titanic.scores


def ask_the_explainer(titanic: Setting) -> None:
    """Print the explainer's answer to each case."""
    network, forest = (
        make_pipeline(titanic.encoder, model) for model in titanic.models.values()
    )
    questions = {
        1: DomainExplainer(network, measure="uniform"),
        2: DomainExplainer(forest, measure="uniform"),
        3: DomainExplainer(network, measure="uniform", goal="low"),
        4: DomainExplainer(
            network, measure="uniform", constraints={"embarked": "Q", "age": (43, 69)}
        ),
        5: DomainExplainer(network, measure="kde", bandwidth=0.2),
    }
    for case, explainer in questions.items():
        explainer.set_params(n_domains=1, random_state=0).fit(titanic.X, titanic.y)
        print(f"\nCase {case}: {explainer.domains_[0]}")


def draw(runs: pd.DataFrame, path: Path) -> None:
    """Draw Figure 1: the mean and the objective by iteration, for each case."""
    figure, axes = pyplot.subplots(
        2, len(runs), figsize=(11, 4.5), sharex=True, layout="constrained"
    )
    for column, run in zip(axes.T, runs.itertuples(), strict=True):
        for ax, (name, values) in zip(column, run.history.items(), strict=True):
            DomainHistoryDisplay(history={name: values}).plot(ax)
        column[0].set(title=f"case {run.case}", ylim=(0, 1.02), xlabel="")
    figure.savefig(path, dpi=100)
    pyplot.close(figure)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the cases and print their tables."""
    options = parser(__doc__)
    options.add_argument(
        "--data", help="a CSV file; without it, the table is downloaded"
    )
    args = options.parse_args(argv)
    jobs = grid(seed=range(1 if args.quick else 5), case=CASES, solver=SOLVERS)
    runs = run_all("titanic", partial(measure, args.data, args.quick), jobs, args)
    show(
        "The models",
        runs.groupby("seed").first().filter(regex="AUC|accuracy").agg(["mean", "std"]),
    )
    figures = runs.loc[:, "mean":"fixed values kept"].groupby(
        [runs["case"], runs["solver"]]
    )
    show("Means over the seeds", figures.mean())
    first = runs[runs["seed"] == 0]
    show("The boxes of seed 0", first.set_index(["case", "solver"])[["mean", "box"]])
    draw(first[first["solver"] == "adam"], args.out / "titanic.png")
    ask_the_explainer(setting(args.data, 0))


if __name__ == "__main__":
    # By its own name, so that workers import this module and keep its caches.
    import_module("benchmarks.titanic").main()
