"""Find where a model is most wrong, beside SliceLine, pysubgroup and a tree's node.

Each box is found on one third of a table, and judged on another by
``sqrt(coverage) × lift``, in standard deviations of the metric. For the false-positive
rate, the peers get the negative rows alone, and the coverage is among those.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from benchmarks import models, tables
from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed
from skhv import DomainExplainer

Select = Callable[[pd.DataFrame], np.ndarray]


def tree_node(X: pd.DataFrame, losses: np.ndarray) -> Select:
    """Take the best node of a regression tree of depth 4."""
    encode = tables.encoder().fit(X)
    tree = DecisionTreeRegressor(max_depth=4, min_samples_leaf=10, random_state=0)
    nodes = tree.fit(encode.transform(X), losses).tree_
    best = np.argmax(nodes.n_node_samples**0.5 * (nodes.value.ravel() - losses.mean()))
    return lambda rows: (
        tree.decision_path(encode.transform(rows)).toarray()[:, best] > 0
    )


def sliceline(X: pd.DataFrame, losses: np.ndarray) -> Select:
    """Take SliceLine's best slice, of up to three quintiles or levels."""
    from sliceline.slicefinder import Slicefinder

    numbers = X.select_dtypes("number")
    cuts = numbers.quantile([0.2, 0.4, 0.6, 0.8])

    def binned(rows: pd.DataFrame) -> np.ndarray:
        fifths = {name: cuts[name].searchsorted(rows[name]) for name in numbers}
        return rows.assign(**fifths).astype(str).to_numpy()

    found = Slicefinder(k=1, max_l=3, alpha=0.95, verbose=False).fit(binned(X), losses)
    wanted = (
        found.top_slices_[0] if len(found.top_slices_) else np.full(X.shape[1], None)
    )
    return lambda rows: ((binned(rows) == wanted) | pd.isna(wanted)).all(axis=1)


def subgroup(X: pd.DataFrame, losses: np.ndarray) -> Select:
    """Take the best subgroup of pysubgroup's beam search."""
    import pysubgroup as ps

    as_objects = dict.fromkeys(
        X.columns.drop(X.select_dtypes("number").columns), object
    )
    data = X.astype(as_objects).assign(_loss=losses)
    selectors = ps.create_selectors(data, intervals_only=False, ignore=["_loss"])
    task = ps.SubgroupDiscoveryTask(
        data, ps.NumericTarget("_loss"), selectors, ps.StandardQFNumeric(0.5), depth=3
    )
    best = ps.BeamSearch().execute(task).to_descriptions()[0][1]
    return lambda rows: np.asarray(best.covers(rows.astype(as_objects)))


PEERS = {"tree node": tree_node, "SliceLine": sliceline, "pysubgroup": subgroup}


def compute_values(
    case: models.Case, output: str, X: pd.DataFrame, y: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the rows in a metric's denominator, and their values."""
    if output == "loss":
        return X, case.losses(X, y)
    negatives = X[y != case.label].reset_index(drop=True)
    return negatives, 1.0 * (case.model.predict(negatives) == case.label)


def measure(table: str, model: str, seed: int, output: str, method: str) -> Job:
    """Time one method, with the model's calls, and judge its box on other rows."""
    case = models.case(table, model, seed)
    check, values = compute_values(case, output, case.check, case.y_check)

    def find_box() -> Select:
        if method in PEERS:
            return PEERS[method](
                *compute_values(case, output, case.explain, case.y_explain)
            )
        explainer = DomainExplainer(
            case.model,
            output=output,
            held_out=True,
            target_class=case.label,
            n_domains=1,
            random_state=seed,
        ).fit(case.explain, case.y_explain)
        return lambda rows: explainer.transform(rows).any(axis=1)

    with warnings.catch_warnings(action="ignore"):
        select, seconds = timed(find_box)
        inside = select(check)
    quality = 0.0
    if inside.any() and values.std():
        lift = (values[inside].mean() - values.mean()) / values.std()
        quality = inside.mean() ** 0.5 * lift
    return {"box": float(inside.any()), "quality": quality, "seconds": seconds}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the comparison and print its tables."""
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3, help="splits of each table")
    args = options.parse_args(argv)
    cases = models.cases(args.seeds, args.quick)
    methods = ["skhv", *(["tree node"] if args.quick else PEERS)]
    jobs = grid(**cases, output=["loss", "false_positive_rate"], method=methods)
    runs = run_all("weak_slices", measure, jobs, args)
    by_table = runs.pivot_table("quality", ["output", "table"], "method")
    show("Quality by table", by_table)
    by_method = runs.drop(columns=list(cases)).groupby(["output", "method"])
    seconds = by_method["seconds"].agg(geometric_mean)
    show("All tables", by_method.mean().assign(seconds=seconds))


if __name__ == "__main__":
    main()
