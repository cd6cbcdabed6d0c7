"""Compare explain_row and explain_rows with Anchors, at precision 0.95.

A rule is checked on fresh rows, or on Anchors' own perturbations: fresh rows in which
each value that breaks a condition is replaced by one that meets it. skhv's rule must
hold on the kind that it names, and that of Anchors on either.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import models
from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed
from skhv import Domain, DomainExplainer

DESIGNED_ON = ["OJ", "credit_data", "mlc_churn", "HI", "hpc_data", "cells"]
HELD_OUT = ["email", "wa_churn", "phoneme", "diamonds"]
BULK, BULK_ROWS, BULK_SAMPLE = ["HI", "diamonds", "loans_full_schema"], 10_000, 30
PRECISION, NEEDED, MOVED_ROWS = 0.95, 0.93, 2000


class Answer(NamedTuple):
    """By column, which rows of a frame meet its condition; and what is claimed."""

    tests: dict[str, Callable[[pd.DataFrame], np.ndarray]]
    claimed: bool
    kinds: tuple[str, ...] = ("real", "moved")


def as_answer(domain: Domain) -> Answer:
    """Return a domain in the form that both methods share."""
    tests = {name: Domain({name: c}).contains for name, c in domain.conditions.items()}
    kind = "moved" if domain.precision_on == "moved" else "real"
    return Answer(tests, domain.meets_threshold, (kind,))


@lru_cache(maxsize=1)
def fitted(table: str, model: str) -> DomainExplainer:
    """Return an explainer that has loaded its compiled search."""
    case = models.case(table, model, 0)
    return DomainExplainer(case.model, n_domains=1, random_state=0).fit(case.explain)


def ours(table: str, model: str) -> Callable[[pd.DataFrame], Answer]:
    """Return a function that explains a row."""
    explainer = fitted(table, model)
    return lambda row: as_answer(explainer.explain_row(row, PRECISION))


@lru_cache(maxsize=1)
def anchors(table: str, model: str) -> Callable[[pd.DataFrame], Answer]:
    """Return the same for Anchors, with its defaults."""
    from anchor.anchor_tabular import AnchorTabularExplainer

    case = models.case(table, model, 0)
    X, classes = case.explain, list(case.model.classes_)
    text = X.columns.drop(X.select_dtypes("number").columns)
    levels = {
        name: pd.Index(pd.concat([X, case.check])[name].unique()) for name in text
    }

    def encode(rows: pd.DataFrame) -> np.ndarray:
        codes = {name: levels[name].get_indexer(rows[name]) for name in text}
        return rows.assign(**codes).to_numpy(float)

    def predict(codes: np.ndarray) -> np.ndarray:
        rows = pd.DataFrame(codes, columns=X.columns)
        rows = rows.assign(
            **{name: levels[name][rows[name].astype(int)] for name in text}
        )
        return case.model.predict_proba(rows).argmax(axis=1)

    names = {X.columns.get_loc(name): list(levels[name]) for name in text}
    peer = AnchorTabularExplainer(classes, list(X), encode(X), names)

    def explain(row: pd.DataFrame) -> Answer:
        np.random.seed(0)  # noqa: NPY002 (Anchors draws from the global state)
        x = encode(row)[0]
        predicates = peer.get_sample_fn(x, predict)[1]
        found = []
        original = peer.add_names_to_exp

        def keep_predicates(data_row: Any, result: dict, mapping: Any) -> None:
            found.extend(predicates[index] for index in result["feature"])
            original(data_row, result, mapping)

        peer.add_names_to_exp = keep_predicates
        result = peer.explain_instance(x, predict, threshold=PRECISION)
        del peer.add_names_to_exp
        compare = {"eq": np.equal, "leq": np.less_equal, "geq": np.greater}

        def test(j: int) -> Callable[[pd.DataFrame], np.ndarray]:
            def passes(rows: pd.DataFrame) -> np.ndarray:
                bins = peer.disc.discretize(encode(rows))[:, j]
                return np.all(
                    [compare[op](bins, v) for f, op, v in found if f == j], axis=0
                )

            return passes

        tests = {X.columns[j]: test(j) for j, _, _ in found}
        return Answer(tests, result.precision() >= PRECISION)

    return explain


def judge(case: models.Case, row: pd.DataFrame, answer: Answer) -> Job:
    """Measure a row's rule on the check rows."""
    rng, wanted = np.random.default_rng(0), case.model.predict(row)[0]
    donors = pd.concat([case.check, row])
    moved = case.check.sample(MOVED_ROWS, replace=True, random_state=0)
    inside = np.ones(len(case.check), dtype=bool)
    for name, test in answer.tests.items():
        inside &= test(case.check)
        others = rng.choice(donors[name][test(donors)].to_numpy(), len(moved))
        moved[name] = moved[name].where(test(moved), others)
    rows = {"real": case.check[inside], "moved": moved}
    # A few real rows can show nothing.
    judges = [rows[kind] for kind in answer.kinds if len(rows[kind]) >= 20]
    best = max((np.mean(case.model.predict(X) == wanted) for X in judges), default=0)
    return {
        "holds": float(best >= NEEDED),
        "claimed": float(answer.claimed),
        "holds, of those claimed": float(best >= NEEDED) if answer.claimed else np.nan,
        "exactly": float(best >= PRECISION) if answer.claimed else np.nan,
        "on real rows": float("real" in answer.kinds),
        "coverage": inside.mean() * (best >= NEEDED),
        "no condition": float(not answer.tests),
        "conditions": len(answer.tests),
    }


def some_row(table: str, model: str, kind: str, rank: int) -> pd.DataFrame:
    """Return one of the rows to which the model gives its rarest or commonest class."""
    case = models.case(table, model, 0)
    given = pd.Series(case.model.predict(case.explain))
    rows = np.flatnonzero(given == given.value_counts().index[-(kind == "rare")])
    return case.explain.iloc[[rows[rank % len(rows)]]]


def measure(table: str, model: str, method: str, kind: str, rank: int) -> Job:
    """Explain one row, and judge its rule."""
    case, row = models.case(table, model, 0), some_row(table, model, kind, rank)
    with warnings.catch_warnings(action="ignore"):
        explain = {"skhv": ours, "Anchors": anchors}[method](table, model)
        answer, seconds = timed(lambda: explain(row))
    return judge(case, row, answer) | {"seconds": seconds}


def measure_bulk(table: str, model: str, method: str, n_rows: int) -> Job:
    """Explain many rows, or a sample of them with Anchors, and judge the sample."""
    case = models.case(table, model, 0)
    X = pd.concat([case.explain, case.check, case.train])[:n_rows]
    sample = np.random.default_rng(0).permutation(len(X))[:BULK_SAMPLE]
    rows = [X.iloc[[i]] for i in sample]
    with warnings.catch_warnings(action="ignore"):
        if method == "Anchors":
            explain = anchors(table, model)
            answers, seconds = timed(lambda: list(map(explain, rows)))
            result = {"ms a row": 1000 * seconds / len(rows)}
        else:
            explainer = fitted(table, model)
            domains, seconds = timed(lambda: explainer.explain_rows(X, PRECISION))
            answers = [as_answer(domains[i]) for i in sample]
            result = {"ms a row": 1000 * seconds / len(X), "rules": len(set(domains))}
    judged = pd.DataFrame(map(judge, [case] * len(rows), rows, answers))
    return result | judged[["holds", "coverage", "conditions"]].mean().to_dict()


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison and print its tables."""
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=4, help="of each class and case")
    options.add_argument("--methods", nargs="+", default=["skhv", "Anchors"])
    args = options.parse_args(argv)
    cases = {
        "table": DESIGNED_ON + HELD_OUT,
        "model": models.MODELS,
        "method": args.methods,
    }
    bulk = cases | {"table": BULK, "n_rows": [BULK_ROWS]}
    if args.quick:
        cases = {"table": ["OJ"], "model": ["network"], "method": ["skhv"]}
        args.rows, bulk = 1, cases | {"n_rows": [20]}

    jobs = grid(**cases, kind=["common", "rare"], rank=range(args.rows))
    runs = run_all("explain_row", measure, jobs, args)
    for title, part in {
        "All tables": runs,
        "Held out": runs[runs["table"].isin(HELD_OUT)],
    }.items():
        groups = part.drop(columns=["table", "model", "rank"]).groupby(
            ["kind", "method"]
        )
        seconds = groups["seconds"].agg(geometric_mean)
        show(title, groups.mean().assign(seconds=seconds).T)
    show("By table", runs.pivot_table("coverage", "table", ["kind", "method"]))
    runs = run_all("explain_rows", measure_bulk, grid(**bulk), args)
    show("In bulk", runs.drop(columns="n_rows").set_index(["table", "model", "method"]))
    show("Geometric mean", runs.groupby("method")["ms a row"].agg(geometric_mean))


if __name__ == "__main__":
    # By its own name, so that workers import this module and keep its caches.
    import_module("benchmarks.explain_row").main()
