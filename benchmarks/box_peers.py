"""Other ways to find the widest box whose mean score reaches a threshold.

Each returns a function that selects rows, and its number of conditions, or None.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

Box = tuple[Callable[[pd.DataFrame], np.ndarray], int] | None


def prim(X: pd.DataFrame, scores: np.ndarray, threshold: float) -> Box:
    """Take the widest box on the peeling trajectory of EMA Workbench's PRIM."""
    from ema_workbench.analysis import prim, scenario_discovery_util

    numeric = X.select_dtypes("number").columns
    Z = X.astype({name: float if name in numeric else "category" for name in X})
    mode = scenario_discovery_util.RuleInductionType.REGRESSION
    found = prim.Prim(
        Z, scores, threshold=threshold, mode=mode, mass_min=0.01
    ).find_box()
    steps = found.peeling_trajectory.query("mean >= @threshold")
    if steps.empty:
        return None
    whole, box = found.box_lims[0], found.box_lims[steps["mass"].astype(float).idxmax()]
    cuts = [
        (name, end)
        for name in box
        for end in (0, 1)
        if box[name][end] != whole[name][end]
    ]

    def select(rows: pd.DataFrame) -> np.ndarray:
        inside = np.ones(len(rows), dtype=bool)
        for name, end in cuts:
            values, limit = rows[name], box[name][end]
            compare = (values.ge, values.le)[end] if name in numeric else values.isin
            inside &= compare(limit).to_numpy()
        return inside

    return select, len({name for name, _ in cuts})


def subgroups(X: pd.DataFrame, scores: np.ndarray, threshold: float) -> Box:
    """Take the widest subgroup from pysubgroup's beam searches at three trade-offs."""
    import pysubgroup as ps

    text = X.columns.drop(X.select_dtypes("number").columns)
    as_objects = dict.fromkeys(text, object)
    data = X.astype(as_objects).assign(_score=scores)
    selectors = ps.create_selectors(
        data, nbins=10, intervals_only=False, ignore=["_score"]
    )
    found = []
    for exponent in 0.1, 0.25, 0.5:
        quality = ps.StandardQFNumeric(exponent)
        task = ps.SubgroupDiscoveryTask(
            data,
            ps.NumericTarget("_score"),
            selectors,
            quality,
            result_set_size=20,
            depth=4,
        )
        found += [rule for _, rule in ps.BeamSearch().execute(task).to_descriptions()]
    good = [rule for rule in found if scores[rule.covers(data)].mean() >= threshold]
    if not good:
        return None
    best = max(good, key=lambda rule: rule.covers(data).sum())
    columns = {selector.attribute_name for selector in best.selectors}
    return lambda rows: np.asarray(best.covers(rows.astype(as_objects))), len(columns)


def tree_node(X: pd.DataFrame, scores: np.ndarray, threshold: float) -> Box:
    """Take the largest node of a regression tree with leaves of 1% of the rows."""
    Z = pd.get_dummies(X, prefix_sep="\0")
    tree = DecisionTreeRegressor(min_samples_leaf=0.01, random_state=0).fit(Z, scores)
    sizes = tree.tree_.n_node_samples * (tree.tree_.value.ravel() >= threshold)
    if not sizes.any():
        return None
    node, paths = sizes.argmax(), tree.decision_path(Z).toarray()
    above = [n for n in np.flatnonzero(paths[paths[:, node].argmax()]) if n < node]
    columns = {
        Z.columns[feature].split("\0")[0] for feature in tree.tree_.feature[above]
    }

    def select(rows: pd.DataFrame) -> np.ndarray:
        encoded = pd.get_dummies(rows, prefix_sep="\0").reindex(
            columns=Z.columns, fill_value=False
        )
        return tree.decision_path(encoded)[:, [node]].toarray().ravel() > 0

    return select, len(columns)


PEERS = {"PRIM": prim, "pysubgroup": subgroups, "tree node": tree_node}
