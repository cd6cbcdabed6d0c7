"""Compare the default classifier's log loss, error and fit time with its peers'.

Every model gets the raw frame. Figures are relative to CatBoost's on the same splits.
Business tables and measurement tables are summarized apart.
"""

import warnings
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from benchmarks import releases, tables
from benchmarks.classifier_peers import PEERS, Predict
from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed

FIGURES = ["log loss", "error", "seconds", "one row, ms"]
KINDS = ["business", "measurement"]
ABLATIONS: dict[str, dict[str, Any]] = {
    "no stacking": {"stacking": False},
    "one member": {"n_members": 1},
    "no linear pieces": {"module__n_bins": 0},
    "no gates": {"module__gate_gain": 0},
    "no weight averaging": {"module__averaging": 0},
    "no label smoothing": {"label_smoothing": 0},
    "no trial": {"xi": np.inf, "label_smoothing": 0.1},
    "one hidden layer": {"module__hidden_layer_sizes": (96,)},
}


def fit(model: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> Predict:
    """Fit a peer, skhv, skhv without one of its parts, or a release of skhv."""
    if model in PEERS:
        return PEERS[model](X, y, seed)
    package = releases.load(model if model in releases.COMMITS else releases.CURRENT)
    net = package.HypervolumeNetClassifier(
        random_state=seed, **ABLATIONS.get(model, {})
    )
    return net.fit(X, y).predict_proba


@cache
def warm_up(model: str) -> None:
    """Do the imports that a model's first fit would be timed for."""
    fit(model, pd.DataFrame({"x": np.arange(200.0)}), np.arange(200) % 2, 0)


def measure(directory: str | None, table: str, model: str, seed: int) -> Job:
    """Fit one model on one split, and time it and its prediction for one row."""
    X_train, X_test, y_train, y_test = tables.raw_split(table, seed, directory)
    with warnings.catch_warnings(action="ignore"):
        warm_up(model)
        predict, seconds = timed(lambda: fit(model, X_train, y_train, seed))
        proba, row = predict(X_test), X_test.iloc[:1]
        one_row = min(timed(lambda: predict(row))[1] for _ in range(9))
        return {
            "log loss": log_loss(y_test, proba),
            # Half an error more, so that a split without any still has a ratio.
            "error": (np.sum(proba.argmax(axis=1) != y_test) + 0.5) / len(y_test),
            "seconds": seconds,
            "one row, ms": 1000 * one_row,
        }


def ratios(runs: pd.DataFrame, base: str) -> pd.DataFrame:
    """Return each model's figures on each table over the base's, on the same splits."""
    theirs = runs[runs["model"] == base].set_index(["table", "seed"])[FIGURES]
    paired = runs.join(theirs.add_suffix(" of the base"), on=["table", "seed"])
    means = paired.groupby(["model", "table"], sort=False).mean()
    relative = means[FIGURES] / means.filter(like="of the base").to_numpy()
    return relative.drop(base, level="model")


def summarise(relative: pd.DataFrame) -> pd.DataFrame:
    """Return the geometric mean, the median and the worst of the tables' ratios."""
    by_model = relative.groupby("model", sort=False)
    table = by_model.agg([geometric_mean, "median", "max"])
    table.columns = [", ".join(names) for names in table.columns]
    return table.assign(tables=by_model.size()).T


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison, or the ablation, and print its tables."""
    options = parser(__doc__)
    options.add_argument("--data", help="the directory of tables.CSV_TABLES")
    options.add_argument("--large", action="store_true", help="over 200,000 rows")
    options.add_argument("--seeds", type=int, default=3, help="splits of each table")
    options.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    options.add_argument(
        "--models",
        nargs="+",
        choices=[*PEERS, "skhv", *ABLATIONS, *releases.COMMITS],
        default=[*PEERS, "skhv"],
        help="figures are relative to the first",
    )
    options.add_argument("--skip", nargs="+", default=[], help="tables to leave out")
    args = options.parse_args(argv)
    about = tables.TABLES | (tables.CSV_TABLES if args.data else {})
    about = tables.LARGE if args.large else about
    kind_by_name = {name: KINDS[not table.business] for name, table in about.items()}
    names = [n for n in about if kind_by_name[n] in args.kinds and n not in args.skip]
    if args.quick:
        names, args.models, args.seeds = ["ais"], ["LightGBM", "skhv"], 1
    jobs = grid(seed=range(args.seeds), table=names, model=args.models)
    runs = run_all("classifier_accuracy", partial(measure, args.data), jobs, args)
    relative = ratios(runs, args.models[0])
    show("Each table", runs.drop(columns="seed").groupby(["table", "model"]).mean(), 4)
    for figure in "log loss", "seconds":
        show(f"{figure} by table", relative[figure].unstack("model"))
    for kind, part in relative.groupby(lambda key: kind_by_name[key[1]]):
        show(f"Against {args.models[0]}, {kind} tables", summarise(part))
        held_out = part[[about[name].held_out for _, name in part.index]]
        if len(held_out):
            show("Those that were held out", summarise(held_out))


if __name__ == "__main__":
    # By its own name, so that workers import this module and keep its caches.
    import_module("benchmarks.classifier_accuracy").main()
