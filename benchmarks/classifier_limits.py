"""Fit the default classifier on wide sparse input, many levels and a million rows."""

import tracemalloc
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import log_loss

from benchmarks.runs import Job, grid, parser, run_all, show, timed
from skhv import HypervolumeNetClassifier

ROWS = {"20 columns": 2000, "50,000 sparse columns": 2000, "100,000 levels": 300_000}
LONG = ["array", "frame"]


def make(kind: str, n_rows: int) -> tuple[Any, np.ndarray]:
    """Return rows whose label depends on a few columns, words or levels."""
    rng = np.random.default_rng(0)
    if "sparse" in kind:
        y = rng.integers(2, size=n_rows)
        words = rng.zipf(1.2, (n_rows, 80)) % 50_000
        words[:, :3] = rng.integers(300, size=(n_rows, 3)) + 1000 + 150 * y[:, None]
        cells = np.repeat(np.arange(n_rows), 80), words.ravel()
        return sparse.csr_array((np.ones(words.size), cells), (n_rows, 50_000)), y
    X: Any = rng.standard_normal((n_rows, 20), dtype=np.float32)
    logits = X[:, 0] + X[:, 1] * X[:, 2]
    if kind in ("100,000 levels", "frame"):
        codes = rng.integers(100_000, size=n_rows)
        logits += rng.normal(size=100_000)[codes]
        X = pd.DataFrame(X).add_prefix("x")
        X["shop"] = pd.Categorical(codes).rename_categories("shop {}".format)
    return X, logits + rng.logistic(size=n_rows) > 0


def measure(kind: str, n_rows: int) -> Job:
    """Time a default fit, or trace the memory of one epoch and of a prediction."""
    net = HypervolumeNetClassifier(max_epochs=1, random_state=0)
    net.fit(*make("20 columns", 100))  # imports
    if kind in LONG:
        X, y = make(kind, n_rows)
        size = X.nbytes if kind == "array" else X.memory_usage(deep=True).sum()
        tracemalloc.start()
        net.fit(X, y).predict_proba(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return {"peak memory over the input's size": peak / size}
    X, y = make(kind, 2 * n_rows)
    net.set_params(max_epochs=200)
    _, seconds = timed(lambda: net.fit(X[:n_rows], y[:n_rows]))
    loss = log_loss(y[n_rows:], net.predict_proba(X[n_rows:]))
    return {"seconds": seconds, "epochs": net.n_iter_, "log loss": loss}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the cases and print their table."""
    args = parser(__doc__).parse_args(argv)
    sizes = ROWS | dict.fromkeys(LONG, 10**6)
    jobs = [{"kind": kind, "n_rows": n_rows} for kind, n_rows in sizes.items()]
    if args.quick:
        jobs = grid(kind=["50,000 sparse columns", "frame"], n_rows=[100])
    show("Limits", run_all("classifier_limits", measure, jobs, args).set_index("kind"))


if __name__ == "__main__":
    main()
