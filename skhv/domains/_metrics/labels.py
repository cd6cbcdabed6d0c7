"""Reading ``y`` as class indices or as numbers."""

from typing import Any

import narwhals as nw
import numpy as np

from skhv._data.column import Column
from skhv._data.labels import check_class_spellings, find_class_indices
from skhv._data.messages import format_examples, warn_about_data
from skhv._typing import Array, Floats, Indices, Mask
from skhv._validation import check_target, require

# Integers with more distinct values than this are read as numbers, and not as classes.
_MAX_INTEGER_CLASSES = 10


def encode_y(y: Any, labels: list[Any], is_counted: Mask) -> Array:
    """Return each row's index among ``labels`` or, if those are ``[None]``, a number.

    A label that is not among them has the index −1. Only a row that is not counted
    may be missing.
    """
    column = _read_y(y, len(is_counted))
    if (column.missing & is_counted).any():
        raise ValueError("y has missing values. Drop those rows.")
    if labels == [None]:
        return _convert_to_numbers(column, is_counted)
    return _convert_to_indices(column, labels)


def expand_y(y_true: Array, labels: list[Any]) -> Array:
    """Return the result of :func:`encode_y` with shape (n_rows, n_labels).

    Classes are one-hot, and a label that is not among them sets no column.
    """
    if labels == [None]:
        return y_true[:, None]
    return y_true[:, None] == np.arange(len(labels))


def infer_labels(y: Any, row_count: int, target_class: Any) -> list[Any]:
    """Return the classes of a ``y`` that has no model, or ``[None]`` for numbers."""
    column = _read_y(y, row_count)
    is_categorical = getattr(getattr(y, "dtype", None), "name", "") == "category"
    labels: list[Any] = [None]
    if column.levels is not None or is_categorical or target_class is not None:
        labels = list(column.as_levels().levels or labels)
    elif column.values.dtype.kind in "iu":
        levels = column.as_levels().levels or ()
        if len(levels) <= _MAX_INTEGER_CLASSES:
            labels = list(levels)
    if len(labels) > max(row_count / 2, _MAX_INTEGER_CLASSES):
        raise ValueError(
            f"y has {len(labels)} labels in {row_count} rows, such as {labels[0]!r}. "
            "If they are amounts, pass them as floats."
        )
    check_class_spellings(labels)
    return labels


def find_target_indices(labels: list[Any], target_class: Any) -> list[int]:
    """Return the indices of the labels that ``target_class`` selects."""
    if target_class is None:
        return [1] if len(labels) == 2 else list(range(len(labels)))
    is_known = np.ndim(target_class) == 0 and target_class in labels
    require(is_known, "target_class", target_class, f"one of {labels}")
    return [labels.index(target_class)]


def _read_y(y: Any, row_count: int) -> Column:
    values = check_target(y, row_count)
    # As an array, nullable integers and booleans would be floats.
    series = nw.from_native(y, series_only=True, pass_through=True)
    is_series = isinstance(series, nw.Series)
    return Column.from_series(series) if is_series else Column.from_array(values)


def _convert_to_numbers(y: Column, is_counted: Mask) -> Floats:
    if y.is_time or not set(y.levels or ()) <= {False, True}:
        raise ValueError(f"A regressor's y must be numeric; got {y.item(0)!r}.")
    values = y.values if y.levels is None else np.array(y.levels)[y.values]
    numbers = np.where(is_counted, values, 0).astype(float)
    if not np.isfinite(numbers).all():
        raise ValueError("y contains infinity. Drop those rows, or replace the value.")
    return numbers


def _convert_to_indices(y: Column, labels: list[Any]) -> Indices:
    y = y.as_levels()
    indices = find_class_indices(y.levels or [None], labels)
    if (indices < 0).any():
        unknown = [
            level
            for level, index in zip(y.levels or (), indices, strict=False)
            if index < 0
        ]
        # Training may have lacked a class, but then y still has all the others.
        if len(set(indices[indices >= 0])) < len(labels):
            raise ValueError(
                f"y has the labels {list(y.levels or ())[:10]}, and the model's are "
                f"{labels}."
            )
        warn_about_data(
            f"y has labels that are not among the model's classes {labels}, such as "
            f"{format_examples(unknown)}. Their rows count as having none of those "
            "classes. If they are misspelled, replace them."
        )
    return indices[y.values]
