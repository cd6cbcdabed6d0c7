"""The scikit-learn estimator."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhv._data.table import Table
from skhv._serialization.state import State
from skhv._serialization.versioning import Versioned
from skhv._typing import Floats
from skhv._validation import (
    COUNT,
    Between,
    check_params,
    draw_seed,
    require,
    rollback_on_error,
)
from skhv.domains import _pickling, _summaries
from skhv.domains._discovery import find_domains
from skhv.domains._estimator import TableEstimator
from skhv.domains._evaluation import EvaluationResult, Evaluator, check_domains
from skhv.domains._goal import Goal
from skhv.domains._metrics.definitions import RowFunction
from skhv.domains._metrics.metric import Metric
from skhv.domains._metrics.resolution import resolve_metric
from skhv.domains._model_adapter.adapter import can_predict
from skhv.domains._model_adapter.fitting import fit_clone
from skhv.domains._report.explainer import explainer_page
from skhv.domains._rows.explain import explain_each
from skhv.domains._rows.inputs import as_row, in_form_of
from skhv.domains._rows.question import RowQuestion
from skhv.domains._rows.recourse import find_recourse
from skhv.domains._rows.sharing import explain_all
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.text import domains_html
from skhv.domains._sampling.cross_fitting import cross_fit, split_dataset
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._sampling.examples import Examples
from skhv.domains._sampling.labeled import evaluate_labeled_rows, group_copies
from skhv.domains._sampling.membership import Membership
from skhv.domains._sampling.scoring import append_volume_rows, score_rows
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._selection.search_space import SearchSettings
from skhv.domains._state import FitState

_ALLOWED: dict[str, list[Any]] = {
    "held_out": ["auto", True, False, np.True_, np.False_],
    "threshold": [Between(-1e150, 1e150), "auto"],
    "n_domains": [COUNT],
    "max_conditions": [COUNT, None, "auto"],
    "max_levels": [COUNT, None],
    "min_coverage": [Between(0, 1), COUNT, "auto"],
    "measure": ["data", "uniform", "kde"],
    "bandwidth": [Between(1e-12, 1e12), "auto"],
    "decision_threshold": [Between(0, 1), None],
}


class DomainExplainer(
    Versioned, ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator
):
    """Find boxes in which a model's output or error is high, low or near a target.

    A box is a short rule over the columns of ``X``. Its figures estimate what new rows
    will show, even if ``X`` is the data that the model was trained on.

    Parameters
    ----------
    estimator : object, callable or None, default=None
        Anything with ``predict_proba``, a regressor, a clusterer, a native LightGBM,
        XGBoost or CatBoost model, or a function of ``X`` that gives one number a row.
        A fitted one is used as it is, and stays fitted through
        :func:`~sklearn.base.clone`. An unfitted one is cloned and fitted on ``(X, y)``:
        use that form when the domains feed a cross-validated model. With ``None``, the
        boxes describe ``y`` itself. Floats, and integers with over ten distinct values,
        are then amounts; anything else is labels.
    output : str or callable, default="score"
        The metric whose mean the boxes describe. All but the first need ``y``, and rows
        that a fitted model has not seen; an unfitted one is cross-fitted.

        - ``"score"``: the probability of a class, or a regressor's prediction.
        - ``"error"``: 1 where the decision is wrong, or the absolute error.
        - ``"loss"``: the log loss, or the squared error.
        - ``"residual"``: ``y`` less the score.
        - ``"false_positive_rate"``: of the rows without ``target_class``, those that
          are assigned it.
        - ``"false_negative_rate"``: of the rows with it, those that are not assigned
          it. This is one less the recall.
        - ``"false_discovery_rate"``: of the rows that are assigned it, those without
          it. This is one less the precision.
        - A function ``(y_true, y_score)`` that returns one number per row, and NaN for
          a row that does not count. ``y_true`` has the labels as the model spells them,
          and ``y_score`` the probability of ``target_class`` or the prediction.
    baseline : object or callable, default=None
        A second fitted model. The output is then the estimator's less the baseline's.
    held_out : bool or "auto", default="auto"
        Whether the fitted models never saw the rows of ``X``. With ``True``, every
        estimate comes from the real rows. With ``False``, scores and observed rates are
        corrected, and other outputs get no boxes. ``"auto"`` tests for memorization,
        which misses mild overfitting and some mixtures of training and test rows.
    cv : int, splitter or iterable, default=None
        The folds on which an unfitted estimator is cross-fitted, for an output that
        needs ``y``. ``None`` is five that are stratified and keep each group together.
        A splitter gets ``groups`` if it takes them. A row that no fold tests counts
        only in the coverage, and one that several do counts in the first.
    target_class : label, default=None
        ``None`` is the positive class of two, or else every class. ``"error"`` and
        ``"loss"`` give one set of boxes for all classes.
    goal : "high", "low" or float, default="high"
        A float is a target value of the output.
    threshold : float or "auto", default="auto"
        The mean that a box must reach; for a target value, the largest root-mean-square
        distance from it. The box that covers most while that holds with 95% confidence
        is returned. ``"auto"`` maximises ``sqrt(coverage) × (mean − overall mean)``.
    n_domains : int, default=3
        The most boxes for a class. Each later one is chosen for the rows that it adds.
    max_conditions : int, None or "auto", default="auto"
        The most columns in a rule, constraints aside. ``"auto"`` is four, and as many
        more as it takes to explain a row.
    max_levels : int or None, default=10
        The most levels that a condition names. It names those inside or, if they are
        too many, those outside.
    min_coverage : float, int or "auto", default="auto"
        The smallest box, as a share of the weight or a count of rows. ``"auto"`` is ten
        rows, of which copies count once, or a tenth of a tiny table. Under a measure
        other than ``"data"``, it is the size without the constraints.
    features : list of names or positions, default=None
        The columns that rules may use, with their date parts and words, or single ones
        such as ``"hour(paid_at)"``. They may be columns that the model ignores.
    constraints : dict, default=None
        By column: a value, a tuple ``(low, high)`` or a list of levels, with ``None``
        for an open end or for missing values. Under ``measure="data"`` they select
        rows; under the other measures they set the value. Each stands in the rule as
        given, and the search completes it with other columns. A key may be a date
        part, and the value for free text is a word. A time without a zone is in its
        column's zone.
    measure : {"data", "uniform", "kde"}, default="data"
        What a box's mean is over: the rows in it, its volume within the data's range,
        or its volume weighted by a kernel density estimate.
    bandwidth : float or "auto", default="auto"
        The kernel's width, in standard deviations of each numeric column. ``"auto"``
        is Scott's rule.
    decision_threshold : float, default=None
        The probability from which you act on the target class, for the error rates,
        ``precision`` and :meth:`explain_row`. ``None`` follows the model's ``predict``.
    categorical_features : list, mask or "from_dtype", default="from_dtype"
        Columns whose values are levels as they are: numbers that are codes, or text
        that is not to be parsed. Booleans, categories and other text count without it.
    text_features : list, mask, "auto" or None, default="auto"
        Columns of free text, whose words rules name. ``"auto"`` takes those with
        several words and many distinct values.
    one_hot_groups : list of lists, default=None
        Columns that encode one category, so that rules name its levels.
    n_jobs : int, default=None
        Workers, through joblib, for the classes in ``fit`` and the rows in
        :meth:`explain_rows`. It changes no result.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of rows, and the resampling.
    verbose : int, default=0
        1 shows the progress over those classes and rows, over one class's searches, and
        over the rules in :meth:`to_html`.

    Attributes
    ----------
    domains_ : list of Domain
        By class, in the order found. A box that chance could explain is left out.
    tradeoff_ : list of Domain
        By class, boxes along the curve of coverage against mean, the widest first.
    estimator_ : object
        The model that was explained.
    memorised_ : bool
        True if a test indicates that a model has memorized rows of ``X``. Mean scores
        are then estimated on synthetic rows, and other outputs get no boxes.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was a frame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = DecisionTreeClassifier(random_state=0).fit(X, y)
    >>> explainer = DomainExplainer(model, target_class=0, random_state=0).fit(X, y)
    >>> print(explainer.domains_[0])
    petal width (cm) < 1
      33% of rows; mean score for class 0: 1.00 [...]; observed rate: 1.00 [...] (...)
    """

    domains_: list[Domain]
    tradeoff_: list[Domain]
    _keys_by_attribute: ClassVar = {
        "_schema": "schema",
        "_state": "fit_state",
        "_summary": "summary_columns",
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        output: str | RowFunction = "score",
        baseline: Any = None,
        held_out: bool | str = "auto",
        cv: Any = None,
        target_class: Any = None,
        goal: str | float = "high",
        threshold: float | str = "auto",
        n_domains: int = 3,
        max_conditions: int | str | None = "auto",
        max_levels: int | None = 10,
        min_coverage: float | str = "auto",
        features: Sequence[Any] | None = None,
        constraints: Mapping[Any, Any] | None = None,
        measure: str = "data",
        bandwidth: float | str = "auto",
        decision_threshold: float | None = None,
        categorical_features: Any = "from_dtype",
        text_features: Any = "auto",
        one_hot_groups: Sequence[Sequence[Any]] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.output = output
        self.baseline = baseline
        self.held_out = held_out
        self.cv = cv
        self.target_class = target_class
        self.goal = goal
        self.threshold = threshold
        self.n_domains = n_domains
        self.max_conditions = max_conditions
        self.max_levels = max_levels
        self.min_coverage = min_coverage
        self.features = features
        self.constraints = constraints
        self.measure = measure
        self.bandwidth = bandwidth
        self.decision_threshold = decision_threshold
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.one_hot_groups = one_hot_groups
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Find the boxes. If this fails, the explainer stays as it was.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            What the model itself takes, with any strings and missing values. If the
            model records its columns' names, a frame may have others, in any order.
        y : array-like of shape (n_samples,), default=None
            Gives the observed rates or the errors, and trains an unfitted model.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the search and for every figure.
        groups : array-like of shape (n_samples,), default=None
            Rows that are not independent, which are resampled together. With ``None``,
            the copies of a row are a group, and so is each block of consecutive rows if
            neighbors are correlated.

        Returns
        -------
        self
        """
        check_params(vars(self), _ALLOWED)
        rng = np.random.default_rng(draw_seed(self.random_state))
        with rollback_on_error(self):
            table = self._read_training_table(X)
            settings, features = self._settings(table), self._features(table)
            fit_on = partial(fit_clone, self.estimator, table, y, sample_weight, groups)
            self.estimator_ = self.estimator
            if not (is_fitted := can_predict(self.estimator, table)):
                self.estimator_ = fit_on(np.arange(len(table)))
            metric = self._resolve_metric(table, y)
            dataset = Dataset.from_arguments(table, metric, y, sample_weight, groups)
            if self.measure == "data":
                dataset.check_constraints(features)

            if metric.needs_y:
                dataset = group_copies(dataset)
                compute_values = None
                if not is_fitted:
                    splits = split_dataset(dataset, self.cv, y, rng)
                    compute_values = partial(cross_fit, metric, fit_on, splits)
                features, rows = evaluate_labeled_rows(
                    metric, features, dataset, self.held_out, rng, compute_values
                )
                searched, examples = rows, Examples.one(table)
            else:
                held_out = self.held_out if is_fitted else False
                scored = score_rows(
                    metric, features, dataset, held_out, rng, self.min_coverage
                )
                dataset, mixer, rows, examples = scored
                features, searched = mixer.space, rows
                if self.measure != "data":
                    bandwidth = self.bandwidth if self.measure == "kde" else None
                    searched = append_volume_rows(metric, scored, bandwidth, rng)
            features.warn_about_columns(rows.influential)
            self.memorised_ = rows.membership is Membership.MEMORIZED
            self._state = FitState(
                metric, features, settings, rows, examples, dataset.is_weighted
            )
            self.domains_, self.tradeoff_ = find_domains(
                self._state, searched, dataset, rng, self.n_jobs, self.verbose
            )
            self._summary = _summaries.summarise(self.domains_, metric, dataset)
        return self

    def transform(self, X: Any) -> Floats:
        """Return a column for each domain: 1 for the rows inside it, else 0."""
        table = self._read(X)
        insides = self._select_rows(self.domains_, table)
        return np.array(insides, dtype=float).reshape(-1, len(table)).T

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return ``sqrt(coverage) × (mean − overall mean)`` of the boxes on these rows.

        It is taken over the union of a class's boxes, signed by the goal and averaged
        over the classes. For a target value, the fall in distance is the difference.
        For a rate, the coverage is that of its denominator. ``y`` is needed only for an
        output that depends on it.
        """
        check_is_fitted(self)
        metric, goal = self._state.metric, self._state.settings.goal
        dataset = self._create_dataset(X, y if metric.needs_y else None, sample_weight)
        return _summaries.score(self.domains_, metric, dataset, goal)

    def summary(self) -> Any:
        """Return the figures from ``fit``, as a frame with a row for each domain.

        The frame is of the library that ``X`` was, or of pandas. ``added_coverage`` is
        the share of rows in a box and in no earlier one of its class. With ``y``, it
        also has ``observed_rate`` with its interval, ``lift`` and ``recall``.
        """
        check_is_fitted(self)
        return _summaries.as_frame(self._summary, self._state.examples.table.native)

    def evaluate(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        domains: Domain | Sequence[Domain] | None = None,
        groups: ArrayLike | None = None,
    ) -> Any:
        """Measure rules on other rows, and say whether each still holds.

        The rows must be new to ``estimator_``. An unfitted model was trained on all the
        rows of ``fit``, whose cross-fitted estimates are in :meth:`summary`.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
        sample_weight : array-like of shape (n_samples,), default=None
        domains : Domain or list of Domain, default=None
            Rules that you rounded or wrote. ``None`` is ``domains_``.
        groups : array-like of shape (n_samples,), default=None
            As in :meth:`fit`.

        Returns
        -------
        frame
            Like that of :meth:`summary`, with each domain's own figures as ``fit_*``.
            ``holds`` is False if these rows show, with 95% confidence, that a rule has
            lost a quarter of its lift, in the mean or in the observed rate, or that it
            misses ``threshold``. Otherwise it is True if they show that it still beats
            the overall mean, and missing if they are too few. ``changed`` is a tuple of
            the estimates that differ from those of ``fit`` at the 1% level, in either
            direction: ``"coverage"``, ``"mean"`` or ``"observed_rate"``.
        """
        dataset = self._create_dataset(X, y, sample_weight, groups)
        checks = self._evaluate_domains(dataset, domains)
        return _summaries.as_frame(
            _summaries.compare(checks, self._state.metric, dataset), X
        )

    def to_html(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        labels: Mapping[Any, str] | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> str:
        """Return one page about the rules, which needs no network. It needs matplotlib.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features), default=None
            Later rows, on which the page shows how each rule does.
        y : array-like of shape (n_samples,), default=None
            Goes with ``X``.
        labels : dict, default=None
            For a column, the name to show. The SQL keeps the column's own.
        sample_weight, groups : array-like of shape (n_samples,), default=None
            Go with ``X``, as in :meth:`evaluate`.

        Returns
        -------
        str
        """
        check_is_fitted(self)
        require(X is not None or y is None, "With y, X", X, "given")
        checks = None
        if X is not None:
            checks = self._evaluate_domains(
                self._create_dataset(X, y, sample_weight, groups), None
            )
        return explainer_page(
            self.domains_, self._state, self.estimator_, checks, labels, self.verbose
        )

    def explain_row(
        self, x: Any, precision: float = 0.95, *, tolerance: float | None = None
    ) -> Domain:
        """Return a wide box around a row in which the model gives the row's class.

        The box is judged on the rows from ``fit``, whatever the measure and the
        constraints. If too few of them lie near the row, it is judged on rows that are
        moved into it, as its ``precision_on`` says. The class follows
        ``decision_threshold``. A regressor's prediction stays in a ``band``.

        Parameters
        ----------
        x : Series, dict, 1-D array or one-row frame
            The row, which is always inside the result.
        precision : float, default=0.95
            The share of the box that must have the row's class, with 95% confidence.
        tolerance : float, default=None
            For a regressor: the furthest that the band reaches from the row's own
            prediction. ``None`` is half the predictions' standard deviation.

        Returns
        -------
        Domain
            If no box reaches ``precision``, the best that was found, with
            ``meets_threshold=False``.
        """
        check_is_fitted(self)
        question = RowQuestion.of(self._state, precision, tolerance)
        table = self._read_row(x)
        return explain_each(question, table, question.target.keys(table))[0]

    def explain_rows(
        self, X: Any, precision: float = 0.95, *, tolerance: float | None = None
    ) -> list[Domain]:
        """Return a rule for each row, as :meth:`explain_row` does but far sooner.

        A row gets another row's rule if it is inside, has the same class, and the model
        reads each of the rule's columns for it. So its rule depends on the other rows.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        precision : float, default=0.95
        tolerance : float, default=None

        Returns
        -------
        list of Domain
        """
        table = in_form_of(self._read(X), self._state.examples.table)
        question = RowQuestion.of(self._state, precision, tolerance)
        return explain_all(question, table, self.n_jobs, self.verbose)

    def recourse(
        self,
        x: Any,
        features: Sequence[Any] | Mapping[Any, Any],
        target_class: Any = None,
        precision: float = 0.95,
    ) -> list[Domain]:
        """Return changes to a row that get it another class, its other columns fixed.

        Parameters
        ----------
        x : Series, dict, 1-D array or one-row frame
            The row.
        features : list or dict
            The columns that may change, within the data's range. A dict limits each to
            a tuple ``(low, high)`` or a list of levels, or with ``None`` not at all.
        target_class : label, default=None
            The class to get. ``None`` is any but the row's own.
        precision : float, default=0.95
            The share of a box's points that must get the class, with 95% confidence.

        Returns
        -------
        list of Domain
            Up to five boxes over the fewest columns that were found to do, the nearest
            first. It is empty if there is none. A row that has ``target_class`` already
            gets one box without conditions.
        """
        check_is_fitted(self)
        question = RowQuestion.of(self._state, precision, None)
        row = self._read_row(x)
        return find_recourse(question, row, features, target_class)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_y
        return tags

    def _fitted_html(self) -> str:
        return domains_html(self.domains_)

    @property
    def _n_features_out(self) -> int:
        return len(self.domains_)

    @property
    def _needs_y(self) -> bool:
        return self.estimator is None or self.output != "score"

    def _read_row(self, x: Any) -> Table:
        """Return one row, which needs only the columns that the model takes."""
        model = self._state.model
        return as_row(x, self._state.examples.table, model.column_indices)

    def _settings(self, table: Table) -> SearchSettings:
        goal, min_mean, least = Goal(self.goal), None, self.min_coverage
        if not isinstance(self.threshold, str):
            is_valid = self.threshold >= 0 or not goal.is_target
            require(is_valid, "threshold", self.threshold, "a distance, for a target")
            min_mean = goal.min_mean(self.threshold)
        is_possible = isinstance(least, str) or least <= len(table)
        require(
            is_possible, "min_coverage", least, f"at most the {len(table)} rows of X"
        )
        is_real = self.measure == "data" or not self._needs_y
        require(is_real, "measure", self.measure, "'data' for an output that needs y")
        most = most_for_a_row = self.max_conditions or len(table.names)
        if self.max_conditions == "auto":
            most, most_for_a_row = 4, len(table.names)
        return SearchSettings(
            goal,
            min_mean,
            int(self.n_domains),
            int(most),
            int(most_for_a_row),
            int(self.max_levels or sys.maxsize),
            least,
            is_noisy=self._needs_y,
        )

    def _features(self, table: Table) -> FeatureSpace:
        return FeatureSpace.parse(
            table, self._schema, self.features, self.one_hot_groups, self.constraints
        )

    def _resolve_metric(self, table: Table, y: Any) -> Metric:
        return resolve_metric(
            self.estimator_,
            table,
            y,
            output=self.output,
            baseline=self.baseline,
            target_class=self.target_class,
            decision_threshold=self.decision_threshold,
        )

    def _evaluate_domains(
        self, dataset: Dataset, domains: Any
    ) -> list[EvaluationResult]:
        state = self._state
        domains = check_domains(
            self.domains_ if domains is None else domains,
            state.metric,
            state.settings.goal,
        )
        return list(map(Evaluator(state, dataset).evaluate, domains))

    def _create_dataset(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> Dataset:
        table = self._read(X)
        return Dataset.from_arguments(
            table, self._state.metric, y, sample_weight, groups
        )

    def _to_state(self) -> State:
        return _pickling.dump_explainer(super()._to_state())

    def _from_state(self, state: State) -> None:
        super()._from_state(_pickling.load_explainer(state))
