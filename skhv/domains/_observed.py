"""The estimates that are counted on all the user's rows: coverage and observed rates.

Scores go with labels, so a search on the scores biases an observed rate too. If the
model was trained on these labels, that bias is at most the optimism of a search on the
labels themselves. The interval of an observed rate allows for whichever may apply.
"""

import math
from dataclasses import replace

import numpy as np

from skhv._typing import Array, Mask, Name
from skhv.domains._goal import signed
from skhv.domains._rules.domain import Contribution, Domain
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._sampling.membership import Membership
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._selection.search_space import SearchSpace
from skhv.domains._selection.search_target import SearchTarget
from skhv.domains._selection.select import Candidate, Selector
from skhv.domains._statistics.intervals import Estimate
from skhv.domains._statistics.significance import SIGNIFICANCE

# A bound needs less precision than an estimate, so two pairs of halves will do.
_HALF_COUNT = 4


def estimate_max_label_bias(
    space: SearchSpace, observed: Array, first: Domain, box: Candidate
) -> float:
    """Return the largest bias of an observed rate, in signed standard errors.

    ``first`` is the domain of ``box``, and the labels are searched in its direction. If
    the model was trained on them and they are noise, the bias may be the whole lift.
    """
    assert first.mean is not None
    assert first.overall_mean is not None
    rows = space.rows
    if rows.membership is Membership.HELD_OUT and rows.source == "real":
        target = space.create_target(observed)
        return _standardize_optimism(target.estimate(box.inside, box.resampled))
    sign = math.copysign(1, first.mean - first.overall_mean)
    real = replace(rows, source="real", weights=rows.real_weights)
    labels = SearchTarget(signed(observed, sign), real, space.halves[:_HALF_COUNT])
    selector = Selector(space, labels, np.ones(len(rows), dtype=bool))
    if not selector.can_search():
        return 0.0
    found = selector.best_trade()
    is_noise = not found or labels.compute_p_value(found[0].resampled) > SIGNIFICANCE
    if is_noise and rows.membership >= Membership.TRAINED:
        return sign * math.inf
    return sign * _standardize_optimism(found[0].whole if found else None)


def _standardize_optimism(rate: Estimate | None) -> float:
    if rate is None or not rate.error:
        return 0.0
    return (rate.apparent - rate.mean) / rate.error


def add_coverage(domain: Domain, dataset: Dataset, features: FeatureSpace) -> Domain:
    """Return a domain whose coverages are fractions of all the rows."""
    masks = {
        name: dataset.select(features, {name: condition})
        for name, condition in domain.conditions.items()
    }

    def compute_coverage(omitted_name: Name | None) -> float:
        inside: Mask = np.ones(len(dataset.weights), dtype=bool)
        for name in masks.keys() - {omitted_name}:
            inside &= masks[name]
        return dataset.compute_coverage(inside)

    return replace(
        domain,
        coverage=compute_coverage(None),
        contributions={
            name: Contribution(part.mean, compute_coverage(name))
            for name, part in domain.contributions.items()
        },
    )


def add_observed_rates(
    domains: list[Domain],
    dataset: Dataset,
    observed: Array,
    max_bias: float,
    membership: Membership,
) -> list[Domain]:
    """Return domains with the rates of ``observed``. ``max_bias`` is a z-score."""
    estimator = dataset.create_estimator(observed)
    assert estimator is not None
    results = []
    for domain in domains:
        inside = domain.contains(dataset.table)
        domain = replace(domain, overall_rate=estimator.overall)
        if counted := estimator.estimate(inside):
            bias = max_bias * counted.error if counted.error else 0.0
            worst_case = estimator.estimate(inside, bias=bias)
            assert worst_case is not None
            rate = counted.merge_intervals(worst_case)
            if membership >= Membership.TRAINED:
                # The middle of the biases that are possible.
                midpoint = estimator.estimate(inside, bias=bias / 2)
                assert midpoint is not None
                rate = rate._replace(mean=midpoint.mean)
            domain = replace(
                domain, observed_rate=rate.mean, observed_interval=(rate.low, rate.high)
            )
        results.append(domain)
    return results
