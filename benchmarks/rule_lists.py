"""Imitate a model with eight rules, beside a tree, FIGS and RIPPER.

Each imitation is fitted on one third of a table, and its disagreement with the model is
counted on another. "As large" is as many splits or conditions as skhv's list has.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from benchmarks import models, tables
from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed
from benchmarks.scenarios import create_scenario
from skhv import RuleListClassifier


def peers(n_conditions: int, n_classes: int, quick: bool) -> dict[str, Any]:
    """Return the other imitators. RIPPER takes only two classes."""
    found = {
        name: DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0)
        for name, n_leaves in [
            ("tree of 9 leaves", 9),
            ("tree as large", n_conditions + 1),
        ]
    }
    if not quick:
        from imodels import FIGSClassifier
        from wittgenstein import RIPPER

        found["FIGS as large"] = FIGSClassifier(max_rules=n_conditions)
        if n_classes == 2:
            found["RIPPER as large"] = RIPPER(
                max_total_conds=n_conditions, random_state=0
            )
    return found


def measure(table: str, model: str, seed: int, quick: bool) -> Job:
    """Return each imitator's disagreement on new rows."""
    case = models.case(table, model, seed)
    rules = RuleListClassifier(case.model, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        _, seconds = timed(lambda: rules.fit(case.explain))
        size = max(sum(len(rule.conditions) for rule in rules.rules_), 1)
        result = {"skhv": 1 - rules.score(case.check), "conditions": size}
        result |= {"fidelity error": abs(1 - result["skhv"] - rules.fidelity_)}
        encode = tables.encoder().fit(case.explain)
        (X, y), (X_new, y_new) = (
            (
                encode.transform(rows),
                rules.classes_.searchsorted(case.model.predict(rows)),
            )
            for rows in (case.explain, case.check)
        )
        for name, peer in peers(size, len(np.unique(y)), quick).items():
            peer.fit(X, y)
            result[name] = np.mean(np.asarray(peer.predict(X_new)) != y_new)
    return result | {"seconds": seconds}


def time_large(n_rows: int) -> Job:
    """Time a list that imitates LightGBM, and that model's own fit."""
    X, y = make_classification(n_rows, 40, n_informative=10, random_state=0)
    model = LGBMClassifier(n_jobs=1, verbose=-1)
    _, theirs = timed(lambda: model.fit(X, y))
    RuleListClassifier().fit(X[:100], y[:100])  # loads the compiled search
    _, ours = timed(lambda: RuleListClassifier(model, random_state=0).fit(X))
    return {"skhv": ours, "LightGBM": theirs}


def measure_fidelity(data: str, rows: str, size: int, seed: int) -> Job:
    """Return how far ``fidelity_`` is from the agreement on 50,000 new rows."""
    with warnings.catch_warnings(action="ignore"):
        case = create_scenario(data, "forest", rows, size, seed)
        rules = RuleListClassifier(case.model, random_state=seed).fit(case.explained.X)
    bias = rules.fidelity_ - rules.score(case.new.X[:50_000])
    return {"bias": bias, "error": abs(bias)}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison and print its tables."""
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3, help="splits of each table")
    args = options.parse_args(argv)
    cases = models.cases(args.seeds, args.quick)
    runs = run_all("rule_lists", measure, grid(**cases, quick=[args.quick]), args)
    means = runs.drop(columns=["seed", "model", "quick"]).groupby("table").mean()
    show("Disagreement by table", means)
    ratios = means.filter(regex="leaves|as large").rdiv(means["skhv"], axis=0)
    show(
        "skhv's over each peer's", ratios.apply(lambda r: geometric_mean(r.dropna())), 2
    )
    show("On average", means[["conditions", "fidelity error", "seconds"]].mean())
    if not args.quick:
        large = run_all("rule_lists_large", time_large, grid(n_rows=[100_000]), args)
        show("Seconds on 40 columns", large.set_index("n_rows"))
        cells = {"data": ["plain", "flights"], "rows": ["held out", "training"]}
        jobs = grid(**cells, size=[300, 3000], seed=range(5))
        runs = run_all("rule_lists_fidelity", measure_fidelity, jobs, args)
        show("fidelity_", runs.groupby("size")[["bias", "error"]].mean())


if __name__ == "__main__":
    main()
