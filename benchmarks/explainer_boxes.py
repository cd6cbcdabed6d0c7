"""Compare the explainer's first box with its peers', on rows that none of them saw."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import models, releases, tables
from benchmarks.box_peers import PEERS
from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed

TOLERANCE = 0.02
OURS = ["skhv", "skhv, no limit", "no surrogate"]


def without_stage(method: str) -> AbstractContextManager[Any]:
    """Switch off the surrogate's start, which no parameter does."""
    if method != "no surrogate":
        return nullcontext()
    return patch(
        "skhv.domains._search.starts.relaxation",
        lambda search, _: search.bins.everything(),
    )


def measure(table: str, model: str, seed: int, top: float, method: str) -> Job:
    """Find one box, and check it on fresh rows."""
    case = models.case(table, model, seed)
    X, fresh = case.explain, case.scores(case.check)
    threshold = np.sort(case.scores(X))[-round(top * len(X)) :].mean()

    def ours(rows: pd.DataFrame) -> Any:
        package = releases.load(releases.CURRENT if method in OURS else method)
        explainer = package.DomainExplainer(
            case.model,
            target_class=case.label,
            threshold=threshold,
            n_domains=1,
            max_conditions=None if method == "skhv, no limit" else 4,
            random_state=seed,
        )
        offered = [d for d in explainer.fit(rows).domains_ if d.meets_threshold]
        return (offered[0].contains, len(offered[0].conditions)) if offered else None

    def peer(rows: pd.DataFrame) -> Any:
        return PEERS[method](rows, case.scores(rows), threshold)

    find = peer if method in PEERS else ours
    with warnings.catch_warnings(action="ignore"), without_stage(method):
        # A first call does the imports. PRIM needs a row above the threshold in it.
        find(X.iloc[np.argsort(-case.scores(X))[:: len(X) // 50]])
        box, seconds = timed(lambda: find(X))
    result = {"seconds": seconds, "offered": box is not None, "coverage": 0.0}
    if box is None:
        return result
    inside = box[0](case.check)
    mean = fresh[inside].mean() if inside.any() else 0.0
    holds = float(mean >= threshold - TOLERANCE)
    return result | {
        "coverage": 100 * inside.mean() * holds,
        "holds": holds,
        "holds exactly": float(mean >= threshold),
        "coverage, exactly": 100 * inside.mean() * (mean >= threshold),
        "conditions": box[1],
    }


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each method's figures."""
    runs = runs.fillna({"coverage, exactly": 0})
    by_method = runs.drop(columns=["table", "model", "seed", "top"]).groupby(
        "method", sort=False
    )
    table = by_method.mean().assign(seconds=by_method["seconds"].agg(geometric_mean))
    return table.assign(
        **{"skhv's coverage, ×": table["coverage"]["skhv"] / table["coverage"]}
    )


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison and print its tables."""
    options = parser(__doc__)
    options.add_argument("--tuning", action="store_true", help="skip held-out tables")
    everyone = [*OURS, *releases.COMMITS, *PEERS]
    options.add_argument("--methods", nargs="+", choices=everyone, default=everyone)
    args = options.parse_args(argv)
    names = [
        n for n in models.TABLES if not (args.tuning and tables.TABLES[n].held_out)
    ]
    jobs = grid(
        table=names[:1] if args.quick else names,
        seed=range(2 if args.quick else 3),
        model=["forest"] if args.quick else models.MODELS,
        top=[0.3, 0.1],
        method=[*OURS, "tree node"] if args.quick else args.methods,
    )
    runs = run_all("explainer_boxes", measure, jobs, args)
    held_out = runs["table"].map(lambda name: tables.TABLES[name].held_out)
    show("All tables", summarise(runs))
    if held_out.any():
        show("Held-out tables", summarise(runs[held_out]))


if __name__ == "__main__":
    main()
