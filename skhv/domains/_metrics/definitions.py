"""Each value of the parameter ``output``, as a function of one model and ``y``.

Every function takes ``y_true`` of shape (n_rows,), which holds class indices or a
regressor's numbers. It returns shape (n_rows, n_labels) if it is defined per class, and
otherwise (n_rows, 1). NaN marks a row outside the metric's denominator.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skhv._data.table import Table
from skhv._typing import Array, Floats
from skhv.domains._metrics.labels import expand_y
from skhv.domains._metrics.quantities import Quantity
from skhv.domains._model_adapter.adapter import ModelAdapter

RowFunction = Callable[[Array, Floats], Any]


class Definition(NamedTuple):
    """How a metric is computed for one model, and what it is called.

    ``smooth`` also takes the values, and returns less noisy ones for the search.
    """

    quantity: str
    compute: Callable[[ModelAdapter, Table, Any], Floats]
    is_per_class: bool = False
    smooth: Callable[[ModelAdapter, Table, Any, Floats], Floats] | None = None


def get_definition(output: str | RowFunction, is_regressor: bool) -> Definition:
    """Return the definition of a metric's name, or of a user's function."""
    if callable(output):
        compute = partial(_apply_row_function, output)
        return Definition(_get_function_name(output), compute, is_per_class=True)
    return (REGRESSION if is_regressor else CLASSIFICATION)[output]


def _compute_score(model: ModelAdapter, table: Table, y_true: None) -> Floats:
    return model.predict_scores(table)


def _compute_error(model: ModelAdapter, table: Table, y_true: Array) -> Floats:
    is_correct = expand_y(y_true, model.labels) & model.decide(table)
    return np.where(is_correct.any(axis=1, keepdims=True), 0.0, 1.0)


def _compute_log_loss(model: ModelAdapter, table: Table, y_true: Array) -> Floats:
    scores = model.predict_scores(table) * expand_y(y_true, model.labels)
    likelihoods = scores.sum(axis=1, keepdims=True)
    return -np.log(likelihoods.clip(np.finfo(float).eps, 1))  # as scikit-learn clips


def _compute_false_positive(model: ModelAdapter, table: Table, y_true: Array) -> Floats:
    return np.where(expand_y(y_true, model.labels), np.nan, model.decide(table))


def _compute_false_negative(model: ModelAdapter, table: Table, y_true: Array) -> Floats:
    return np.where(expand_y(y_true, model.labels), ~model.decide(table), np.nan)


def _compute_false_discovery(
    model: ModelAdapter, table: Table, y_true: Array
) -> Floats:
    return np.where(model.decide(table), ~expand_y(y_true, model.labels), np.nan)


def _compute_residual(model: ModelAdapter, table: Table, y_true: Array) -> Floats:
    return expand_y(y_true, model.labels) - model.predict_scores(table)


def _compute_absolute_error(model: ModelAdapter, table: Table, y_true: Array) -> Floats:
    return np.abs(_compute_residual(model, table, y_true))


def _compute_squared_error(model: ModelAdapter, table: Table, y_true: Array) -> Floats:
    return _compute_residual(model, table, y_true) ** 2


def _take_root(
    model: ModelAdapter, table: Table, y_true: Array, losses: Floats
) -> Floats:
    """Shorten the tail, so that a few huge losses do not lead the search."""
    return np.sqrt(losses)


def _add_score_error(
    model: ModelAdapter, table: Table, y_true: Array, errors: Floats
) -> Floats:
    """Count near misses too, which show where errors are when those are few."""
    return errors + np.abs(_compute_residual(model, table, y_true))


def _apply_row_function(
    function: RowFunction, model: ModelAdapter, table: Table, y_true: Array
) -> Floats:
    """Call a user's function with the original labels and the target's scores."""
    (target_index,) = model.target_indices
    y_score = model.predict_scores(table)[:, target_index]
    if model.is_regressor:
        labels = y_true.copy()
    elif (y_true < 0).any():
        labels = np.array([*model.labels, None])[y_true]
    else:
        labels = model.classes[y_true]
    try:
        result = np.asarray(function(labels, y_score))
    except Exception as error:
        error.add_note(
            f"skhv called output(y_true, y_score) with y_true={labels[:3]}... and "
            f"y_score={y_score[:3]}.... It must return one number per row."
        )
        raise
    if result.shape != (len(table),) or result.dtype.kind not in "biuf":
        raise ValueError(
            f"The function passed as output returned shape {result.shape} and dtype "
            f"{result.dtype} for {len(table)} rows. It must return one number per "
            "row, and NaN for a row that does not count."
        )
    if np.isinf(result).any():
        raise ValueError(
            "The function passed as output returned infinity for y_score="
            f"{y_score[np.isinf(result)][0]}. Clip its values, or return NaN."
        )
    values = np.full((len(table), len(model.labels)), np.nan)
    values[:, target_index] = result
    return values


def _get_function_name(function: RowFunction) -> str:
    """Return a name that no built-in metric has."""
    name = getattr(getattr(function, "func", function), "__name__", "")
    if not name.isidentifier():  # a lambda or a callable object
        return "custom metric"
    return f"custom {name}" if name in list(Quantity) else name


CLASSIFICATION = {
    "score": Definition(Quantity.SCORE, _compute_score, is_per_class=True),
    "error": Definition(Quantity.ERROR_RATE, _compute_error),
    "loss": Definition(Quantity.LOG_LOSS, _compute_log_loss, smooth=_take_root),
    "residual": Definition(Quantity.RESIDUAL, _compute_residual, is_per_class=True),
    "false_positive_rate": Definition(
        Quantity.FALSE_POSITIVE_RATE,
        _compute_false_positive,
        is_per_class=True,
        smooth=_add_score_error,
    ),
    "false_negative_rate": Definition(
        Quantity.FALSE_NEGATIVE_RATE,
        _compute_false_negative,
        is_per_class=True,
        smooth=_add_score_error,
    ),
    "false_discovery_rate": Definition(
        Quantity.FALSE_DISCOVERY_RATE, _compute_false_discovery, is_per_class=True
    ),
}
REGRESSION = {
    "score": Definition(Quantity.SCORE, _compute_score),
    "error": Definition(Quantity.ABSOLUTE_ERROR, _compute_absolute_error),
    "loss": Definition(
        Quantity.SQUARED_ERROR, _compute_squared_error, smooth=_take_root
    ),
    "residual": Definition(Quantity.RESIDUAL, _compute_residual),
}
