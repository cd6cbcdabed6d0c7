"""Matching the labels of ``y`` with the classes of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skhv._data.column_spec import map_normalized_levels, normalize_level
from skhv._data.inference import find_respelled_levels
from skhv._data.messages import format_examples, warn_about_data
from skhv._typing import Array, Indices


def find_class_indices(labels: Sequence[Any], classes: Sequence[Any]) -> Indices:
    """Return each label's index in ``classes``, or −1.

    A recased or padded label has the index of the one class that it resembles.
    """
    class_by_key = map_normalized_levels(classes)
    index_of = {label: index for index, label in enumerate(classes)}
    indices = [
        index_of.get(class_by_key.get(normalize_level(label), label), -1)
        for label in labels
    ]
    return np.array(indices, dtype=np.int64)


def respell_labels(y: Any, classes: Array) -> Any:
    """Return ``y`` with recased or padded labels spelled as in ``classes``."""
    labels = np.asarray(y)
    if classes.dtype.kind not in "OU" or labels.dtype.kind not in "OU":
        return y
    indices = find_class_indices(labels.ravel().tolist(), classes.tolist())
    return np.where(indices < 0, labels.ravel(), classes[indices]).reshape(labels.shape)


def check_class_spellings(classes: Sequence[Any]) -> None:
    """Warn if two classes that are learned from ``y`` may be meant as one."""
    if spellings := find_respelled_levels([c for c in classes if isinstance(c, str)]):
        warn_about_data(
            "y has labels that differ only in case or in spaces, such as "
            f"{format_examples(spellings)}, and are read as different classes. If "
            "they are one, convert them, as with str.strip and str.lower."
        )
