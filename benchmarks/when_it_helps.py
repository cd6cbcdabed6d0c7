"""Compare the default with the mean loss, robust losses and CatBoost on damaged labels.

Only the training rows are damaged, in tables whose own labels are clean, so the test
error is against the truth. Real noisy tables are used as they are.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy.spatial.distance import cdist
from sklearn.metrics import log_loss, recall_score
from skorch.callbacks import Callback
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks import lenet, tables
from benchmarks.classifier_peers import catboost
from benchmarks.runs import Job, geometric_mean, grid, run_all, show, timed
from skhv import HypervolumeNetClassifier

CLEAN = [
    *("breast_cancer", "olive", "digits", "segment", "penbased", "chess"),
    *("ring", "letter"),  # held out
]
NOISY = ["OJ", "cells", "credit_data", "mlc_churn", "email", "hpc_data", "wa_churn"]
FLIPPED = {f"{percent}% flipped": percent / 100 for percent in (10, 20, 40)}
CONDITIONS = ["clean", *FLIPPED, "similar", "rare", "rare, 20% flipped"]
FIGURES = ["error", "log loss", "worst-class error", "seconds"]
TABLE_ROWS, MNIST_ROWS = 3000, 20_000


def generalised_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Return Zhang and Sabuncu's loss, with their q of 0.7."""
    return -(-0.7 * cross_entropy(logits, target, reduction="none")).expm1() / 0.7


class WithoutXi(Callback):
    """Has the default's trial of the bounded loss take its plain mean."""

    def on_epoch_begin(self, net: Any, **kwargs: Any) -> None:
        """Overrule ξ."""
        if net.criterion_.loss == "bounded":
            net.criterion_.xi = np.inf


NETS: dict[str, dict[str, Any]] = {
    "mean loss": {"xi": np.inf},
    "default": {},
    "default, bounded at ξ = ∞": {"callbacks": [WithoutXi()]},
    "bounded at ξ = ∞ throughout": {"loss": "bounded", "xi": np.inf},
    "generalised cross-entropy": {"loss": generalised_cross_entropy, "xi": np.inf},
}


def damage(
    X: Any, y: np.ndarray, condition: str, rng: np.random.Generator
) -> tuple[Any, np.ndarray]:
    """Return rows with some classes thinned to a tenth, or with some labels wrong."""
    n_classes = y.max() + 1
    for part in condition.split(", "):
        if part == "rare":
            keep = np.ones(len(y), dtype=bool)
            for label in np.argsort(np.bincount(y))[: n_classes // 2]:
                rows = rng.permutation(np.flatnonzero(y == label))
                keep[rows[max(len(rows) // 10, 3) :]] = False
            X, y = X[keep], y[keep]
        elif part == "similar":
            y = np.where(rng.random(len(y)) < 0.3, _nearest_class(X, y)[y], y)
        elif part in FLIPPED:
            is_wrong = rng.random(len(y)) < FLIPPED[part]
            y = (y + is_wrong * rng.integers(1, n_classes, len(y))) % n_classes
    return X, y


def _nearest_class(X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Give every second class the one whose centre is nearest, and the rest itself."""
    centres = pd.DataFrame(tables.encoder().fit_transform(X)).groupby(y).mean()
    classes = np.arange(len(centres))
    nearest = cdist(centres, centres).argsort(axis=1)[:, 1]
    return np.where(classes % 2, nearest, classes)


def measure(
    args: Any, table: str, condition: str, method: str, seed: int, **precision: Any
) -> Job:
    """Fit one model on damaged rows, and score it on undamaged ones."""
    settings, n_rows = NETS.get(method, {}), TABLE_ROWS
    if table == "MNIST":
        (X, y), _, (X_test, y_test) = lenet.load(args.data, "cpu", 1)
        n_rows = MNIST_ROWS
        settings = settings | {"module": lenet.LeNet, "device": precision["device"]}
        settings["module__bfloat16"] = precision["bfloat16"]
    else:
        X, X_test, y, y_test = tables.raw_split(table, seed)
    rng = np.random.default_rng([seed, 1])
    X, y = damage(X[:n_rows], y[:n_rows], condition, rng)
    net = HypervolumeNetClassifier(random_state=seed, **settings)
    with warnings.catch_warnings(action="ignore"):
        predict, seconds = timed(
            lambda: (
                net.fit(X, y).predict_proba if method in NETS else catboost(X, y, seed)
            )
        )
        proba = predict(X_test)
        loss = log_loss(y_test, proba)
    recalls = recall_score(y_test, proba.argmax(axis=1), average=None)
    return {
        # Half an error more, so that a split without any still has a ratio.
        "error": (np.sum(proba.argmax(axis=1) != y_test) + 0.5) / len(y_test),
        "log loss": loss,
        "worst-class error": 1 - recalls.min() + 0.5 / len(y_test),
        "seconds": seconds,
        "classes lost": int(np.sum(recalls == 0)),
        "kept the bounded loss": getattr(net, "best_loss_name_", None) == "bounded",
    }


def relative(runs: pd.DataFrame, figure: str, base: str = "mean loss") -> pd.DataFrame:
    """Return each method's ratio to the base, as a geometric mean over the tables."""
    means = runs.pivot_table(figure, ["condition", "table"], "method", sort=False)
    ratios = means.div(means.pop(base), axis=0)
    return ratios.groupby("condition", sort=False).agg(geometric_mean).T


def by_table(runs: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return the default's ratio to the mean loss, ± its paired standard error."""
    paired = runs.pivot_table(figure, ["table", "condition", "seed"], "method")
    cells = ["table", "condition"]
    gaps = (paired["default"] - paired["mean loss"]).groupby(cells)
    base = paired["mean loss"].groupby(cells).mean()
    ratio, error = 1 + gaps.mean() / base, gaps.sem() / base
    return (ratio.map("{:.2f}".format) + error.map(" ± {:.2f}".format)).unstack()


def draw(runs: pd.DataFrame, path: Path) -> None:
    """Draw the test error against the share of flipped labels."""
    shares = {"clean": 0.0} | FLIPPED
    shown = runs[runs["condition"].isin(shares)]
    means = shown.pivot_table("error", ["condition", "table"], "method")
    curves = 100 * means.groupby("condition").agg(geometric_mean).rename(shares)
    figure, ax = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    names = {"CatBoost": "CatBoost", "mean loss": "xi=np.inf", "default": 'xi="auto"'}
    curves.sort_index().filter(list(names)).rename(columns=names).plot(
        ax=ax, marker="o"
    )
    ax.set(
        xlabel="training labels that are wrong", ylabel="test error, %", yscale="log"
    )
    ax.set_xticks(list(shares.values()), [f"{s:.0%}" for s in shares.values()])
    ax.set_yticks([3, 5, 10, 20], ["3", "5", "10", "20"])
    ax.minorticks_off()
    ax.legend(title=None)
    figure.savefig(path, dpi=110)
    pyplot.close(figure)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison on tables or on MNIST, and print its tables."""
    options, everything = lenet.parser(__doc__), [*CONDITIONS, "real noise"]
    options.add_argument("--mnist", action="store_true", help="in place of the tables")
    options.add_argument(
        "--conditions", nargs="+", choices=everything, default=everything
    )
    methods = [*NETS, "CatBoost"]
    options.add_argument("--methods", nargs="+", choices=methods, default=methods)
    options.set_defaults(seeds=5)
    args = options.parse_args(argv)
    seeds = range(args.seeds)
    if args.quick:
        some = ["20% flipped", "similar", "rare"]
        jobs = grid(seed=[0], table=["ais"], condition=some, method=NETS)
    elif args.mnist:
        images = partial(grid, seed=seeds, table=["MNIST"])
        jobs = images(condition=["20% flipped"], method=NETS)
        jobs += images(condition=["clean"], method=methods[:2])
        jobs = [
            job | {"device": args.device, "bfloat16": args.bfloat16} for job in jobs
        ]
    else:
        jobs = grid(seed=seeds, table=CLEAN, condition=CONDITIONS, method=methods)
        jobs += grid(seed=seeds, table=NOISY, condition=["real noise"], method=methods)
    jobs = [
        job
        for job in jobs
        if job["condition"] in args.conditions and job["method"] in args.methods
    ]
    runs = run_all("when_it_helps", partial(measure, args), jobs, args)
    for figure in FIGURES:
        show(f"{figure}, against the mean loss", relative(runs, figure), 2)
    for figure in FIGURES[:2]:
        show(f"The default's {figure}, by table", by_table(runs, figure))
    for figure in "error", "classes lost", "kept the bounded loss":
        show(f"Mean {figure}", runs.pivot_table(figure, "method", "condition"), 4)
    if "CatBoost" in runs["method"].to_numpy():
        show("error, against CatBoost", relative(runs, "error", "CatBoost"), 2)
    if not args.mnist:
        draw(runs, args.out / "when_it_helps.png")


if __name__ == "__main__":
    main()
