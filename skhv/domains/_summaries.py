"""Tables of domains, and their score, on any rows."""

import math
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from skhv._typing import Mask
from skhv.domains._evaluation import EvaluationResult
from skhv.domains._goal import Goal
from skhv.domains._metrics.metric import Metric
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.text import format_metric, rule_text
from skhv.domains._sampling.dataset import Dataset

Columns = dict[str, list[Any]]
_ALWAYS = (
    "target_class",
    "rule",
    "n_rows",
    "coverage",
    "added_coverage",
    "quantity",
    "mean",
)
_COMPARED = ("coverage", "mean", "precision", "distance", "observed_rate")


def summarise(domains: Sequence[Domain], metric: Metric, dataset: Dataset) -> Columns:
    """Tabulate the figures that domains were given in ``fit``."""
    figures = [
        _figures(d, metric)
        | {"stability": d.stability, "meets_threshold": d.meets_threshold}
        for d in domains
    ]
    insides = [domain.contains(dataset.table) for domain in domains]
    return _tabulate(domains, insides, figures, metric, dataset)


def compare(
    checks: Sequence[EvaluationResult], metric: Metric, dataset: Dataset
) -> Columns:
    """Tabulate what domains show on other rows, beside what they showed in ``fit``."""
    figures = [_figures(check.now, metric) for check in checks]
    domains, insides = [c.now for c in checks], [c.inside for c in checks]
    columns = _tabulate(domains, insides, figures, metric, dataset)
    for name in filter(columns.__contains__, _COMPARED):
        before = [getattr(check.before, name) for check in checks]
        columns[f"fit_{name}"] = [math.nan if v is None else v for v in before]
    return columns | {
        "holds": [check.holds for check in checks],
        "changed": [check.changed for check in checks],
    }


def score(
    domains: Sequence[Domain], metric: Metric, dataset: Dataset, goal: Goal
) -> float:
    """Return ``sqrt(coverage) × lift`` of each class's boxes together, averaged."""
    values, weights, _ = metric.compute_values(dataset.table, dataset.y_true)
    total = 0.0
    for index in metric.target_indices:
        union = np.zeros(len(values), dtype=bool)
        for domain in domains:
            if domain.target_class == metric.labels[index]:
                union |= domain.contains(dataset.table)
        utility, is_counted = goal.utility(values[:, index]), weights[:, index]
        mean = dataset.compute_mean(utility, union & is_counted)
        overall = dataset.compute_mean(utility, is_counted)
        if mean is not None and overall is not None:
            coverage = dataset.compute_mean(union, is_counted) or 0
            total += math.sqrt(coverage) * goal.lift(mean, overall)
    return float(total / len(metric.target_indices))


def as_frame(columns: dict[str, list[Any]], like: Any) -> Any:
    """Return a frame of the library that ``like`` is from, or else of pandas."""
    frame = nw.from_native(like, eager_only=True, pass_through=True)
    backend = frame.implementation if isinstance(frame, nw.DataFrame) else "pandas"
    return nw.from_dict(columns, backend=backend).to_native()


def _figures(domain: Domain, metric: Metric) -> dict[str, Any]:
    low, high = domain.mean_interval or (None, None)
    row = {"mean": domain.mean, "mean_low": low, "mean_high": high}
    row["precision"] = domain.precision
    if Goal(domain.goal).is_target:
        row["distance"] = domain.distance
    if not metric.is_score:
        row["overall_mean"] = domain.overall_mean
    if domain.overall_rate is not None:
        low, high = domain.observed_interval or (None, None)
        row |= {
            "observed_rate": domain.observed_rate,
            "observed_low": low,
            "observed_high": high,
        }
    return row


def _tabulate(
    domains: Sequence[Domain],
    insides: Sequence[Mask],
    figures: Sequence[dict[str, Any]],
    metric: Metric,
    dataset: Dataset,
) -> Columns:
    """Return the columns of a table with a row for each domain."""
    rows = []
    covered: dict[Any, Any] = {}
    for domain, inside, own in zip(domains, insides, figures, strict=True):
        label = domain.target_class
        before = covered.get(label, np.False_)
        covered[label] = before | inside
        row = {
            "target_class": label,
            "rule": rule_text(domain),
            "n_rows": int(np.count_nonzero(dataset.weights[inside])),
            "coverage": dataset.compute_coverage(inside),
            "added_coverage": dataset.compute_coverage(inside & ~before),
            "quantity": format_metric(domain),
        }
        row |= own
        if "observed_rate" in own:
            observed = metric.compute_observed(
                dataset.y_true, metric.labels.index(label)
            )
            rate, overall = own["observed_rate"], dataset.compute_mean(observed)
            lift = rate / overall if rate is not None and overall else math.nan
            row["lift"] = lift
            if label is not None:
                row["recall"] = row["coverage"] and min(lift * row["coverage"], 1.0)
        rows.append(row)
    names = dict.fromkeys(name for row in rows for name in row) or _ALWAYS
    return {name: [_cell(row, name) for row in rows] for name in names}


def _cell(row: dict[str, Any], name: str) -> Any:
    return math.nan if row.get(name) is None and name != "target_class" else row[name]
