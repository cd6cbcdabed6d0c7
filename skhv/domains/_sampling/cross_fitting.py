"""Values for the user's rows from clones of the model that were fitted without them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from skhv._typing import Indices
from skhv._validation import is_count, require
from skhv.domains._metrics.metric import Metric, MetricValues
from skhv.domains._model_adapter.fitting import takes_groups
from skhv.domains._sampling.dataset import Dataset

_DEFAULT_FOLD_COUNT = 5

Split = tuple[Indices, Indices]


def split_dataset(
    dataset: Dataset, cv: Any, y: Any, rng: np.random.Generator
) -> Iterable[Split]:
    """Return the training and test indices of each fold of the parameter ``cv``."""
    if cv is None or is_count(cv, 0):
        fold_count = _DEFAULT_FOLD_COUNT if cv is None else cv
        require(fold_count >= 2, "cv", cv, "2 folds or more")
        folds = _assign_folds(dataset, fold_count, rng)
        return [
            (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in np.unique(folds)
        ]
    splitter = check_cv(cv)
    is_grouped = dataset.has_user_groups and takes_groups(splitter, "split")
    groups = dataset.group_ids if is_grouped else None
    # Indexing turns masks into indices, and refuses any that are out of range.
    rows = np.arange(len(dataset.table))
    splits = [
        (rows[np.asarray(train)], rows[np.asarray(test)])
        for train, test in splitter.split(dataset.table.native, y, groups)
    ]
    require(splits, "cv", cv, "one fold or more")
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError("cv has a fold that tests some of its own training rows.")
    return splits


def cross_fit(
    metric: Metric,
    fit_on_rows: Callable[[Indices], Any],
    splits: Iterable[Split],
    sample: Dataset,
) -> MetricValues:
    """Compute a sample's values, each row's by the first fold that tests it.

    A row that no fold tests, as at the start of a time series, gets no weight.
    """
    assert sample.y_true is not None
    values = np.zeros((len(sample.table), len(metric.labels)))
    weights = np.zeros(values.shape, dtype=bool)
    smoothed = values.copy()
    is_pending = np.ones(len(values), dtype=bool)
    for train, test in splits:
        rows = np.flatnonzero(is_pending & np.isin(sample.source_indices, test))
        if len(rows):
            refitted = metric.replace_estimator(fit_on_rows(train))
            fold = refitted.compute_values(
                sample.table.take(rows), sample.y_true[rows], for_search=True
            )
            values[rows], weights[rows] = fold.values, fold.weights
            smoothed[rows] = fold.values if fold.smoothed is None else fold.smoothed
            is_pending[rows] = False
    return MetricValues(values, weights, smoothed)


def _assign_folds(dataset: Dataset, count: int, rng: np.random.Generator) -> Indices:
    """Assign groups to folds in the order of ``y``, so that each fold has its range."""
    assert dataset.y_true is not None
    group_ids = dataset.assign_blocks(dataset.y_true, dataset.weights)
    _, first_rows, indices = np.unique(group_ids, True, True)
    order = np.lexsort([rng.random(len(first_rows)), dataset.y_true[first_rows]])
    return (order.argsort() % count)[indices]
