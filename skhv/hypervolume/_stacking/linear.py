"""The stage of logistic regression on a sparse matrix."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from skhv._typing import Array, Indices
from skhv.hypervolume._stacking.cross_fitting import Labels, center_scores

_FOLD_COUNT = 5
# Values of C, for rows whose mean squared norm is 1.
_INVERSE_PENALTIES = 0.3, 1, 3, 10, 30, 100


@dataclass
class LinearModel:
    """``coefficients`` of shape (n_columns, n_classes), and their ``intercepts``."""

    coefficients: Array
    intercepts: Array

    @classmethod
    def cross_fit(cls, matrix: sparse.csr_array, labels: Labels) -> tuple[Self, Array]:
        """Return a model of all rows, and the rows' out-of-fold scores.

        The first fold chooses the penalty. Scores have shape (n_rows, n_classes).
        """
        folds = labels.create_folds(_FOLD_COUNT)
        solver = _Solver(matrix, labels)
        if folds:
            solver.select_penalty(*folds[0])
        scores = np.zeros((matrix.shape[0], len(labels.log_prior)), np.float32)
        for train, held_out in folds:
            scores[held_out] = cls(*solver.fit_coefficients(train)).predict(
                matrix[held_out]
            )
        return cls(*solver.fit_coefficients(np.arange(matrix.shape[0]))), scores

    def predict(self, matrix: sparse.csr_array) -> Array:
        """Return scores relative to the prior, of shape (n_rows, n_classes)."""
        return matrix @ self.coefficients + self.intercepts


class _Solver:
    """Fits logistic regression on subsets of the rows."""

    def __init__(self, matrix: sparse.csr_array, labels: Labels) -> None:
        self.matrix = matrix
        self.labels = labels
        self.scale = np.sqrt(matrix.shape[0] / (matrix.data @ matrix.data or 1))
        self.estimator = LogisticRegression()

    def select_penalty(self, train: Indices, held_out: Indices) -> None:
        """Weaken the penalty for as long as the held-out log loss falls."""
        labels, lowest_loss, best = self.labels, np.inf, 1.0
        self.estimator.set_params(warm_start=True)
        for inverse_penalty in _INVERSE_PENALTIES:
            self.estimator.set_params(C=inverse_penalty)
            scores = LinearModel(*self.fit_coefficients(train)).predict(
                self.matrix[held_out]
            )
            log_probabilities = log_softmax(scores + labels.log_prior, axis=1)
            own = log_probabilities[np.arange(len(held_out)), labels.codes[held_out]]
            if (loss := -own @ labels.weights[held_out]) >= lowest_loss:
                break
            lowest_loss, best = loss, inverse_penalty
        # A start from another fold's solution would leak this fold's labels.
        self.estimator.set_params(C=best, warm_start=False)

    def fit_coefficients(self, indices: Indices) -> tuple[Array, Array]:
        """Return the coefficients and the intercepts, relative to the prior."""
        labels, n_classes = self.labels, len(self.labels.log_prior)
        # An empty row for each class, so that a fold that lacks one still scores it.
        matrix = self.matrix[indices] * self.scale
        matrix.resize(len(indices) + n_classes, matrix.shape[1])
        codes = np.r_[labels.codes[indices], np.arange(n_classes)]
        weights = np.r_[labels.weights[indices], np.full(n_classes, 1 / n_classes)]
        # An unconverged model is only more regularized, and is calibrated later.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.estimator.fit(matrix, codes, weights)
        coefficients = center_scores(self.estimator.coef_.T * self.scale)
        intercepts = center_scores(self.estimator.intercept_[None])[0]
        intercepts -= labels.log_prior - labels.log_prior.mean()
        return coefficients.astype(np.float32), intercepts.astype(np.float32)
