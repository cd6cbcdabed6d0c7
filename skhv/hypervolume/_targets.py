"""Labels and weights: checking them, and attaching them to rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch.utils.data import Dataset

from skhv._data.labels import find_class_indices, respell_labels
from skhv._typing import Indices
from skhv._validation import check_labels, check_weights, require
from skhv.hypervolume._batching import Rows


@dataclass
class Targets:
    """Each row's class code and weight, and the weight of each class."""

    codes: NDArray[np.int64]
    weights: NDArray[np.float64]
    by_class: NDArray[np.float64]

    @classmethod
    def of(
        cls,
        labels: NDArray[Any],
        classes: NDArray[Any],
        sample_weight: ArrayLike | None,
        class_weight: Any,
    ) -> Self:
        """Multiply the two kinds of weight."""
        codes = class_codes(labels, classes)
        weights = check_weights(sample_weight, len(codes))
        totals = np.bincount(codes, weights, len(classes))
        by_class = class_weights(class_weight, classes, totals)
        return cls(codes, weights * by_class[codes], by_class)

    @property
    def sample_weight(self) -> NDArray[np.float64]:
        """The weights without those of the classes, for the rows that count."""
        index = self.index
        return self.weights[index] / self.by_class[self.codes[index]]

    @property
    def index(self) -> Indices:
        """The rows that count."""
        if not self.weights.any():
            raise ValueError("Every row has a weight of zero; at least one must count.")
        return np.flatnonzero(self.weights)

    def of_other_rows(self, labels: NDArray[Any], classes: NDArray[Any]) -> Self:
        """Return the targets of other rows, whose classes weigh as these do."""
        codes = class_codes(labels, classes)
        if len(np.unique(codes)) < 2:
            raise ValueError(
                f"The validation rows all have the label {labels.tolist()[0]!r}, so "
                "they cannot tell a good model from one that always predicts it."
            )
        return replace(self, codes=codes, weights=self.by_class[codes])

    def attach(self, rows: Rows) -> Rows:
        """Return the rows that count, with their codes and weights."""
        counted = self.weights[index := self.index]
        relative = (self.weights / counted.mean()).astype(np.float32)
        weights = relative if np.ptp(counted) else None
        return replace(rows, index=index, codes=self.codes, weights=weights)


def as_labels(source: Any, n_rows: int, y: ArrayLike | None) -> NDArray[Any]:
    """Return one class label a row: ``y``, or else those in a torch dataset."""
    if y is None and isinstance(source, Dataset):
        y = [np.asarray(source[row][1]).item() for row in range(n_rows)]
    return check_labels(y.cpu() if isinstance(y, torch.Tensor) else y, n_rows)


def class_codes(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.int64]:
    """Return each label's position in ``classes``."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    codes = find_class_indices(distinct.tolist(), classes.tolist())
    if unknown := distinct[codes < 0].tolist():
        raise ValueError(
            f"The labels {unknown} are not among the classes {classes.tolist()}."
        )
    return codes.astype(np.int64)[inverse]


def class_weights(
    class_weight: Any, classes: NDArray[Any], totals: NDArray[Any]
) -> NDArray[np.float64]:
    """Return a weight for each class, given each one's total sample weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / np.where(totals > 0, totals, totals.mean())
    needed = "None, 'balanced' or a dict of non-negative weights by label"
    require(isinstance(class_weight, Mapping), "class_weight", class_weight, needed)
    class_weight = dict(
        zip(
            respell_labels(list(class_weight), classes),
            class_weight.values(),
            strict=True,
        )
    )
    weights = np.array([class_weight.get(c, 1.0) for c in classes.tolist()], float)
    require(
        ((weights >= 0) & (weights < np.inf)).all(),
        "class_weight",
        class_weight,
        needed,
    )
    # As in scikit-learn, spare labels pass if none is lacking: a fold may miss a class.
    if not set(classes.tolist()) <= set(class_weight):
        class_codes(np.array(list(class_weight), dtype=object), classes)
    return weights
