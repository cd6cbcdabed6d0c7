"""A fitted model with its columns, classes and decision threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skhv._data.column import to_python
from skhv._data.messages import suppress_data_warnings
from skhv._data.table import Table
from skhv._typing import Array, Floats, Mask
from skhv._validation import require
from skhv.domains._model_adapter.boosters import is_native_booster, wrap_booster
from skhv.domains._model_adapter.columns import find_column_indices
from skhv.domains._model_adapter.fitting import is_fitted, list_fitted_models

MAX_BATCH_ROWS = 2**15
MAX_BATCH_VALUES = 2**25
# The estimator types whose predictions are labels that no classes_ lists.
_UNSUPERVISED_TYPES = ("clusterer", "outlier_detector")


@dataclass(frozen=True)
class ModelAdapter:
    """Calls a fitted model on bounded batches of its own columns.

    Attributes
    ----------
    estimator : object or callable
    labels : list
        The classes, or ``[None]`` for a regressor.
    column_indices : list of int or None
        The table's columns that the model takes, in its order. ``None`` is all.
    is_booster : bool
        Whether the estimator is a native booster that is called by its objective.
    decision_threshold : float or None
        The probability from which a target class is assigned. ``None`` follows
        the model's ``predict``.
    target_indices : sequence of int
        The labels that the threshold applies to.
    """

    estimator: Any
    labels: list[Any]
    column_indices: list[int] | None = None
    is_booster: bool = False
    decision_threshold: float | None = None
    target_indices: Sequence[int] = ()

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        table: Table,
        *,
        needs_scores: bool = True,
        decision_threshold: float | None = None,
    ) -> Self:
        """Find which columns a model takes and what it predicts.

        Without ``needs_scores``, a classifier may lack ``predict_proba``.
        """
        adapter = cls(
            estimator,
            [None],
            find_column_indices(estimator, table),
            is_native_booster(estimator),
            decision_threshold,
        )
        return replace(adapter, labels=adapter._find_labels(table, needs_scores))

    @property
    def is_regressor(self) -> bool:
        """Whether the output is a prediction, and not class scores."""
        return self.labels == [None]

    @property
    def classes(self) -> Array:
        """The labels, in the dtype of the model's own ``classes_``."""
        return np.asarray(getattr(self._predictor, "classes_", self.labels))

    def describe_output(self) -> str:
        """Return what the model predicts, for a message."""
        return "a number" if self.is_regressor else f"the classes {self.labels}"

    def predict_scores(self, table: Table) -> Floats:
        """Return a column for each label: a prediction, a probability, or 0 and 1."""
        scores = self._predict_unchecked_scores(table)
        if not (is_finite := np.isfinite(scores).all(axis=1)).all():
            row = table.take(np.flatnonzero(~is_finite)[:1])
            items = {
                name: to_python(row.column(index).item(0))
                for index, name in enumerate(row.names)
            }
            raise ValueError(f"The model returned NaN or infinity for the row {items}.")
        return scores

    def decide(self, table: Table, scores: Floats | None = None) -> Mask:
        """Return, for each row and label, whether the classifier assigns that label.

        ``scores`` are those of the table, if they are known.
        """
        threshold = self.decision_threshold
        if threshold is None and hasattr(self._predictor, "predict"):
            is_assigned = self._predict_classes(table)
            if not is_assigned.any():
                raise ValueError(
                    f"The model's predict returned none of its classes {self.labels}."
                )
            return is_assigned
        if scores is None:
            scores = self.predict_scores(table)
        is_assigned = np.zeros(scores.shape, dtype=bool)
        indices = np.arange(len(self.labels))
        if threshold is not None:
            targets = self.target_indices
            is_assigned[:, targets] = scores[:, targets] >= threshold
            if len(targets) > 1:
                return is_assigned
            scores = np.where(indices == targets[0], -1, scores)
        is_likeliest = scores.argmax(axis=1)[:, None] == indices
        return np.where(
            is_assigned.any(axis=1, keepdims=True), is_assigned, is_likeliest
        )

    def predict_perturbed_scores(self, table: Table) -> Floats:
        """Return the scores of perturbed rows, with NaN where the model refuses."""
        scores = self._call_on_perturbed(self._predict_unchecked_scores, table)
        return np.where(np.isfinite(scores).all(axis=1, keepdims=True), scores, np.nan)

    def decide_perturbed(self, table: Table) -> Floats:
        """Return the decisions on perturbed rows, or NaN if the model refuses."""
        return self._call_on_perturbed(self.decide, table)

    def _predict_unchecked_scores(self, table: Table) -> Floats:
        predictor = self._predictor
        if self.is_regressor:
            method = "__call__" if _is_function(predictor) else "predict"
            return _convert_to_floats(self._call(method, table, 1))
        if not hasattr(predictor, "predict_proba"):
            return self._predict_classes(table).astype(float)
        # A model that was refitted on some of the rows may have other classes.
        known = list(getattr(predictor, "classes_", self.labels))
        index_of = {label: index for index, label in enumerate(self.labels)}
        scores = np.zeros((len(table), len(self.labels)))
        columns = [index_of[_convert_label(label)] for label in known]
        scores[:, columns] = self._call("predict_proba", table, len(known))
        return scores

    def _call_on_perturbed(
        self, method: Callable[[Table], Array], table: Table
    ) -> Floats:
        try:
            # Both contexts are local to the thread, unlike a warning filter.
            with np.errstate(all="ignore"), suppress_data_warnings():
                return method(table).astype(float)
        except Exception:  # a model may refuse impossible rows with any error
            return np.full((len(table), len(self.labels)), np.nan)

    @cached_property
    def _predictor(self) -> Any:
        return wrap_booster(self.estimator) if self.is_booster else self.estimator

    def _find_labels(self, table: Table, needs_scores: bool) -> list[Any]:
        predictor = self._predictor
        has_tags = hasattr(predictor, "__sklearn_tags__")
        estimator_type = get_tags(predictor).estimator_type if has_tags else None
        if _is_function(predictor) or estimator_type == "regressor":
            return [None]
        has_scores = hasattr(predictor, "predict_proba")
        classes = _get_classes(predictor)
        if estimator_type in _UNSUPERVISED_TYPES and not has_scores:
            classes = self._find_unsupervised_labels(table, estimator_type)
        elif not has_scores and (needs_scores or classes is None):
            is_classifier = classes is not None or estimator_type == "classifier"
            if is_classifier or not hasattr(predictor, "predict"):
                raise TypeError(
                    f"{type(predictor).__name__} has no predict_proba and is not a "
                    "regressor. Wrap a classifier in CalibratedClassifierCV."
                )
            return [None]
        if classes is None:
            row = self._copy_input(table.take(np.arange(1)))
            classes = range(np.size(predictor.predict_proba(row)))
            if len(classes) == 1:  # any skorch net has predict_proba
                return [None]
        is_single = all(np.ndim(label) == 0 for label in classes)
        require(is_single, "The model's classes_", classes, "those of a single target")
        return list(map(_convert_label, classes))

    def _find_unsupervised_labels(self, table: Table, estimator_type: str) -> Array:
        if not hasattr(self._predictor, "predict"):
            raise TypeError(
                f"{type(self._predictor).__name__} has no predict. To describe its "
                "labels, pass estimator=None and those labels as y."
            )
        if estimator_type == "outlier_detector":
            return np.array([1, -1])  # the default target of two classes is the second
        # These rows may miss a cluster of the rows that the model was fitted on.
        fitted_labels = getattr(_get_last_step(self._predictor), "labels_", [])
        return np.union1d(self._call("predict", table, 1), fitted_labels).astype(int)

    def _predict_classes(self, table: Table) -> Mask:
        codes, predicted = pd.factorize(self._call("predict", table, 1)[:, 0])
        # CatBoost predicts some labels as their text.
        index_of: dict[Any, int] = {str(v): j for j, v in enumerate(self.labels)}
        index_of |= {label: j for j, label in enumerate(self.labels)}
        indices = [index_of.get(_convert_label(label), -1) for label in predicted]
        return np.array([*indices, -1])[codes, None] == np.arange(len(self.labels))

    def _copy_input(self, table: Table) -> Any:
        """Return a copy of the model's columns, since it may change them in place."""
        copy = table.take(np.arange(len(table)))
        if self.column_indices is None:
            return copy.native
        return copy.select_columns(self.column_indices)

    def _prepare_call(self, batch: Table) -> tuple[Any, Any]:
        """Return the object to call and its input.

        A Pipeline transforms a batch once for both ``predict_proba`` and ``predict``.
        """
        pipeline = self._predictor
        if type(pipeline) is not Pipeline:
            return pipeline, self._copy_input(batch)

        def transform_batch() -> Any:
            X = self._copy_input(batch)
            for _, step in pipeline.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
            return X

        return pipeline[-1], batch.memoize((pipeline,), transform_batch)

    def _call(self, method: str, table: Table, width: int) -> Array:
        """Return what a method gives for each row, which must be ``width`` values."""
        size = max(min(MAX_BATCH_ROWS, MAX_BATCH_VALUES // len(table.names)), 1)
        parts = []
        for start in range(0, len(table), size):
            batch = table
            if len(table) > size:
                batch = table.take(np.arange(start, min(start + size, len(table))))
            try:
                model, X = self._prepare_call(batch)
                output = getattr(model, method)(X)
            except Exception as error:
                error.add_note(_describe_batch(method, batch))
                raise
            part = np.asarray(output)
            is_flat = width == 1 and part.shape == (len(batch),)
            if part.shape != (len(batch), width) and not is_flat:
                raise ValueError(
                    f"The model's {method} returned shape {part.shape} for "
                    f"{len(batch)} rows; it must return {width} value(s) a row."
                )
            parts.append(part.reshape(-1, width))
        return np.concatenate(parts)


def can_predict(estimator: Any, table: Table) -> bool:
    """Tell whether a model is fitted, or wraps a fitted one and needs no fit itself."""
    if is_fitted(estimator):
        return True
    if not list_fitted_models(estimator):
        return False
    try:
        column_indices = find_column_indices(estimator, table)
    except AttributeError:  # an unfitted LightGBM model has no names
        return False
    adapter = ModelAdapter(estimator, [None], column_indices)
    try:
        adapter._call("predict", table.take(np.arange(1)), 1)
    except Exception:  # unfitted models fail with many types of error
        return False
    return True


def _get_classes(estimator: Any) -> Any:
    """Return ``classes_``, which a wrapper may leave to the fitted model inside it."""
    candidates = [estimator]
    if not hasattr(estimator, "classes_") and not is_fitted(estimator):
        candidates = list_fitted_models(estimator)
    return next((c.classes_ for c in candidates if hasattr(c, "classes_")), None)


def _get_last_step(estimator: Any) -> Any:
    return (
        _get_last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator
    )


def _is_function(estimator: Any) -> bool:
    methods = "predict", "predict_proba"
    return callable(estimator) and not any(hasattr(estimator, m) for m in methods)


def _convert_label(label: Any) -> Any:
    label = to_python(label)
    return label if isinstance(label, str | int | float) else str(label)


def _convert_to_floats(predictions: Array) -> Floats:
    try:
        return predictions.astype(float)
    except ValueError as error:
        raise TypeError(
            f"The model returned the label {to_python(predictions[0, 0])!r}, and has "
            "no classes_. Give it that attribute, or return one number a row."
        ) from error


def _describe_batch(method: str, batch: Table) -> str:
    columns = {name: batch.column(j) for j, name in enumerate(batch.names)}
    text = [name for name, column in columns.items() if column.levels is not None]
    incomplete = [
        name
        for name, column in columns.items()
        if (column.missing | ~np.isfinite(column.values)).any()
    ]
    return (
        f"The model's {method} raised this on {len(batch)} rows from skhv. "
        f"Columns that are not numeric: {text}. "
        f"With missing or infinite values: {incomplete}."
    )
