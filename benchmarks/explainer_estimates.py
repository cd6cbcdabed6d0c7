"""Check the explainer's estimates against what the same boxes show on new rows.

Each run finds one box. Errors, widths and qualities are in standard deviations of the
metric. An estimate that is withheld counts neither as holding nor as missing.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks import releases
from benchmarks.runs import Job, grid, parser, run_all, show
from benchmarks.scenarios import Rows, Scenario, create_scenario

CELL = ["metric", "rows", "data", "model", "size"]
# A cell with fewer boxes than this says too little to be called the worst.
MIN_BOX_COUNT = 30
# A cell that names one of these cycles through its members, by seed.
POOLS = {
    "any": ["booster", "forest", "linear"],
    "trees": ["booster", "forest"],
    "simulated": ["plain", "weights", "duplicates", "groups", "sorted"],
    "large tables": ["flights", "Fertility", "diamonds", "flights", "Fertility"],
    "business tables": ["adult", "credit_default", "employee", "adult", "compas"],
    "errors": ["error", "false_positive_rate", "loss", "false_negative_rate"],
}
NEEDS_FILES = ["business tables", "app_reviews"]
# For each metric: its value from the labels and the scores, and NaN if not counted.
METRICS = {
    "score": lambda y, score: score,
    "error": lambda y, score: 1.0 * (y != (score > 0.5)),
    "loss": lambda y, score: -np.log(np.where(y, score, 1 - score).clip(2.0**-52)),
    "residual": lambda y, score: y - score,
    "false_positive_rate": lambda y, score: np.where(y, np.nan, score > 0.5),
    "false_negative_rate": lambda y, score: np.where(y, score <= 0.5, np.nan),
    "false_discovery_rate": lambda y, score: np.where(score > 0.5, ~y, np.nan),
    "function": lambda y, score: np.where(y, (1 - score) ** 2, np.nan),
    "y": lambda y, score: 1.0 * y,
}
# The parameters of each method. The others are "0.2.0" and "sample splitting".
PARAMETERS = {
    "auto": {},
    "held_out=True": {"held_out": True},
    "held_out=False": {"held_out": False},
    "sample splitting": {"held_out": True},
}


def list_cells() -> list[tuple[Job, list[str]]]:
    """Return each cell, with the methods that run in it."""
    tables = ["large tables", "business tables"]
    classes = ["plain", "2% class", "0.2% class"]
    kinds = ["duplicates", "groups", "entities", "sorted", "related", "weights"]
    cells: list[tuple[Job, list[str]]] = []

    def add_cells(methods: list[str], **axes: list[Any]) -> None:
        cells.extend((cell, methods) for cell in grid(**axes))

    held_out = ["auto", "held_out=True", "0.2.0"]
    add = partial(add_cells, metric=["score"], rows=["held out"], size=[200, 1000])
    add([*held_out, "sample splitting"], data=["plain", *tables], model=["any"])
    add(held_out, data=[*classes[1:], *kinds, "levels"], model=["any"])
    add(held_out, data=["plain"], model=["underconfident"])
    add(held_out, data=["app_reviews"], model=["linear"], size=[1000])
    large = ["plain", "0.2% class", "entities"]
    add(held_out, data=large, model=["any"], size=[10_000])

    add = partial(add, ["auto", "held_out=False"], rows=["training"])
    add(data=[*classes, "groups", "related", *tables], model=["trees"])
    add(data=["app_reviews"], model=["linear"], size=[1000])
    add(data=["plain"], model=["trees"], size=[10_000])
    add(data=["levels"], model=["linear"], size=[10_000])

    add = partial(add_cells, rows=["held out"], model=["any"], size=[1000])
    data = ["simulated", "entities", "business tables"]
    add(held_out, metric=["error", "loss"], data=data)
    add(held_out[:2], metric=list(METRICS)[4:8], data=data)
    add(held_out[:2], metric=["errors"], data=["large tables"], size=[300, 5000])
    add(held_out[:2], metric=["errors"], data=["app_reviews"], model=["linear"])
    biased = ["error", "residual"]
    add(held_out[:2], metric=biased, data=["plain"], model=["underconfident"])
    add(["auto"], metric=["y"], data=data)

    add = partial(add, ["auto"], metric=["errors"], rows=["training", "mixed"])
    add(data=["business tables"], model=POOLS["any"])
    add(data=["plain"], model=POOLS["any"], size=[300, 5000])
    add(data=["app_reviews"], model=["linear"])
    add(data=["plain"], model=["trees"], rows=["cross-fitted"])
    return cells


def measure(
    directory: str | None, size: int, seed: int, method: str, **cell: str
) -> Job:
    """Find a box, and compare each estimate with its value on new rows."""
    rng = np.random.default_rng(seed)
    metric, rows, data, model = (
        str(rng.choice(POOLS.get(cell[key], [cell[key]]))) for key in CELL[:4]
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        is_unfitted = rows == "cross-fitted"
        case = create_scenario(
            data, model, "training" if is_unfitted else rows, size, seed, directory
        )
        estimator = clone(case.model) if is_unfitted else case.model
        output = {"y": "score", "function": METRICS["function"]}.get(metric, metric)
        package = releases.load(method if method == "0.2.0" else releases.CURRENT)
        explainer = package.DomainExplainer(
            None if metric == "y" else estimator,
            output=output,
            n_domains=1,
            random_state=seed,
            **PARAMETERS.get(method, {}),
        )
        estimates = _estimate(explainer, case.explained, method == "sample splitting")
        is_withheld = any("trained on" in str(item.message) for item in caught)
        result = {"box": bool(estimates), "quality": 0}
        if metric == "score":
            result["synthetic"] = explainer.memorised_
        else:
            result["withheld"] = is_withheld
        if estimates:
            result |= _compare(explainer.domains_[0], estimates, case, metric)
        if metric == "score" and method in ("auto", "held_out=False") and size == 1000:
            result |= _check_threshold(explainer, case, (0.3, 0.1)[seed % 2])
    return {key: float(value) for key, value in result.items()}


def _estimate(explainer: Any, rows: Rows, splits_sample: bool) -> dict[str, float]:
    """Return the first box's row of a summary, or nothing if there is no box."""
    searched = rows.take(slice(None, None, 2)) if splits_sample else rows
    explainer.fit(searched.X, searched.y, searched.weights, searched.groups)
    if not explainer.domains_:
        return {}
    if not splits_sample:
        return explainer.summary().iloc[0].to_dict()
    other = rows.take(slice(1, None, 2))
    return explainer.evaluate(other.X, other.y).iloc[0].to_dict()


def _compute_true_mean(
    case: Scenario, metric: str, indices: np.ndarray
) -> tuple[float, float, float]:
    """Return a metric's mean, its deviation and its total weight on some new rows."""
    values = METRICS[metric](case.new.y[indices], case.compute_scores(indices))
    weights = np.ones(len(case.new.y)) if case.new.weights is None else case.new.weights
    weights = weights[indices] * ~np.isnan(values)
    if not weights.any():
        return np.nan, np.nan, 0.0
    mean = np.average(np.nan_to_num(values), weights=weights)
    return mean, np.nanstd(values), weights.mean()


def _list_new_rows(domain: Any, case: Scenario) -> tuple[np.ndarray, float]:
    """Return enough of the new rows inside a box, and the fraction that is inside."""
    inside = domain.contains(case.new.X)
    count = max(50 * domain.contains(case.explained.X).sum(), 5000)
    return np.flatnonzero(inside)[:count], inside.mean()


def _compare(
    domain: Any, estimates: dict[str, float], case: Scenario, metric: str
) -> Job:
    indices, coverage = _list_new_rows(domain, case)
    mean, _, weight = _compute_true_mean(case, metric, indices)
    if not weight:
        return {"holds": 0}
    overall, deviation, all_weight = _compute_true_mean(case, metric, np.arange(5000))
    low, high = estimates["mean_low"], estimates["mean_high"]
    result = {
        "holds": low <= mean <= high,
        "bias": (estimates["mean"] - mean) / deviation,
        "error": abs(estimates["mean"] - mean) / deviation,
        "width": (high - low) / deviation,
        "quality": (coverage * weight / all_weight) ** 0.5
        * (mean - overall)
        / deviation,
    }
    if not np.isnan(estimates.get("observed_low", np.nan)):
        rate = _compute_true_mean(case, "y", indices)[0]
        low, high = estimates["observed_low"], estimates["observed_high"]
        result |= {"rate holds": low <= rate <= high, "rate width": high - low}
    return result


def _check_threshold(explainer: Any, case: Scenario, top_fraction: float) -> Job:
    """Ask for the mean of the highest scores, and tell whether new rows reach it."""
    scores = np.sort(case.compute_scores(np.arange(5000)))
    threshold = scores[-round(top_fraction * len(scores)) :].mean()
    rows = case.explained
    explainer.set_params(threshold=threshold)
    domains = explainer.fit(rows.X, None, rows.weights, rows.groups).domains_
    if not domains or not domains[0].meets_threshold:
        return {"offered": 0}
    mean = _compute_true_mean(case, "score", _list_new_rows(domains[0], case)[0])[0]
    return {"offered": 1, "meets": mean >= threshold}


def average_cells(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each measure's mean in each cell that has it for enough runs."""
    cells = runs.drop(columns="seed").groupby(["method", *CELL], sort=False)
    return cells.mean().where(cells.count() >= min(MIN_BOX_COUNT, cells.size().max()))


def summarize_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the average and the extreme cells, by method and by kind of rows."""
    names = ["holds", "rate holds", "meets", "synthetic", "withheld", "misses"]
    levels = cells.index.to_frame()
    keys = [levels["metric"] == "score", levels["rows"], levels["method"]]
    table = cells.filter(names).groupby(keys).agg(["mean", "min", "max"])
    return table.stack(level=0, future_stack=True).dropna()


def compare_methods(runs: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Return each method's measures over a reference's, as geometric means of cells.

    They are over the runs in which both gave a box. The total quality is over all runs,
    and counts a run without a box as 0.
    """
    runs = runs.set_index(["method", *CELL, "seed"])
    runs = runs.filter(["width", "rate width", "error", "quality"])
    ratios = {}
    for method in runs.index.unique("method").drop(reference):
        pair = runs.loc[method].align(runs.loc[reference], join="inner")
        totals = [part["quality"].sum() for part in pair]
        is_shared = (pair[0] + pair[1]).notna()
        is_shared["quality"] &= is_shared["width"]
        ours, theirs = (part[is_shared].groupby(CELL).mean() for part in pair)
        enough = is_shared.groupby(CELL).sum() >= min(
            MIN_BOX_COUNT, is_shared.sum().max()
        )
        if len(ours):
            ratios[method] = (ours / theirs).where(enough)
            ratios[method]["total quality"] = totals[0] / totals[1]
    table = pd.concat(ratios, names=["method"])
    logs = np.log(table.where((table > 0) & (table < np.inf)))
    return np.exp(logs.groupby("method").agg(["mean", "min", "max"])).T


def main(argv: Sequence[str] | None = None) -> None:
    """Run the cells and print their tables."""
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=80, help="runs in each cell")
    options.add_argument("--first", type=int, default=0, help="the first seed")
    options.add_argument("--data", help="the directory of the CSV tables")
    options.add_argument("--methods", nargs="+", default=[*PARAMETERS, "0.2.0"])
    args = options.parse_args(argv)
    cells = list_cells()
    seeds = range(args.first, args.first + args.runs)
    if args.quick:
        cells, seeds = cells[:1], seeds[:2]
    jobs = [
        cell | {"seed": seed, "method": method}
        for cell, methods in cells
        if args.data or cell["data"] not in NEEDS_FILES
        for seed in seeds
        for method in methods
        if method in args.methods
    ]
    runs = run_all("explainer_estimates", partial(measure, args.data), jobs, args)
    runs["misses"] = (runs["holds"] == 0).astype(float)
    cells = average_cells(runs)
    show("Each cell", cells.reset_index(), 2)
    show("All cells, by whether the metric is the score", summarize_cells(cells))
    for reference in {"held_out=True", "0.2.0"} & set(args.methods):
        show(f"Against {reference}", compare_methods(runs, reference))


if __name__ == "__main__":
    # By its own name, so that workers import this module and keep its caches.
    import_module("benchmarks.explainer_estimates").main()
