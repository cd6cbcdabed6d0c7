"""Each class's domains, and a warning wherever they are not what was asked for."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from skhv._data.messages import warn_about_data
from skhv._typing import Array
from skhv.domains._metrics.metric import Metric
from skhv.domains._observed import (
    add_coverage,
    add_observed_rates,
    estimate_max_label_bias,
)
from skhv.domains._reporting import Reporter
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.numbers import decimal
from skhv.domains._rules.text import format_metric
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._sampling.membership import Membership
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._selection.axes import rank_features
from skhv.domains._selection.search_space import SearchSpace
from skhv.domains._selection.select import select_rules
from skhv.domains._state import FitState
from skhv.domains._statistics.intervals import count_effective_groups
from skhv.domains._statistics.significance import select_discoveries

_HELD_OUT_ADVICE = (
    "rows that no model has seen, or an unfitted estimator and no "
    "baseline, so that it is cross-fitted."
)


class _SearchResult(NamedTuple):
    """One target's domains and curve, which are empty if the search found nothing.

    ``everything`` is the domain of all the rows that meet the constraints.
    """

    everything: Domain
    domains: list[Domain]
    curve: list[Domain]
    p_value: float
    max_label_bias: float
    group_count: float


def find_domains(
    state: FitState,
    rows: EvaluationSet,
    dataset: Dataset,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> tuple[list[Domain], list[Domain]]:
    """Search ``rows``; return the domains, and the boxes along the trade-off curves."""
    metric = state.metric
    if metric.needs_y and rows.membership >= Membership.SUSPECTED:
        warn_about_data(_describe_membership(rows.membership, metric))
        return [], []
    targets = [
        index for index in metric.target_indices if _has_variance(state, rows, index)
    ]
    if not targets:
        return [], []
    results = _search_targets(state, rows, targets, rng, n_jobs, verbose)
    is_significant = select_discoveries([result.p_value for result in results])

    domains, tradeoff = [], []
    for target, result, is_found in zip(targets, results, is_significant, strict=True):
        fields = _get_domain_fields(state, target)
        if not is_found:
            result = result._replace(domains=[], curve=[], max_label_bias=0.0)
        boxes = [replace(d, **fields) for d in result.domains or [result.everything]]
        if not _check_first_box(boxes[0], state, result.group_count):
            continue
        exact = [add_coverage(box, dataset, state.features) for box in boxes]
        if (observed := metric.compute_observed(dataset.y_true, target)) is not None:
            exact = add_observed_rates(
                exact, dataset, observed, result.max_label_bias, rows.membership
            )
        domains += exact
        tradeoff += [
            exact[0] if d.conditions == exact[0].conditions else replace(d, **fields)
            for d in result.curve or boxes
        ]
    return domains, tradeoff


def _search_targets(
    state: FitState,
    rows: EvaluationSet,
    targets: list[int],
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> list[_SearchResult]:
    features = state.features
    eligible = rows.select({} if rows.source == "volume" else features.constraints)
    searched = rows if eligible.all() else rows.take(eligible)
    names = [name for name in rows.influential if name not in features.constraints]
    space = SearchSpace(
        searched,
        float(rows.real_weights.sum()),
        rank_features(searched, names, features.features),
        features.features,
        state.settings,
    )
    has_many = len(targets) > 1
    compute_observed = partial(state.metric.compute_observed, searched.y_true)
    # Each worker is sent only its own target's values. The array is bound, since Dask
    # scatters an array argument, which is then lost if its worker dies.
    tasks = (
        delayed(partial(_search_target, compute_observed(target)))(
            rows.select_target(target),
            space.select_target(target),
            features,
            np.random.default_rng(rng.integers(2**32)),
        )
        for target in tqdm(targets, unit="class", disable=not (verbose and has_many))
    )
    if has_many:
        return Parallel(n_jobs)(tasks)
    with tqdm(unit=" searches", disable=not verbose) as bar:
        space.on_repeat = bar.update
        return Parallel(1)(tasks)


def _search_target(
    observed: Array | None,
    rows: EvaluationSet,
    space: SearchSpace,
    features: FeatureSpace,
    rng: np.random.Generator,
) -> _SearchResult:
    space.draw_halves(rng)
    searched = space.rows
    selection = select_rules(space, space.create_utility_target())
    agrees = None if searched.decisions is None else searched.decisions[:, 0]
    reporter = Reporter(rows, space, features, features.constraints, 0, agrees)
    domains = [reporter.domain(box) for box in selection.boxes]
    max_label_bias = 0.0
    if domains and observed is not None:
        max_label_bias = estimate_max_label_bias(
            space, observed, domains[0], selection.boxes[0]
        )
    return _SearchResult(
        reporter.domain(selection.everything),
        domains,
        [reporter.domain(box, brief=True) for box in selection.curve],
        selection.p_value,
        max_label_bias,
        count_effective_groups(searched.mean_weights, searched.group_ids),
    )


def _get_domain_fields(state: FitState, target: int) -> dict[str, Any]:
    return state.metric.get_domain_fields() | {
        "target_class": state.metric.labels[target],
        "is_weighted": state.is_weighted,
    }


def _has_variance(state: FitState, rows: EvaluationSet, target: int) -> bool:
    """Tell whether a target's values vary, and warn if they do not."""
    constraints = state.features.constraints
    if rows.source == "volume" and constraints:
        return True  # it is a finding if the imposed values make the output constant
    subject = format_metric(Domain({}, **_get_domain_fields(state, target)))
    is_counted = (rows.mean_weights > 0) & rows.metric_weights[:, target]
    if not (is_counted & rows.select(constraints)).any():
        where = " that meets the constraints" if constraints else ""
        warn_about_data(f"No row{where} is in the denominator of the {subject}.")
        return False
    if not np.ptp(rows.values[is_counted, target]):
        warn_about_data(
            f"The {subject} is constant on these rows, so it has no domains."
        )
        return False
    return True


def _check_first_box(first: Domain, state: FitState, group_count: float) -> bool:
    """Tell whether a class's first box is worth keeping, and warn of any caveat."""
    subject = format_metric(first)
    value = decimal(
        (first.mean if first.distance is None else first.distance) or 0, digits=3
    )
    has_threshold = state.settings.min_mean is not None
    if not first.conditions and not (has_threshold and first.meets_threshold):
        warn_about_data(
            f"No box of the permitted size and features tells the {subject} apart by "
            "more than chance would." + _describe_dependence(state.rows, group_count),
        )
        return False
    if not first.conditions:
        warn_about_data(
            f"All rows together already meet the threshold: the {subject} is {value}.",
        )
    elif not first.meets_threshold:
        warn_about_data(
            f"No box reaches the threshold for the {subject} by a safe margin. The "
            f"best that is reachable is {value}."
            + " Constrained columns are not narrowed."
            * bool(state.features.constraints),
        )
    return True


def _describe_membership(membership: Membership, metric: Metric) -> str:
    consequence = (
        f"A model's {metric.quantity} on its training rows says little about new ones, "
        "so no boxes are given."
    )
    if membership is Membership.TRAINED:
        return f"held_out is False. {consequence} Pass {_HELD_OUT_ADVICE}"
    evidence = "seems to" if membership is Membership.MEMORIZED else "may"
    subject = "The model" if metric.baseline is None else "The model or the baseline"
    return (
        f"{subject} {evidence} have been trained on these rows, or on some of them. "
        f"{consequence} If it never saw them, set held_out=True. Otherwise "
        f"pass {_HELD_OUT_ADVICE}"
    )


def _describe_dependence(rows: EvaluationSet, group_count: float) -> str:
    if group_count > rows.counts.sum() / 2:
        return ""
    note = f" The rows that count amount to {group_count:.0f} independent ones."
    if rows.has_user_groups:
        return note
    return (
        f"{note} That allows for weights, copies, and any dependence between "
        "consecutive rows; pass groups to state which rows are independent."
    )
