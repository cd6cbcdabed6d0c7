"""Domains on rows that had no part in finding them: what holds, and what changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skhv._typing import Array, Mask
from skhv._validation import require
from skhv.domains._goal import Goal, signed
from skhv.domains._metrics.metric import Metric
from skhv.domains._metrics.quantities import DECISION_RATES, is_rate
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.kinds import DomainKind
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._state import FitState
from skhv.domains._statistics.intervals import Estimate
from skhv.domains._statistics.significance import differ_significantly

# A rule holds while it keeps this share of its lift. On enough rows, any drift shows.
_KEPT_LIFT = 0.75


class EvaluationResult(NamedTuple):
    """A domain with its estimates from ``fit``, and with those of new rows.

    ``holds`` is None if the new rows are too few to tell. ``changed`` names the
    estimates that differ significantly between the two.
    """

    before: Domain
    now: Domain
    inside: Mask
    holds: bool | None
    changed: tuple[str, ...]


def check_domains(given: Any, metric: Metric, goal: Goal) -> list[Domain]:
    """Return the user's domains. One without estimates takes the explainer's metric."""
    labels = [metric.labels[index] for index in metric.target_indices]
    fields = metric.get_domain_fields()
    domains = []
    for domain in [given] if isinstance(given, Domain) else given:
        require(isinstance(domain, Domain), "Each of domains", domain, "a Domain")
        expected = "a rule about rows, and not the changes for one"
        require(domain.kind != DomainKind.RECOURSE, "Each of domains", domain, expected)
        if domain.mean is None and not domain.for_row:
            label = domain.target_class
            domain = replace(
                domain,
                target_class=labels[0] if label is None and len(labels) == 1 else label,
                goal=goal.value if domain.goal == "high" else domain.goal,
                **fields,
            )
        is_known = domain.target_class in metric.labels
        expected = f"one of {metric.labels}"
        require(is_known, "A domain's target_class", domain.target_class, expected)
        names = ["quantity", "has_baseline"]
        if domain.quantity in DECISION_RATES and domain.decision_threshold is not None:
            names += ["decision_threshold", "threshold_class"]
        for name in names:
            expected = f"{fields[name]!r}, as for this explainer's output"
            value = getattr(domain, name)
            require(value == fields[name], f"A domain's {name}", value, expected)
        domains.append(domain)
    return domains


class Evaluator:
    """Computes the metric on some rows once, and then evaluates domains on them."""

    def __init__(self, state: FitState, dataset: Dataset) -> None:
        self._state = state
        self._dataset = dataset
        self._values = state.metric.compute_values(dataset.table, dataset.y_true)
        self._decisions = state.metric.decide(dataset.table, self._values.values)

    def evaluate(self, domain: Domain) -> EvaluationResult:
        """Return a domain's estimates on these rows, with the verdicts."""
        dataset, metric = self._dataset, self._state.metric
        index = metric.labels.index(domain.target_class)
        inside = domain.contains(dataset.table)
        box = _Box(dataset, inside, self._values.weights[:, index])
        values: Array = self._values.values[:, index]
        if is_rate(domain.quantity, domain.target_class) and not domain.has_baseline:
            values = values > 0
        observed = metric.compute_observed(dataset.y_true, index)
        agrees = None if self._decisions is None else self._decisions[:, index]
        if domain.band is not None:
            agrees = (domain.band[0] <= values) & (values <= domain.band[1])

        goal = Goal(domain.goal)
        mean, rate = box.estimate_mean(values), box.estimate_mean(observed)
        utility = box.compute_mean(goal.utility(values * 1.0), inside)
        now = replace(
            domain,
            **metric.get_domain_fields(),
            coverage=dataset.compute_coverage(inside),
            is_weighted=dataset.is_weighted,
            mean=mean and mean.mean,
            mean_interval=mean and (mean.low, mean.high),
            overall_mean=box.compute_mean(values),
            distance=float(goal.figure(utility)) if mean and goal.is_target else None,
            precision=box.compute_mean(agrees, inside),
            observed_rate=rate and rate.mean,
            observed_interval=rate and (rate.low, rate.high),
            overall_rate=box.compute_mean(observed),
        )
        if domain.for_row and agrees is not None:
            holds = box.is_lift_retained(
                agrees, (domain.precision or 0) - agrees.mean()
            )
        elif observed is not None and _is_rejected_by_labels(domain, box, observed):
            holds = False
        else:
            holds = self._check_mean(domain, box, values)
        changed = self._list_changes(domain, inside, mean, rate)
        return EvaluationResult(domain, now, inside, holds, changed)

    def _check_mean(self, domain: Domain, box: "_Box", values: Array) -> bool | None:
        """Tell whether the mean still meets any threshold, and keeps its lift."""
        goal, settings = Goal(domain.goal), self._state.settings
        utility = goal.utility(values * 1.0)
        is_asked = domain.meets_threshold and goal == settings.goal
        if is_asked and settings.min_mean is not None:
            estimate = box.estimate_mean(utility)
            if estimate and estimate.low < estimate.high < settings.min_mean:
                return False
        if not goal.is_target:
            sign = goal.utility(1)
            lift = _get_min_lift(domain.mean_interval, domain.overall_mean, sign)
            return box.is_lift_retained(signed(values, sign), lift)
        lift = 0.0
        if domain.distance is not None:
            lift = -(domain.distance**2) - (box.compute_mean(utility) or 0)
        return box.is_lift_retained(utility, lift)

    def _list_changes(
        self, domain: Domain, inside: Mask, mean: Estimate | None, rate: Estimate | None
    ) -> tuple[str, ...]:
        """Return the names of the estimates that differ significantly from before."""
        compared = {"observed_rate": (domain.observed_rate, domain.observed_interval)}
        current = {"mean": mean, "observed_rate": rate}
        # A mean over a volume or over moved rows is not that of real rows.
        if domain.precision_on not in ("volume", "moved"):
            compared = {"mean": (domain.mean, domain.mean_interval)} | compared
        if domain.coverage is not None and (
            sampled := self._state.estimate_coverage(domain.conditions)
        ):
            shift = domain.coverage - sampled.mean
            interval = sampled.low + shift, sampled.high + shift
            compared = {"coverage": (domain.coverage, interval)} | compared
            all_rows = np.ones_like(inside)
            current["coverage"] = _Box(self._dataset, all_rows, all_rows).estimate_mean(
                inside
            )
        return tuple(
            name
            for name, (value, ends) in compared.items()
            if value is not None
            and ends is not None
            and (estimate := current[name]) is not None
            and differ_significantly((value, *ends), estimate[:3])
        )


class _Box(NamedTuple):
    """The rows inside a rule, and those in its metric's denominator."""

    dataset: Dataset
    inside: Mask
    is_counted: Mask

    def estimate_mean(self, values: Array | None) -> Estimate | None:
        if values is None:
            return None
        estimator = self.dataset.create_estimator(values, self.is_counted)
        return None if estimator is None else estimator.estimate(self.inside)

    def compute_mean(
        self, values: Array | None, rows: Mask | bool = True
    ) -> float | None:
        return self.dataset.compute_mean(values, self.is_counted & rows)

    def is_lift_retained(self, values: Array, lift: float) -> bool | None:
        """Tell whether the box is still above the overall mean, given its old lift."""
        estimate, overall = self.estimate_mean(values), self.compute_mean(values)
        if estimate is None or overall is None or self.inside[self.is_counted].all():
            return None
        if estimate.high - overall < _KEPT_LIFT * max(lift, 0):
            return False
        return True if estimate.low > overall else None


def _is_rejected_by_labels(domain: Domain, box: _Box, observed: Array) -> bool:
    """Tell whether the labels refute a written rule, or one that they had confirmed."""
    if domain.mean is None or domain.overall_mean is None:
        sign = {"high": 1, "low": -1}.get(str(domain.goal), 0)
        return sign != 0 and box.is_lift_retained(signed(observed, sign), 0) is False
    sign = 1 if domain.mean > domain.overall_mean else -1
    lift = _get_min_lift(domain.observed_interval, domain.overall_rate, sign)
    return lift > 0 and box.is_lift_retained(signed(observed, sign), lift) is False


def _get_min_lift(
    interval: Sequence[float] | None, overall: float | None, sign: int
) -> float:
    """Return the least lift that an interval from ``fit`` allows, in a direction."""
    if interval is None or overall is None:
        return 0.0
    return min(sign * (end - overall) for end in interval)
