"""Count the runs that give a rule where no region has a higher mean than another."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.runs import Job, grid, parser, run_all, show
from skhv import DomainExplainer

KINDS = [
    *["labels", "rare labels", "five classes", "class weights", "sorted labels"],
    *["scores", "skewed scores", "false positives", "calibrated residuals"],
    *["heavy tails", "uneven spread"],
    *["entities", "rare entities", "uneven entities", "sorted entities"],
    *["day effects", "nested groups"],
]


class HashClassifier:
    """A classifier whose score has nothing to do with where a row lies."""

    classes_ = np.array([False, True])

    def __init__(self, rate: float) -> None:
        """Give the scores about this mean."""
        self.rate = rate

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """Return a hash of each row."""
        score = (1e6 * X.to_numpy().sum(axis=1) % 1) ** (1 / self.rate - 1)
        return np.c_[1 - score, score]


def simulate_noise(kind: str, size: int, seed: int) -> tuple[Job, Job]:
    """Return the explainer's parameters, and the arguments of its fit."""
    rng = np.random.default_rng([seed, size])
    X = pd.DataFrame(rng.normal(size=(size, 8)))
    if "entities" in kind or kind in ("day effects", "nested groups"):
        return {}, _simulate_dependent_rows(kind, X, rng)
    rate = 0.02 if kind in ("rare labels", "class weights", "skewed scores") else 0.3
    y: Any = rng.random(size) < rate
    y[0] = True
    parameters: Job = {"goal": ("high", "low")[seed % 2]}
    weights = np.where(y, 30, 1) if kind == "class weights" else None
    if kind == "five classes":
        y = rng.integers(5, size=size)
    elif kind == "sorted labels":
        y = np.sort(y)
    elif "scores" in kind:
        parameters["estimator"] = HashClassifier(rate)
    elif kind == "false positives":
        parameters |= {"estimator": HashClassifier(rate), "held_out": True}
        parameters["output"] = "false_positive_rate"
    elif kind == "calibrated residuals":
        parameters["estimator"] = lambda rows: 1 / (1 + np.exp(-2 * rows[0]))
        parameters |= {"output": "residual", "held_out": True}
        y = (rng.random(size) < parameters["estimator"](X)).astype(float)
    elif kind == "heavy tails":
        y = rng.standard_t(3, size) ** 2
    elif kind == "uneven spread":
        y = rng.standard_t(3, size) * np.exp(X[1] / 2)
    return parameters, {"X": X, "y": y, "sample_weight": weights}


def _simulate_dependent_rows(
    kind: str, X: pd.DataFrame, rng: np.random.Generator
) -> Job:
    """Return runs of consecutive rows that share four columns and a random effect."""
    size = len(X)
    run_length = size // 150
    lengths = np.full(size, run_length)
    if kind == "uneven entities":
        lengths = rng.geometric(1 / run_length, size)
    elif kind == "day effects":
        lengths *= 2
    ids = np.arange(size).repeat(lengths)[:size]
    X.iloc[:, :4] = rng.normal(size=(size, 4))[ids]
    if kind == "day effects":
        return {"X": X, "y": rng.random(size) < rng.beta(3, 7, size)[ids]}
    labels = rng.random(size) < (0.05 if kind == "rare entities" else 0.3)
    labels[0] = True
    groups = ids // 5 if kind == "nested groups" else None
    if kind == "sorted entities":
        order = labels[ids].argsort(kind="stable")
        return {"X": X.iloc[order], "y": labels[ids][order]}
    return {"X": X, "y": labels[ids], "groups": groups}


def measure(kind: str, size: int, seed: int) -> Job:
    """Tell whether a fit on noise gives a rule."""
    parameters, arguments = simulate_noise(kind, size, seed)
    with warnings.catch_warnings(action="ignore"):
        explainer = DomainExplainer(**parameters, random_state=seed).fit(**arguments)
    return {"rule": float(bool(explainer.domains_))}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the cells and print their table."""
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=200, help="runs in each cell")
    options.add_argument("--first", type=int, default=0, help="the first seed")
    args = options.parse_args(argv)
    seeds = range(args.first, args.first + (1 if args.quick else args.runs))
    jobs = grid(kind=KINDS, size=[600] if args.quick else [600, 3000], seed=seeds)
    runs = run_all("explainer_noise", measure, jobs, args)
    show("Runs that give a rule", runs.pivot_table("rule", "kind", "size", sort=False))
    show("All cells", runs.groupby(["kind", "size"])["rule"].mean().describe())


if __name__ == "__main__":
    main()
