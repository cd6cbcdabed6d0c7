"""A decision list in words, with the figures that it will show on new rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from skhv._data.features import Feature
from skhv._typing import Floats, Indices, Mask, Name
from skhv.domains._rules.conditions import Conditions, without
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._search.binning import BinnedRows
from skhv.domains._search.climbing import Limits
from skhv.domains._search.decision_list import N_STARTS, DecisionList, ListSearch
from skhv.domains._selection.axes import Axis, rank_features
from skhv.domains._selection.phrasing import box_to_rule
from skhv.domains._statistics.half_sampling import (
    Resampling,
    compute_stability,
    draw_half_samples,
    estimate_error_rate,
)

# The share of a rule's rows that may change sides, for a rounder bound.
_SLACK = 0.001


class ListedRule(NamedTuple):
    """A rule, its class, and how often it is right on the new rows that it decides."""

    rule: Conditions
    label: int
    agreement: float
    stability: float | None
    contributions: dict[Name, tuple[float, float]]


def find_list(
    rows: EvaluationSet,
    labels: Indices,
    features: Mapping[Name, Feature],
    n_rules: int,
    limits: Limits,
    rng: np.random.Generator,
    verbose: int,
) -> tuple[list[ListedRule], float]:
    """Return the list that gives the most rows their labels, and its fidelity.

    The last rule has no condition.
    """
    axes = rank_features(rows, rows.influential, features)
    n_independent = len(np.unique(rows.group_ids[rows.is_real]))
    # Copies count as one row.
    weights = rows.weights * n_independent / rows.real_weights.sum()
    bins = BinnedRows.coarse([axis.ranked for axis in axes]) if axes else None

    is_commonest = labels == np.bincount(labels).argmax()
    halves = draw_half_samples(rows.assign_blocks(is_commonest).group_ids, rng, 1)
    bar = tqdm(total=N_STARTS * (1 + len(halves)), unit="list", disable=not verbose)

    def search(among: Mask | bool) -> DecisionList:
        if bins is None or not (weights * among).any():
            return DecisionList([], int(np.bincount(labels, weights).argmax()))
        lists = ListSearch(bins, labels, weights * among, limits)
        return lists.run(n_rules, bar.update)

    with bar:
        found, *others = map(search, [True, *halves])

    classes = []
    rules: list[Conditions] = []
    deciders = np.full(len(rows), -1)
    for box, _, label in found.entries:
        reach = (deciders < 0) & (weights > 0)
        sides = [
            (_among(axes[j], reach), r) for j, r in box.bins.by_rank(box.mask).items()
        ]
        rule = box_to_rule(sides, features, limits.max_levels, _SLACK)
        is_decided = (deciders < 0) & rows.select(rule)
        # A rule for synthetic rows alone describes nothing that the data show.
        if rule and (is_decided & rows.is_real).any():
            deciders[is_decided] = len(rules)
            rules.append(rule)
            classes.append(label)
    deciders[deciders < 0] = len(rules)
    classes.append(found.default)

    on_halves = np.array([other.predict(len(rows)) != labels for other in others])
    is_wrong = np.array(classes)[deciders] != labels
    # New rows are easier to imitate than either memorised or poor synthetic ones.
    judges = [w / w.sum() for w in (rows.mean_weights, rows.real_weights)]
    counted = min(judges, key=lambda w: float(w @ is_wrong))
    guessing = labels != np.bincount(labels, counted).argmax()
    error = estimate_error_rate(
        is_wrong, Resampling(halves, on_halves), guessing, counted
    )

    # The optimism comes from the rules' bounds, so they share it equally. A small rule
    # has too few real rows to do without any synthetic ones.
    extra = (error - counted @ is_wrong) * weights.sum() / len(classes)
    sizes, wrong = (
        np.bincount(deciders, v, len(classes)) for v in (weights, weights * is_wrong)
    )
    agreements = 1 - ((wrong + extra) / np.maximum(sizes, 1e-300)).clip(0, 1)
    listed = [
        ListedRule(
            rule,
            label,
            float(agreements[i]),
            _stability(deciders == i, label, others, weights) if rule else None,
            _contributions(rows, rule, deciders >= i, labels == label),
        )
        for i, (rule, label) in enumerate(zip([*rules, {}], classes, strict=True))
    ]
    return listed, 1 - error


def _stability(
    decided: Mask, label: int, others: list[DecisionList], weights: Floats
) -> float:
    """Return the overlap of a rule's rows with its best match in other lists."""
    matches = []
    for other in others:
        reach, best = np.ones_like(decided), 0.0
        for _, inside, given in other.entries:
            if given == label:
                best = max(
                    best, compute_stability(decided, (inside & reach)[None], weights)
                )
            reach = reach & ~inside
        matches.append(best)
    return float(np.mean(matches))


def _contributions(
    rows: EvaluationSet, rule: Conditions, reach: Mask, agrees: Mask
) -> dict[Name, tuple[float, float]]:
    """Return a rule's agreement, and its share of the rows, without each condition."""
    found = {}
    for name in rule:
        inside = reach & rows.select(without(rule, name))
        agreement = float(np.average(agrees[inside], weights=rows.weights[inside]))
        found[name] = agreement, float(np.average(inside, weights=rows.real_weights))
    return found


def _among(axis: Axis, rows: Mask) -> Axis:
    ranked = axis.ranked._replace(ranks=axis.ranked.ranks[rows])
    return axis._replace(column=axis.column.take(rows), ranked=ranked)
