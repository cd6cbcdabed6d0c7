"""The stage of gradient-boosted trees, which LightGBM fits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import lightgbm
import numpy as np

from skhv._typing import Array
from skhv.hypervolume._stacking.cross_fitting import Labels, center_scores

_FOLD_COUNT = 3
_PATIENCE = 12
_TOLERANCE = 1e-4
# For two classes. It bounds the time to fit and to predict.
_MAX_ROUNDS = 240
# The final model has 1.5 times the rows of a fold's. A few more rounds than that cost
# little on new rows, and gain on those that repeat a training row.
_REFIT_FACTOR = 1.75
# On a wide table, each tree sees at most this many columns.
_MAX_TREE_COLUMNS = 64
_QUANTILES = (np.arange(8) + 0.5) / 8
MAX_BINS = 255


@dataclass
class BoostedTrees:
    """Trees on the encoder's matrix, whose last columns are the codes of levels.

    Attributes
    ----------
    model_text : str
        LightGBM's text format.
    n_levels : list of int
        For each of those columns, the number of frequent levels. The others count as
        missing, since the matrix has their target statistics.
    quantiles : ndarray of shape (8, n_columns)
        Of each column, or NaN if it had missing values.
    """

    model_text: str
    n_levels: Sequence[int]
    quantiles: Array

    @classmethod
    def cross_fit(
        cls, matrix: Array, labels: Labels, n_levels: Sequence[int]
    ) -> tuple[Self, Array]:
        """Return trees fitted on all rows, and the rows' out-of-fold scores.

        The folds choose the number of rounds. Scores have shape (n_rows, n_classes).
        """
        matrix = _mask_rare_levels(matrix, n_levels)
        parameters = _get_parameters(matrix.shape, labels)
        width = matrix.shape[1]
        prior = labels.log_prior
        # Every fold starts from the same prior, even one that lacks a class.
        start = prior[1:] - prior[0] if len(prior) == 2 else prior
        dataset = lightgbm.Dataset(
            matrix,
            labels.codes,
            weight=labels.weights,
            init_score=np.tile(start, (len(matrix), 1)).squeeze(),
            categorical_feature=list(range(width - len(n_levels), width)),
            params=parameters,
        )
        scores = np.zeros((len(matrix), len(prior)), np.float32)
        round_count = 1
        if folds := labels.create_folds(_FOLD_COUNT):
            stopping = lightgbm.early_stopping(
                _PATIENCE, verbose=False, min_delta=_TOLERANCE
            )
            models: Any = lightgbm.cv(
                parameters,
                dataset,
                int(_MAX_ROUNDS / math.sqrt(len(start))),
                folds,
                callbacks=[stopping],
                return_cvbooster=True,
            )["cvbooster"]
            for booster, (_, held_out) in zip(models.boosters, folds, strict=True):
                scores[held_out] = _predict(booster, matrix[held_out])
            round_count = math.ceil(models.best_iteration * _REFIT_FACTOR)
        booster = lightgbm.train(parameters, dataset, round_count)
        quantiles = np.quantile(matrix, _QUANTILES, axis=0, method="nearest")
        return cls(booster.model_to_string(), n_levels, quantiles), scores

    def predict(self, matrix: Array) -> Array:
        """Return scores relative to the prior, of shape (n_rows, n_classes).

        LightGBM would read a missing value in a column that had none as 0, and a new
        level as an arbitrary one. Here it gives the mean score over the ``quantiles``.
        """
        matrix = _mask_rare_levels(matrix, self.n_levels)
        scores = _predict(self._booster, matrix)
        is_unseen = np.isnan(matrix) & ~np.isnan(self.quantiles[0])
        if len(indices := np.flatnonzero(is_unseen.any(axis=1))):
            is_unseen, matrix = is_unseen[indices], matrix[indices]
            imputed = (np.where(is_unseen, row, matrix) for row in self.quantiles)
            total = sum(_predict(self._booster, rows) for rows in imputed)
            scores[indices] = total / len(self.quantiles)
        return scores

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.model_text)


def _get_parameters(shape: tuple[int, ...], labels: Labels) -> dict[str, Any]:
    row_count, column_count = shape
    n_classes = len(labels.log_prior)
    return {
        "objective": "binary" if n_classes == 2 else "multiclass",
        "num_class": 1 if n_classes == 2 else n_classes,
        "learning_rate": 0.125,
        "num_leaves": 63 if n_classes == 2 else 16,
        "min_data_in_leaf": 2,
        "lambda_l2": 0.1,
        "feature_fraction": min(0.5, _MAX_TREE_COLUMNS / column_count),
        "max_bin": min(max(row_count // 64, 32), MAX_BINS),
        # Splitting off one level at a time overfits less than partitioning them.
        "max_cat_to_onehot": MAX_BINS + 1,
        "seed": labels.seed,
        # Otherwise LightGBM chooses a layout by timing both.
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }


def _mask_rare_levels(matrix: Array, n_levels: Sequence[int]) -> Array:
    numbers, codes = np.hsplit(matrix, [matrix.shape[1] - len(n_levels)])
    is_frequent = (codes >= 0) & (codes < n_levels)
    return np.hstack([numbers, np.where(is_frequent, codes, np.nan)])


def _predict(booster: lightgbm.Booster, matrix: Array) -> Array:
    return center_scores(booster.predict(matrix, raw_score=True, num_threads=1))
