"""The scikit-learn classifier that is a short list of rules."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhv._data.labels import check_class_spellings, respell_labels
from skhv._data.table import Table
from skhv._serialization.state import State
from skhv._serialization.versioning import Versioned
from skhv._typing import Array, Indices
from skhv._validation import (
    COUNT,
    check_labels,
    check_params,
    draw_seed,
    require,
    rollback_on_error,
)
from skhv.domains import _pickling
from skhv.domains._estimator import TableEstimator
from skhv.domains._metrics.labels import encode_y, find_target_indices
from skhv.domains._metrics.metric import Metric
from skhv.domains._model_adapter.adapter import ModelAdapter, can_predict
from skhv.domains._model_adapter.fitting import fit_clone, is_fitted
from skhv.domains._report.rule_list import LaterRows, list_page
from skhv.domains._rules import list_storage, text
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.kinds import DomainKind
from skhv.domains._sampling.dataset import SAMPLE_ROWS, Dataset
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._sampling.labeled import evaluate_labeled_rows, group_copies
from skhv.domains._sampling.scoring import score_rows
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._search.climbing import Limits
from skhv.domains._selection.listing import find_list

_ALLOWED: dict[str, list[Any]] = {
    "n_rules": [COUNT],
    "max_conditions": [COUNT, None],
    "max_levels": [COUNT, None],
}
# A smaller table is filled up with synthetic rows, which the model labels.
_MIN_ROWS = 8192


class RuleListClassifier(Versioned, ClassifierMixin, TableEstimator):
    """An if/else list of short rules that imitates a model, or learns ``y``.

    The first rule that holds a row decides. It takes pandas and polars frames as they
    are, with strings, dates and missing values.

    Parameters
    ----------
    estimator : classifier, default=None
        The model to imitate. A fitted one is used as it is, and stays fitted through
        :func:`~sklearn.base.clone`. An unfitted one is cloned and fitted on ``(X, y)``.
        With ``None``, the list learns ``y``.
    n_rules : int, default=8
        The most rules before the default. One that gains no more than chance would is
        left out.
    max_conditions : int or None, default=3
        The most columns in a rule.
    max_levels : int or None, default=10
        The most levels that a condition names, inside or outside.
    features : list of names or positions, default=None
        The columns that rules may use, with their date parts and words, or single ones
        such as ``"hour(paid_at)"``. They may be columns that the model ignores.
    categorical_features : list, mask or "from_dtype", default="from_dtype"
        Columns whose values are levels as they are: numbers that are codes, or text
        that is not to be parsed. Booleans, categories and other text count without it.
    text_features : list, mask, "auto" or None, default="auto"
        Columns of free text, whose words rules name. ``"auto"`` takes those with
        several words and many distinct values.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of rows, and the estimate of ``fidelity_``.
    verbose : int, default=0
        1 shows a progress bar over the candidate lists.

    Attributes
    ----------
    rules_ : list of Domain
        Each has the class that it gives as ``target_class``. Its ``coverage`` is the
        share of rows that it decides, and its ``precision`` the agreement on those.
        Its ``contributions`` are those two figures without each condition.
    default_ : Domain
        The same for the rows that no rule holds.
    fidelity_ : float
        The share of new rows on which it will agree with the model, or with ``y``.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimator_ : classifier or None
        The model that was imitated.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was a frame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> rules = RuleListClassifier(n_rules=2, random_state=0).fit(X, y)
    >>> print(rules)
    if petal ...
    >>> rules.score(X, y) > 0.9
    True
    """

    _keys_by_attribute: ClassVar = {
        "_adapter": "model_adapter",
        "_imitates": "imitates_model",
        "_labels": "labels",
        "_schema": "schema",
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_rules: int = 8,
        max_conditions: int | None = 3,
        max_levels: int | None = 10,
        features: Sequence[Any] | None = None,
        categorical_features: Any = "from_dtype",
        text_features: Any = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_rules = n_rules
        self.max_conditions = max_conditions
        self.max_levels = max_levels
        self.features = features
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the rules. If this fails, the classifier stays as it was.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            What the model itself takes, with any strings and missing values.
        y : array-like of shape (n_samples,), default=None
            The labels to learn, or to train an unfitted model on. A fitted model needs
            none.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the search and for every figure.

        Returns
        -------
        self
        """
        check_params(vars(self), _ALLOWED)
        rng = np.random.default_rng(draw_seed(self.random_state))
        with rollback_on_error(self):
            table = self._read_training_table(X)
            space = FeatureSpace.parse(table, self._schema, self.features)
            metric = self._create_metric(table, y, sample_weight)
            dataset = Dataset.from_arguments(table, metric, y, sample_weight)
            space, rows, labels = _label_rows(metric, space, dataset, rng)
            space.warn_about_columns(rows.influential)

            limits = self._limits(table)
            found, self.fidelity_ = find_list(
                rows, labels, space.features, self.n_rules, limits, rng, self.verbose
            )
            domains = [
                Domain(
                    rule,
                    kind=DomainKind.LIST_RULE,
                    target_class=metric.labels[label],
                    precision=agreement,
                    is_weighted=dataset.is_weighted,
                    stability=stability,
                    contributions=contributions,
                    **space.get_domain_fields(rule),
                )
                for rule, label, agreement, stability, contributions in found
            ]
            deciders = np.argmax([domain.contains(table) for domain in domains], axis=0)
            *self.rules_, self.default_ = (
                replace(domain, coverage=dataset.compute_coverage(deciders == i))
                for i, domain in enumerate(domains)
            )
            self._labels = metric.labels
        return self

    def apply(self, X: Any) -> Indices:
        """Return the position of each row's rule; the default's is ``len(rules_)``."""
        return self._find_deciding_rules(self._read(X))

    def predict(self, X: Any) -> Array:
        """Return the class of the first rule that holds each row."""
        deciders = self.apply(X)
        codes = [self._labels.index(domain.target_class) for domain in self._domains]
        return self.classes_[codes][deciders]

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy or, without ``y``, the agreement with the model."""
        check_is_fitted(self)
        y = self._model_labels(self._read(X)) if y is None else y
        return float(super().score(X, respell_labels(y, self.classes_), sample_weight))

    def to_sql(self, dialect: str | None = None) -> str:
        """Return a ``CASE`` expression that gives the labels of :meth:`predict`.

        ``dialect`` is as for :meth:`Domain.to_sql`.
        """
        from skhv.domains._exports.sql import to_case

        check_is_fitted(self)
        cases = [(rule.to_sql(dialect), rule.target_class) for rule in self.rules_]
        return to_case(cases, self.default_.target_class, dialect)

    def to_html(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        labels: Mapping[Any, str] | None = None,
    ) -> str:
        """Return one page about the list, as :meth:`DomainExplainer.to_html` does.

        The list keeps no rows, so the pictures need ``X``. It is compared with the
        model there, and with any ``y``.
        """
        check_is_fitted(self)
        require(X is not None or y is None, "With y, X", X, "given")
        later = None
        if X is not None:
            table, imitated = self._read(X), None
            if y is None or self.estimator_ is not None:
                imitated = self._model_labels(table)
            codes = [
                None
                if v is None
                else encode_y(v, self._labels, np.ones(len(table), bool))
                for v in (imitated, y)
            ]
            later = LaterRows(
                table, self._find_deciding_rules(table), self._labels, *codes
            )
        return list_page(
            self._domains,
            self.fidelity_,
            self._imitates,
            self.to_sql,
            self._schema.names,
            later,
            labels,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the rules and their figures as JSON values, without the model."""
        check_is_fitted(self)
        return list_storage.encode(self.__dict__)

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> Self:
        """Return a fitted list from :meth:`to_dict`, evaluating nothing.

        Raises
        ------
        ValueError
            If the dict is damaged, or has a newer format.
        """
        self = cls()
        self.__dict__.update(list_storage.decode(d))
        return self

    def __str__(self) -> str:
        if not hasattr(self, "rules_"):
            return repr(self)
        return text.list_text(self._domains, self.fidelity_, self._imitates)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        imitates_fitted = self.estimator is not None and is_fitted(self.estimator)
        tags.target_tags.required = not imitates_fitted
        return tags

    def _fitted_html(self) -> str:
        return text.list_html(self._domains, self.fidelity_, self._imitates)

    @property
    def _domains(self) -> list[Domain]:
        return [*self.rules_, self.default_]

    def _find_deciding_rules(self, table: Table) -> Indices:
        return np.argmax(self._select_rows(self._domains, table), axis=0)

    def _model_labels(self, table: Table) -> Array:
        if self._adapter is None:
            raise ValueError("y must be given, since this rule list has no model.")
        return self.classes_[self._adapter.decide(table).argmax(axis=1)]

    def _limits(self, table: Table) -> Limits:
        return Limits(
            int(self.max_conditions or len(table.names)),
            int(self.max_levels or sys.maxsize),
            bound_cost=0.0,
        )

    def _create_metric(self, table: Table, y: Any, sample_weight: Any) -> Metric:
        """Fit any unfitted model, and learn the classes."""
        self.estimator_, self._imitates = self.estimator, self.estimator is not None
        self._adapter: ModelAdapter | None = None
        if self.estimator is None:
            self.classes_ = np.unique(check_labels(y, len(table)))
            labels = self.classes_.tolist()
            check_class_spellings(labels)
            return Metric("score", labels, find_target_indices(labels, None))
        if not can_predict(self.estimator, table):
            everything = np.arange(len(table))
            self.estimator_ = fit_clone(
                self.estimator, table, y, sample_weight, None, everything
            )
        model = ModelAdapter.from_estimator(self.estimator_, table, needs_scores=False)
        require(not model.is_regressor, "estimator", self.estimator, "a classifier")
        self._adapter = model
        self.classes_ = model.classes
        indices = find_target_indices(model.labels, None)
        return Metric("score", model.labels, indices, model)

    def _to_state(self) -> State:
        return _pickling.dump_rule_list(super()._to_state())

    def _from_state(self, state: State) -> None:
        super()._from_state(_pickling.load_rule_list(state))


def _label_rows(
    metric: Metric,
    space: FeatureSpace,
    dataset: Dataset,
    rng: np.random.Generator,
) -> tuple[FeatureSpace, EvaluationSet, Indices]:
    """Return the space with its words, rows to search, and each row's class."""
    if metric.needs_y:
        space, rows = evaluate_labeled_rows(
            metric, space, group_copies(dataset), True, rng, max_rows=SAMPLE_ROWS[0]
        )
        # In the table's order, so that weights and copies of rows break ties alike.
        usable = [name for name in space.searchable if name in rows.influential]
        return space, replace(rows, influential=usable), rows.values.argmax(axis=1)
    _, mixer, rows, _ = score_rows(
        metric, space, dataset, "auto", rng, min_rows=_MIN_ROWS
    )
    assert rows.decisions is not None
    return mixer.space, rows, rows.decisions.argmax(axis=1)
