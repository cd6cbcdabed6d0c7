"""Which of a table's columns a model takes, and in which order."""

import re
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline

from skhv._data.array_table import ArrayTable
from skhv._data.table import Table
from skhv.domains._model_adapter.boosters import get_booster_feature_names

# LightGBM, XGBoost and CatBoost number the columns of an array after these prefixes.
_GENERATED_PREFIXES = ("Column_", "f", "")


def find_column_indices(estimator: Any, table: Table) -> list[int] | None:
    """Return the indices of the model's columns, or None to pass the table as it is.

    Raises
    ------
    ValueError
        If the model records the name of a column that the table lacks.
    """
    consumer = _find_input_consumer(estimator)
    names = get_booster_feature_names(consumer)
    if names is None:
        names = getattr(consumer, "feature_names_in_", None)
    if names is None:
        return None
    if isinstance(table, ArrayTable):
        _check_column_count(names, table)
        return None
    labels = list(map(str, table.names))
    # LightGBM writes each space in a name as an underscore.
    index_of = {re.sub(r"\s", "_", label): j for j, label in enumerate(labels)}
    index_of |= {label: j for j, label in enumerate(labels)}
    if absent := [str(name) for name in names if name not in index_of]:
        if _are_generated(list(names)):
            _check_column_count(names, table)
            return None
        # A ColumnTransformer does without the columns that it drops, and names others.
        if not isinstance(consumer, ColumnTransformer) or len(absent) == len(names):
            raise ValueError(
                f"X lacks the columns {absent}, which the model was fitted on; it has "
                f"{table.names}."
            )
    indices = [index_of[name] for name in names if name in index_of]
    return None if indices == list(range(len(labels))) else indices


def _check_column_count(names: Any, table: Table) -> None:
    """Raise unless columns can go by position. CatBoost would ignore the last ones."""
    if len(names) != len(table.names):
        raise ValueError(
            f"X has {len(table.names)} columns, and the model was fitted on "
            f"{len(names)}. They can be matched only by position, so pass just those."
        )


def _find_input_consumer(estimator: Any) -> Any:
    """Return the innermost estimator that receives the input unchanged."""
    if isinstance(estimator, Pipeline):
        steps = (
            step for _, step in estimator.steps if step not in (None, "passthrough")
        )
        return _find_input_consumer(next(steps, None))
    if isinstance(estimator, FixedThresholdClassifier | FrozenEstimator):
        return _find_input_consumer(
            vars(estimator).get("estimator_", estimator.estimator)
        )
    if hasattr(estimator, "best_estimator_"):
        return _find_input_consumer(estimator.best_estimator_)
    return estimator


def _are_generated(names: list[str]) -> bool:
    return any(
        names == [f"{prefix}{index}" for index in range(len(names))]
        for prefix in _GENERATED_PREFIXES
    )
