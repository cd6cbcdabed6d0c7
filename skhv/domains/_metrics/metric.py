"""A value and a weight for each row, whose weighted mean in a box is reported."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from skhv._data.table import Table
from skhv._typing import Array, Floats, Mask
from skhv.domains._metrics.definitions import Definition, RowFunction, get_definition
from skhv.domains._metrics.labels import expand_y
from skhv.domains._metrics.quantities import Quantity
from skhv.domains._model_adapter.adapter import ModelAdapter


class MetricValues(NamedTuple):
    """The arrays have shape (n_rows, n_labels).

    A weight is False for a row outside the metric's denominator, whose value is 0.
    Any ``smoothed`` values rank boxes as the values do, with less noise.
    """

    values: Floats
    weights: Mask
    smoothed: Floats | None = None


@dataclass(frozen=True)
class Metric:
    """The parameter ``output``, bound to the models that it is computed for.

    Attributes
    ----------
    output : str or callable
        A key of ``CLASSIFICATION``, or a user's function.
    classes : list
        The labels of ``y``, or ``[None]`` for numbers.
    class_indices : list of int
        The classes that ``target_class`` selects.
    model : ModelAdapter or None
        Without a model, the metric is ``y`` itself.
    baseline : ModelAdapter or None
        A second model, whose values are subtracted.
    """

    output: str | RowFunction
    classes: list[Any]
    class_indices: list[int]
    model: ModelAdapter | None = None
    baseline: ModelAdapter | None = None

    @property
    def quantity(self) -> str:
        """The name that a Domain gives the metric."""
        return str(Quantity.Y if self.model is None else self._definition.quantity)

    @property
    def labels(self) -> list[Any]:
        """The class of each column of the values, or ``[None]`` for a single one."""
        return self.classes if self._definition.is_per_class else [None]

    @property
    def target_indices(self) -> list[int]:
        """The columns of the values that are explained."""
        return self.class_indices if self._definition.is_per_class else [0]

    @property
    def needs_y(self) -> bool:
        """Whether the metric depends on ``y``, and so exists only for real rows."""
        return self.model is None or self.output != "score"

    @property
    def is_score(self) -> bool:
        """Whether the metric is one model's own score."""
        return not self.needs_y and self.baseline is None

    @cached_property
    def _definition(self) -> Definition:
        return get_definition(self.output, self.classes == [None])

    def get_domain_fields(self) -> dict[str, Any]:
        """Return the fields by which a Domain names this metric."""
        threshold = None if self.model is None else self.model.decision_threshold
        has_one_class = threshold is not None and len(self.class_indices) == 1
        return {
            "quantity": self.quantity,
            "has_baseline": self.baseline is not None,
            "decision_threshold": None if threshold is None else float(threshold),
            "threshold_class": (
                self.classes[self.class_indices[0]] if has_one_class else None
            ),
        }

    def replace_estimator(self, estimator: Any) -> Self:
        """Return the metric of a clone that was fitted on other rows."""
        assert self.model is not None
        return replace(self, model=replace(self.model, estimator=estimator))

    def compute_values(
        self, table: Table, y_true: Array | None = None, *, for_search: bool = False
    ) -> MetricValues:
        """Return the values and weights of rows whose ``y`` was read by encode_y.

        Smoothed values can cost another call of the model, so only a search gets them.
        """
        if self.model is None:
            assert y_true is not None
            values = expand_y(y_true, self.classes).astype(float)
        else:
            values = self._definition.compute(self.model, table, y_true)
        smoothed = None
        if self.baseline is not None:
            values = values - self._definition.compute(self.baseline, table, y_true)
        elif (
            for_search
            and self.model is not None
            and (smooth := self._definition.smooth)
        ):
            smoothed = np.nan_to_num(smooth(self.model, table, y_true, values))
        weights = ~np.isnan(values)
        return MetricValues(np.where(weights, values, 0.0), weights, smoothed)

    def compute_perturbed(self, table: Table) -> Floats:
        """Return the scores of perturbed rows, with NaN where a model refuses."""
        assert self.model is not None
        scores = self.model.predict_perturbed_scores(table)
        if self.baseline is None:
            return scores
        return scores - self.baseline.predict_perturbed_scores(table)

    def decide(self, table: Table, scores: Floats) -> Mask | None:
        """Return the decisions that go with a classifier's own scores, or None."""
        if self.model is None or self.model.is_regressor or not self.is_score:
            return None
        return self.model.decide(table, scores)

    def compute_observed(self, y_true: Array | None, index: int) -> Array | None:
        """Return the outcome that one column of a model's own scores predicts."""
        if y_true is None or not self.is_score:
            return None
        return y_true if self.classes == [None] else y_true == index
