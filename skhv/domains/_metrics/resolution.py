"""Checking the parameters that say what to explain, and creating their Metric."""

from dataclasses import replace
from functools import partial
from typing import Any

from skhv._data.table import Table
from skhv._validation import require
from skhv.domains._metrics.definitions import CLASSIFICATION, REGRESSION, RowFunction
from skhv.domains._metrics.labels import find_target_indices, infer_labels
from skhv.domains._metrics.metric import Metric
from skhv.domains._metrics.quantities import DECISION_RATES
from skhv.domains._model_adapter.adapter import ModelAdapter, can_predict


def resolve_metric(
    estimator: Any,
    table: Table,
    y: Any,
    *,
    output: str | RowFunction,
    baseline: Any,
    target_class: Any,
    decision_threshold: float | None,
) -> Metric:
    """Check the parameters against a fitted model, or against ``y`` if it is None."""
    is_name = isinstance(output, str) and output in CLASSIFICATION
    expected = f"one of {list(CLASSIFICATION)}, or a function (y_true, y_score)"
    require(is_name or callable(output), "output", output, expected)
    if y is None and (estimator is None or output != "score"):
        cause = "estimator=None" if estimator is None else f"output={output!r}"
        raise ValueError(
            f"With {cause}, fit requires y to be passed, but the target y is None."
        )
    if estimator is None:
        require(output == "score", "output", output, "'score' if estimator is None")
        unused = {"baseline": baseline, "decision_threshold": decision_threshold}
        _require_none(unused, "if estimator is None")
        labels = infer_labels(y, len(table), target_class)
        return Metric(output, labels, find_target_indices(labels, target_class))

    uses_decisions = (
        isinstance(output, str) and CLASSIFICATION[output].quantity in DECISION_RATES
    )
    adapt = partial(
        ModelAdapter.from_estimator,
        table=table,
        needs_scores=not uses_decisions or decision_threshold is not None,
        decision_threshold=decision_threshold,
    )
    model = adapt(estimator)
    if model.is_regressor:
        unused = {
            "target_class": target_class,
            "decision_threshold": decision_threshold,
        }
        _require_none(unused, "for a regressor")
        expected = f"one of {list(REGRESSION)} or a function, for a regressor"
        require(callable(output) or output in REGRESSION, "output", output, expected)
    indices = find_target_indices(model.labels, target_class)
    if callable(output) or (output == "error" and decision_threshold is not None):
        cause = "a function as output" if callable(output) else "a decision_threshold"
        expected = f"one of {model.labels}, with {cause}"
        require(len(indices) == 1, "target_class", target_class, expected)
    metric = Metric(
        output, model.labels, indices, replace(model, target_indices=indices)
    )
    if baseline is None:
        return metric

    require(can_predict(baseline, table), "baseline", baseline, "a fitted model")
    if output == "false_discovery_rate":
        raise ValueError(
            "output='false_discovery_rate' takes no baseline, since the two models "
            "flag different rows. Compare them with output='false_positive_rate'."
        )
    if (baseline := adapt(baseline)).labels != model.labels:
        raise ValueError(
            f"The estimator predicts {model.describe_output()}, and the baseline "
            f"{baseline.describe_output()}. They must predict the same."
        )
    return replace(metric, baseline=replace(baseline, target_indices=indices))


def _require_none(parameters: dict[str, Any], condition: str) -> None:
    for name, value in parameters.items():
        require(value is None, name, value, f"None {condition}")
