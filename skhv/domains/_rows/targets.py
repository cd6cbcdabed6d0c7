"""What a row's rule must keep: the row's class, or a prediction near the row's own.

Each row has a *key*, which is the position of its class or the number of its band. A
variant of the row keeps that if all its *margins* are positive.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from skhv._data.table import Table
from skhv._typing import Floats, Indices, Mask
from skhv._validation import require
from skhv.domains._model_adapter.adapter import ModelAdapter
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._statistics.intervals import winsorize

# A row is in the middle step of a band of five.
_STEPS_EACH_SIDE = 2


class Target(ABC):
    """Reads a model's scores for the rows that are to be explained.

    No row's least margin exceeds ``reach``.
    """

    reach = math.inf

    @abstractmethod
    def keys(self, table: Table) -> Indices:
        """Return each row's key."""

    @abstractmethod
    def links(self, values: Floats) -> Floats:
        """Return scores on a scale on which the columns' effects about add up."""

    @abstractmethod
    def margins(self, values: Floats, keys: Indices | int) -> Floats:
        """Return a column for each way in which a row can lose its key."""

    @abstractmethod
    def keeps(self, values: Floats, decisions: Mask | None, key: int) -> Mask:
        """Return which rows have a key's class, or lie in its band."""

    @abstractmethod
    def column(self, key: int) -> int:
        """Return the column of the scores that a key is about."""

    @abstractmethod
    def fields(self, key: int) -> dict[str, Any]:
        """Return what a domain says of a key."""


class SameClass(Target):
    """A margin is the log-odds against one rival, less those at which it wins."""

    def __init__(self, model: ModelAdapter, rows: EvaluationSet) -> None:
        assert rows.decisions is not None
        needed = "two or more, for a decision to have a reason"
        require(len(model.labels) > 1, "The model's classes", model.labels, needed)
        self._model, self._offsets = model, np.zeros(len(model.labels))
        # Half of the finest step that the scores take, such as one vote in a forest.
        self._floor = max(rows.values[rows.values > 0].min(initial=1) / 2, 1e-12)
        links = self.links(rows.values)
        second, best = np.partition(links, -2, axis=1)[:, -2:].T
        for key, has_class in enumerate(rows.decisions.T):
            leads = links[:, key] - np.where(links[:, key] == best, second, best)
            highest_without = leads[~has_class].max(initial=-np.inf)
            lowest_with = leads[has_class].min(initial=np.inf)
            if not highest_without <= 0 <= lowest_with:
                ends = np.array([highest_without, lowest_with])
                self._offsets[key] = ends[np.isfinite(ends)].mean()

    def keys(self, table: Table) -> Indices:
        assigned = self._model.decide(table)
        if not assigned.any(axis=1).all():
            raise ValueError(
                "The model assigns a row to no class. With a decision_threshold, set "
                "target_class to the class that you act on."
            )
        if assigned.sum() == len(table):
            return assigned.argmax(axis=1)
        return np.where(assigned, self._model.predict_scores(table), -1).argmax(axis=1)

    def links(self, values: Floats) -> Floats:
        return np.log(values.clip(0) + self._floor)

    def margins(self, values: Floats, keys: Indices | int) -> Floats:
        links, keys = self.links(values), np.reshape(keys, (-1, 1))
        rivals = np.arange(values.shape[1] - 1)
        own, others = (
            np.take_along_axis(links, columns, axis=1)
            for columns in (keys, rivals + (rivals >= keys))
        )
        return own - others - self._offsets[keys]

    def keeps(self, values: Floats, decisions: Mask | None, key: int) -> Mask:
        assert decisions is not None
        return decisions[:, key]

    def column(self, key: int) -> int:
        return key

    def fields(self, key: int) -> dict[str, Any]:
        return {"target_class": self._model.labels[key]}


class SameBand(Target):
    """Bands lie on a lattice, so that their ends are round and rows can share them."""

    reach = _STEPS_EACH_SIDE + 0.5

    def __init__(
        self, model: ModelAdapter, rows: EvaluationSet, tolerance: float | None
    ) -> None:
        if tolerance is None:
            tolerance = float(winsorize(rows.values[rows.is_real]).std()) / 2 or 1.0
        step = tolerance / (_STEPS_EACH_SIDE + 1)
        self._model, self._digits = model, 1 - math.floor(math.log10(step))
        self._step = math.floor(step * 10.0**self._digits) / 10.0**self._digits

    def keys(self, table: Table) -> Indices:
        return np.floor(self._model.predict_scores(table)[:, 0] / self._step).astype(
            np.intp
        )

    def links(self, values: Floats) -> Floats:
        return values / self._step

    def margins(self, values: Floats, keys: Indices | int) -> Floats:
        above = self.links(values) - np.reshape(keys, (-1, 1))
        return _STEPS_EACH_SIDE + np.hstack([above, 1 - above])

    def keeps(self, values: Floats, decisions: Mask | None, key: int) -> Mask:
        return self.margins(values, key).min(axis=1) >= 0

    def column(self, key: int) -> int:
        return 0

    def fields(self, key: int) -> dict[str, Any]:
        steps = key - _STEPS_EACH_SIDE, key + _STEPS_EACH_SIDE + 1
        return {"band": tuple(round(n * self._step, self._digits) for n in steps)}
