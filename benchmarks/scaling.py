"""Time every public call as rows, columns and classes grow, through each library."""

import io
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matplotlib import pyplot
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV

from benchmarks.runs import Job, grid, parser, run_all, show, timed
from skhv import (
    DomainDisplay,
    DomainExplainer,
    HypervolumeNetClassifier,
    RuleListClassifier,
)

LIBRARIES = {"numpy": np.asarray, "pandas": pd.DataFrame, "polars": pl.DataFrame}
BULK_ROWS = 100
FIRST_FIT = """
from skhv import DomainExplainer
from skhv.datasets import make_loans
DomainExplainer().fit(*make_loans({rows}, 0))
"""


def make(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return normal columns, and noisy labels that all of them bear on."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    signal = (
        X @ (1 / np.arange(1, columns + 1))
        + X[:, 0] * X[:, 1]
        + 0.3 * rng.normal(size=rows)
    )
    return X, signal.argsort().argsort() * classes // rows


class Softmax:
    """A model so cheap that the times are skhv's own. It counts its calls."""

    def __init__(self, columns: int, classes: int, delay: float = 0.0) -> None:
        """Draw the weights."""
        noise = np.random.default_rng(1).normal(size=(columns, classes))
        self.weights = 2 * noise / np.arange(1, columns + 1)[:, None]
        self.classes_, self.delay, self.calls = np.arange(classes), delay, 0

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities."""
        self.calls += 1
        time.sleep(self.delay)
        odds = np.exp(np.asarray(X) @ self.weights)
        return odds / odds.sum(axis=1, keepdims=True)


def milliseconds(call: Callable[[], Any]) -> float:
    """Return the time of a call; of a quick one, the better of two."""
    seconds = timed(call)[1]
    return 1000 * (min(seconds, timed(call)[1]) if seconds < 0.5 else seconds)


def sweep(library: str, rows: int, columns: int, classes: int) -> Job:
    """Time each call once. The network's fit is one epoch, and its validation."""
    values, y = make(rows, columns, classes)
    X = LIBRARIES[library](values)
    net = HypervolumeNetClassifier(xi=-1, max_epochs=1, random_state=0)
    net.fit(values[:20], np.arange(20) % 2)
    model, names = Softmax(columns, classes), list(range(min(columns, 4)))
    explainer = DomainExplainer(model, random_state=0)
    errors = DomainExplainer(model, output="error", random_state=0)
    rules = RuleListClassifier(model, random_state=0)

    def explain(measure: str) -> DomainExplainer:
        return explainer.set_params(measure=measure).fit(X)

    def plot() -> None:
        domains = explainer.domains_ or explainer.explain_row(X[:1])
        display = DomainDisplay.from_explainer(explainer, domains=domains)
        display.figure_.savefig(io.BytesIO())
        pyplot.close("all")

    calls = {
        "net.fit": lambda: net.fit(X, y),
        "partial_fit": lambda: net.partial_fit(X, y),
        "predict": lambda: net.predict(X),
        "uniform": lambda: explain("uniform"),
        "kde": lambda: explain("kde"),
        "data": lambda: explain("data"),
        "explain_row": lambda: explainer.explain_row(X[:1]),
        "explain_rows": lambda: explainer.explain_rows(X[:BULK_ROWS]),
        "recourse": lambda: explainer.recourse(X[:1], names),
        "evaluate": lambda: explainer.evaluate(X, y),
        "transform": lambda: explainer.transform(X),
        "contains": lambda: [d.contains(X) for d in explainer.domains_[:1]],
        "exports": lambda: [(d.to_sql(), d.to_dict()) for d in explainer.domains_[:1]],
        "plot": plot,
        "to_html": explainer.to_html,
        "errors": lambda: errors.fit(X, y),
        "list.fit": lambda: rules.fit(X),
        "list.predict": lambda: rules.predict(X),
    }
    with warnings.catch_warnings(action="ignore"):  # 20 rows give few boxes
        return {name: milliseconds(call) for name, call in calls.items()}


def peak_memory(call: Callable[[], Any]) -> int:
    """Return the most bytes that a call holds at once in numpy and Python."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def large_table(rows: int) -> Job:
    """Measure both estimators on 40 columns, the explainer on gradient boosting."""
    X, y = make(rows, 40, 2)
    model = HistGradientBoostingClassifier(random_state=0).fit(X[:100_000], y[:100_000])
    explainer = DomainExplainer(model, random_state=0)
    net = HypervolumeNetClassifier(max_epochs=1, random_state=0).fit(X[:99], y[:99])
    explaining, predicting = (
        milliseconds(lambda f=f: f(X)) for f in (explainer.fit, model.predict_proba)
    )
    return {
        "explanation, ms": explaining,
        "explanation / one predict_proba": explaining / predicting,
        "explainer's peak memory / input": peak_memory(lambda: explainer.fit(X))
        / X.nbytes,
        "classifier's peak memory / input": peak_memory(lambda: net.fit(X, y))
        / X.nbytes,
    }


def awkward_input(rows: int) -> Job:
    """Measure a slow model, and a column of 10,000 levels."""
    X, _ = make(rows, 10, 2)
    slow = Softmax(10, 2, delay=0.05)
    result = {
        "a model of 50 ms a call, ms": 1000
        * timed(lambda: DomainExplainer(slow).fit(X))[1]
    }
    result["calls to it"] = slow.calls
    codes = np.random.default_rng(0).zipf(1.2, rows) % 10_000
    frame = pd.DataFrame({"x": X[:, 0], "shop": [f"s{code}" for code in codes]})

    class ByShop(Softmax):
        def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
            return super().predict_proba(
                np.c_[X["x"], X["shop"].str[-1].astype(int) / 3]
            )

    result["10,000 levels, ms"] = milliseconds(
        lambda: DomainExplainer(ByShop(2, 2)).fit(frame)
    )
    return result


def cold_start(rows: int) -> Job:
    """Time new processes: the imports, and a first fit with and without compiling."""

    def run(code: str, **env: str) -> float:
        command = [sys.executable, "-c", code]
        return timed(lambda: subprocess.run(command, env=os.environ | env, check=True))[
            1
        ]

    names = "__version__", "DomainExplainer", "HypervolumeNetClassifier"
    result = {f"import {name}, s": run(f"from skhv import {name}") for name in names}
    with tempfile.TemporaryDirectory() as cache:
        for when in "after installing", "in later processes":
            result[f"first fit {when}, s"] = run(
                FIRST_FIT.format(rows=rows), NUMBA_CACHE_DIR=cache
            )
    return result


def grid_search(rows: int) -> Job:
    """Time six values of ξ on one process and on two, whose start-up is included."""
    X, y = make(rows, 20, 2)
    net = HypervolumeNetClassifier(random_state=0).fit(X[:99], y[:99])
    search = GridSearchCV(net, {"xi": [-4, -3, -2, -1, 0, np.inf]}, refit=False)
    one, cold, warm = (
        timed(lambda n=n: search.set_params(n_jobs=n).fit(X, y))[1] for n in (1, 2, 2)
    )
    return {
        "grid, s": one,
        "n_jobs=2, × faster": one / cold,
        "with workers running, × faster": one / warm,
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Run the sweep and print its tables."""
    args = parser(__doc__).parse_args(argv)
    shapes = [(rows, 20, 2) for rows in (20, 1000, 10_000, 100_000, 1_000_000)]
    shapes += [(10_000, columns, 2) for columns in (2, 100, 1000, 5000)]
    shapes += [(10_000, 20, classes) for classes in (10, 100)]
    jobs = [
        {"library": library, "rows": rows, "columns": columns, "classes": classes}
        for rows, columns, classes in ([(200, 2, 2)] if args.quick else shapes)
        for library in (LIBRARIES if classes == 2 else ["numpy"])
    ]
    runs = run_all("scaling", sweep, jobs, args).set_index(
        ["rows", "columns", "classes", "library"]
    )
    show("Milliseconds", runs.reset_index(), 1)
    sizes = {
        large_table: 1_000_000,
        awkward_input: 200_000,
        grid_search: 10_000,
        cold_start: 1000,
    }
    args.jobs = 1  # in a worker, the grid search could start no processes of its own
    for measure, rows in list(sizes.items())[: 1 if args.quick else None]:
        result = run_all(
            measure.__name__, measure, grid(rows=[500 if args.quick else rows]), args
        )
        show(measure.__name__.replace("_", " "), result.T, 2)


if __name__ == "__main__":
    main()
